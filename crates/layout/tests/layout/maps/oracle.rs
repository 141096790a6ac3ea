//! What a map means, found by visiting each element.

use std::collections::{BTreeMap, BTreeSet};

use isoshard_layout::affine::{AffineMap, Fault, MapError, Piece, ShardMap, Side};

pub(super) fn addresses(piece: &Piece, side: Side) -> Vec<i64> {
    let side = piece.side(side);
    piece.shape.iter().zip(&side.strides).fold(vec![side.offset], |starts, (&len, stride)| {
        starts.iter().flat_map(|start| (0..len as i64).map(move |i| start + i * stride)).collect()
    })
}

pub(super) fn holders(shards: &[ShardMap]) -> BTreeMap<i64, BTreeSet<usize>> {
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for shard in shards {
        for address in shard.pieces.iter().flat_map(|piece| addresses(piece, Side::Full)) {
            holders.entry(address).or_default().insert(shard.rank);
        }
    }
    holders
}

/// For each shard, the address in the full tensor of each of its elements.
pub(super) fn contents(map: &AffineMap) -> Vec<Vec<usize>> {
    let content = |shard: &ShardMap| {
        let pairs = |p| addresses(p, Side::Shard).into_iter().zip(addresses(p, Side::Full));
        let content: BTreeMap<_, _> = shard.pieces.iter().flat_map(pairs).collect();
        content.into_values().map(|address| address as usize).collect()
    };
    map.shards().iter().map(content).collect()
}

fn count(shape: &[usize]) -> i64 {
    shape.iter().product::<usize>() as i64
}

fn has_bad_scale(piece: &Piece) -> bool {
    piece.scale == 0.0 || !piece.scale.is_finite()
}

fn stated(piece: &Piece) -> Option<BTreeSet<usize>> {
    piece.locations.as_ref().map(|ranks| ranks.iter().copied().collect())
}

fn names_absent_rank(piece: &Piece, shards: &[ShardMap]) -> bool {
    stated(piece).into_iter().flatten().any(|rank| shards.iter().all(|shard| shard.rank != rank))
}

pub(super) fn is_right(shape: &[usize], shards: &[ShardMap]) -> bool {
    let holders = holders(shards);
    let is_right_piece = |piece: &Piece| {
        let full = addresses(piece, Side::Full);
        !has_bad_scale(piece)
            && !names_absent_rank(piece, shards)
            && full.iter().collect::<BTreeSet<_>>().len() == full.len()
            && stated(piece).is_none_or(|set| full.iter().all(|address| holders[address] == set))
    };
    let is_right_shard = |shard: &ShardMap| {
        let mut written: Vec<_> =
            shard.pieces.iter().flat_map(|piece| addresses(piece, Side::Shard)).collect();
        written.sort_unstable();
        written.into_iter().eq(0..count(&shard.shape)) && shard.pieces.iter().all(is_right_piece)
    };
    holders.keys().copied().eq(0..count(shape)) && shards.iter().all(is_right_shard)
}

/// Whether what a refusal says is so.
pub(super) fn is_proof(error: &MapError, shape: &[usize], shards: &[ShardMap]) -> bool {
    let shard = shards.iter().find(|shard| Some(shard.rank) == error.rank());
    let named: Vec<_> = error.pieces().iter().map(|&at| &shard.unwrap().pieces[at]).collect();
    let Some((side, address)) = error.address() else {
        let is_wrong = has_bad_scale(named[0]) || names_absent_rank(named[0], shards);
        return named[0].is_empty() && is_wrong;
    };
    let times = |piece: &Piece| addresses(piece, side).iter().filter(|&&a| a == address).count();
    let named_times: usize = named.iter().map(|piece| times(piece)).sum();
    let (len, scope) = match side {
        Side::Full => (count(shape), shards),
        Side::Shard => (count(&shard.unwrap().shape), std::slice::from_ref(shard.unwrap())),
    };
    let is_inside = (0..len).contains(&address);
    let is_distinct = error.pieces().windows(2).all(|pair| pair[0] != pair[1]);
    error.to_string().contains(&format!("address {address}"))
        && match error.fault() {
            Fault::Scale => named_times > 0 && has_bad_scale(named[0]),
            Fault::OutOfBounds => named_times > 0 && !is_inside,
            Fault::Overlap => {
                named_times > 1 && is_distinct && (side == Side::Shard || named.len() == 1)
            }
            Fault::Hole => is_inside && scope.iter().flat_map(|s| &s.pieces).all(|p| times(p) == 0),
            Fault::Locations => {
                named_times > 0 && stated(named[0]).unwrap() != holders(shards)[&address]
            }
            _ => false,
        }
}
