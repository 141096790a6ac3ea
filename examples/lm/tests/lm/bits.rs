//! One set of logits on any mesh, in any batch, and with or without the cache.

use std::path::Path;

use isoshard::prelude::*;
use isoshard::{Fingerprint, bf16};
use isoshard_lm::axes::{Batch, Meshes, Seq, Tokens};
use isoshard_lm::generate::{Options, Prompt, Stop, advance};
use isoshard_lm::models::{Cache, LanguageModel, gpt2::Gpt2, llama::Llama};

use crate::support::{DISTILGPT2, Load, continued, greedy, isolated, meshes, small, text};

const TENSOR_PARALLEL: [&str; 5] = ["model=2", "model=3", "model=4", "model=5", "model=8"];

/// The fingerprint of the logits after each token of `text`, from one pass with no cache.
fn prefill<M: LanguageModel>(model: &M, meshes: &Meshes, text: &[u32]) -> Vec<Fingerprint> {
    let apply = jit(|model: &M, tokens: Tokens| model.apply(&tokens, None));
    let logits = apply.call(model, meshes.tokens(&[text], text.len())).at(Batch, 0);
    logits.unstack(Seq).iter().map(|each| each.fingerprint().unwrap()).collect()
}

/// The same, a token at a time.
fn decode<M: LanguageModel>(model: &M, meshes: &Meshes, text: &[u32]) -> Vec<Fingerprint> {
    let (advance, mut cache) =
        (jit(advance::<M>), Cache::new(model.sizes(), meshes, 1, text.len() + 9));
    let (number, mut fingerprints) = (|n| Tensor::full(meshes.rows(1), n), Vec::new());
    for (place, &token) in (0..).zip(text) {
        let logits;
        (cache, logits) =
            advance.call(model, cache, (meshes.tokens(&[[token]], 1), number(place), number(0)));
        fingerprints.push(logits.at(Batch, 0).fingerprint().unwrap());
    }
    assert_eq!(advance.traces(), 1);
    fingerprints
}

/// Prefill, decoding, and a batch of three prompts that start alike.
fn check_meshes<M: Load>(source: impl AsRef<Path>, text: &[u32], others: &[&str]) {
    let one = meshes("data=1");
    let expected = prefill(&M::load(&source, &one), &one, text);
    assert_ne!(expected[0], expected[1]);
    for mesh in ["data=1"].iter().chain(&TENSOR_PARALLEL).chain(others) {
        let meshes = meshes(mesh);
        let model = M::load(&source, &meshes);
        assert_eq!(prefill(&model, &meshes, text), expected, "prefill on {mesh}");
        assert_eq!(decode(&model, &meshes, text), expected, "decoding on {mesh}");
        let lengths = [3, text.len(), 1];
        let prompts = Prompt::seeded(0, lengths.map(|len| text[..len].to_vec()));
        let (rows, _) = continued(&model, &meshes, &prompts, &greedy(1));
        let found: Vec<_> = rows.iter().map(|(_, ending)| ending.fingerprint).collect();
        assert_eq!(found, lengths.map(|len| expected[len - 1]), "a batch on {mesh}");
    }
}

const MIXED: [&str; 2] = ["data=2,model=3", "fsdp=5,model=2"];

#[test]
fn gpt2_on_every_mesh() {
    check_meshes::<Gpt2>(small("gpt2"), &text(0, 70), &MIXED);
    isolated(|| check_meshes::<Gpt2>(small("gpt2"), &text(1, 5), &MIXED));
}

#[test]
fn llama_on_every_mesh() {
    check_meshes::<Llama<bf16>>(small("llama"), &text(0, 70), &MIXED);
    isolated(|| check_meshes::<Llama<bf16>>(small("llama"), &text(1, 5), &MIXED));
}

#[test]
#[ignore = "downloads 350 MB"]
fn distilgpt2_on_every_mesh() {
    let text = [464, 1468, 46371, 28356, 5284, 2739, 319, 3431, 13, 632, 373];
    check_meshes::<Gpt2>(DISTILGPT2, &text, &["fsdp=2,model=2"]);
}

#[test]
fn weights_of_16_bits_give_the_logits_of_the_same_in_32() {
    let (meshes, text) = (meshes("model=2"), text(2, 20));
    let narrow = prefill(&Llama::<bf16>::load(small("llama"), &meshes), &meshes, &text);
    assert_eq!(narrow, prefill(&Llama::<f32>::load(small("llama"), &meshes), &meshes, &text));
}

/// Each prompt of a batch is continued as it is alone, and ends with the logits of its whole text.
fn check_batch<M: Load>(name: &str, lengths: impl IntoIterator<Item = usize>, tokens: usize) {
    let (one, several) = (meshes("data=1"), meshes("data=3,model=2"));
    let (model, sharded) = (M::load(small(name), &one), M::load(small(name), &several));
    let prompts = Prompt::seeded(0, lengths.into_iter().map(|len| text(len, len)));
    let (rows, _) = continued(&sharded, &several, &prompts, &greedy(tokens));
    for (prompt, row) in prompts.iter().zip(rows) {
        let (alone, _) = continued(&model, &one, std::slice::from_ref(prompt), &greedy(tokens));
        assert_eq!(row, alone[0], "a prompt of {} tokens", prompt.tokens.len());
        let whole = [&prompt.tokens, &row.0[..row.0.len() - 1]].concat();
        assert_eq!(prefill(&model, &one, &whole).last(), Some(&row.1.fingerprint));
    }
}

#[test]
fn every_difference_in_length_up_to_70() {
    check_batch::<Gpt2>("gpt2", 1..=71, 4);
    check_batch::<Llama<bf16>>("llama", 1..=71, 4);
}

#[test]
fn prompts_in_several_pieces_and_a_cache_that_grows() {
    check_batch::<Gpt2>("gpt2", [2, 256, 257, 509], 8);
    check_batch::<Llama<bf16>>("llama", [250, 1], 12);
}

#[test]
fn no_token_is_traced_anew() {
    let meshes = meshes("model=2");
    let prompts = Prompt::seeded(0, [text(0, 9), text(1, 4)]);
    let (rows, traces) =
        continued(&Gpt2::load(small("gpt2"), &meshes), &meshes, &prompts, &greedy(100));
    assert_eq!((rows[0].0.len(), rows[1].0.len(), traces), (100, 100, 2));
}

#[test]
fn each_row_ends_by_itself() {
    let meshes = meshes("data=2");
    let model = Gpt2::load(small("gpt2_variant"), &meshes);
    let prompts = Prompt::seeded(0, [text(0, 128), text(1, 125), text(2, 5)]);
    let (rows, _) = continued(&model, &meshes, &prompts, &greedy(10));
    let found: Vec<_> = rows.iter().map(|(tokens, ending)| (tokens.len(), ending.stop)).collect();
    assert_eq!(found, [(1, Stop::Context), (4, Stop::Context), (10, Stop::Length)]);

    let end = rows[2].0[3];
    let (ended, _) =
        continued(&model, &meshes, &prompts, &Options { ends: vec![end], ..greedy(10) });
    let len = rows[2].0.iter().position(|&token| token == end).unwrap() + 1;
    assert_eq!((&ended[2].0[..], ended[2].1.stop), (&rows[2].0[..len], Stop::End));
}

#[test]
fn each_device_holds_only_its_share() {
    isolated(|| {
        let model = Gpt2::load(small("gpt2"), &meshes("fsdp=2,model=5"));
        let shapes = |path: &str| {
            let (_, leaf) = model.leaves().into_iter().find(|(each, _)| each == path).unwrap();
            let shards = leaf.local_shards().unwrap();
            shards[..5].iter().map(|shard| shard.data().shape().to_vec()).collect::<Vec<_>>()
        };
        assert_eq!(shapes("words.table"), [62, 62, 62, 62, 59].map(|words| [words, 36]));
        assert_eq!(shapes("blocks.1.input.weight"), [3, 3, 3, 3, 0].map(|heads| [36, 3, heads, 6]));
        assert_eq!(shapes("blocks.0.down.weight"), [28, 28, 28, 28, 24].map(|units| [units, 36]));
    });
}

#[test]
fn tensor_parallel_decoding_moves_activations_alone() {
    let meshes = meshes("model=2");
    let runtime = isoshard::Runtime::builder().isolated(true).build().unwrap();
    runtime.run(|| {
        let model = Gpt2::load(small("gpt2"), &meshes);
        let before = runtime.bytes_copied();
        decode(&model, &meshes, &[5]);
        // A few vectors of the stream for each all-reduce. The smallest matrix has 72 of them.
        let vectors = (runtime.bytes_copied() - before) as f64 / (72.0 * 4.0);
        assert!((10.0..40.0).contains(&vectors), "{vectors}");
    });
}
