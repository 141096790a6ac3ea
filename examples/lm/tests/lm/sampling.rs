//! Seeded sampling.

use isoshard::Key;
use isoshard::prelude::*;
use isoshard_lm::axes::Words;
use isoshard_lm::generate::{Options, Prompt};
use isoshard_lm::models::gpt2::Gpt2;
use isoshard_lm::sample::Sampling;

use crate::support::{Load, continued, greedy, meshes, small, text};

#[test]
fn tokens_are_drawn_as_often_as_they_should_be() {
    const ROWS: usize = 4000;
    let meshes = meshes("data=2,model=3");
    let layout = meshes.rows(ROWS).join(meshes.activations.layout(Words::default().of(4)));
    let logits = Tensor::from_fn(layout, |[_, word]| [0.1_f32, 0.4, 0.2, 0.3][word].ln());
    let keys = Tensor::split_key(Key::new(0), meshes.rows(ROWS));
    for (temperature, top_k, top_p, weights) in [
        (0.0, None, None, [0.0, 1.0, 0.0, 0.0]),
        (1e-44, None, None, [0.0, 1.0, 0.0, 0.0]),
        (1.0, None, None, [1.0, 4.0, 2.0, 3.0]),
        (0.5, Some(9), None, [1.0, 16.0, 4.0, 9.0]),
        (1.0, Some(2), None, [0.0, 4.0, 0.0, 3.0]),
        (1.0, None, Some(0.75), [0.0, 4.0, 2.0, 3.0]),
        (1.0, Some(3), Some(0.75), [0.0, 4.0, 0.0, 3.0]),
        (1.0, None, Some(1e-9), [0.0, 1.0, 0.0, 0.0]),
    ] {
        let sampling = Sampling { temperature, top_k, top_p };
        let tokens = sampling.choose(&logits, &keys).to_vec().unwrap();
        for (word, weight) in (0..).zip(weights) {
            let share = tokens.iter().filter(|&&token| token == word).count() as f64 / ROWS as f64;
            let expected = weight / weights.iter().sum::<f64>();
            let deviation = (expected * (1.0 - expected) / ROWS as f64).sqrt();
            assert!(
                (share - expected).abs() <= 4.0 * deviation,
                "{sampling:?}: {word} has {share}"
            );
        }
    }
}

#[test]
fn a_row_depends_on_its_prompt_and_the_seed_alone() {
    let sampling = Sampling { temperature: 1.5, top_k: Some(100), top_p: Some(0.95) };
    let sampled = |mesh: &str, seed: u64, texts: &[&Vec<u32>]| {
        let (meshes, prompts) =
            (meshes(mesh), Prompt::seeded(seed, texts.iter().copied().cloned()));
        let model = Gpt2::load(small("gpt2"), &meshes);
        continued(&model, &meshes, &prompts, &Options { sampling, ..greedy(12) }).0
    };
    let (ours, other) = (text(0, 5), text(1, 9));
    let alone = &sampled("data=1", 7, &[&ours])[0];
    let batch = sampled("data=2,model=5", 7, &[&other, &ours, &ours]);
    assert_eq!(batch[1], *alone);
    assert_ne!(batch[2].0, alone.0, "a repeated prompt has a key of its own");
    assert_ne!(sampled("data=1", 8, &[&ours])[0].0, alone.0);
}
