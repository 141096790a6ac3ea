//! Finding where a box of a tensor lies in its shards.

use std::collections::BTreeMap;

use super::block::Block;
use super::budget::{Budget, PlanError};
use super::cells::Cells;
use super::fold::fold;
use super::{Addresses, AffineMap, Piece, Sizes};
use crate::Region;

/// A map, indexed so that a search takes time for what it finds, and a logarithm.
#[derive(Debug)]
pub struct Finder {
    shape: Sizes,
    cells: Cells,
}

impl Finder {
    /// Indexes `map`.
    ///
    /// # Errors
    /// If its pieces are too irregular for [`PLAN_STEPS`](super::PLAN_STEPS).
    pub fn new(map: &AffineMap) -> Result<Self, PlanError> {
        Ok(Finder { shape: map.shape().into(), cells: Cells::of(map, &mut Budget::new())? })
    }

    /// Every part of every piece that lies in `region`, replicas included, each with the index of
    /// its shard, by which they are ordered. Their `full` addresses count in the row-major region,
    /// with strides that are positive and descend.
    ///
    /// Two parts have equal `shape` and `full`, or else no element in common.
    ///
    /// # Panics
    /// If the region is not one of the tensor.
    pub fn within(&self, region: &Region) -> Vec<(usize, Piece)> {
        assert!(
            region.ranges().len() == self.shape.len()
                && Region::whole(&self.shape).contains(region),
            "{region} is not within the shape {:?}",
            self.shape
        );
        if region.is_empty() {
            return Vec::new();
        }
        let shape: Sizes = region.shape().collect();
        let full = Addresses::of_region(region, &self.shape);
        let wanted = Block::pair(&shape, &full, &Addresses::row_major(0, &shape));

        // Replicas fold together or not at all, which keeps them equal.
        let mut by_holders = BTreeMap::<_, Vec<_>>::new();
        for (cell, overlap) in Budget::unlimited(|budget| self.cells.sources(&wanted, budget)) {
            let mut part = overlap.with(&cell.block.sides[1..]);
            part.sides.remove(0);
            by_holders.entry(&cell.holders).or_default().push(part);
        }
        let mut found = Vec::new();
        for (holders, parts) in by_holders {
            for part in fold(parts) {
                let held = holders.iter().zip(1..);
                found.extend(held.map(|(by, side)| (by.shard, part.piece(0, side, by.scale()))));
            }
        }
        found.sort_by_key(|(shard, piece)| (*shard, piece.shard.offset));
        found
    }
}
