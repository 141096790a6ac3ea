//! Each builder against a list of the elements that its shards should have.

use std::ops::Range;

use isoshard_layout::Region;
use isoshard_layout::affine::Projection::{KeyValue, Query};
use isoshard_layout::affine::{AffineMap, Fault, Heads, MapError, Segment};

use super::oracle::{contents, is_right};
use crate::sharding;

/// The addresses of the elements at `indices[0] × indices[1] × ...`, in row-major order.
fn selected(shape: &[usize], indices: &[Vec<usize>]) -> Vec<usize> {
    shape.iter().zip(indices).fold(vec![0], |outer, (len, indices)| {
        outer.iter().flat_map(|outer| indices.iter().map(move |at| outer * len + at)).collect()
    })
}

#[track_caller]
fn assert_holds(map: &AffineMap, indices: impl Iterator<Item = Vec<Vec<usize>>>) {
    assert!(is_right(map.shape(), map.shards()));
    let (shapes, expected): (Vec<Vec<_>>, Vec<_>) = indices
        .map(|indices| (indices.iter().map(Vec::len).collect(), selected(map.shape(), &indices)))
        .unzip();
    assert_eq!(contents(map), expected);
    assert_eq!(map.shards().iter().map(|shard| shard.shape.to_vec()).collect::<Vec<_>>(), shapes);
}

/// Builds along each axis of three in turn. Rank `r` should have `held[r]` of it.
#[track_caller]
fn assert_along_any_axis(
    len: usize,
    build: impl Fn(&[usize], usize) -> Result<AffineMap, MapError>,
    held: &[&[usize]],
) {
    for axis in 0..3 {
        let mut shape = [2, 3, 2];
        shape[axis] = len;
        let indices = |held: &&[usize]| {
            let mut indices: Vec<Vec<_>> = shape.iter().map(|&len| (0..len).collect()).collect();
            indices[axis] = held.to_vec();
            indices
        };
        assert_holds(&build(&shape, axis).unwrap(), held.iter().map(indices));
    }
}

fn indices_of(region: &Region) -> Vec<Vec<usize>> {
    region.ranges().iter().map(|range| range.clone().collect()).collect()
}

#[test]
fn shardings() {
    for spec in ["x,y", "None,x", "P(('y', 'x'))", "P()"] {
        for shape in [[5, 7], [2, 1], [0, 3]] {
            let sharding = sharding("x=3,y=2", spec);
            let map = AffineMap::from_sharding(&sharding, &shape).unwrap();
            assert_holds(&map, sharding.regions(&shape).unwrap().iter().map(indices_of));
        }
    }
    assert!(AffineMap::from_sharding(&sharding("x=3", "None,x"), &[4]).is_err());
}

#[test]
fn regions() {
    let build = |boxes: &[[Range<usize>; 2]]| {
        AffineMap::from_regions(&[4, 5], boxes.iter().cloned().map(Region::from_iter).enumerate())
    };
    let boxes = [[0..4, 0..2], [0..1, 2..5], [6..6, 0..5], [0..4, 0..2], [1..4, 1..5]];
    let regions = boxes.clone().map(Region::from_iter);
    assert_holds(&build(&boxes).unwrap(), regions.iter().map(indices_of));
    assert_eq!(build(&boxes[..4]).unwrap_err().fault(), Fault::Hole);
    // Its addresses are all in the tensor, but they are not those of a box.
    let wrapping = build(&[[0..4, 0..5], [0..1, 3..6]]).unwrap_err();
    assert_eq!(wrapping.to_string(), "rank 1 holds [0:1, 3:6], which is not within [4, 5]");
}

#[test]
fn splits_fused_parts_and_segments() {
    let split = |shape: &[usize], axis| AffineMap::split(shape, axis, &[3, 0, 2]);
    assert_along_any_axis(5, split, &[&[0, 1, 2], &[], &[3, 4]]);

    let fused = |shape: &[usize], axis| AffineMap::fused(shape, axis, &[vec![2, 1], vec![1, 2]]);
    assert_along_any_axis(6, fused, &[&[0, 1, 3], &[2, 4, 5]]);

    let segments = [Segment::Split(vec![1, 2]), Segment::Replicated(2), Segment::Split(vec![1, 0])];
    let segmented = |shape: &[usize], axis| AffineMap::segmented(shape, axis, 2, &segments);
    assert_along_any_axis(6, segmented, &[&[0, 3, 4, 5], &[1, 2, 3, 4]]);
}

#[test]
fn grouped_queries() {
    let fused = |heads, ranks| {
        move |shape: &[usize], axis| {
            AffineMap::grouped_query(shape, axis, heads, &[Query, KeyValue, KeyValue], ranks)
        }
    };
    let uneven: [&[_]; 2] = [&[0, 1, 2, 3, 6, 7, 9, 10], &[4, 5, 8, 11]];
    assert_along_any_axis(12, fused(Heads::new(6, 3), 2), &uneven);
    let replicated: [&[_]; 4] = [&[0, 1, 6, 8], &[2, 6, 8], &[3, 4, 7, 9], &[5, 7, 9]];
    assert_along_any_axis(10, fused(Heads::new(6, 2), 4), &replicated);

    let keys = |shape: &[usize], axis| {
        AffineMap::grouped_query(shape, axis, Heads::new(4, 2), &[KeyValue], 4)
    };
    assert_along_any_axis(4, keys, &[&[0, 1], &[0, 1], &[2, 3], &[2, 3]]);
}

#[test]
fn blocks_and_experts() {
    let ids = [vec![3, 0, 1], vec![], vec![2, 2]];
    let gather = |shape: &[usize], axis| AffineMap::block_gather(shape, axis, 2, &ids);
    assert_along_any_axis(8, gather, &[&[6, 7, 0, 1, 2, 3], &[], &[4, 5, 4, 5]]);
    assert_eq!(gather(&[8], 0).unwrap().shards()[0].pieces.len(), 2);

    let experts = AffineMap::experts(&[4, 2], &ids).unwrap();
    assert_holds(&experts, ids.into_iter().map(|ids| vec![ids, vec![0, 1]]));
}

#[test]
fn flat_partitions() {
    let flat = AffineMap::flat(&[2, 3], [(9, 4..6), (2, 0..4), (5, 0..0)]).unwrap();
    assert_eq!(contents(&flat), [vec![0, 1, 2, 3], vec![], vec![4, 5]]);
    assert_eq!(flat.shape(), [2, 3]);
    let even = AffineMap::flat_even(&[2, 3], 4).unwrap();
    assert_eq!(contents(&even), [vec![0, 1], vec![2, 3], vec![4, 5], vec![]]);
    assert!(even.shards().iter().map(|shard| &shard.shape[..]).eq([[2], [2], [2], [0]]));
    assert_eq!(contents(&AffineMap::flat_even(&[], 2).unwrap()), [vec![0], vec![]]);
}

#[test]
fn scales_multiply() {
    let map = AffineMap::replicated(&[3], 2).scaled(0.5).unwrap().scaled(-0.5).unwrap();
    assert!(map.shards().iter().all(|shard| shard.pieces[0].scale == -0.25));
    assert_eq!(map.scaled(0.0).unwrap_err().fault(), Fault::Scale);
}

#[test]
fn bad_arguments_are_refused() {
    let queries = |len, query, key_value, ranks| {
        AffineMap::grouped_query(&[len], 0, Heads::new(query, key_value), &[Query], ranks)
    };
    let refusals = [
        (AffineMap::split(&[4], 1, &[4]), "no axis 1"),
        (AffineMap::split(&[4], 0, &[1, 2]), "add up to 3"),
        (AffineMap::split(&[4], 0, &[usize::MAX, 5]), "add up to"),
        (AffineMap::split(&[4], 0, &[]), "ranks, not 0"),
        (AffineMap::fused(&[4], 0, &[vec![1, 1], vec![2]]), "1 widths for 2 ranks"),
        (AffineMap::segmented(&[4], 0, usize::MAX, &[Segment::Replicated(4)]), "ranks, not"),
        (AffineMap::block_gather(&[4], 0, 2, &[vec![0, 1, 2]]), "holds 4..6"),
        (AffineMap::block_gather(&[4], 0, 2, &[vec![0, 1, usize::MAX]]), "rank 0 holds"),
        (AffineMap::experts(&[3, 2], &[vec![0], vec![2]]), "no shard holds address 2"),
        (AffineMap::flat(&[4], [(0, 0..5)]), "not within"),
        (AffineMap::flat_even(&[4], 0), "ranks, not 0"),
        (AffineMap::flat_even(&[usize::MAX, 2], 1), "too large"),
        (queries(6, 6, 4, 2), "equal groups"),
        (queries(6, 6, 0, 2), "equal groups"),
        (queries(6, 6, 2, 3), "replicated evenly"),
        (queries(6, 6, 2, 8), "too few"),
        (queries(7, 6, 2, 2), "does not divide"),
    ];
    for (map, cause) in refusals {
        let message = map.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
