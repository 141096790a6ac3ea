//! A box of indices with any number of addressings, and the ways to cut and rearrange it that keep
//! them all affine.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::budget::{Budget, PlanError};
use super::{Addresses, Piece, Sizes};

/// A piece with any number of sides. It is never empty.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Block {
    pub shape: Sizes,
    /// Blocks are compared, ordered and intersected by the first side.
    pub sides: SmallVec<[Addresses; 4]>,
}

impl Block {
    /// The block with two sides, in the normal form of the first.
    pub(super) fn pair(shape: &[usize], first: &Addresses, second: &Addresses) -> Self {
        Block { shape: shape.into(), sides: smallvec![first.clone(), second.clone()] }.normalized()
    }

    /// The piece made of two of the sides.
    pub(super) fn piece(&self, full: usize, shard: usize, scale: f64) -> Piece {
        let (full, shard) = (self.sides[full].clone(), self.sides[shard].clone());
        Piece { scale, ..Piece::new(&self.shape, full, shard) }
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// How far the axes from `first` on lead from the offset of `side`, whose strides must not be
    /// negative.
    pub(super) fn reach(&self, side: usize, first: usize) -> i64 {
        let axes = self.shape.iter().zip(&self.sides[side].strides).skip(first);
        axes.map(|(&len, stride)| (len as i64 - 1) * stride).sum()
    }

    /// The part with the indices `range` along `axis`.
    pub(super) fn slice(&self, axis: usize, range: Range<usize>) -> Block {
        let mut part = self.clone();
        part.shape[axis] = range.len();
        for side in &mut part.sides {
            side.offset += range.start as i64 * side.strides[axis];
        }
        part
    }

    /// The parts before and from the index `at` along `axis`, without one that would be empty.
    pub(super) fn halves(&self, axis: usize, at: usize) -> impl Iterator<Item = Block> {
        let ranges = [0..at, at..self.shape[axis]].into_iter().filter(|range| !range.is_empty());
        ranges.map(move |range| self.slice(axis, range))
    }

    /// Makes two axes of `axis`, the inner of length `inner`, which must divide it.
    pub(super) fn factor(&mut self, axis: usize, inner: usize) {
        self.shape.insert(axis, self.shape[axis] / inner);
        self.shape[axis + 1] = inner;
        for side in &mut self.sides {
            side.strides.insert(axis, side.strides[axis] * inner as i64);
        }
    }

    /// The same elements in normal form: the first side's strides descend and none is negative, no
    /// axis has length 1, and no two neighbouring axes could be one.
    pub(super) fn normalized(mut self) -> Block {
        let mut axes: Sizes = (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1).collect();
        for &axis in &axes {
            if self.sides[0].strides[axis] < 0 {
                for side in &mut self.sides {
                    side.offset += (self.shape[axis] as i64 - 1) * side.strides[axis];
                    side.strides[axis] = -side.strides[axis];
                }
            }
        }
        axes.sort_by_key(|&axis| Reverse(self.sides[0].strides[axis]));

        let (mut shape, mut kept) = (Sizes::new(), Sizes::new());
        for axis in axes {
            let len = self.shape[axis];
            let continues = |outer: usize| {
                self.sides.iter().all(|side| side.strides[outer] == side.strides[axis] * len as i64)
            };
            match (kept.last_mut(), shape.last_mut()) {
                (Some(outer), Some(size)) if continues(*outer) => {
                    (*outer, *size) = (axis, *size * len)
                }
                _ => {
                    kept.push(axis);
                    shape.push(len);
                }
            }
        }
        for side in &mut self.sides {
            side.strides = kept.iter().map(|&axis| side.strides[axis]).collect();
        }
        self.shape = shape;
        self
    }

    /// Splits a block in normal form into *nested* ones, in which each stride of the first side
    /// exceeds the reach of the smaller ones. Division then finds an index from its address. Boxes,
    /// intervals and regular strides are nested as they are.
    pub(super) fn nested(self, budget: &mut Budget) -> Result<SmallVec<[Block; 1]>, PlanError> {
        let (mut pending, mut nested): (SmallVec<[Block; 1]>, _) =
            (smallvec![self], SmallVec::new());
        while let Some(block) = pending.pop() {
            let mut axes = 0..block.shape.len();
            let tangled = axes.rfind(|&at| block.sides[0].strides[at] <= block.reach(0, at + 1));
            let involved = tangled.into_iter().flat_map(|first| first..block.shape.len());
            match involved.min_by_key(|&axis| block.shape[axis]) {
                Some(axis) => {
                    budget.spend(block.shape[axis])?;
                    let layer = |at| block.slice(axis, at..at + 1).normalized();
                    pending.extend((0..block.shape[axis]).map(layer));
                }
                None => nested.push(block),
            }
        }
        Ok(nested)
    }
}
