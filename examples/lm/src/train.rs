//! Fine-tuning with AdamW.
//!
//! A step's examples and dropout follow from the seed and the step's number. So the state is all that a
//! run needs to go on, on any mesh, with the bits that it would have had.

use anyhow::{Result, ensure};
use isoshard::Key;
use isoshard::optim::{Optimizer, Schedule, clip_by_global_norm};
use isoshard::prelude::*;
use serde::{Deserialize, Serialize};

use crate::axes::{Batch, Meshes, Seq, Tokens, Vocab};
use crate::models::LanguageModel;

/// The longest that the whole gradient may be.
const GRADIENT_NORM: f64 = 1.0;

/// All the settings that the weights depend on. The mesh and the micro-batch are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The rows of a step.
    pub batch: usize,
    /// The tokens that each row predicts.
    pub length: usize,
    /// The learning rate.
    pub rate: f64,
    /// The steps in which it rises to that.
    pub warmup: u64,
    /// The weight decay of matrices. Gains and biases have none.
    pub decay: f64,
    /// Whether the model's dropout is used.
    pub dropout: bool,
    /// Of the order of the examples, and of dropout.
    pub seed: u64,
}

impl Default for Recipe {
    fn default() -> Self {
        Recipe { batch: 4, length: 128, rate: 5e-5, warmup: 0, decay: 0.01, dropout: true, seed: 0 }
    }
}

impl Recipe {
    /// The key for the dropout of a step, counted from 0.
    pub fn key(&self, step: u32) -> Option<Key> {
        self.dropout.then(|| Key::new(self.seed).fold_in(0).fold_in(step.into()))
    }
}

/// All that a step changes.
#[derive(Debug, Tree)]
pub struct State<M> {
    /// The weights.
    pub model: M,
    /// Their moments, sharded as they are, and the number of steps.
    pub optimizer: Optimizer<M>,
}

impl<M: LanguageModel> State<M> {
    /// The state before the first step.
    pub fn new(model: M, recipe: &Recipe) -> Self {
        let is_matrix = |path: &str| path.ends_with("weight") || path.ends_with("table");
        let optimizer = Optimizer::adam(&model, recipe.rate)
            .with_weight_decay(&model, |path, _| if is_matrix(path) { recipe.decay } else { 0.0 })
            .with_schedule(Schedule::CONSTANT.after_warmup(recipe.warmup));
        State { model, optimizer }
    }
}

/// The mean cross-entropy with which `model` predicts each token of `rows` but the first.
pub fn loss(model: &impl LanguageModel, rows: &Tokens, key: Option<&Key>) -> Tensor<()> {
    let (tokens, next) = (rows.slice(Seq, ..-1), rows.slice(Seq, 1..));
    model.apply(&tokens, key).cross_entropy(Vocab, &next).mean((Batch, Seq))
}

/// One step on `rows`, `micro_batch` of them at a time, and the loss before it. Under `jit`, the new
/// state takes the old one's memory.
pub fn step<M: LanguageModel>(
    mut state: State<M>,
    rows: Tokens,
    key: Option<Key>,
    micro_batch: usize,
) -> (State<M>, Tensor<()>) {
    let (loss, gradients) = accumulate(Batch, micro_batch, &rows, |rows| {
        value_and_grad(&state.model, |model| loss(model, rows, key.as_ref()))
    });
    state.optimizer.update(&mut state.model, &clip_by_global_norm(&gradients, GRADIENT_NORM));
    (state, loss)
}

/// A text as windows of tokens, in a new random order for each pass over it.
#[derive(Debug)]
pub struct Examples {
    tokens: Vec<u32>,
    recipe: Recipe,
    /// The latest pass, and its order.
    order: Option<(u64, Vec<i64>)>,
}

impl Examples {
    /// The windows of `tokens`. A text that is too short for the recipe's length is one window.
    ///
    /// # Errors
    /// If there is nothing to predict.
    pub fn new(tokens: Vec<u32>, recipe: &Recipe) -> Result<Self> {
        ensure!(tokens.len() > 1, "it has {} tokens, and training needs at least 2", tokens.len());
        let recipe = Recipe { length: recipe.length.min(tokens.len() - 1), ..*recipe };
        Ok(Examples { tokens, recipe, order: None })
    }

    /// How many windows there are. Each starts with the last token of the one before, but the last
    /// starts earlier, so that it is whole.
    pub fn windows(&self) -> usize {
        (self.tokens.len() - 1).div_ceil(self.recipe.length)
    }

    /// The rows of a step, counted from 0.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn rows(&mut self, step: u32, meshes: &Meshes) -> Result<Tokens> {
        let (Recipe { batch, length, seed, .. }, windows) = (self.recipe, self.windows());
        let mut rows = Vec::new();
        for number in (u64::from(step) * batch as u64..).take(batch) {
            let (pass, place) = (number / windows as u64, number % windows as u64);
            let order = match self.order.take() {
                Some((known, order)) if known == pass => order,
                _ => {
                    let key = Key::new(seed).fold_in(1).fold_in(pass);
                    Tensor::permutation(key, Batch.of(windows)).to_vec()?
                }
            };
            let start =
                (order[place as usize] as usize * length).min(self.tokens.len() - length - 1);
            rows.push(&self.tokens[start..]);
            self.order = Some((pass, order));
        }
        Ok(meshes.tokens(&rows, length + 1))
    }
}
