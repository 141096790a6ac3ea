//! What one pass through a model carries beside its tokens: their positions, a cache, and a key.

use isoshard::Key;
use isoshard::prelude::*;

use super::Sizes;
use crate::axes::{Batch, Dim, Head, Heads, Meshes, Past, Rows, Seq, Tokens};

/// The keys or the values of one layer.
type Memory = Tensor<(Rows, Heads, Past, Dim)>;

/// The keys and values of earlier tokens. Every row starts at position 0, and what lies past its end
/// gets a weight of zero. Zero terms at the end of a sum change no bit, so nor does the capacity.
#[derive(Debug, Tree)]
pub struct Cache(Vec<Memory>);

impl Cache {
    /// An empty one, for `capacity` tokens in each of so many `rows`.
    pub fn new(sizes: Sizes, meshes: &Meshes, rows: usize, capacity: usize) -> Self {
        let heads = Heads::default().of(sizes.heads);
        let each = meshes.activations.layout((heads, Past.of(capacity), Dim.of(sizes.width)));
        let layout = meshes.rows(rows).join(each);
        Cache((0..2 * sizes.layers).map(|_| Tensor::zeros(&layout)).collect())
    }

    /// The most tokens that a row can have.
    pub fn capacity(&self) -> usize {
        self.0[0].size(Past)
    }

    /// Makes room for `capacity` tokens in each row.
    pub fn reserve(&mut self, capacity: usize) {
        let more = capacity.saturating_sub(self.capacity());
        for memory in self.0.iter_mut().filter(|_| more > 0) {
            *memory = memory.pad(Past, (0, more), 0.0);
        }
    }
}

/// One pass through a model. Training, prefill and decoding differ only in this.
#[derive(Debug)]
pub struct Pass {
    /// Of each token in its sequence.
    pub positions: Tensor<(Rows, Seq), i64>,
    /// Whether a token may attend to a position.
    pub is_visible: Tensor<(Rows, Seq, Past), bool>,
    starts: Tensor<Rows, i64>,
    cache: Option<Cache>,
    recalled: usize,
    key: Option<Key>,
    draws: u64,
}

impl Pass {
    /// Over whole sequences. With a key, it is one of training.
    pub fn whole(tokens: &Tokens, key: Option<&Key>) -> Self {
        let starts = tokens.at(Seq, 0).zeros_like().cast();
        Pass { key: key.cloned(), ..Pass::new(tokens, starts, tokens.size(Seq)) }
    }

    /// Over tokens that follow the first `starts` in each row of `cache`.
    pub fn cached(tokens: &Tokens, starts: &Tensor<Rows, i64>, cache: Cache) -> Self {
        let pass = Pass::new(tokens, starts.clone(), cache.capacity());
        Pass { cache: Some(cache), ..pass }
    }

    fn new(tokens: &Tokens, starts: Tensor<Rows, i64>, past: usize) -> Self {
        let positions =
            starts.broadcast_to(tokens.layout()) + Tensor::arange(Seq.of(tokens.size(Seq)));
        let spread = positions.broadcast_to(tokens.layout().join(Past.of(past)));
        let is_visible = spread.greater_equal(Tensor::arange(Past.of(past)));
        Pass { positions, is_visible, starts, cache: None, recalled: 0, key: None, draws: 0 }
    }

    /// These keys or values, after the earlier ones. Each layer calls it once for each.
    pub fn recall(&mut self, new: &Tensor<(Rows, Seq, Heads, Dim)>) -> Memory {
        let new = new.rename(Seq, Past).transpose((Batch, Head, Past, Dim));
        let Some(Cache(memories)) = &mut self.cache else { return new };
        let memory = &mut memories[self.recalled];
        self.recalled += 1;
        *memory = memory.update_slice_at(Past, &self.starts, &new);
        memory.clone()
    }

    /// Drops elements of `x` while training, with a new key each time.
    pub fn dropout<S>(&mut self, x: Tensor<S>, rate: f64) -> Tensor<S> {
        let Some(key) = &self.key else { return x };
        self.draws += 1;
        x.dropout(key.fold_in(self.draws), rate)
    }

    /// The cache that it was given, with its tokens added.
    pub fn into_cache(self) -> Option<Cache> {
        self.cache
    }
}
