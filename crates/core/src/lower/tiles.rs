//! How many tasks a block becomes, and their shapes. None of this can change a result.

use std::ops::Range;

use isoshard_kernels::{Dims, for_each_index, tree};
use isoshard_layout::Region;
use isoshard_runtime::{Part, Weight};
use smallvec::{SmallVec, smallvec};

use crate::Runtime;
use crate::plan::prime_factors;

/// Results are cut to about this many elements even when threads do not ask for it: it costs a
/// product nothing, and smaller tasks even out threads that run at different speeds.
pub(super) fn elements(runtime: &Runtime) -> usize {
    16 * runtime.grain()
}

pub(super) fn weight(runtime: &Runtime, work: usize) -> Weight {
    if work < runtime.grain() / 16 { Weight::Light } else { Weight::Heavy }
}

/// The number of tasks for so much `work` on one of `blocks` blocks, which has the given shape.
pub(super) fn count(runtime: &Runtime, shape: &[usize], work: usize, blocks: usize) -> usize {
    // A script's tasks cost little, so smaller work is worth sharing.
    let least = runtime.grain().div_ceil(if runtime.executor().is_recorder() { 8 } else { 1 });
    let (threads, most) = (runtime.threads(), work / least);
    if threads == 1 || most <= 1 {
        return 1;
    }
    // The fewest that give every thread as many tasks, unless there are plenty anyway.
    let even = (1..=threads)
        .find(|&share| blocks >= 8 * threads || (blocks * share).is_multiple_of(threads));
    let even = even.expect("`threads` is such a share");
    let by_size = shape.iter().product::<usize>().div_ceil(elements(runtime));
    // A large prime factor could only be cut as thin strips.
    let smooth = by_size.next_multiple_of((by_size.next_power_of_two() / 8).max(1));
    smooth.next_multiple_of(even).min(most)
}

/// Cuts a result of the given shape into about `count` tiles: along the first dimension that is long
/// enough and for which `is_free` holds, and otherwise towards squares.
pub(super) fn cut(
    shape: &[usize],
    count: usize,
    is_free: impl Fn(usize) -> bool,
) -> SmallVec<[Region; 2]> {
    cut_by(shape, count, |lens, factor| {
        (0..lens.len()).find(|&dim| is_free(dim) && lens[dim] >= 8 * factor)
    })
}

/// [`cut`], where `choose` names the dimension along which tiles of some shape take one more factor.
pub(super) fn cut_by(
    shape: &[usize],
    count: usize,
    choose: impl Fn(&[usize], usize) -> Option<usize>,
) -> SmallVec<[Region; 2]> {
    let mut tiles: SmallVec<[Region; 2]> = smallvec![Region::whole(shape)];
    let pieces = pieces(shape, count, choose);
    for (dim, (&len, &pieces)) in
        shape.iter().zip(&pieces).enumerate().filter(|(_, (_, n))| **n > 1)
    {
        // Edges on multiples of 16 keep tiles to whole vectors and off each other's cache lines.
        let unit = if len >= 64 * pieces { 16 } else { 1 };
        let edge = |piece: usize| {
            ((len as u128 * piece as u128 / pieces as u128) as usize)
                .next_multiple_of(unit)
                .min(len)
        };
        let ranges =
            (0..pieces).map(|piece| edge(piece)..edge(piece + 1)).filter(|range| !range.is_empty());
        tiles = tiles
            .iter()
            .flat_map(|tile| ranges.clone().map(move |range| tile.with(dim, range)))
            .collect();
    }
    tiles
}

/// The number of pieces into which [`cut_by`] cuts each dimension.
pub(super) fn pieces(
    shape: &[usize],
    count: usize,
    choose: impl Fn(&[usize], usize) -> Option<usize>,
) -> Dims {
    let mut pieces: Dims = smallvec![1; shape.len()];
    for factor in prime_factors(count) {
        let lens: Dims = shape.iter().zip(&pieces).map(|(len, pieces)| len / pieces).collect();
        if let Some(dim) = choose(&lens, factor).or((0..lens.len()).max_by_key(|&dim| lens[dim])) {
            pieces[dim] *= factor;
        }
    }
    pieces
}

/// Cuts a result of the given shape into `count` tiles along its first dimension, which has that many.
pub(super) fn stripes(shape: &[usize], count: usize) -> SmallVec<[Region; 2]> {
    let edge = |stripe: usize| (shape[0] as u128 * stripe as u128 / count as u128) as usize;
    (0..count).map(|stripe| Region::whole(shape).with(0, edge(stripe)..edge(stripe + 1))).collect()
}

/// Calls `visit` with each box of the shape `tile` in an array of the given shape, in row-major order.
pub(crate) fn for_each_box(shape: &[usize], tile: &[usize], mut visit: impl FnMut(Region)) {
    let counts: Dims =
        shape.iter().zip(tile).map(|(len, side)| len.div_ceil(*side.max(&1))).collect();
    for_each_index(&counts, |index| {
        let range =
            |dim: usize| index[dim] * tile[dim]..shape[dim].min((index[dim] + 1) * tile[dim]);
        visit((0..shape.len()).map(range).collect());
    });
}

/// Calls `visit` with the tiles of a plain pass over `parts`, which have the given shape.
pub(super) fn for_each_tile<const N: usize>(
    runtime: &Runtime,
    shape: &[usize],
    parts: [&Part; N],
    visit: impl FnMut(Region),
) {
    match runtime.room_for(parts) {
        Some(room) => for_each_box(shape, &room.tile(shape), visit),
        None => {
            let count = count(runtime, shape, shape.iter().product(), 1);
            cut(shape, count, |_| true).into_iter().for_each(visit);
        }
    }
}

/// `space` narrowed to `tile`, which counts from its corner and may leave out its last indices.
pub(super) fn shifted(tile: &Region, space: &Region) -> Region {
    let narrow = |(index, range): (usize, &Range<usize>)| match tile.ranges().get(index) {
        Some(tile) => range.start + tile.start..range.start + tile.end,
        None => range.clone(),
    };
    space.ranges().iter().enumerate().map(narrow).collect()
}

/// The first index of `region`.
pub(super) fn corner(region: &Region) -> Dims {
    region.ranges().iter().map(|range| range.start).collect()
}

/// The two subtrees of `range`, which has more than one `leaf`.
pub(super) fn halves(range: &Range<usize>, leaf: usize) -> [Range<usize>; 2] {
    let middle = range.start + tree::left_len(range.len(), leaf);
    [range.start..middle, middle..range.end]
}

/// Halves `space` along the index that `pick` names for as long as it names one, and visits the boxes
/// that remain in order.
pub(super) fn halve(
    space: Region,
    pick: &impl Fn(&Region) -> Option<usize>,
    visit: &mut impl FnMut(Region),
) {
    let Some(index) = pick(&space) else { return visit(space) };
    for half in halves(&space.ranges()[index], 1) {
        halve(space.with(index, half), pick, visit);
    }
}

/// The longest of `indices` in `space`, if it can be halved.
pub(super) fn longest(space: &Region, indices: impl Iterator<Item = usize>) -> Option<usize> {
    let len = |index: &usize| space.ranges()[*index].len();
    indices.max_by_key(len).filter(|index| len(index) > 1)
}

/// The length of the subtrees into which to cut the first reduced index of `space`, if `tasks` tasks
/// do better to share the terms than the results. It is a power of two times `leaf`.
pub(super) fn subtree_len(
    shape: &[usize],
    space: &Region,
    leaf: usize,
    tasks: usize,
) -> Option<usize> {
    let len = space.ranges()[shape.len()].len();
    let longest = shape.iter().copied().max().unwrap_or(1);
    let terms = space.len() / shape.iter().product::<usize>();
    // Several for each task, since the last is short.
    let subtree = len.div_ceil(leaf).div_ceil(4 * tasks).next_power_of_two() * leaf;
    (tasks > 1 && longest < 128 * tasks && terms >= 16 * longest && len >= tasks * subtree)
        .then_some(subtree)
}

/// The same for a sum of rows, which are quicker to read whole than in strips. Stripes of them keep the
/// nodes to a small part of the terms.
pub(super) fn stripe_len(runtime: &Runtime, space: &Region, tasks: usize) -> Option<usize> {
    let rows = space.ranges().last()?.len();
    let len = (runtime.grain() / (space.len() / rows)).max(64).next_power_of_two();
    (tasks > 1 && rows >= 4 * tasks * len).then_some(len)
}
