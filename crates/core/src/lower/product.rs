//! How threads share a product. None of this can change a result.

use std::ops::Range;

use isoshard_kernels::tree;
use isoshard_layout::Region;
use smallvec::SmallVec;

use super::argument::Argument;
use super::tiles;
use crate::primitive::operation::Indices;

/// Up to this many rows, a product takes as long as reading its other operand does.
const FEW_ROWS: usize = 16;
/// The fewest terms in a share: enough for merging its nodes to cost little.
const LEAST_TERMS: usize = 256;

/// Roughly how long a product over so many `points` takes, in elements streamed, if it reads so many
/// elements of each of its `operands`.
pub(super) fn work(points: usize, operands: impl Iterator<Item = usize>) -> usize {
    operands.fold(points / 16, usize::saturating_add)
}

/// The most slabs in which a product does well to take `len` terms. It packs slab by slab, which is slow
/// for thin ones.
pub(super) fn most_slabs(len: usize) -> usize {
    (len / tree::LEAF).clamp(3, 64)
}

/// Cuts the result of a product of `arguments`, which has the given shape, into about `count` tiles.
pub(super) fn cut(shape: &[usize], count: usize, arguments: &[Argument]) -> SmallVec<[Region; 2]> {
    tiles::cut_by(shape, count, choice([0, 1].map(|side| &arguments[side].indices)))
}

/// The dimension along which tiles take one more factor, for operands that run along `indices`.
///
/// Batches are cut first, since tiles of rows or of columns both pack the other operand. Rows or
/// columns may span several dimensions, and stay one axis to the kernel if the outermost is cut.
pub(super) fn choice(indices: [&Indices; 2]) -> impl Fn(&[usize], usize) -> Option<usize> {
    move |lens, factor| {
        let has = |dim: usize| indices.map(|indices| indices.contains(&Some(dim)));
        let dims = |kind| (0..lens.len()).filter(move |&dim| lens[dim] > 1 && has(dim) == kind);
        let size = |kind| dims(kind).map(|dim| lens[dim]).product::<usize>();
        // Short pieces of the innermost dimension would share cache lines.
        let divides = |&dim: &usize| {
            let inner: usize = lens[dim + 1..].iter().product();
            lens[dim] >= 8 * factor || (lens[dim].is_multiple_of(factor) && inner >= 16)
        };
        let (rows, columns) = ([true, false], [false, true]);
        let (more, fewer) =
            if size(rows) > size(columns) { (rows, columns) } else { (columns, rows) };
        let second_best = dims(fewer).next().filter(|_| size(fewer) >= size(more) / 4);
        dims([true; 2]).chain(dims(more).next()).chain(second_best).find(divides)
    }
}

/// Into how many shares `tasks` tasks cut the terms of a product over `space`, which keeps so many
/// indices. It divides `tasks`.
///
/// A few rows times a matrix `[K, N]` are bound by memory. A share of its terms is one stretch of
/// memory, which streams up to twice as fast as a piece of each of its rows.
/// `matrices` are the indices of those operands that lie in row-major order.
pub(super) fn shares<'a>(
    mut matrices: impl Iterator<Item = &'a Indices>,
    space: &Region,
    kept: usize,
    tasks: usize,
) -> usize {
    if tasks == 1 {
        return 1;
    }
    let len = |index: usize| space.ranges()[index].len();
    let is_streamed = |matrix: &Indices| {
        let mut indices = matrix.iter().flatten().copied().filter(|&index| len(index) > 1);
        let rows = (0..kept).filter(|&index| !matrix.contains(&Some(index))).map(len);
        let (rows, results): (usize, usize) = (rows.product(), (0..kept).map(len).product());
        indices.next() == Some(kept)
            && indices.next_back().is_some_and(|last| last < kept)
            && rows <= FEW_ROWS.min(results / rows)
    };
    if !matrices.any(is_streamed) {
        return 1;
    }
    let terms = (kept..space.ranges().len()).map(len).fold(1, usize::saturating_mul);
    let most = (terms / LEAST_TERMS).min(len(kept));
    (1..=most.min(tasks)).rfind(|&shares| tasks.is_multiple_of(shares)).unwrap_or(1)
}

/// The nodes of so many even `shares` of `span`, which is itself a node, in order.
pub(super) fn nodes(span: &Range<usize>, leaf: usize, shares: usize) -> Vec<Range<usize>> {
    let (len, leaves) = (span.len(), span.len().div_ceil(leaf) as u128);
    let edge = |share: usize| len.min((leaves * share as u128 / shares as u128) as usize * leaf);
    let nodes = (0..shares).flat_map(|share| tree::nodes(edge(share)..edge(share + 1), len, leaf));
    nodes.map(|node| span.start + node.start..span.start + node.end).collect()
}
