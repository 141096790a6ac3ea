//! Sets of indices: a progression along each axis, and perhaps a band of diagonals on two of them.
//! That covers boxes, strides, triangles and diagonals, and overlap is a little arithmetic.

use std::ops::Range;

use isoshard_kernels::factor::Triangle;
use isoshard_layout::Region;
use isoshard_layout::ranges::positions_in;
use smallvec::SmallVec;

/// The indices `start + position * step`, for positions below `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Steps {
    pub(crate) start: usize,
    pub(crate) step: usize,
    pub(crate) len: usize,
}

impl Steps {
    #[inline]
    pub(crate) fn whole(len: usize) -> Self {
        Steps { start: 0, step: 1, len }
    }

    /// One past the last index. There must be one.
    #[inline]
    pub(crate) fn end(self) -> usize {
        self.start + (self.len - 1) * self.step + 1
    }

    /// The indices at `positions`.
    #[inline]
    pub(crate) fn narrow(self, positions: &Range<usize>) -> Self {
        Steps { start: self.start + positions.start * self.step, len: positions.len(), ..self }
    }

    /// The positions whose indices lie in `range`.
    pub(crate) fn positions_in(self, range: Range<usize>) -> Range<usize> {
        positions_in(&range, self.start, self.step, self.len)
    }

    /// The position of `index`, if it is one of these.
    pub(crate) fn position_of(self, index: usize) -> Option<usize> {
        self.positions_in(index..index + 1).next()
    }

    /// Whether the two share an index.
    #[inline]
    fn meets(self, other: Steps) -> bool {
        let spans_meet =
            self.len > 0 && other.len > 0 && self.start < other.end() && other.start < self.end();
        spans_meet && (self.step == 1 && other.step == 1 || self.meets_in_step(other))
    }

    /// Solves `start + position * step = other.start` modulo `other.step` for the least position.
    fn meets_in_step(self, other: Steps) -> bool {
        let own = self.narrow(&self.positions_in(other.start..other.end()));
        let (mut gcd, mut rest) = (own.step as i128, other.step as i128);
        let (mut inverse, mut next) = (1, 0);
        while rest != 0 {
            (inverse, next) = (next, inverse - gcd / rest * next);
            (gcd, rest) = (rest, gcd % rest);
        }
        let gap = other.start as i128 - own.start as i128;
        let position = (gap / gcd * inverse).rem_euclid(other.step as i128 / gcd);
        gap % gcd == 0 && position < own.len as i128
    }

    fn contains(self, other: Steps) -> bool {
        self.start <= other.start
            && other.end() <= self.end()
            && (other.start - self.start).is_multiple_of(self.step)
            && other.step.is_multiple_of(self.step)
    }
}

/// The elements of a matrix whose column minus row is from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Band {
    pub(crate) low: isize,
    pub(crate) high: isize,
}

impl Band {
    /// Its edges are beyond any matrix's, and leave room for arithmetic.
    pub(crate) const ALL: Band = Band { low: isize::MIN / 2, high: isize::MAX / 2 + 1 };

    pub(crate) const LOWER: Band = Band { high: 0, ..Band::ALL };
    pub(crate) const UPPER: Band = Band { low: 0, ..Band::ALL };

    /// The triangle that it stands for, if any, and the band that a kernel which is told so uses.
    pub(crate) fn triangle(self) -> (Option<Triangle>, Band) {
        match self {
            Band { high: 0, .. } => (Some(Triangle::Lower), Band::LOWER),
            Band { low: 0, .. } => (Some(Triangle::Upper), Band::UPPER),
            _ => (None, Band::ALL),
        }
    }

    /// Panics unless a task that has declared this band of a matrix may use the `needed` one.
    #[track_caller]
    pub(crate) fn assert_covers(self, needed: Band, [rows, columns]: [usize; 2]) {
        assert!(
            rows == 0 || columns == 0 || self.covers(needed, rows, columns),
            "the kernel needs elements outside the triangle or band that the task declared"
        );
    }

    /// The same band for the matrix that starts at `row` and `column`.
    #[inline]
    fn from(self, row: usize, column: usize) -> Band {
        let shift = row.cast_signed() - column.cast_signed();
        if self == Band::ALL {
            self
        } else {
            Band { low: self.low + shift, high: self.high + shift }
        }
    }

    /// The same band for the box that has these `ranges`.
    #[inline]
    pub(crate) fn within(self, ranges: &[Range<usize>]) -> Band {
        match ranges {
            [.., rows, columns] => self.from(rows.start, columns.start),
            _ => self,
        }
    }

    #[inline]
    pub(crate) fn transposed(self) -> Band {
        Band { low: -self.high, high: -self.low }
    }

    #[inline]
    pub(crate) fn intersection(self, other: Band) -> Band {
        Band { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// The columns below `columns` that `row` has.
    #[inline]
    pub(crate) fn columns(self, row: usize, columns: usize) -> Range<usize> {
        let start = row.saturating_add_signed(self.low).min(columns);
        start..row.saturating_add_signed(self.high + 1).clamp(start, columns)
    }

    /// Whether a matrix of this shape has an element in the band.
    pub(crate) fn meets(self, rows: usize, columns: usize) -> bool {
        self.low.max(1 - rows.cast_signed()) <= self.high.min(columns.cast_signed() - 1)
    }

    /// Whether it has every element that `other` has in a matrix of this shape.
    pub(crate) fn covers(self, other: Band, rows: usize, columns: usize) -> bool {
        let needed = other
            .intersection(Band { low: 1 - rows.cast_signed(), high: columns.cast_signed() - 1 });
        needed.low > needed.high || (self.low <= needed.low && needed.high <= self.high)
    }
}

/// Elements of a buffer, in the buffer's own order of axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(crate) axes: SmallVec<[Steps; 3]>,
    /// On the last two axes, counted in positions.
    pub(crate) band: Band,
}

/// A borrowed [`Extent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outline<'a> {
    pub(crate) axes: &'a [Steps],
    pub(crate) band: Band,
}

impl Extent {
    #[inline]
    pub(crate) fn outline(&self) -> Outline<'_> {
        Outline { axes: &self.axes, band: self.band }
    }

    pub(crate) fn of_box(region: &Region) -> Self {
        let steps = |range: &Range<usize>| Steps { start: range.start, step: 1, len: range.len() };
        Extent { axes: region.ranges().iter().map(steps).collect(), band: Band::ALL }
    }

    /// The ranges of the least box that contains it.
    pub(crate) fn bounds(&self) -> impl Iterator<Item = Range<usize>> {
        self.axes.iter().map(|axis| axis.start..if axis.len == 0 { axis.start } else { axis.end() })
    }

    /// Whether it has every element between its corners.
    pub(crate) fn is_box(&self) -> bool {
        self.band == Band::ALL && self.axes.iter().all(|axis| axis.step == 1 || axis.len == 1)
    }

    /// Its indices along the buffer's last axis, where the others are at `index`.
    pub(crate) fn row(&self, index: &[usize]) -> impl Iterator<Item = usize> {
        let position = |(axis, &at): (&Steps, &usize)| axis.position_of(at);
        let row = self.axes.iter().zip(index).map(position).try_fold(0, |_, position| position);
        let last = self.axes[index.len()];
        row.map_or(0..0, |row| self.band.columns(row, last.len))
            .map(move |at| last.start + at * last.step)
    }

    /// Its elements whose index along `axis` is in `range`, if there are any.
    pub(crate) fn clipped(&self, axis: usize, range: Range<usize>) -> Option<Extent> {
        let (mut clipped, positions) = (self.clone(), self.axes[axis].positions_in(range));
        clipped.axes[axis] = self.axes[axis].narrow(&positions);
        clipped.band = match self.axes.len() - axis {
            1 => self.band.from(0, positions.start),
            2 => self.band.from(positions.start, 0),
            _ => self.band,
        };
        let has_elements = !positions.is_empty()
            && match &clipped.axes[..] {
                [.., rows, columns] => clipped.band.meets(rows.len, columns.len),
                _ => true,
            };
        has_elements.then_some(clipped)
    }
}

impl Outline<'_> {
    pub(crate) fn to_extent(self) -> Extent {
        Extent { axes: SmallVec::from_slice(self.axes), band: self.band }
    }

    /// The number of elements, were there no band.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.axes.iter().fold(1, |len, axis| len.saturating_mul(axis.len))
    }

    /// Whether the two share an element. Where a band lies on a stride, it may wrongly say so.
    #[inline]
    pub(crate) fn overlaps(self, other: Outline) -> bool {
        self.axes.iter().zip(other.axes).all(|(a, b)| a.meets(*b))
            && (self.band == Band::ALL && other.band == Band::ALL || self.bands_meet(other))
    }

    /// Whether it has every element of `other`, which has some. It may wrongly say no.
    pub(crate) fn covers(self, other: Outline) -> bool {
        let contains = || self.axes.iter().zip(other.axes).all(|(a, b)| a.contains(*b));
        self == other || (self.band == Band::ALL && contains())
    }

    /// Whether some diagonal of the buffer is in both bands, and crosses the box that the two share.
    fn bands_meet(self, other: Outline) -> bool {
        let ([.., rows, columns], [.., other_rows, other_columns]) = (self.axes, other.axes) else {
            return true;
        };
        let shared =
            |a: &Steps, b: &Steps| (a.start.max(b.start) as i128, a.end().min(b.end()) as i128 - 1);
        let ((top, bottom), (left, right)) =
            (shared(rows, other_rows), shared(columns, other_columns));
        let (mut low, mut high) = (left - bottom, right - top);
        for (band, rows, columns) in
            [(self.band, rows, columns), (other.band, other_rows, other_columns)]
        {
            if rows.step == columns.step {
                let corner = columns.start as i128 - rows.start as i128;
                low = low.max(corner + band.low as i128 * rows.step as i128);
                high = high.min(corner + band.high as i128 * rows.step as i128);
            }
        }
        low <= high
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::prelude::*;

    use super::*;

    fn random_extent(rng: &mut SmallRng) -> Extent {
        let most = if rng.random() { 1 } else { 5 };
        let mut steps = || Steps {
            start: rng.random_range(0..6),
            step: rng.random_range(1..=most),
            len: rng.random_range(1..7),
        };
        let axes = SmallVec::from_slice(&[steps(), steps()]);
        let band = Band {
            low: rng.random_range(-6..3_i8).into(),
            high: rng.random_range(-2..7_i8).into(),
        };
        Extent { axes, band: if rng.random() { Band::ALL } else { band } }
    }

    fn elements(Extent { axes, band }: &Extent) -> HashSet<[usize; 2]> {
        let index = |axis: usize, position: usize| axes[axis].start + position * axes[axis].step;
        let row = |i| band.columns(i, axes[1].len).map(move |j| [index(0, i), index(1, j)]);
        (0..axes[0].len).flat_map(row).collect()
    }

    #[test]
    fn overlap_is_exact_but_for_bands_on_strides() {
        let rng = &mut SmallRng::seed_from_u64(0);
        for _ in 0..50_000 {
            let (a, b) = (random_extent(rng), random_extent(rng));
            let (own, others) = (elements(&a), elements(&b));
            let (truly, said) = (!own.is_disjoint(&others), a.outline().overlaps(b.outline()));
            let is_exact = (a.band == Band::ALL && b.band == Band::ALL)
                || a.axes.iter().chain(&b.axes).all(|axis| axis.step == 1);
            assert!(said == truly || (said && !is_exact), "{a:?} {b:?}");
            assert!(!a.outline().covers(b.outline()) || own.is_superset(&others), "{a:?} {b:?}");
        }
    }
}
