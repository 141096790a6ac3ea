//! Seeded random maps, right and wrong, against the enumeration of their elements.

use std::collections::{BTreeSet, HashMap};

use isoshard_layout::affine::{Addresses, AffineMap, Fault, Piece, ShardMap, Side};
use rand::rngs::SmallRng;
use rand::seq::{IndexedMutRandom, IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::oracle::{addresses, contents, holders, is_proof, is_right};
use super::{located, piece};

/// Cuts the addresses `0..len` into strided sets. They are the `full` sides of the pieces.
fn partition(len: usize, random: &mut SmallRng) -> Vec<Piece> {
    let run = |start: i64, len: usize| piece(&[len], (start, &[1]), (0, &[1]));
    let mut parts = vec![run(0, len)];
    if random.random_ratio(1, 4) {
        // Axes that interleave, and single elements for all that they leave.
        let strides = [random.random_range(2..6), random.random_range(2..8)];
        let shape = [random.random_range(2..5), random.random_range(2..4)];
        let odd = piece(&shape, (random.random_range(0..3), &strides), (0, &[1, 1]));
        let taken: BTreeSet<_> = addresses(&odd, Side::Full).into_iter().collect();
        if taken.len() == odd.len() && taken.last() < Some(&(len as i64)) {
            let end = taken.last().unwrap() + 1;
            parts = (0..end).filter(|at| !taken.contains(at)).map(|at| run(at, 1)).collect();
            parts.extend([odd, run(end, len - end as usize)]);
        }
    }
    for _ in 0..random.random_range(0..12) {
        let part = parts.choose_mut(random).unwrap();
        let axis = random.random_range(0..part.shape.len());
        let (size, stride) = (part.shape[axis], part.full.strides[axis]);
        let (at, ways) = (random.random_range(0..=size), random.random_range(2..=6));
        let mut rest = part.clone();
        match random.random_range(0..3) {
            0 => {
                (part.shape[axis], rest.shape[axis]) = (at, size - at);
                rest.full.offset += at as i64 * stride;
            }
            1 => {
                (part.shape[axis], rest.shape[axis]) = (size.div_ceil(2), size / 2);
                (part.full.strides[axis], rest.full.strides[axis]) = (2 * stride, 2 * stride);
                rest.full.offset += stride;
            }
            _ => {
                part.shape[axis] = ways;
                part.shape.push(size / ways);
                part.full.strides.push(ways as i64 * stride);
                rest.shape[axis] = size % ways;
                rest.full.offset += (size - size % ways) as i64 * stride;
            }
        }
        if !rest.is_empty() || random.random_ratio(1, 4) {
            parts.push(rest);
        }
    }
    parts
}

fn reverse_some_axes(side: &mut Addresses, shape: &[usize], random: &mut SmallRng) {
    for (stride, &len) in side.strides.iter_mut().zip(shape) {
        if random.random_ratio(1, 6) {
            side.offset += (len as i64 - 1) * *stride;
            *stride = -*stride;
        }
    }
}

/// Lays pieces end to end, each with its axes in any order, or interleaves two that are as large.
fn shard(rank: usize, mut pieces: Vec<Piece>, random: &mut SmallRng) -> ShardMap {
    pieces.sort_by_key(Piece::len);
    let mut filled = 0;
    for group in pieces.chunk_by_mut(|a, b| a.len() == b.len()) {
        let (ways, len) = (group.len() as i64, group[0].len() as i64);
        let (apart, step) = if random.random() { (1, ways) } else { (len, 1) };
        for (at, piece) in (0..).zip(group) {
            let mut order: Vec<_> = (0..piece.shape.len()).collect();
            order.shuffle(random);
            piece.shard = Addresses::new(filled + at * apart, &vec![0; order.len()]);
            order.iter().fold(step, |stride, &axis| {
                piece.shard.strides[axis] = stride;
                stride * piece.shape[axis] as i64
            });
            reverse_some_axes(&mut piece.shard, &piece.shape, random);
            reverse_some_axes(&mut piece.full, &piece.shape, random);
        }
        filled += ways * len;
    }
    pieces.shuffle(random);
    ShardMap::new(rank, &[filled as usize], pieces)
}

/// Deals out one partition, and parts of others that are cut differently. It is right, but for
/// locations on pieces whose elements have different holders.
fn random_map(random: &mut SmallRng) -> (Vec<usize>, Vec<ShardMap>) {
    let shape: Vec<_> = (0..random.random_range(0..4)).map(|_| random.random_range(1..7)).collect();
    let (len, ranks) = (shape.iter().product(), random.random_range(1..5));
    let mut held = vec![Vec::new(); ranks];
    let mut parts = partition(len, random);
    for _ in 0..random.random_range(0..4_usize).saturating_sub(1) {
        let share = *[0.3, 0.7, 1.0].choose(random).unwrap();
        parts.extend(partition(len, random).into_iter().filter(|_| random.random_bool(share)));
    }
    for part in parts {
        for _ in 0..*[1, 1, 1, 2, 3].choose(random).unwrap() {
            held.choose_mut(random).unwrap().push(part.clone());
        }
    }
    let mut shards: Vec<_> =
        (0..).zip(held).map(|(at, held)| shard(3 * at, held, random)).collect();
    let (holders, stating) = (holders(&shards), *[0.0, 0.5, 1.0, 1.0].choose(random).unwrap());
    for piece in shards.iter_mut().flat_map(|shard| &mut shard.pieces) {
        let first = addresses(piece, Side::Full).first().map(|address| &holders[address]);
        let mut ranks: Vec<_> = first.into_iter().flatten().copied().collect();
        ranks.shuffle(random);
        if random.random_bool(stating) {
            *piece = located(piece.clone(), &ranks);
        }
    }
    shards.shuffle(random);
    (shape, shards)
}

fn mutate(shards: &mut [ShardMap], random: &mut SmallRng) {
    let shard = shards.choose_mut(random).unwrap();
    let Some(piece) = shard.pieces.choose_mut(random) else { return };
    let (axis, by) = (random.random_range(0..piece.shape.len()), random.random_range(-3..=3));
    match random.random_range(0..12) {
        0..3 => piece.full.offset += by,
        3 => piece.shard.offset += by,
        4 | 5 => piece.full.strides[axis] += by,
        6 => piece.shard.strides[axis] += by,
        7 => piece.shape[axis] = piece.shape[axis].saturating_add_signed(by as isize),
        8 => piece.scale = *[0.0, -0.0, f64::NAN, f64::INFINITY, -0.5].choose(random).unwrap(),
        9 => piece.locations = Some([0, 3, 6].into_iter().filter(|_| random.random()).collect()),
        10 => shard.shape[0] = shard.shape[0].saturating_add_signed(by as isize),
        _ => *shard = ShardMap::new(shard.rank, &[0], Vec::new()),
    }
}

#[test]
fn exactly_the_wrong_maps_are_refused_with_a_proof() {
    let mut verdicts = HashMap::<_, usize>::new();
    for seed in 0..10_000 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let (shape, mut shards) = random_map(random);
        (0..seed % 3).for_each(|_| mutate(&mut shards, random));
        let refusal = AffineMap::new(&shape, shards.clone()).err();
        assert_eq!(refusal.is_none(), is_right(&shape, &shards), "seed {seed}: {refusal:?}");
        if let Some(error) = &refusal {
            assert!(is_proof(error, &shape, &shards), "seed {seed}: {error:?}");
        }
        let verdict = refusal.and_then(|e| Some((e.fault(), e.address()?.0)));
        *verdicts.entry(verdict).or_default() += 1;
    }
    let on_both_sides = [Fault::OutOfBounds, Fault::Overlap, Fault::Hole]
        .into_iter()
        .flat_map(|fault| [(fault, Side::Full), (fault, Side::Shard)]);
    let faults = on_both_sides.chain([(Fault::Scale, Side::Full), (Fault::Locations, Side::Full)]);
    for verdict in faults.map(Some).chain([None]) {
        assert!(verdicts.get(&verdict) > Some(&20), "too few of {verdict:?} in {verdicts:?}");
    }
}

#[test]
fn a_piece_with_any_strides_is_refused_just_if_it_meets_itself() {
    for seed in 0..1500 {
        let random = &mut SmallRng::seed_from_u64(seed);
        let shape: Vec<_> = (0..2 + seed % 3).map(|_| random.random_range(1..5)).collect();
        let strides: Vec<_> = shape.iter().map(|_| random.random_range(-16..=16)).collect();
        let odd =
            Piece::new(&shape, Addresses::new(200, &strides), Addresses::row_major(0, &shape));
        // The other rank leaves the element 200 + gap to the piece, which may not have it.
        let gap = 200 + random.random_range(0..20);
        let before = piece(&[gap], (0, &[1]), (0, &[1]));
        let after = piece(&[399 - gap], (gap as i64 + 1, &[1]), (gap as i64, &[1]));
        let shards =
            [ShardMap::new(0, &shape, vec![odd]), ShardMap::new(1, &[399], vec![before, after])];
        match AffineMap::new(&[400], shards.to_vec()) {
            Ok(_) => assert!(is_right(&[400], &shards), "seed {seed}"),
            Err(error) => assert!(is_proof(&error, &[400], &shards), "seed {seed}: {error:?}"),
        }
    }
}

#[test]
fn a_located_map_has_the_same_contents_and_true_locations() {
    let mut split = 0;
    for seed in 0..1500 {
        let (shape, mut shards) = random_map(&mut SmallRng::seed_from_u64(seed));
        shards.iter_mut().flat_map(|shard| &mut shard.pieces).for_each(|p| p.locations = None);
        let map = AffineMap::new(&shape, shards).unwrap();
        let located = map.located().unwrap();
        let pieces = |map: &AffineMap| -> Vec<_> {
            map.shards().iter().flat_map(|shard| shard.pieces.clone()).collect()
        };
        assert!(pieces(&located).iter().all(|piece| piece.locations.is_some()), "seed {seed}");
        assert!(is_right(&shape, located.shards()), "seed {seed}");
        assert_eq!(contents(&located), contents(&map), "seed {seed}");
        assert_eq!(AffineMap::new(&shape, located.shards().to_vec()).as_ref(), Ok(&located));
        split += usize::from(pieces(&located).len() > pieces(&map).len());
    }
    assert!(split > 100);
}
