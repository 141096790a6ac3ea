//! Boxes of an index space, and the blocks of values that follow from them.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::tree;
use isoshard_layout::{Placement, Region};

use crate::primitive::operation::Indices;

/// The part of an index space that each position of the mesh works on.
pub(super) type Boxes = [Option<Region>];

/// The shards of one index: the distinct ranges that devices have of it, in order.
pub(super) struct Cuts {
    pub(super) index: usize,
    pub(super) ranges: Vec<Range<usize>>,
}

impl Cuts {
    pub(super) fn along(index: usize, boxes: &Boxes) -> Self {
        let mut ranges: Vec<_> =
            boxes.iter().flatten().map(|b| b.ranges()[index].clone()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup();
        Cuts { index, ranges }
    }

    /// The place of `shard` among them.
    pub(super) fn number(&self, shard: &Range<usize>) -> usize {
        self.ranges.partition_point(|range| range.start < shard.start)
    }

    /// The number of the shard that `region` has.
    pub(super) fn of(&self, region: &Region) -> usize {
        self.number(&region.ranges()[self.index])
    }

    /// The terms of each node that the shards make of a tree over `len` terms, and for each shard the
    /// numbers of its nodes. A leaf belongs to the shard in which it ends.
    pub(super) fn nodes(&self, len: usize, leaf: usize) -> [Vec<Range<usize>>; 2] {
        let (mut spans, mut numbers) = (Vec::new(), Vec::new());
        for shard in &self.ranges {
            let first = spans.len();
            spans.extend(tree::nodes(shard.start / leaf * leaf..shard.end, len, leaf));
            numbers.push(first..spans.len());
        }
        [spans, numbers]
    }
}

/// The block that is the box itself.
pub(super) fn whole_box(region: &Region) -> Option<Region> {
    Some(region.clone())
}

/// The block that `region` reaches of a value whose dimensions run along `indices`.
pub(super) fn reached(region: &Region, indices: &Indices) -> Region {
    indices.iter().map(|index| index.map_or(0..1, |index| region.ranges()[index].clone())).collect()
}

/// The block with `leading` before the first `kept` ranges of `region`.
pub(super) fn stacked(leading: &Range<usize>, region: &Region, kept: usize) -> Region {
    [leading].into_iter().chain(&region.ranges()[..kept]).cloned().collect()
}

/// `region`, with `range` along one more index.
pub(super) fn extended(region: &Region, range: Range<usize>) -> Region {
    region.ranges().iter().cloned().chain([range]).collect()
}

/// `boxes`, with what `range` makes of the range of each along `index`.
pub(super) fn reboxed(
    boxes: &Boxes,
    index: usize,
    range: impl Fn(&Range<usize>) -> Option<Range<usize>>,
) -> Vec<Option<Region>> {
    let changed = |region: &Region| Some(region.with(index, range(&region.ranges()[index])?));
    boxes
        .iter()
        .map(|region| changed(region.as_ref()?).filter(|region| !region.is_empty()))
        .collect()
}

/// The placement in which each position has what `block` makes of its block in `placement`.
pub(super) fn mapped(
    placement: &Placement,
    block: impl Fn(&Region) -> Option<Region>,
) -> Arc<Placement> {
    Arc::new(Placement::new(placement.mesh(), |position| block(placement.block(position)?)))
}
