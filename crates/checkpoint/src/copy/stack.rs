//! The shortcut for a copy that keeps its shards.
//!
//! Rows of a tensor that is split by columns would be woven together from all the shards, only to be
//! taken apart again. With the shards end to end instead, a slab is one read and one write.

use isoshard_layout::Region;
use isoshard_layout::affine::{Addresses, AffineMap, Piece, ShardMap};

use crate::model::{Stored, View};

/// Both layouts as those of a vector that has the shards end to end, if they have the same row-major
/// shards, and no replicas or scales.
pub(super) fn stacked(source: &Stored, target: &Stored) -> Option<[Stored; 2]> {
    let [from, to] = [source, target].map(held);
    let are_alike = |((a, from), (b, to)): (&(&ShardMap, &View), &(&ShardMap, &View))| {
        let is_dense =
            |view: &View| view.addresses == Addresses::row_major(view.addresses.offset, &a.shape);
        let is_unscaled = a.pieces.iter().all(|piece| piece.scale == 1.0);
        a.shape == b.shape && a.pieces == b.pieces && is_unscaled && is_dense(from) && is_dense(to)
    };
    if from.len() < 2 || from.len() != to.len() || !from.iter().zip(&to).all(are_alike) {
        return None;
    }
    let mut end = 0_usize;
    let interval = |(shard, _): &(&ShardMap, _)| {
        let start = end;
        end = end.saturating_add(shard.pieces.iter().map(Piece::len).sum());
        start..end
    };
    let intervals: Vec<_> = from.iter().map(interval).collect();
    if end != Region::whole(source.map.shape()).len() {
        return None;
    }
    let map = AffineMap::flat(&[end], intervals.into_iter().enumerate()).ok()?;
    let flat = |(_, view): (_, &View)| {
        Some(View { addresses: Addresses::new(view.addresses.offset, &[1]), ..*view })
    };
    Some(
        [from, to]
            .map(|held| Stored { map: map.clone(), views: held.into_iter().map(flat).collect() }),
    )
}

/// The shards that have elements, with their views.
fn held(stored: &Stored) -> Vec<(&ShardMap, &View)> {
    let shards = stored.map.shards().iter().zip(&stored.views);
    let shards = shards.filter(|(shard, _)| !shard.shape.contains(&0));
    shards.filter_map(|(shard, view)| Some((shard, view.as_ref()?))).collect()
}
