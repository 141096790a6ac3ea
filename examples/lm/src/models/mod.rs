//! The models, and what they have in common.

pub mod config;
pub mod gpt2;
pub mod llama;
mod pass;
mod rotary;

use isoshard::Key;
use isoshard::prelude::*;

pub use self::pass::{Cache, Pass};
use crate::axes::{Logits, Meshes, Stream, Tokens};

/// A transformer that predicts the next token.
pub trait LanguageModel: Tree + Clone {
    /// What `config.json` says of it.
    type Config;

    /// Where Hugging Face keeps each of its tensors.
    const NAMES: Names;

    /// A model of random weights, each shard made where it belongs.
    fn new(config: &Self::Config, key: &Key, meshes: &Meshes) -> Self;

    /// The sizes that its callers need.
    fn sizes(&self) -> Sizes;

    /// The normalised output of the last layer.
    fn features(&self, tokens: &Tokens, pass: &mut Pass) -> Stream;

    /// The scores of the tokens that may follow those with these features.
    fn logits(&self, features: &Stream) -> Logits;

    /// The logits after each token of sequences that start here, with dropout if there is a key.
    fn apply(&self, tokens: &Tokens, key: Option<&Key>) -> Logits {
        self.logits(&self.features(tokens, &mut Pass::whole(tokens, key)))
    }
}

/// What bounds a model's input, and shapes its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// The most tokens in a sequence.
    pub context: usize,
    /// The tokens that it knows.
    pub vocabulary: usize,
    /// Its blocks.
    pub layers: usize,
    /// The heads of keys and values in each.
    pub heads: usize,
    /// The features of each head.
    pub width: usize,
}

/// How the paths of a model's leaves relate to the names of its stored tensors.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// What precedes the names of all but the output layer. Some checkpoints leave it out.
    pub prefix: &'static str,
    /// What stands for `blocks`.
    pub blocks: &'static str,
    /// Each layer's field, its stored name, and how its weight is stored.
    pub layers: &'static [(&'static str, &'static str, Matrix)],
    /// The ends of the names of buffers, and of the heads for other tasks.
    pub unused: &'static [&'static str],
}

/// How the weight of a layer is stored. The number is that of its input axes, which come first in the
/// leaf and are stored as one. So are its output axes.
#[derive(Clone, Copy, Debug)]
pub enum Matrix {
    /// As it is.
    Plain,
    /// Inputs by outputs.
    Straight(usize),
    /// Outputs by inputs.
    Transposed(usize),
}
