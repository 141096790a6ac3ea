//! Finds the true locations of each piece.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::block::Block;
use super::budget::{Budget, PlanError};
use super::cells::{Cell, Cells};
use super::fold::fold;
use super::{AffineMap, Piece, ShardMap};

impl AffineMap {
    /// The same map, in which each piece states the ranks that hold its elements, as DeepSpeed's form
    /// requires. A piece whose elements have different holders is split, and empty ones are left out.
    ///
    /// # Errors
    /// If the pieces are too irregular to be intersected within the budget.
    pub fn located(&self) -> Result<AffineMap, PlanError> {
        let mut budget = Budget::new();
        let cells = Cells::of(self, &mut budget)?;
        let mut locator = Locator { map: self, cells: &cells, budget, known: Known::default() };
        let mut shards = Vec::new();
        for shard in self.shards() {
            let mut pieces = Vec::new();
            for piece in shard.pieces.iter().filter(|piece| !piece.is_empty()) {
                locator.locate(piece, &mut pieces)?;
            }
            shards.push(ShardMap::new(shard.rank, &shard.shape, pieces));
        }
        Ok(AffineMap::unchecked(self.shape(), shards))
    }
}

struct Locator<'a> {
    map: &'a AffineMap,
    cells: &'a Cells,
    budget: Budget,
    known: Known,
}

/// The sets of holders met so far. They are numbered, so that a thousand replicas do not each go
/// through a list of a thousand ranks.
#[derive(Default)]
struct Known {
    sets: Vec<Arc<[usize]>>,
    by_set: FxHashMap<Arc<[usize]>, usize>,
    by_cell: FxHashMap<*const Cell, usize>,
}

impl Locator<'_> {
    fn locate(&mut self, piece: &Piece, located: &mut Vec<Piece>) -> Result<(), PlanError> {
        let whole = Block::pair(&piece.shape, &piece.full, &piece.shard);
        let mut by_holders = BTreeMap::<_, Vec<_>>::new();
        for (cell, overlap) in self.cells.sources(&whole, &mut self.budget)? {
            by_holders.entry(self.holders(cell)).or_default().push(overlap);
        }
        let (first, is_split) = (located.len(), by_holders.len() > 1);
        for (set, overlaps) in by_holders {
            let locations = Some(self.known.sets[set].clone());
            let locate = |piece| Piece { locations: locations.clone(), ..piece };
            if is_split {
                let parts = fold(overlaps.iter().map(|overlap| overlap.with([])));
                located.extend(parts.iter().map(|part| locate(part.piece(0, 1, piece.scale))));
            } else {
                located.push(locate(piece.clone()));
            }
        }
        located[first..].sort_by_key(|piece| piece.shard.offset);
        Ok(())
    }

    fn holders(&mut self, cell: &Cell) -> usize {
        let Known { sets, by_set, by_cell } = &mut self.known;
        *by_cell.entry(ptr::from_ref(cell)).or_insert_with(|| {
            let shards = self.map.shards();
            let mut ranks: Vec<_> = cell.holders.iter().map(|at| shards[at.shard].rank).collect();
            ranks.dedup();
            *by_set.entry(ranks.into()).or_insert_with_key(|set| {
                sets.push(set.clone());
                sets.len() - 1
            })
        })
    }
}
