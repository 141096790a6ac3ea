//! Elements that a task may read.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, Range};

use isoshard_kernels::{Isa, for_each_index};

use super::Ranges;
use super::part::{checked, turned};
use crate::extent::Band;

/// The elements of a [`Part`](super::Part), for a task to read.
///
/// Index it with `view[[row, column]]`, or `view[index]` if it has one axis. An index outside the part
/// panics, also where it is inside the shape but outside a triangle or band.
pub struct View<'t, T, const N: usize = 2> {
    /// The place of the corner, which need not belong to the view. Each index within the shape and
    /// the band has an initialised element that no one else writes during `'t`.
    pub(super) first: *mut T,
    pub(super) shape: [usize; N],
    pub(super) strides: [usize; N],
    pub(super) band: Band,
    pub(super) isa: Isa,
    pub(super) borrow: PhantomData<&'t T>,
}

// SAFETY: it is as good as a `&T` for each of its elements.
unsafe impl<T: Sync, const N: usize> Send for View<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Sync, const N: usize> Sync for View<'_, T, N> {}

impl<'t, T: Copy, const N: usize> View<'t, T, N> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The element at `index`, if the part has it.
    #[inline]
    pub fn get(&self, index: [usize; N]) -> Option<&'t T> {
        // SAFETY: the view has this element.
        self.has(index).then(|| unsafe { &*self.address(index) })
    }

    /// The elements from `index` to the end of its row, or of the row's share of the band.
    ///
    /// # Panics
    /// If the part lacks `index`, or its rows are strided or transposed.
    #[track_caller]
    #[inline]
    pub fn run(&self, index: [usize; N]) -> &'t [T] {
        let (first, len) = self.locate_run(index);
        // SAFETY: the view has these elements, and they are adjacent.
        unsafe { std::slice::from_raw_parts(first, len) }
    }

    /// Calls `visit` with each index and element, in row-major order.
    pub fn for_each(&self, mut visit: impl FnMut([usize; N], &'t T)) {
        // SAFETY: the view has these elements.
        self.for_each_place(|index, element| visit(index, unsafe { &*element }));
    }

    /// The elements that [`for_each`](View::for_each) visits, which is quicker.
    pub fn iter(&self) -> impl Iterator<Item = &'t T> + use<'t, T, N> {
        let view = *self;
        (0..view.shape.iter().product()).filter_map(move |mut number: usize| {
            let mut index = [0; N];
            for (index, len) in index.iter_mut().zip(view.shape).rev() {
                (*index, number) = (number % len, number / len);
            }
            view.get(index)
        })
    }

    /// The elements in row-major order. Those outside a triangle or band are left out.
    pub fn to_vec(&self) -> Vec<T> {
        let mut values = Vec::new();
        self.for_each(|_, &value| values.push(value));
        values
    }

    /// The box with these ranges.
    ///
    /// # Panics
    /// If it is not within the shape.
    #[track_caller]
    #[must_use]
    pub fn slice(self, ranges: impl Ranges<N>) -> Self {
        let ranges = checked(ranges, self.shape);
        let band = self.band.within(&ranges);
        let first = self.address(ranges.each_ref().map(|range| range.start));
        View { first, shape: ranges.map(|range| range.len()), band, ..self }
    }

    /// The same elements, with the last two axes exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        const { assert!(N >= 2, "only a matrix can be transposed") };
        self.turned(true)
    }

    #[inline]
    pub(super) fn turned(self, is_turned: bool) -> Self {
        let band = if is_turned { self.band.transposed() } else { self.band };
        View {
            shape: turned(self.shape, is_turned),
            strides: turned(self.strides, is_turned),
            band,
            ..self
        }
    }

    #[inline]
    pub(super) fn has(&self, index: [usize; N]) -> bool {
        let is_in_band = || match index[..] {
            [.., row, column] => (self.band.low..=self.band.high)
                .contains(&(column.cast_signed() - row.cast_signed())),
            _ => true,
        };
        index.iter().zip(self.shape).all(|(&index, len)| index < len) && is_in_band()
    }

    #[inline]
    pub(super) fn address(&self, index: [usize; N]) -> *mut T {
        self.first.wrapping_add(
            index.iter().zip(self.strides).map(|(index, stride)| index * stride).sum(),
        )
    }

    /// The address of an element that the view has.
    #[track_caller]
    #[inline]
    pub(super) fn locate(&self, index: [usize; N]) -> *mut T {
        if !self.has(index) {
            lacks(&index, &self.shape);
        }
        self.address(index)
    }

    #[track_caller]
    #[inline]
    pub(super) fn locate_run(&self, index: [usize; N]) -> (*mut T, usize) {
        let first = self.locate(index);
        let len = index.last().map_or(1, |column| self.columns_of(&index[..N - 1]).end - column);
        let is_adjacent = len == 1 || self.strides.last() == Some(&1);
        assert!(is_adjacent, "the elements of a strided or transposed row are not a slice");
        (first, len)
    }

    /// The index of the first element of the given row, if it has any.
    #[track_caller]
    pub(super) fn start_of(&self, row: &[usize]) -> Option<[usize; N]> {
        if row.iter().zip(self.shape).any(|(&index, len)| index >= len) {
            lacks(row, &self.shape);
        }
        let column = self.columns_of(row).next()?;
        Some(from_fn(|axis| row.get(axis).copied().unwrap_or(column)))
    }

    /// Calls `visit` with each index and address, in row-major order.
    pub(super) fn for_each_place(&self, mut visit: impl FnMut([usize; N], *mut T)) {
        let mut at = |index| visit(index, self.address(index));
        match &self.shape[..] {
            [] => at([0; N]),
            &[len] => (0..len).for_each(|column| at([column; N])),
            [.., 0] => {}
            // Plain loops over the last two axes keep short rows cheap.
            &[ref leading @ .., rows, columns] => for_each_index(leading, |matrix| {
                let mut index = from_fn(|axis| matrix.get(axis).copied().unwrap_or(0));
                for row in 0..rows {
                    for column in self.band.columns(row, columns) {
                        index[N - 2..].copy_from_slice(&[row, column]);
                        at(index);
                    }
                }
            }),
        }
    }

    /// The same elements, turned if need be so that a pass in row-major order takes the shorter steps.
    pub(super) fn in_memory_order(self) -> Self {
        let is_by_columns = match (&self.shape[..], &self.strides[..]) {
            (&[.., rows, columns], &[.., down, across]) => {
                rows > 1 && (columns == 1 || down < across)
            }
            _ => false,
        };
        self.turned(is_by_columns)
    }

    /// The columns of the row that has the given leading indices.
    #[inline]
    fn columns_of(&self, row: &[usize]) -> Range<usize> {
        let len = self.shape[row.len()];
        row.last().map_or(0..len, |&row| self.band.columns(row, len))
    }
}

#[cold]
#[track_caller]
fn lacks(index: &[usize], shape: &[usize]) -> ! {
    if index.iter().zip(shape).all(|(index, len)| index < len) {
        panic!("the index {index:?} is outside the triangle or band that the task declared");
    }
    panic!("the index {index:?} is outside the shape {shape:?}");
}

impl<'t, T: Copy> View<'t, T, 1> {
    /// All the elements.
    ///
    /// # Panics
    /// If the part is strided.
    #[track_caller]
    pub fn as_slice(&self) -> &'t [T] {
        match self.start_of(&[]) {
            Some(start) => self.run(start),
            None => &[],
        }
    }
}

impl<'t, T: Copy> View<'t, T, 2> {
    /// The elements that the part has of one row.
    ///
    /// # Panics
    /// If there is no such row, or it is strided or transposed.
    #[track_caller]
    #[inline]
    pub fn row(&self, row: usize) -> &'t [T] {
        match self.start_of(&[row]) {
            Some(start) => self.run(start),
            None => &[],
        }
    }

    /// Each [`row`](View::row) in turn.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &'t [T]> + use<'t, T> {
        let view = *self;
        (0..view.shape[0]).map(move |row| view.row(row))
    }
}

impl<T: Copy, const N: usize> Index<[usize; N]> for View<'_, T, N> {
    type Output = T;

    #[track_caller]
    #[inline]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: `locate` checks that the view has this element.
        unsafe { &*self.locate(index) }
    }
}

impl<T: Copy> Index<usize> for View<'_, T, 1> {
    type Output = T;

    #[track_caller]
    #[inline]
    fn index(&self, index: usize) -> &T {
        &self[[index]]
    }
}

impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

impl<T, const N: usize> fmt::Debug for View<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("shape", &self.shape).finish_non_exhaustive()
    }
}
