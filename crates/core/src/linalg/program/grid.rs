//! How a program's matrices are cut, and the names of their blocks.

use std::ops::Range;
use std::sync::Arc;

use isoshard_layout::Region;

/// A side may be cut into this many pieces for the sake of its shards, however short it is.
const PIECES_FOR_SHARDS: usize = 16;

/// Cuts at each multiple of `tile` up to `square`, and at each multiple of `height` throughout. So
/// below its square part, a tall matrix can have tiles that are higher than they are wide.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spacing {
    pub(super) tile: usize,
    pub(super) square: usize,
    pub(super) height: usize,
}

impl Spacing {
    pub(super) fn even(tile: usize) -> Self {
        Spacing { tile, square: 0, height: tile }
    }
}

/// The cuts along one side of a matrix, in ascending order from 0 to its length.
#[derive(Clone, Debug)]
pub(crate) struct Edges(Arc<[usize]>);

impl Edges {
    /// Cuts as `spacing` says, at the `ends`, of which the largest is the length, and where the
    /// `shards` start. Of shards so thin that they would multiply the tasks, several share a tile.
    pub(super) fn new(spacing: Spacing, ends: &[usize], mut shards: Vec<usize>) -> Self {
        let Spacing { tile, square, height } = spacing;
        let len = ends.iter().copied().max().unwrap_or(0);
        shards.sort_unstable();
        shards.dedup();
        let together = shards.len().div_ceil(PIECES_FOR_SHARDS.max(len / height)).max(1);
        let shards = shards.into_iter().step_by(together);
        let mut edges: Vec<_> = (0..=len.min(square))
            .step_by(tile)
            .chain((0..=len).step_by(height))
            .chain(shards)
            .chain(ends.iter().copied())
            .collect();
        edges.sort_unstable();
        edges.dedup();
        Edges(edges.into())
    }

    /// Cuts at each multiple of `step`, whatever the tiles are.
    pub(crate) fn every(step: usize, len: usize) -> Self {
        Edges::new(Spacing::even(step), &[len], Vec::new())
    }

    /// One piece.
    pub(crate) fn whole(len: usize) -> Self {
        Edges::every(len.max(1), len)
    }

    /// The length of the side.
    pub(crate) fn end(&self) -> usize {
        self.0[self.count()]
    }

    /// The number of pieces.
    pub(crate) fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The same cuts on a side that stops at `end`.
    pub(crate) fn up_to(&self, end: usize) -> Edges {
        Edges(self.0.iter().copied().take_while(|&edge| edge < end).chain([end]).collect())
    }

    /// All pieces.
    pub(crate) fn pieces(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone + use<'_> {
        self.within(0..self.end())
    }

    /// The pieces of `range`.
    pub(crate) fn within(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone + use<'_> {
        let Range { start, end } = range;
        self.touched(&range).map(move |at| self.0[at].max(start)..self.0[at + 1].min(end))
    }

    /// The pieces from `start` on.
    pub(crate) fn from(
        &self,
        start: usize,
    ) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone + use<'_> {
        self.within(start..self.end())
    }

    pub(super) fn piece(&self, number: usize) -> Range<usize> {
        self.0[number]..self.0[number + 1]
    }

    /// The numbers of the pieces that `range` overlaps.
    pub(super) fn touched(&self, range: &Range<usize>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let first = self.0.partition_point(|&edge| edge <= range.start) - 1;
        first..self.0.partition_point(|&edge| edge < range.end)
    }
}

/// A matrix of a program. It is only a name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(super) id: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

/// A box in a matrix. It may span tiles, or cover part of one.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Block {
    pub(super) matrix: usize,
    pub(super) region: Region,
}

impl Matrix {
    /// The block of these rows and columns, which count elements.
    pub(crate) fn at(self, rows: &Range<usize>, columns: &Range<usize>) -> Block {
        assert!(rows.end <= self.rows && columns.end <= self.columns, "the block is outside");
        Block { matrix: self.id, region: [rows.clone(), columns.clone()].into_iter().collect() }
    }

    /// These rows, in all columns.
    pub(crate) fn across(self, rows: &Range<usize>) -> Block {
        self.at(rows, &(0..self.columns))
    }

    /// All of it.
    pub(crate) fn whole(self) -> Block {
        self.across(&(0..self.rows))
    }
}
