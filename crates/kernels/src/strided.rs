//! Matrices as the inner loops see them: an address and two strides.

use std::ops::Range;

/// A matrix in memory. Strides wrap around, so that a negated one walks backwards.
#[derive(Clone, Copy)]
pub(crate) struct Strided<T> {
    pub(crate) first: *const T,
    /// The stride from row to row.
    pub(crate) down: usize,
    /// The stride within a row.
    pub(crate) across: usize,
}

impl<T> Strided<T> {
    /// The address of an element, which need not exist.
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> *const T {
        let (down, across) = (row.wrapping_mul(self.down), column.wrapping_mul(self.across));
        self.first.wrapping_add(down.wrapping_add(across))
    }

    /// The matrix that starts at an element.
    #[inline(always)]
    pub(crate) fn from(&self, row: usize, column: usize) -> Self {
        Strided { first: self.at(row, column), down: self.down, across: self.across }
    }

    /// The same matrix, with strides that count bytes.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> Strided<u8> {
        let size = size_of::<T>();
        Strided { first: self.first.cast(), down: self.down * size, across: self.across * size }
    }

    #[inline(always)]
    pub(crate) fn transposed(&self) -> Self {
        Strided { first: self.first, down: self.across, across: self.down }
    }

    /// The first `columns` columns, of which there must be some, from the last to the first.
    #[inline(always)]
    pub(crate) fn mirrored(&self, columns: usize) -> Self {
        Strided { across: self.across.wrapping_neg(), ..self.from(0, columns - 1) }
    }

    /// The first `rows` rows, of which there must be some, from the last to the first.
    #[inline(always)]
    pub(crate) fn upside_down(&self, rows: usize) -> Self {
        self.transposed().mirrored(rows).transposed()
    }
}

impl Strided<u8> {
    /// These bytes as elements of `E`, whose size must divide both strides.
    #[inline(always)]
    pub(crate) fn of<E>(&self) -> Strided<E> {
        let size = size_of::<E>();
        Strided { first: self.first.cast(), down: self.down / size, across: self.across / size }
    }
}

/// The least multiple of `unit` that cuts `len` in as few pieces as `most` would.
pub(crate) fn even_share(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

/// Cuts `range` into pieces of `len`, of which the last may be shorter.
#[inline(always)]
pub(crate) fn pieces(
    range: Range<usize>,
    len: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}
