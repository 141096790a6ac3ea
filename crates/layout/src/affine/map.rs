//! The map of one tensor.

use super::{Addresses, Piece, Sizes};

/// Where each element of a tensor lies in the shards that hold it.
///
/// A map is always valid: its pieces are in bounds, each address of a shard is written once, and each
/// element is held by some shard.
#[derive(Clone, Debug, PartialEq)]
pub struct AffineMap {
    shape: Sizes,
    shards: Vec<ShardMap>,
}

/// What one rank holds of a tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct ShardMap {
    /// The rank.
    pub rank: usize,
    /// The shape of its shard.
    pub shape: Sizes,
    /// The pieces that fill the shard.
    pub pieces: Vec<Piece>,
}

impl AffineMap {
    /// A map that is valid by its construction.
    pub(crate) fn unchecked(shape: &[usize], shards: Vec<ShardMap>) -> Self {
        AffineMap { shape: shape.into(), shards }
    }

    /// The whole tensor on each of `ranks` ranks, of which there must be one at least.
    pub fn replicated(shape: &[usize], ranks: usize) -> Self {
        assert!(ranks > 0, "a map needs a rank");
        let addresses = Addresses::row_major(0, shape);
        let whole = Piece::new(shape, addresses.clone(), addresses);
        let pieces = if whole.is_empty() { Vec::new() } else { vec![whole] };
        let shard = |rank| ShardMap { rank, shape: shape.into(), pieces: pieces.clone() };
        AffineMap::unchecked(shape, (0..ranks).map(shard).collect())
    }

    /// The shape of the full tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shards, by ascending rank.
    pub fn shards(&self) -> &[ShardMap] {
        &self.shards
    }
}
