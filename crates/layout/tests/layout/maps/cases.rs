//! Maps that other validators get wrong, and maps too large to enumerate or to compare in pairs.

use isoshard_layout::affine::Fault::{Hole, Locations, Malformed, OutOfBounds, Overlap, Scale};
use isoshard_layout::affine::Side::{Full, Shard};
use isoshard_layout::affine::{Addresses, AffineMap, Fault, MapError, Piece, ShardMap, Side};

use super::{located, piece};

/// So many that comparing each pair would take minutes.
const MANY: usize = 1 << 16;
const MILLION: usize = 1_000_000;

fn alone(shape: &[usize], pieces: Vec<Piece>) -> Result<AffineMap, MapError> {
    AffineMap::new(shape, vec![ShardMap::new(0, shape, pieces)])
}

fn in_place(shape: &[usize], offset: usize, strides: &[usize]) -> Piece {
    let strides: Vec<_> = strides.iter().map(|&stride| stride as i64).collect();
    piece(shape, (offset as i64, &strides), (offset as i64, &strides))
}

#[track_caller]
fn assert_refused(
    map: Result<AffineMap, MapError>,
    fault: Fault,
    pieces: &[usize],
    at: (Side, usize),
) {
    let error = map.map(drop).unwrap_err();
    let expected = (fault, pieces, Some((at.0, at.1 as i64)));
    assert_eq!((error.fault(), error.pieces(), error.address()), expected, "{error}");
}

#[test]
fn what_deepspeed_misses_is_refused() {
    let outside = piece(&[4], (100, &[1]), (0, &[1]));
    assert_refused(alone(&[4], vec![outside]), OutOfBounds, &[0], (Full, 103));

    let halves = vec![in_place(&[2], 0, &[1]), piece(&[2], (0, &[1]), (2, &[1]))];
    assert_refused(alone(&[4], halves), Hole, &[0], (Full, 2));

    let strided = vec![piece(&[3], (0, &[1]), (0, &[2])), piece(&[3], (3, &[1]), (0, &[2]))];
    let error = alone(&[6], strided).unwrap_err();
    assert_eq!(error.to_string(), "pieces 0 and 1 of rank 0 both write shard address 0");

    let mut whole = in_place(&[4], 0, &[1]);
    assert_refused(alone(&[4], vec![located(whole.clone(), &[0, 5])]), Locations, &[0], (Full, 0));
    whole.scale = f64::NAN;
    assert_refused(alone(&[4], vec![whole]), Scale, &[0], (Full, 0));
}

#[test]
fn what_deepspeed_refuses_wrongly_is_accepted() {
    alone(&[4], vec![piece(&[4], (3, &[-1]), (0, &[1]))]).unwrap();
    let interleaved = piece(&[3, 2], (0, &[2, 3]), (0, &[2, 1]));
    alone(&[8], vec![interleaved, piece(&[2], (1, &[5]), (6, &[1]))]).unwrap();
}

#[test]
fn malformed_maps_and_overflows_are_refused() {
    let fault = |shape: &[usize], pieces| alone(shape, pieces).unwrap_err().fault();
    assert_eq!(fault(&[4], vec![piece(&[4], (0, &[1, 1]), (0, &[1]))]), Malformed);
    assert_eq!(fault(&[4], vec![in_place(&[usize::MAX, 2], 0, &[0, 0])]), Malformed);
    assert_eq!(fault(&[0, 1 << 30, 1 << 30], Vec::new()), Malformed);
    assert_eq!(fault(&[1; 65], Vec::new()), Malformed);
    for (offset, stride) in
        [(0, i64::MAX), (0, i64::MIN), (i64::MAX, 1), (i64::MIN, -1), (0, 1 << 62)]
    {
        assert_eq!(fault(&[5], vec![piece(&[5], (offset, &[stride]), (0, &[1]))]), OutOfBounds);
    }
    let shard = ShardMap::new(2, &[], vec![in_place(&[], 0, &[])]);
    let twice = AffineMap::new(&[], vec![shard.clone(), shard]).unwrap_err();
    assert_eq!(twice.to_string(), "rank 2 has two shards");
    assert_eq!(AffineMap::new(&[], Vec::new()).unwrap_err().fault(), Hole);
    // The stride of an axis of length 1 is never used.
    alone(&[3], vec![piece(&[1, 3], (0, &[i64::MIN, 1]), (0, &[i64::MAX, 1]))]).unwrap();
    alone(&[0, 3], Vec::new()).unwrap();
}

#[test]
fn one_misplaced_piece_among_many() {
    for locations in [None, Some([0].into())] {
        let mut pieces: Vec<_> = (0..MANY).map(|at| in_place(&[64, 1], at, &[MANY, 1])).collect();
        pieces.iter_mut().for_each(|piece| piece.locations = locations.clone());
        alone(&[64, MANY], pieces.clone()).unwrap();
        let last = MANY - 1;
        pieces[last].full.offset -= 1;
        assert_refused(alone(&[64, MANY], pieces.clone()), Hole, &[last - 1], (Full, last));
        pieces[last].shard.offset -= 1;
        assert_refused(alone(&[64, MANY], pieces), Overlap, &[last - 1, last], (Shard, last - 1));
    }
}

#[test]
fn full_height_columns_beside_rows() {
    let (half, shape, strides) = (MANY / 2, [MANY / 2, MANY], [MANY, 1]);
    let columns = (0..half).map(|at| in_place(&[half, 1], at, &strides));
    let rows = (0..half).map(|at| in_place(&[1, half], at * MANY + half, &strides));
    let mut pieces: Vec<_> = columns.chain(rows).collect();
    alone(&shape, pieces.clone()).unwrap();

    // A replica of a box that lies across both.
    let across = ShardMap::new(
        1,
        &[9, 8],
        vec![piece(&[9, 8], (half as i64 - 4, &[MANY as i64, 1]), (0, &[8, 1]))],
    );
    let with_replica =
        |pieces| AffineMap::new(&shape, vec![ShardMap::new(0, &shape, pieces), across.clone()]);
    with_replica(pieces.clone()).unwrap();
    pieces[MANY - 1].full.offset -= 1;
    assert_refused(with_replica(pieces), Hole, &[MANY - 1], (Full, half * MANY - 1));
}

#[test]
fn rods_in_three_directions() {
    // Each third of the last axis is cut into rods along another axis.
    const SIDE: usize = 96;
    let strides = [3 * SIDE * SIDE, 3 * SIDE, 1];
    let rod = |number: usize| {
        let (axis, mut shape) = (number % 3, [1; 3]);
        shape[axis] = SIDE;
        let across = [number / 3 % SIDE, number / 3 / SIDE];
        let offset = across[0] * strides[(axis + 1) % 3] + across[1] * strides[(axis + 2) % 3];
        located(in_place(&shape, axis * SIDE + offset, &strides), &[0])
    };
    alone(&[SIDE, SIDE, 3 * SIDE], (0..3 * SIDE * SIDE).map(rod).collect()).unwrap();
}

#[test]
fn many_replicas() {
    let everyone: Vec<_> = (0..MANY).collect();
    let whole = located(in_place(&[MILLION], 0, &[1]), &everyone);
    let shard = |&rank| ShardMap::new(rank, &[MILLION], vec![whole.clone()]);
    let mut shards: Vec<_> = everyone.iter().map(shard).collect();
    let map = AffineMap::new(&[MILLION], shards.clone()).unwrap();
    assert!(map.located().unwrap().shards()[7] == map.shards()[7]);
    shards[7].shape[0] -= 1;
    shards[7].pieces[0].shape[0] -= 1;
    assert_refused(AffineMap::new(&[MILLION], shards), Locations, &[0], (Full, MILLION - 1));
}

#[test]
fn the_number_of_elements_does_not_matter() {
    let (shape, width) = ([MILLION, MILLION], MILLION as i64);
    let dense = |rank, sizes: &[usize], offset, strides: &[i64]| {
        let (full, shard) = (Addresses::new(offset, strides), Addresses::row_major(0, sizes));
        ShardMap::new(rank, sizes, vec![Piece::new(sizes, full, shard)])
    };
    let interleaved = (0..8).map(|r| dense(r, &[MILLION, MILLION / 8], r as i64, &[width, 8]));
    let transposed = dense(0, &shape, 0, &[1, width]);
    let reversed = dense(0, &shape, width * width - 1, &[-width, -1]);
    let rotary = dense(0, &[10_000, 2, 50, MILLION], 0, &[100 * width, width, 2 * width, 1]);
    let flat = AffineMap::flat_even(&shape, 7).unwrap().shards().to_vec();
    let columns = AffineMap::split(&shape, 1, &[333_333, 666_667]).unwrap().shards().to_vec();
    let layouts =
        [interleaved.collect(), vec![transposed], vec![reversed], vec![rotary], flat, columns];
    for first in &layouts {
        AffineMap::new(&shape, first.clone()).unwrap();
        // Either layout makes up for the shard that the other lacks, unless both lack one.
        for second in &layouts {
            let renumbered = |shards: &[&[ShardMap]]| -> Vec<_> {
                let shard = |(rank, shard)| ShardMap { rank, ..shard };
                shards.concat().into_iter().enumerate().map(shard).collect()
            };
            AffineMap::new(&shape, renumbered(&[first, &second[1..]])).unwrap();
            let lacking = AffineMap::new(&shape, renumbered(&[&first[1..], &second[1..]]));
            assert_eq!(lacking.unwrap_err().address(), Some((Full, 0)));
        }
    }
}

#[test]
fn stretches_that_each_have_their_own_stride() {
    let (mut pieces, mut len) = (Vec::new(), 0);
    for ways in 2..40 {
        pieces.extend((0..ways).map(|at| in_place(&[MILLION], len + at, &[ways])));
        len += ways * MILLION;
    }
    alone(&[len], pieces.clone()).unwrap();
    let last = pieces.len() - 1;
    pieces[last].shape[0] -= 1;
    assert_refused(alone(&[len], pieces), Hole, &[last - 1], (Shard, len - 1));
}

#[test]
fn a_subset_sum_is_undecided() {
    // Whether this piece meets itself is whether two subsets of its strides have the same sum.
    let strides: Vec<_> = (1..=30_u64)
        .map(|at| (1 << 50) + (at.pow(11).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16) as i64)
        .collect();
    let hard = Piece::new(&[2; 30], Addresses::new(0, &strides), Addresses::row_major(0, &[2; 30]));
    let error =
        AffineMap::new(&[1 << 56], vec![ShardMap::new(0, &[2; 30], vec![hard])]).unwrap_err();
    assert_eq!((error.fault(), error.pieces()), (Fault::Undecided, &[0][..]));
}
