//! Maps of maps: shards that are sharded again, rearranged tensors, and strided views of shards.

use std::collections::BTreeMap;

use super::block::Block;
use super::budget::{Budget, PlanError, checked_scale};
use super::cells::{Cells, Holder};
use super::fold::fold;
use super::{Addresses, AffineMap, Piece, ShardMap, Sizes};
use crate::shape::{MAX_RANK, is_too_large, saturating_len};

impl Piece {
    /// The same elements, with their shard addresses as a strided `view` of the shard gives them.
    /// The view's strides may be anything, also zero, but its addresses must not overflow.
    #[doc(hidden)]
    pub fn through(&self, shard_shape: &[usize], view: &Addresses) -> Vec<Piece> {
        if self.is_empty() {
            return Vec::new();
        }
        let viewed = Block::pair(shard_shape, &Addresses::row_major(0, shard_shape), view);
        if let [] | [1] = viewed.sides[1].strides[..] {
            let mut piece = self.clone();
            piece.shard.offset += view.offset;
            return vec![piece];
        }
        let block = Block::pair(&self.shape, &self.shard, &self.full);
        let overlaps = Budget::unlimited(|budget| block.overlaps(&viewed, None, budget));
        let parts = overlaps.iter().map(|overlap| {
            let mut part = overlap.with([&viewed.sides[1]]);
            part.sides.remove(0);
            part.normalized().piece(0, 1, self.scale)
        });
        parts.collect()
    }
}

impl AffineMap {
    /// The map onto the shards of this map's shards. `inner` has a map of each shard in turn, in any
    /// shape with as many elements.
    ///
    /// The result has the shards of the first inner map, then those of the second, and so on, and
    /// numbers their ranks from zero.
    ///
    /// # Errors
    /// If the inner maps do not match the shards, or the pieces are too irregular for
    /// [`PLAN_STEPS`](super::PLAN_STEPS).
    pub fn compose(&self, inner: &[AffineMap]) -> Result<AffineMap, PlanError> {
        if inner.len() != self.shards().len() {
            return Err(PlanError::InnerMaps { shards: self.shards().len(), maps: inner.len() });
        }
        let (mut shards, budget) = (Vec::new(), &mut Budget::new());
        for (outer, inner) in self.shards().iter().zip(inner) {
            check_reshape(&outer.shape, inner.shape())?;
            shards.extend(nest(outer, inner, budget)?);
        }
        shards.iter_mut().enumerate().for_each(|(rank, shard)| shard.rank = rank);
        Ok(AffineMap::unchecked(self.shape(), shards))
    }

    /// The map of the same shards, for the full tensor in another shape.
    ///
    /// # Errors
    /// If the number of elements differs.
    pub fn reshaped(&self, shape: &[usize]) -> Result<AffineMap, PlanError> {
        check_reshape(self.shape(), shape)?;
        Ok(AffineMap::unchecked(shape, self.shards().to_vec()))
    }

    /// The map of the same shards, for the full tensor whose axis `i` is this one's `order[i]`.
    ///
    /// # Errors
    /// If `order` does not name each axis once, or the pieces are too irregular for
    /// [`PLAN_STEPS`](super::PLAN_STEPS).
    pub fn transposed(&self, order: &[usize]) -> Result<AffineMap, PlanError> {
        let mut sorted = order.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.shape().len()) {
            return Err(PlanError::Order { order: order.into(), shape: self.shape().into() });
        }
        let shape: Sizes = order.iter().map(|&axis| self.shape()[axis]).collect();
        let before = Addresses::row_major(0, self.shape());
        let strides = order.iter().map(|&axis| before.strides[axis]).collect();
        let moved =
            Piece::new(&shape, Addresses::row_major(0, &shape), Addresses { offset: 0, strides });
        let outer = ShardMap { rank: 0, shape: self.shape().into(), pieces: vec![moved] };
        Ok(AffineMap::unchecked(&shape, nest(&outer, self, &mut Budget::new())?))
    }
}

fn check_reshape(from: &[usize], to: &[usize]) -> Result<(), PlanError> {
    let is_within_limits = to.len() <= MAX_RANK && !is_too_large(to);
    if is_within_limits && saturating_len(from) == saturating_len(to) {
        Ok(())
    } else {
        Err(PlanError::Shapes { from: from.into(), to: to.into() })
    }
}

/// The shards of `inner`, which is a map of the shard `outer`, as shards of the full tensor.
fn nest(
    outer: &ShardMap,
    inner: &AffineMap,
    budget: &mut Budget,
) -> Result<Vec<ShardMap>, PlanError> {
    // Read backwards, the pieces are a map of the shard, whose one holder is the full tensor.
    let backwards = outer.pieces.iter().filter(|piece| !piece.is_empty()).map(|piece| {
        (Block::pair(&piece.shape, &piece.shard, &piece.full), Holder::new(0, piece.scale))
    });
    let cells = Cells::new(&outer.shape, backwards, budget)?;

    let nest_shard = |shard: &ShardMap| {
        let mut pieces = Vec::new();
        for piece in shard.pieces.iter().filter(|piece| !piece.is_empty()) {
            let wanted = Block::pair(&piece.shape, &piece.full, &piece.shard);
            // Cells are not folded into each other, since their elements may have other holders.
            let mut by_cell = BTreeMap::<_, Vec<_>>::new();
            for (cell, overlap) in cells.sources(&wanted, budget)? {
                let mut part = overlap.with([&cell.block.sides[1]]);
                part.sides.remove(0);
                by_cell
                    .entry((cell.block.sides[0].offset, cell.holders[0]))
                    .or_default()
                    .push(part);
            }
            for ((_, holder), parts) in by_cell {
                let scale = checked_scale(holder.scale() * piece.scale)?;
                pieces.extend(fold(parts).iter().map(|part| part.piece(1, 0, scale)));
            }
        }
        Ok(ShardMap { rank: shard.rank, shape: shard.shape.clone(), pieces })
    };
    inner.shards().iter().map(nest_shard).collect()
}
