//! The map of one tensor.

use super::validate::{check_scale, validate};
use super::{Addresses, MapError, Piece, Sizes};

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
    #[doc(hidden)]
    pub shape: Sizes,
    /// The pieces that fill the shard.
    pub pieces: Vec<Piece>,
}

impl ShardMap {
    /// The shard of `rank`, which `pieces` fill.
    pub fn new(rank: usize, shape: &[usize], pieces: Vec<Piece>) -> Self {
        ShardMap { rank, shape: shape.into(), pieces }
    }

    /// The shape of the shard.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl AffineMap {
    /// The most ranks that a builder makes shards for.
    pub const MAX_RANKS: usize = 1 << 20;

    /// Validates a map of a tensor of the given shape. The shards may come in any order.
    ///
    /// # Errors
    /// If a rank comes twice; a piece is out of bounds, reaches an address twice, or has a scale that
    /// is zero or not finite; an address of a shard is not written exactly once; an element has no
    /// holder; or stated locations are not the true holders. Also if the strides are too irregular for
    /// that to be decided within the budget.
    pub fn new(shape: &[usize], mut shards: Vec<ShardMap>) -> Result<Self, MapError> {
        shards.sort_by_key(|shard| shard.rank);
        validate(shape, &shards)?;
        Ok(AffineMap::unchecked(shape, shards))
    }

    /// A map that is valid by its construction.
    pub(crate) fn unchecked(shape: &[usize], shards: Vec<ShardMap>) -> Self {
        AffineMap { shape: shape.into(), shards }
    }

    /// The whole tensor on each of `ranks` ranks, of which there must be one at least. The shape
    /// is not checked, so users have [`AffineMap::from_regions`] instead.
    #[doc(hidden)]
    pub fn replicated(shape: &[usize], ranks: usize) -> Self {
        assert!(ranks > 0, "a map needs a rank");
        let addresses = Addresses::row_major(0, shape);
        let whole = Piece::new(shape, addresses.clone(), addresses);
        let pieces = if whole.is_empty() { Vec::new() } else { vec![whole] };
        let shard = |rank| ShardMap { rank, shape: shape.into(), pieces: pieces.clone() };
        AffineMap::unchecked(shape, (0..ranks).map(shard).collect())
    }

    /// The same map with every shard's values times `scale`, such as a bias that is stored divided by
    /// the number of ranks.
    ///
    /// # Errors
    /// If a piece's scale would be zero or not finite.
    pub fn scaled(mut self, scale: f64) -> Result<Self, MapError> {
        for shard in &mut self.shards {
            for (index, piece) in shard.pieces.iter_mut().enumerate() {
                piece.scale *= scale;
                check_scale(shard.rank, index, piece)?;
            }
        }
        Ok(self)
    }

    pub(super) fn into_shards(self) -> Vec<ShardMap> {
        self.shards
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
