//! Rotary positions, from "RoFormer" (Su et al., 2021). Feature `i` of a head is paired with the one
//! half a head away, as in Hugging Face's checkpoints.

use std::f64::consts::TAU;

use isoshard::prelude::*;

use super::config::{LlamaConfig, Stretch};
use crate::axes::{Dim, Rows, Seq};

/// The rotation of each pair at each position.
pub(super) struct Rotary {
    cos: Tensor<(Rows, Seq, Dim)>,
    /// Negated in the first half.
    sin: Tensor<(Rows, Seq, Dim)>,
}

impl Rotary {
    pub(super) fn new(config: &LlamaConfig, positions: &Tensor<(Rows, Seq), i64>) -> Self {
        let speeds = speeds(config).cast::<f32>();
        let angles = positions.cast().outer(&Tensor::concatenate(&[&-&speeds, &speeds], Dim));
        Rotary { cos: angles.cos(), sin: angles.sin() }
    }

    pub(super) fn apply<S: Has<Dim> + Has<(Rows, Seq, Dim)>>(&self, x: &Tensor<S>) -> Tensor<S> {
        x * &self.cos + x.roll(Dim, x.size(Dim) as isize / 2) * &self.sin
    }
}

/// The radians by which each pair turns from one position to the next. The platform's `powf` would tie
/// the bits to the platform.
fn speeds(config: &LlamaConfig) -> Tensor<Dim, f64> {
    let pairs = config.sizes().width / 2;
    let exponents = Tensor::arange(Dim.of(pairs)).cast::<f64>() / -(pairs as f64);
    let speeds = exponents.full_like(config.base()).pow(&exponents);
    match config.stretch() {
        Stretch::None => speeds,
        Stretch::Linear { factor } => speeds / factor,
        Stretch::Llama3 { factor, slow, fast, context } => {
            let turns = &speeds * (context / TAU);
            let kept = ((turns - slow) / (fast - slow)).clip(0.0, 1.0);
            (&speeds / factor) * (1.0 - &kept) + speeds * kept
        }
    }
}
