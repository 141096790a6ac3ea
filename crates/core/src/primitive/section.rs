//! Strided boxes in an array: what a slice takes out, and where padding or joining puts an operand.
//!
//! An element of a section has an *index* in the whole array, and a *position* in the section.

use std::ops::Range;

use isoshard_kernels::Dims;
use isoshard_layout::Region;
use isoshard_layout::ranges::positions_in;
use smallvec::SmallVec;

/// The indices `start + position * step` of one dimension, for positions below `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pick {
    pub(crate) start: usize,
    pub(crate) step: usize,
    pub(crate) len: usize,
    /// Whether the section has this dimension. If not, `len` is 1.
    pub(crate) is_kept: bool,
}

impl Pick {
    pub(crate) fn range(range: Range<usize>) -> Self {
        Pick { start: range.start, step: 1, len: range.len(), is_kept: true }
    }

    pub(crate) fn index(index: usize) -> Self {
        Pick { start: index, step: 1, len: 1, is_kept: false }
    }

    /// The positions whose indices lie in `range`.
    fn positions(self, range: &Range<usize>) -> Range<usize> {
        positions_in(range, self.start, self.step, self.len)
    }

    /// From the index of the first of `positions` to that of the last. There must be one.
    fn span(self, positions: &Range<usize>) -> Range<usize> {
        self.start + positions.start * self.step..self.start + (positions.end - 1) * self.step + 1
    }
}

/// A [`Pick`] for each dimension of the whole array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Section(pub(crate) SmallVec<[Pick; 3]>);

impl Section {
    /// All of an array of the given shape.
    pub(crate) fn whole(shape: &[usize]) -> Self {
        Section(shape.iter().map(|&len| Pick::range(0..len)).collect())
    }

    /// The same section with another pick for `dim`.
    pub(crate) fn with(mut self, dim: usize, pick: Pick) -> Self {
        self.0[dim] = pick;
        self
    }

    pub(crate) fn shape(&self) -> Dims {
        self.0.iter().filter(|pick| pick.is_kept).map(|pick| pick.len).collect()
    }

    /// The positions of its elements that lie in `block` of the whole array, if there are any.
    pub(crate) fn positions(&self, block: &Region) -> Option<Region> {
        let all = || self.0.iter().zip(block.ranges()).map(|(pick, r)| (pick, pick.positions(r)));
        let kept = all().filter(|(pick, _)| pick.is_kept).map(|(_, positions)| positions);
        all().all(|(_, positions)| !positions.is_empty()).then(|| kept.collect())
    }

    /// The least box of the whole array that holds the elements at `positions`.
    pub(crate) fn span(&self, positions: &Region) -> Region {
        let mut kept = positions.ranges().iter();
        let span = |pick: &Pick| match pick.is_kept {
            true => pick.span(kept.next().expect("the ranks fit")),
            false => pick.span(&(0..1)),
        };
        self.0.iter().map(span).collect()
    }

    /// The same section of each example in a batch of `size`.
    pub(crate) fn batched(&self, size: usize) -> Self {
        Section([Pick::range(0..size)].into_iter().chain(self.0.iter().copied()).collect())
    }
}
