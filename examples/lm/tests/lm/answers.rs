//! What transformers computes in `f64`, to within ten times the error of its own `f32`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isoshard::bf16;
use isoshard::prelude::*;
use isoshard_lm::axes::{Batch, Seq, Vocab};
use isoshard_lm::files::{Folder, weights};
use isoshard_lm::generate::Prompt;
use isoshard_lm::models::{gpt2::Gpt2, llama::Llama};
use isoshard_lm::train::loss;
use serde::Deserialize;

use crate::support::{DISTILGPT2, Load, continued, data, greedy, meshes, small};

#[derive(Deserialize)]
struct Answers {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    prompt: String,
    ids: Vec<u32>,
    top_ids: Vec<i64>,
    top_logits: Vec<f64>,
    logsumexp: f64,
    loss: f64,
    grad_norms: BTreeMap<String, f64>,
    greedy: Vec<u32>,
    greedy_text: String,
    float32_error: Errors,
}

#[derive(Deserialize)]
struct Errors {
    logits_abs: f64,
    loss_abs: f64,
    grad_norm_rel: f64,
}

#[track_caller]
fn assert_near(what: &str, found: f64, expected: f64, error: f64) {
    println!("{what}: {:.2} times the error of float32", (found - expected).abs() / error);
    assert!((found - expected).abs() <= 10.0 * error, "{what} is {found}, not {expected}");
}

/// Checks inference with `M`, and training with `Wide`, which has the same weights in `f32`.
fn check<M: Load, Wide: Load>(source: impl AsRef<Path>, answers: PathBuf) {
    let Answers { cases } = serde_json::from_slice(&std::fs::read(answers).unwrap()).unwrap();
    let (meshes, tokenizer) =
        (meshes("model=2"), Folder::open(&source).unwrap().tokenizer().unwrap());
    let (model, wide) = (M::load(&source, &meshes), Wide::load(&source, &meshes));
    let prompts = Prompt::seeded(0, cases.iter().map(|case| case.ids.clone()));
    let (rows, _) = continued(&model, &meshes, &prompts, &greedy(cases[0].greedy.len()));
    for (case, (tokens, _)) in cases.iter().zip(rows) {
        assert_eq!(tokenizer.encode(&case.prompt).unwrap(), case.ids);
        assert_eq!(tokens, case.greedy);
        let mut stream = tokenizer.after(&case.ids);
        let pieces =
            (1..).zip(&tokens).map(|(count, &token)| stream.push(token, count == tokens.len()));
        assert_eq!(pieces.map(Result::unwrap).collect::<String>(), case.greedy_text);

        let Errors { logits_abs, loss_abs, grad_norm_rel } = case.float32_error;
        let ids = meshes.tokens(&[&case.ids], case.ids.len());
        let logits = model.apply(&ids, None).at(Seq, -1).at(Batch, 0).cast::<f64>();
        let (top, top_ids) = logits.top_k(Vocab, case.top_ids.len());
        assert_eq!(top_ids.to_vec().unwrap(), case.top_ids);
        for (found, expected) in top.to_vec().unwrap().into_iter().zip(&case.top_logits) {
            assert_near("a logit", found, *expected, logits_abs);
        }
        assert_near(
            "logsumexp",
            logits.logsumexp(Vocab).item().unwrap(),
            case.logsumexp,
            logits_abs,
        );

        let (value, gradient) = value_and_grad(&wide, |model| loss(model, &ids, None));
        assert_near("the loss", value.item().unwrap().into(), case.loss, loss_abs);
        let gradient = weights::as_stored(&gradient);
        for (name, &expected) in &case.grad_norms {
            let leaf = gradient[&format!("{}{name}", M::NAMES.prefix)].cast(isoshard::DType::F64);
            let norm = leaf.square().sum(..).sqrt().item().unwrap();
            assert_near(name, norm, expected, grad_norm_rel * expected);
        }
    }
}

fn check_small<M: Load, Wide: Load>(name: &str) {
    check::<M, Wide>(small(name), small(name).with_extension("json"));
}

#[test]
fn small_gpt2() {
    check_small::<Gpt2, Gpt2>("gpt2");
}

#[test]
fn gpt2_with_its_own_head_and_scaled_layers() {
    check_small::<Gpt2, Gpt2>("gpt2_variant");
}

#[test]
fn small_llama_in_bf16() {
    check_small::<Llama<bf16>, Llama>("llama");
}

#[test]
fn llama_in_shards_with_biases_and_stretched_positions() {
    check_small::<Llama, Llama>("llama_variant");
}

/// The file in `ISOSHARD_TEST_DATA`, if it has one, or else ours.
fn recorded(name: &str) -> PathBuf {
    let other = std::env::var_os("ISOSHARD_TEST_DATA").map(|folder| Path::new(&folder).join(name));
    other.filter(|path| path.exists()).unwrap_or(data(name))
}

#[test]
#[ignore = "downloads 350 MB"]
fn distilgpt2() {
    check::<Gpt2, Gpt2>(DISTILGPT2, recorded("gpt2.json"));
}

#[test]
#[ignore = "downloads 270 MB"]
fn smollm2() {
    check::<Llama<bf16>, Llama>("HuggingFaceTB/SmolLM2-135M-Instruct", recorded("smollm2.json"));
}
