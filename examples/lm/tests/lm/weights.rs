//! The ways in which one model's weights are stored.

use std::collections::BTreeMap;
use std::fs;

use isoshard::Array;
use isoshard::checkpoint::{Checkpoint, Format, SaveOptions};
use serde_json::Value;

use crate::support::{Sandbox, small};

const WORDS: &str = "transformer.wte.weight";
const HEAD: &str = "lm_head.weight";
const GENERATE: &str = "generate The --tokens 5 --model gpt2";

type Tensors = BTreeMap<String, Array>;

/// A sandbox whose GPT-2 has its tensors changed, and stored in `format`.
fn changed(format: Format, change: impl FnOnce(&mut Tensors)) -> Sandbox {
    let checkpoint = Checkpoint::open(small("gpt2").join("model.safetensors")).unwrap();
    let tensor = |name: &str| (name.to_owned(), checkpoint.loader().array(name, None).unwrap());
    let mut tensors = checkpoint.tensors().map(|each| tensor(each.name())).collect();
    change(&mut tensors);
    let sandbox = Sandbox::new();
    fs::remove_file(sandbox.path("gpt2/model.safetensors")).unwrap();
    let file =
        if format == Format::Safetensors { "model.safetensors" } else { "pytorch_model.bin" };
    SaveOptions::new().format(format).save(sandbox.path("gpt2").join(file), &tensors).unwrap();
    sandbox
}

fn rows(sandbox: &Sandbox) -> Value {
    sandbox.json(GENERATE, &[])["rows"].clone()
}

#[test]
fn all_forms_of_a_tied_model_give_the_same_logits() {
    let only_head = changed(Format::Safetensors, |all| {
        let table = all.remove(WORDS).unwrap();
        all.insert(HEAD.into(), table);
    });
    let both = changed(Format::Torch, |all| drop(all.insert(HEAD.into(), all[WORDS].clone())));
    let bare = changed(Format::Safetensors, |all| {
        all.insert("transformer.h.0.attn.bias".into(), all[WORDS].clone());
        let bare = |(name, array): (String, _)| (name.replace("transformer.", ""), array);
        *all = std::mem::take(all).into_iter().map(bare).collect();
    });
    let expected = rows(&Sandbox::new());
    assert_eq!([only_head, both, bare].each_ref().map(rows), [(); 3].map(|()| expected.clone()));
}

#[test]
fn the_common_names_of_sizes_prevail() {
    let with_heads = |key: &str| {
        let sandbox = Sandbox::new();
        let mut config = sandbox.read_json("gpt2/config.json");
        config[key] = 6.into();
        sandbox.write("gpt2/config.json", config.to_string());
        rows(&sandbox)
    };
    assert_eq!(with_heads("num_attention_heads"), with_heads("n_head"));
    assert_ne!(with_heads("n_head"), rows(&Sandbox::new()));
}

#[test]
fn a_head_that_is_tied_must_not_differ() {
    let sandbox = changed(Format::Safetensors, |all| drop(all.insert(HEAD.into(), -&all[WORDS])));
    sandbox.refuses(GENERATE, &[], "set tie_word_embeddings to false");
}

#[test]
fn logits_that_are_not_finite_are_an_error() {
    let sandbox =
        changed(Format::Safetensors, |all| drop(all.insert(WORDS.into(), &all[WORDS] / 0.0)));
    sandbox.refuses(GENERATE, &[], "logits are not finite");
}
