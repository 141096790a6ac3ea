//! Steps of training, and the examples that they take.

use std::collections::BTreeSet;

use isoshard::Fingerprint;
use isoshard::prelude::*;
use isoshard_lm::models::{gpt2::Gpt2, llama::Llama};
use isoshard_lm::train::{Examples, Recipe, State, step};

use crate::support::{Load, isolated, meshes, small, text};

const RECIPE: Recipe =
    Recipe { batch: 7, length: 10, rate: 1e-2, warmup: 2, decay: 0.1, dropout: true, seed: 3 };

/// The losses of some steps, and the fingerprint of the weights and moments after them.
fn trained<M: Load>(
    name: &str,
    mesh: &str,
    recipe: Recipe,
    micro_batch: usize,
    steps: u32,
) -> (Vec<f32>, Fingerprint) {
    let (meshes, step) = (meshes(mesh), jit(step::<M>));
    let mut examples = Examples::new(text(0, 100), &recipe).unwrap();
    let (mut state, mut losses) = (State::new(M::load(small(name), &meshes), &recipe), Vec::new());
    for number in 0..steps {
        let rows = examples.rows(number, &meshes).unwrap();
        let (new, loss) = step.call(state, rows, recipe.key(number), micro_batch);
        losses.push(loss.item().unwrap());
        state = new;
    }
    (losses, state.fingerprint().unwrap())
}

fn check_placements<M: Load>(name: &str) {
    let expected = trained::<M>(name, "data=1", RECIPE, 7, 3);
    for (mesh, micro_batch) in [("data=1", 3), ("data=4", 7), ("model=5", 1), ("fsdp=2,model=3", 3)]
    {
        assert_eq!(
            trained::<M>(name, mesh, RECIPE, micro_batch, 3),
            expected,
            "{mesh} by {micro_batch}"
        );
    }
    assert_eq!(isolated(|| trained::<M>(name, "data=2,fsdp=2,model=2", RECIPE, 3, 3)), expected);
}

#[test]
fn gpt2_has_one_state_on_any_mesh_and_in_any_micro_batches() {
    check_placements::<Gpt2>("gpt2");
}

#[test]
fn llama_has_one_state_on_any_mesh_and_in_any_micro_batches() {
    check_placements::<Llama>("llama");
}

#[test]
fn the_loss_falls_and_dropout_takes_part() {
    let (losses, _) = trained::<Gpt2>("gpt2", "data=1", RECIPE, 7, 30);
    assert!(losses[29] < losses[0] / 2.0, "{losses:?}");
    let (without, _) = trained::<Gpt2>("gpt2", "data=1", Recipe { dropout: false, ..RECIPE }, 7, 1);
    assert_ne!(without[0], losses[0]);
}

#[test]
fn each_pass_predicts_every_token_in_a_new_order() {
    let recipe = Recipe { batch: 5, ..RECIPE };
    let mut examples = Examples::new((0..97).collect(), &recipe).unwrap();
    assert_eq!(examples.windows(), 10);
    let mut rows = |step| examples.rows(step, &meshes("data=2")).unwrap().to_vec().unwrap();
    let (second, first) = ([rows(2), rows(3)].concat(), [rows(0), rows(1)].concat());
    for pass in [&first, &second] {
        assert!(pass.chunks(11).all(|row| row.windows(2).all(|pair| pair[0] + 1 == pair[1])));
        let predicted: BTreeSet<_> = pass.chunks(11).flat_map(|row| &row[1..]).copied().collect();
        assert!(predicted.into_iter().eq(1..97));
    }
    assert_ne!(first, second);
}

#[test]
fn a_short_text_is_one_window() {
    let mut examples = Examples::new(vec![4, 5, 6], &Recipe { batch: 2, ..RECIPE }).unwrap();
    assert_eq!(examples.rows(9, &meshes("data=1")).unwrap().to_vec().unwrap(), [4, 5, 6, 4, 5, 6]);
}
