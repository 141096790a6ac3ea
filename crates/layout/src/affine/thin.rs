//! A map that holds each element once, for storage.

use rustc_hash::FxHashSet;

use super::budget::PlanError;
use super::{Addresses, AffineMap, Finder, Piece, ShardMap};
use crate::Region;

impl AffineMap {
    /// The map in which only the lowest rank that holds an element keeps it, with a scale of 1.
    ///
    /// A shard that loses nothing keeps its shape and its pieces. One that loses a part becomes flat,
    /// and one that is left with nothing is dropped.
    ///
    /// # Errors
    /// If the pieces are too irregular for [`PLAN_STEPS`](super::PLAN_STEPS).
    pub fn without_replicas(&self) -> Result<AffineMap, PlanError> {
        let len = |pieces: &[Piece]| pieces.iter().map(Piece::len).fold(0, usize::saturating_add);
        let whole = Region::whole(self.shape());
        let held = self.shards().iter().map(|shard| len(&shard.pieces));
        let has_replicas = held.fold(0, usize::saturating_add) > whole.len();

        let mut firsts = vec![Vec::new(); self.shards().len()];
        if has_replicas {
            let mut seen = FxHashSet::default();
            for (shard, part) in Finder::new(self)?.within(&whole) {
                if seen.insert((part.shape.clone(), part.full.clone())) {
                    firsts[shard].push(part);
                }
            }
        }
        let thin = |(shard, mut firsts): (&ShardMap, Vec<Piece>)| {
            let mut kept = if !has_replicas || len(&firsts) == len(&shard.pieces) {
                shard.clone()
            } else {
                let mut end = 0;
                for part in &mut firsts {
                    part.shard = Addresses::row_major(end as i64, &part.shape);
                    end += part.len();
                }
                ShardMap::new(shard.rank, &[end], firsts)
            };
            kept.pieces.retain(|piece| !piece.is_empty());
            kept.pieces.iter_mut().for_each(|piece| (piece.scale, piece.locations) = (1.0, None));
            (!kept.pieces.is_empty()).then_some(kept)
        };
        let shards = self.shards().iter().zip(firsts).filter_map(thin).collect();
        Ok(AffineMap::unchecked(self.shape(), shards))
    }
}
