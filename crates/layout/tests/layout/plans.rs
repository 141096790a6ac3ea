//! Searches, views, compositions and plans of affine maps, against enumeration of their elements.

use std::collections::BTreeMap;

use isoshard_layout::affine::{
    Addresses, AffineMap, Finder, Piece, PlanError, PlanSegment, ShardMap,
};
use isoshard_layout::{Placement, Region};
use rand::prelude::*;

use crate::sharding;

fn addresses(offset: i64, strides: &[i64]) -> Addresses {
    Addresses { offset, strides: strides.into() }
}

/// The addresses of a box, in row-major order of its indices.
fn listed(shape: &[usize], addresses: &Addresses) -> Vec<usize> {
    let along = |starts: Vec<i64>, (&len, &stride): (&usize, &i64)| {
        starts.iter().flat_map(|at| (0..len as i64).map(move |i| at + i * stride)).collect()
    };
    let all = shape.iter().zip(&addresses.strides).fold(vec![addresses.offset], along);
    all.into_iter().map(|address| usize::try_from(address).unwrap()).collect()
}

fn pairs(piece: &Piece) -> impl Iterator<Item = (usize, usize)> + use<> {
    listed(&piece.shape, &piece.full).into_iter().zip(listed(&piece.shape, &piece.shard))
}

/// For each address of a shard, the element that is there and its scale.
fn contents(shard: &ShardMap) -> Vec<(usize, f64)> {
    let mut held = vec![None; shard.shape.iter().product()];
    for piece in &shard.pieces {
        for (element, address) in pairs(piece) {
            assert!(held[address].replace((element, piece.scale)).is_none());
        }
    }
    held.into_iter().map(Option::unwrap).collect()
}

/// A random shape with `len` elements.
fn factors(rng: &mut SmallRng, mut len: usize) -> Vec<usize> {
    let mut shape = Vec::new();
    for _ in 0..rng.random_range(0..4) {
        let divisors: Vec<_> = (1..=len).filter(|size| len.is_multiple_of(*size)).collect();
        shape.push(*divisors.choose(rng).unwrap());
        len /= shape[shape.len() - 1];
    }
    shape.push(len);
    shape
}

/// Addresses that fill an interval, with the axes in any order and direction.
fn dense(rng: &mut SmallRng, mut offset: i64, shape: &[usize]) -> Addresses {
    let mut axes: Vec<_> = (0..shape.len()).rev().collect();
    let is_plain = rng.random_bool(0.5);
    if !is_plain {
        axes.shuffle(rng);
    }
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for axis in axes {
        let is_reversed = !is_plain && rng.random_bool(0.3);
        strides[axis] = if is_reversed { -stride } else { stride };
        offset += if is_reversed { stride * (shape[axis] as i64 - 1) } else { 0 };
        stride *= shape[axis] as i64;
    }
    addresses(offset, &strides)
}

/// Cuts a box into parts: by ranges, by residues, and after giving one axis another shape.
fn scatter(rng: &mut SmallRng, shape: Vec<usize>, full: Addresses, depth: u32) -> Vec<Piece> {
    let axis = rng.random_range(0..shape.len());
    let (len, stride) = (shape[axis], full.strides[axis]);
    if depth == 0 || len == 1 {
        return vec![Piece::new(&shape, full.clone(), full)];
    }
    let mut parts = Vec::new();
    let mut part = |start: usize, sizes: &[usize], steps: &[i64]| {
        let shape = [&shape[..axis], sizes, &shape[axis + 1..]].concat();
        let steps: Vec<_> = steps.iter().map(|step| step * stride).collect();
        let strides = [&full.strides[..axis], &steps, &full.strides[axis + 1..]].concat();
        parts.push((shape, addresses(full.offset + start as i64 * stride, &strides)));
    };
    match (rng.random_range(0..3), rng.random_range(1..len)) {
        (0, cut) => {
            part(0, &[cut], &[1]);
            part(cut, &[len - cut], &[1]);
        }
        (1, step) => {
            let step = step.min(3) + 1;
            (0..step).for_each(|at| part(at, &[(len - at).div_ceil(step)], &[step as i64]));
        }
        _ => {
            let sizes = factors(rng, len);
            part(0, &sizes, &Addresses::row_major(0, &sizes).strides);
        }
    }
    parts.into_iter().flat_map(|(shape, full)| scatter(rng, shape, full, depth - 1)).collect()
}

/// A map with replicas that are cut alike or differently, scales, and strides that interleave.
fn random_map(rng: &mut SmallRng, shape: &[usize]) -> AffineMap {
    let len: usize = shape.iter().product();
    let mut pieces = Vec::new();
    for _ in 0..rng.random_range(1..=2) {
        let (sizes, depth) = (factors(rng, len), rng.random_range(0..4));
        pieces.extend(scatter(rng, sizes.clone(), Addresses::row_major(0, &sizes), depth));
    }
    if len > 12 && rng.random_bool(0.3) {
        let tangled = addresses(rng.random_range(0..len as i64 - 7), &[2, 3]);
        pieces.push(Piece::new(&[3, 2], tangled.clone(), tangled));
    }
    let mut held = vec![(0, Vec::new()); rng.random_range(1..5)];
    for piece in pieces {
        for _ in 0..*[1, 1, 1, 2].choose(rng).unwrap() {
            let (used, list) = held.choose_mut(rng).unwrap();
            let mut piece = piece.clone();
            piece.shard = dense(rng, *used as i64, &piece.shape);
            piece.scale = *[1.0, 1.0, 1.0, 0.25].choose(rng).unwrap();
            *used += piece.len();
            list.push(piece);
        }
    }
    let first = rng.random_range(0..2);
    let shard = |((used, pieces), rank)| ShardMap { rank, shape: [used][..].into(), pieces };
    AffineMap::new(shape, held.into_iter().zip(first..).map(shard).collect()).unwrap()
}

fn random_shape(rng: &mut SmallRng) -> Vec<usize> {
    (0..rng.random_range(0..=3)).map(|_| rng.random_range(1..=8)).collect()
}

#[test]
fn a_search_finds_each_copy_of_each_element_once_and_replicas_alike() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for _ in 0..500 {
        let shape = random_shape(rng);
        let map = random_map(rng, &shape);
        let range = |&len: &usize| {
            let start = rng.random_range(0..len) * usize::from(rng.random_bool(0.6));
            start..rng.random_range(start..len) + 1
        };
        let region: Region = shape.iter().map(range).collect();
        let mut whole = Addresses::row_major(0, &shape);
        whole.offset = whole.at(&region.ranges().iter().map(|r| r.start).collect::<Vec<_>>());
        let elements = listed(&region.shape().collect::<Vec<_>>(), &whole);

        let parts = Finder::new(&map).unwrap().within(&region);
        assert!(parts.is_sorted_by_key(|(shard, _)| shard));
        let mut unseen: Vec<Vec<_>> =
            map.shards().iter().map(|s| contents(s).into_iter().map(Some).collect()).collect();
        let mut first_part = vec![None; region.len()];
        for (shard, part) in &parts {
            assert!(part.full.strides.iter().all(|&stride| stride > 0));
            for (at, address) in pairs(part) {
                assert_eq!(unseen[*shard][address].take(), Some((elements[at], part.scale)));
                let key = (&part.shape, &part.full);
                assert_eq!(*first_part[at].get_or_insert(key), key);
            }
        }
        let mut left = unseen.iter().flatten().flatten();
        assert!(left.all(|(element, _)| elements.binary_search(element).is_err()));
    }
}

#[test]
fn without_replicas_each_element_is_on_the_lowest_rank_that_held_it() {
    let rng = &mut SmallRng::seed_from_u64(6);
    for _ in 0..150 {
        let shape = random_shape(rng);
        let map = random_map(rng, &shape);
        let held = |map: &AffineMap| -> Vec<_> {
            let ranked =
                |s: &ShardMap| contents(s).iter().map(|c| (c.0, s.rank)).collect::<Vec<_>>();
            let mut held: Vec<_> = map.shards().iter().flat_map(ranked).collect();
            held.sort_unstable();
            held
        };
        let (thin, mut lowest) = (map.without_replicas().unwrap(), held(&map));
        lowest.dedup_by_key(|(element, _)| *element);
        assert_eq!(held(&thin), lowest);
        assert!(thin.shards().iter().flat_map(contents).all(|(_, scale)| scale == 1.0));
    }
}

#[test]
fn an_interval_within_whole_rows_is_one_run() {
    let shape = [1 << 20, 1 << 10, 3];
    let map = AffineMap::flat(&shape, [(0, 0..1_000_001), (1, 1_000_001..3 << 30)]).unwrap();
    let parts = Finder::new(&map).unwrap().within(&Region::whole(&shape).with(0, 100..400));
    let run = |len, at, from| Piece::new(&[len], addresses(at, &[1]), addresses(from, &[1]));
    assert_eq!(parts, [(0, run(692_801, 0, 307_200)), (1, run(228_799, 692_801, 0))]);
}

#[test]
fn a_view_readdresses_the_shard() {
    let rng = &mut SmallRng::seed_from_u64(2);
    for _ in 0..200 {
        let shape = random_shape(rng);
        for shard in random_map(rng, &shape).shards().iter().filter(|shard| shard.shape[0] > 0) {
            let sizes = factors(rng, shard.shape[0]);
            let strides: Vec<_> = sizes.iter().map(|_| rng.random_range(-3..9)).collect();
            let view = if rng.random() { addresses(9000, &strides) } else { dense(rng, 7, &sizes) };
            let stored = listed(&sizes, &view);
            for piece in &shard.pieces {
                let parts = piece.through(&sizes, &view);
                assert!(parts.iter().all(|part| part.scale == piece.scale));
                let found: BTreeMap<_, _> = parts.iter().flat_map(pairs).collect();
                assert_eq!(
                    found,
                    pairs(piece).map(|(at, address)| (at, stored[address])).collect()
                );
                assert_eq!(parts.iter().map(Piece::len).sum::<usize>(), piece.len());
            }
        }
    }
}

#[test]
fn a_composition_holds_what_the_inner_maps_take_from_the_outer_shards() {
    let rng = &mut SmallRng::seed_from_u64(3);
    for _ in 0..150 {
        let shape = random_shape(rng);
        let outer = random_map(rng, &shape);
        let inner = outer.shards().iter().map(|shard| match shard.shape[0] {
            0 => AffineMap::replicated(&[0], 2),
            _ => random_map(rng, &shard.shape),
        });
        let inner: Vec<_> = inner.collect();
        let mut expected = Vec::<Vec<_>>::new();
        for (held, inner) in outer.shards().iter().map(contents).zip(&inner) {
            let through = |(at, scale): (usize, f64)| (held[at].0, held[at].1 * scale);
            let shards = inner.shards().iter();
            expected.extend(shards.map(|shard| contents(shard).into_iter().map(through).collect()));
        }
        let composed = outer.compose(&inner).unwrap();
        assert_eq!(composed.shards().iter().map(contents).collect::<Vec<_>>(), expected);
        assert_eq!(AffineMap::new(&shape, composed.shards().to_vec()).unwrap(), composed);
    }
}

#[test]
fn an_interval_of_a_column_block_is_a_partial_row_whole_rows_and_a_partial_row() {
    let outer = AffineMap::split(&[1000, 20], 1, &[10, 10]).unwrap();
    let inner = AffineMap::flat(&[10_000], [(0, 0..25), (1, 25..9007), (2, 9007..10_000)]).unwrap();
    let composed = outer.compose(&[inner.clone(), inner]).unwrap();
    let pieces = composed.shards()[4].pieces.iter();
    let pieces: Vec<_> = pieces.map(|piece| (piece.full.offset, &piece.shape[..])).collect();
    assert_eq!(pieces, [(55, &[5][..]), (70, &[897, 10]), (18_010, &[7])]);
}

#[test]
fn a_transposition_moves_the_elements_and_leaves_the_shards() {
    let rng = &mut SmallRng::seed_from_u64(4);
    for _ in 0..150 {
        let shape = random_shape(rng);
        let map = random_map(rng, &shape);
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.shuffle(rng);
        let moved = map.transposed(&order).unwrap();
        let before = Addresses::row_major(0, &shape);
        let strides: Vec<_> = order.iter().map(|&axis| before.strides[axis]).collect();
        let was = listed(moved.shape(), &addresses(0, &strides));
        for (old, new) in map.shards().iter().zip(moved.shards()) {
            let undone: Vec<_> =
                contents(new).iter().map(|&(at, scale)| (was[at], scale)).collect();
            assert_eq!((old.rank, contents(old)), (new.rank, undone));
        }
    }
}

#[test]
fn the_rotary_permutation_is_one_piece_for_each_rank() {
    let map = AffineMap::split(&[4096, 4096], 0, &[2048, 2048]).unwrap();
    let heads = map.reshaped(&[32, 64, 2, 4096]).unwrap().transposed(&[0, 2, 1, 3]).unwrap();
    for shard in heads.reshaped(&[4096, 4096]).unwrap().shards() {
        let shapes: Vec<_> = shard.pieces.iter().map(|piece| &piece.shape[..]).collect();
        assert_eq!(shapes, [[16, 64, 2, 4096]]);
    }
}

#[test]
fn a_plan_writes_the_right_element_to_each_address_once_and_locally_if_it_can() {
    let rng = &mut SmallRng::seed_from_u64(5);
    for _ in 0..500 {
        let shape = random_shape(rng);
        let (source, target) = (random_map(rng, &shape), random_map(rng, &shape));
        let by_rank = |map: &AffineMap| -> BTreeMap<_, _> {
            map.shards().iter().map(|shard| (shard.rank, contents(shard))).collect()
        };
        let (held, wanted) = (by_rank(&source), by_rank(&target));
        let mut written = BTreeMap::new();
        for copy in source.plan_to(&target).unwrap() {
            let (read, write) =
                (listed(&copy.shape, &copy.source), listed(&copy.shape, &copy.target));
            for (read, write) in read.into_iter().zip(write) {
                let (element, scale) = held[&copy.from][read];
                assert_eq!(wanted[&copy.to][write], (element, scale * copy.scale));
                assert!(written.insert((copy.to, write), ()).is_none());
                let mut own = held.get(&copy.to).into_iter().flatten();
                assert_eq!(copy.from == copy.to, own.any(|&(held, _)| held == element));
            }
        }
        assert_eq!(written.len(), wanted.values().map(Vec::len).sum::<usize>());
    }
}

#[test]
fn maps_of_shardings_move_what_placements_move() {
    let specs = ["None", "x", "y", "None,x", "y,x", "x,y", "(x,y)", "None,(y,x)", "(y,x)"];
    for shape in [[17, 16], [3, 5], [12, 1]] {
        for (from, to) in specs.iter().flat_map(|from| specs.map(|to| (from, to))) {
            let (from, to) = (sharding("x=3,y=2", from), sharding("x=2,y=4", to));
            let map = |sharding| AffineMap::from_sharding(sharding, &shape).unwrap();
            let placement = |sharding| Placement::of(sharding, &shape).unwrap();
            let (source, target) = (placement(&from), placement(&to));
            let side = |region: &Region, block: &Region| {
                let mut side = Addresses::row_major(0, &block.shape().collect::<Vec<_>>());
                let within = region.within(block);
                side.offset = side.at(&within.ranges().iter().map(|r| r.start).collect::<Vec<_>>());
                listed(&region.shape().collect::<Vec<_>>(), &side)
            };
            let transfers = source.transfers(&target).map(|t| {
                let read = side(&t.region, source.block(t.from).unwrap());
                (t.to, t.from, read, side(&t.region, target.block(t.to).unwrap()))
            });
            let mut transfers: Vec<_> = transfers.collect();
            transfers.sort();
            let copies = map(&from).plan_to(&map(&to)).unwrap().into_iter().map(|copy| {
                let side = |addresses| listed(&copy.shape, addresses);
                (copy.to, copy.from, side(&copy.source), side(&copy.target))
            });
            assert_eq!(copies.collect::<Vec<_>>(), transfers, "{from} to {to}");
        }
    }
}

/// Eight ranks that each hold every eighth column, in pieces of `width` columns.
fn interleaved(rows: usize, columns: usize, width: usize) -> AffineMap {
    let piece = |rank: usize, first: usize| {
        let full = addresses((8 * first + rank) as i64, &[8 * columns as i64, 8]);
        Piece::new(&[rows, width], full, addresses(first as i64, &[columns as i64, 1]))
    };
    let shard = |rank| {
        let pieces = (0..columns).step_by(width).map(|first| piece(rank, first)).collect();
        ShardMap { rank, shape: [rows, columns][..].into(), pieces }
    };
    AffineMap::new(&[rows, 8 * columns], (0..8).map(shard).collect()).unwrap()
}

#[test]
fn interleaved_columns_move_to_row_blocks_in_one_segment_for_each_pair_of_ranks() {
    let plans = |map: AffineMap| -> [Vec<PlanSegment>; 2] {
        let rows = AffineMap::split(map.shape(), 0, &[map.shape()[0] / 4; 4]).unwrap();
        [map.plan_to(&rows).unwrap(), rows.plan_to(&map).unwrap()]
    };
    let strided = plans(interleaved(64, 2048, 2048));
    assert!(strided.iter().all(|plan| plan.len() == 32));
    assert_eq!(plans(interleaved(64, 2048, 1)), strided);
    // No plan that visits rows or columns would finish.
    assert!(plans(interleaved(1 << 24, 1 << 24, 1 << 24)).iter().all(|plan| plan.len() == 32));
}

#[test]
fn regular_pieces_plan_whatever_their_size() {
    let (rows, columns) = (1_000_003, 999_983);
    let (shape, len) = ([rows, columns], rows * columns);
    let single = |sizes: &[usize], full| {
        let piece = Piece::new(sizes, full, Addresses::row_major(0, sizes));
        (sizes.into(), vec![piece])
    };
    let map = |shards: Vec<_>| {
        let shard = |((shape, pieces), rank)| ShardMap { rank, shape, pieces };
        AffineMap::new(&shape, shards.into_iter().zip(0..).map(shard).collect()).unwrap()
    };
    let third = |at: usize| single(&[(len - at).div_ceil(3)], addresses(at as i64, &[3]));
    let maps = [
        AffineMap::split(&shape, 1, &[7, 500_000, columns - 500_007]).unwrap(),
        AffineMap::flat_even(&shape, 5).unwrap(),
        map((0..3).map(third).collect()),
        map(vec![single(&shape, addresses(columns as i64 - 1, &[columns as i64, -1]))]),
        map(vec![single(&[columns, rows], addresses(0, &[1, columns as i64]))]),
    ];
    for (source, target) in maps.iter().flat_map(|a| maps.iter().map(move |b| (a, b))) {
        let plan = source.plan_to(target).unwrap();
        assert!(plan.len() < 64, "{} segments", plan.len());
        assert_eq!(
            plan.iter().map(|copy| copy.shape.iter().product::<usize>()).sum::<usize>(),
            len
        );
    }
}

#[test]
fn blocks_of_rows_beside_blocks_of_columns_plan_on_many_ranks() {
    let (shape, ranks) = ([256, 256], 64);
    let whole = Region::whole(&shape);
    let block = |rank: usize| whole.with(rank / ranks, rank % ranks * 4..rank % ranks * 4 + 4);
    let crossed = AffineMap::from_regions(&shape, (0..2 * ranks).map(|r| (r, block(r)))).unwrap();
    let plan = crossed.plan_to(&AffineMap::split(&shape, 0, &[4; 64]).unwrap()).unwrap();
    assert!(plan.iter().all(|copy| copy.from == copy.to && copy.source == copy.target));
    let copied = plan.iter().map(|copy| copy.shape().iter().product::<usize>());
    assert_eq!(copied.sum::<usize>(), whole.len());
    let copies = plan.iter().map(|copy| (copy.from, copy.to, copy.shape().to_vec()));
    assert!(copies.eq((0..ranks).map(|rank| (rank, rank, vec![1024]))));
}

#[test]
fn what_cannot_be_planned_is_refused() {
    // Columns of two shapes that have no common rows meet in a part for each row.
    let (a, b) = (1_000_003, 999_983);
    let source = AffineMap::split(&[a, b], 1, &[b / 2, b - b / 2]).unwrap();
    let other = AffineMap::split(&[b, a], 1, &[a / 2, a - a / 2]).unwrap();
    let refusal = source.plan_to(&other.reshaped(&[a, b]).unwrap());
    assert!(matches!(refusal, Err(PlanError::OverBudget { .. })));
    assert!(matches!(source.plan_to(&other), Err(PlanError::Shapes { .. })));
    assert!(matches!(source.reshaped(&[a]), Err(PlanError::Shapes { .. })));
    let too_many_axes = [&[a, b][..], &[1; 63]].concat();
    assert!(matches!(source.reshaped(&too_many_axes), Err(PlanError::Shapes { .. })));
    assert!(matches!(source.transposed(&[0, 0]), Err(PlanError::Order { .. })));
    assert!(matches!(source.compose(&[other]), Err(PlanError::InnerMaps { .. })));
}
