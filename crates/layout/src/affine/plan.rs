//! Transfer plans: the copies that fill the shards of one map from those of another.

use std::collections::BTreeMap;

use super::block::Block;
use super::budget::{Budget, PlanError, checked_scale};
use super::cells::{Cells, Holder};
use super::fold::fold;
use super::{Addresses, AffineMap, Sizes};
use crate::index::choose_replica;

/// A strided copy from one shard to another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlanSegment {
    /// The rank that is read.
    pub from: usize,
    /// The addresses in its shard.
    pub source: Addresses,
    /// The rank that is written.
    pub to: usize,
    /// The addresses in its shard. The strides are positive and descend.
    pub target: Addresses,
    /// The box of elements.
    #[doc(hidden)]
    pub shape: Sizes,
    /// The target holds the source's values times this.
    pub scale: f64,
}

impl PlanSegment {
    /// The box of elements.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl AffineMap {
    /// The copies that write each address of each shard of `target` once, ordered by the rank that
    /// is written and then by the one that is read. Copies that continue each other are folded.
    ///
    /// Equal ranks of the two maps are one device, which takes from itself what it holds. Otherwise
    /// receivers spread over the replicas, as in [`Placement::transfers_to`].
    ///
    /// # Errors
    /// If the shapes differ, or the pieces are too irregular for [`PLAN_STEPS`](super::PLAN_STEPS).
    ///
    /// [`Placement::transfers_to`]: crate::Placement::transfers_to
    pub fn plan_to(&self, target: &AffineMap) -> Result<Vec<PlanSegment>, PlanError> {
        if self.shape() != target.shape() {
            return Err(PlanError::Shapes { from: self.shape().into(), to: target.shape().into() });
        }
        let budget = &mut Budget::new();
        let cells = Cells::of(self, budget)?;
        let mut segments = Vec::new();
        for (number, shard) in target.shards().iter().enumerate() {
            let own = self.shards().binary_search_by_key(&shard.rank, |held| held.rank).ok();
            let mut copies = BTreeMap::<_, Vec<_>>::new();
            for piece in shard.pieces.iter().filter(|piece| !piece.is_empty()) {
                let wanted = Block::pair(&piece.shape, &piece.full, &piece.shard);
                for (cell, overlap) in cells.sources(&wanted, budget)? {
                    let (chosen, _) = choose_replica(&cell.holders, |by| by.shard, own, number);
                    let holder = cell.holders[chosen];
                    let scale = checked_scale(piece.scale / holder.scale())?;
                    let mut copy = overlap.with([&cell.block.sides[1 + chosen]]);
                    copy.sides.remove(0);
                    copies.entry(Holder::new(holder.shard, scale)).or_default().push(copy);
                }
            }
            for (holder, copies) in copies {
                segments.extend(fold(copies).into_iter().map(|Block { shape, sides }| {
                    PlanSegment {
                        from: self.shards()[holder.shard].rank,
                        source: sides[1].clone(),
                        to: shard.rank,
                        target: sides[0].clone(),
                        shape,
                        scale: holder.scale(),
                    }
                }));
            }
        }
        Ok(segments)
    }
}
