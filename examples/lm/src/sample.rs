//! Choosing each row's next token.

use isoshard::Key;
use isoshard::prelude::*;
use isoshard::random::{Categorical, Distribution};

use crate::axes::{Batch, Rows, Vocab, Words};

/// How a token is chosen. The default takes the likeliest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// What the logits are divided by. With 0, the likeliest token is taken.
    pub temperature: f32,
    /// Only so many of the likeliest tokens are considered, with any that tie with the last.
    pub top_k: Option<usize>,
    /// Of those, only the fewest whose probabilities add up to this.
    pub top_p: Option<f32>,
}

impl Sampling {
    /// A token for each row, which depends on nothing but that row's logits and key.
    pub fn choose(
        &self,
        logits: &Tensor<(Rows, Words)>,
        keys: &Tensor<Rows, u64>,
    ) -> Tensor<Rows, i64> {
        if self.temperature == 0.0 {
            return logits.argmax(Vocab);
        }
        vmap(Batch, (logits, keys), |(logits, key)| {
            // With the largest at zero, no temperature is so low that it overflows.
            let logits = self.narrowed((logits - logits.max(Vocab)) / self.temperature);
            Categorical::from_logits(&logits, Vocab).sample(Key::from(key), ())
        })
    }

    /// The logits, with -∞ for the tokens that are not considered.
    fn narrowed(&self, logits: Tensor<Words>) -> Tensor<Words> {
        if self.top_k.is_none() && self.top_p.is_none() {
            return logits;
        }
        let (mut best, _) =
            logits.top_k(Vocab, logits.size(Vocab).min(self.top_k.unwrap_or(usize::MAX)));
        if let Some(mass) = self.top_p {
            let shares = best.softmax(Vocab);
            best = (shares.cumsum(Vocab) - shares).less(mass).select(&best, f32::INFINITY);
        }
        logits.greater_equal(best.min(Vocab)).select(&logits, f32::NEG_INFINITY)
    }
}
