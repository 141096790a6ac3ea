//! Typed names for regions of a flow's data.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use crate::extent::{Band, Outline, Steps};

/// Ties a value to one flow: no other lifetime can stand in for `'f`.
pub(super) type Brand<'f> = PhantomData<fn(&'f ()) -> &'f ()>;

/// Marks a [`Part`] that tasks may write.
#[derive(Clone, Copy, Debug)]
pub enum Mutable {}

/// Marks a [`Part`] that tasks may only read.
#[derive(Clone, Copy, Debug)]
pub enum ReadOnly {}

/// A range for each of `N` axes: an array of them, or for one axis the range alone.
pub trait Ranges<const N: usize>: sealed::Ranges<N> {}
impl<const N: usize, R: sealed::Ranges<N>> Ranges<N> for R {}

mod sealed {
    pub trait Ranges<const N: usize>: Sized {
        fn each(self) -> [super::Range<usize>; N];
    }
}

impl<const N: usize> sealed::Ranges<N> for [Range<usize>; N] {
    fn each(self) -> Self {
        self
    }
}

impl sealed::Ranges<1> for Range<usize> {
    fn each(self) -> [Self; 1] {
        [self]
    }
}

/// The ranges, each checked against its axis of `shape`.
#[track_caller]
#[inline]
pub(super) fn checked<const N: usize>(
    ranges: impl Ranges<N>,
    shape: [usize; N],
) -> [Range<usize>; N] {
    let ranges = ranges.each();
    let fits =
        ranges.iter().zip(shape).all(|(range, len)| range.start <= range.end && range.end <= len);
    assert!(fits, "slice: {ranges:?} is not within the shape {shape:?}");
    ranges
}

/// `items`, with the last two exchanged if `is_turned`.
#[inline]
pub(super) fn turned<T, const N: usize>(mut items: [T; N], is_turned: bool) -> [T; N] {
    if is_turned && N >= 2 {
        items.swap(N - 2, N - 1);
    }
    items
}

/// A region of a flow's data, with `N` axes: a box, a stride, a triangle or a band.
///
/// It only names elements, and is cheap to copy. A task that declares it with [`read`](super::read),
/// [`rw`](super::rw) or [`write`](super::write()) is lent a view of them. Regions may overlap in any way.
///
/// Triangles, bands and transposition concern the last two axes.
#[must_use]
pub struct Part<'f, T, const N: usize = 2, M = Mutable> {
    /// The buffer's place in its flow.
    pub(super) buffer: usize,
    /// The exposed address of a borrowed buffer, or else zero, and its shape.
    pub(super) address: usize,
    pub(super) whole: [usize; N],
    /// These two are in the buffer's order of axes.
    pub(super) axes: [Steps; N],
    pub(super) band: Band,
    pub(super) is_turned: bool,
    marker: PhantomData<(Brand<'f>, T, M)>,
}

impl<'f, T, const N: usize, M> Part<'f, T, N, M> {
    pub(super) fn all(buffer: usize, address: usize, whole: [usize; N]) -> Self {
        let axes = whole.map(Steps::whole);
        Part {
            buffer,
            address,
            whole,
            axes,
            band: Band::ALL,
            is_turned: false,
            marker: PhantomData,
        }
    }

    #[inline]
    pub(super) fn outline(&self) -> Outline<'_> {
        Outline { axes: &self.axes, band: self.band }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(self) -> [usize; N] {
        turned(self.axes.map(|axis| axis.len), self.is_turned)
    }

    /// The index of its corner in the data that was bound, in the order of its own axes.
    pub fn origin(self) -> [usize; N] {
        turned(self.axes.map(|axis| axis.start), self.is_turned)
    }

    /// The part with a halo: up to so many more elements on both sides of each axis, as far as the bound
    /// data reaches. The two [origins](Part::origin) tell where this part lies within it.
    ///
    /// # Panics
    /// If the part is a triangle or a band.
    #[track_caller]
    pub fn with_halo(self, widths: [usize; N]) -> Self {
        assert!(self.band == Band::ALL, "with_halo: a triangle or a band has none");
        let widths = turned(widths, self.is_turned);
        let axes = from_fn(|axis| {
            let Steps { start, step, len } = self.axes[axis];
            let before = widths[axis].min(start / step);
            let to_end = self.whole[axis].saturating_sub(start).div_ceil(step);
            let len = before + len.saturating_add(widths[axis]).min(to_end);
            Steps { start: start - before * step, step, len }
        });
        Part { axes, ..self }
    }

    /// The one element at `index`.
    ///
    /// # Panics
    /// If it is not within the part's shape.
    #[track_caller]
    pub fn at(self, index: [usize; N]) -> Self {
        self.slice(index.map(|index| index..index.saturating_add(1)))
    }

    /// The box with these ranges, counted from this part's corner.
    ///
    /// # Panics
    /// If it is not within the part.
    #[track_caller]
    #[inline]
    pub fn slice(self, ranges: impl Ranges<N>) -> Self {
        let ranges = turned(checked(ranges, self.shape()), self.is_turned);
        let axes = from_fn(|axis| self.axes[axis].narrow(&ranges[axis]));
        Part { axes, band: self.band.within(&ranges), ..self }
    }

    /// The tile at `index`, when the part is cut in tiles of the given `shape`. The last along an
    /// axis may be short.
    ///
    /// # Panics
    /// If there is no such tile.
    #[track_caller]
    #[inline]
    pub fn tile(self, shape: [usize; N], index: [usize; N]) -> Self {
        let whole = self.shape();
        let starts: [usize; N] = from_fn(|axis| index[axis].saturating_mul(shape[axis]));
        let exists = (0..N).all(|axis| shape[axis] > 0 && starts[axis] < whole[axis]);
        assert!(exists, "tile: {whole:?} in tiles of {shape:?} has no tile {index:?}");
        self.slice(from_fn(|axis| {
            starts[axis]..whole[axis].min(starts[axis].saturating_add(shape[axis]))
        }))
    }

    /// Every so many elements along each axis, from the first.
    ///
    /// # Panics
    /// If a step is zero, or the part is a triangle or a band. Take the steps first.
    #[track_caller]
    pub fn step_by(self, steps: [usize; N]) -> Self {
        assert!(!steps.contains(&0), "step_by: a step is zero, in {steps:?}");
        assert!(self.band == Band::ALL, "step_by: take the steps before the triangle or band");
        let steps = turned(steps, self.is_turned);
        let axes = from_fn(|axis| {
            let Steps { start, step, len } = self.axes[axis];
            // Even one element keeps its step, for its halo. Any that leaves the data does as well as another.
            let step = step.saturating_mul(steps[axis]).min(self.whole[axis].max(1));
            Steps { start, step, len: len.div_ceil(steps[axis]) }
        });
        Part { axes, ..self }
    }

    /// The same elements, with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        const { assert!(N >= 2, "only a matrix can be transposed") };
        Part { is_turned: !self.is_turned, ..self }
    }

    /// The band of diagonals whose column minus row is in `offsets`: `-1..=1` is tridiagonal.
    #[inline]
    pub fn diagonals(self, offsets: impl RangeBounds<isize>) -> Self {
        const { assert!(N >= 2, "only a matrix has diagonals") };
        let edge = |bound: Bound<&isize>, inward: isize, none: isize| match bound {
            Bound::Included(&offset) => offset.clamp(Band::ALL.low, Band::ALL.high),
            Bound::Excluded(&offset) => offset.clamp(Band::ALL.low, Band::ALL.high) + inward,
            Bound::Unbounded => none,
        };
        let (low, high) = (
            edge(offsets.start_bound(), 1, Band::ALL.low),
            edge(offsets.end_bound(), -1, Band::ALL.high),
        );
        let band =
            if self.is_turned { Band { low, high }.transposed() } else { Band { low, high } };
        Part { band: self.band.intersection(band), ..self }
    }

    /// The main diagonal.
    pub fn diagonal(self) -> Self {
        self.diagonals(0..=0)
    }

    /// The main diagonal and all below it.
    pub fn lower(self) -> Self {
        self.diagonals(..=0)
    }

    /// The main diagonal and all above it.
    pub fn upper(self) -> Self {
        self.diagonals(0..)
    }

    /// All below the main diagonal.
    pub fn strictly_lower(self) -> Self {
        self.diagonals(..0)
    }

    /// All above the main diagonal.
    pub fn strictly_upper(self) -> Self {
        self.diagonals(1..)
    }
}

impl<T, const N: usize, M> Clone for Part<'_, T, N, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize, M> Copy for Part<'_, T, N, M> {}

impl<T, const N: usize, M> fmt::Debug for Part<'_, T, N, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Part").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
