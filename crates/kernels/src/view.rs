//! Strided views of memory, which is what kernels read and write.
//!
//! A view holds a pointer, never a slice: two tiles of one matrix interleave in memory, and two
//! `&mut [T]` over them would alias even if no element were shared.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::smallvec;

use crate::strides::{self, Dims};

/// Elements to read. Strides count elements; a stride of zero repeats one.
#[derive(Clone, Debug)]
pub struct View<'a, T> {
    pointer: *const T,
    shape: Dims,
    strides: Dims,
    borrow: PhantomData<&'a T>,
}

/// Elements to write. No two indices name the same element.
#[derive(Debug)]
pub struct ViewMut<'a, T> {
    view: View<'a, T>,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T: Copy> View<'a, T> {
    /// Views `values` as a row-major array.
    ///
    /// # Panics
    /// If `shape` does not have as many elements as `values`.
    pub fn new(values: &'a [T], shape: &[usize]) -> Self {
        // SAFETY: a row-major array of as many elements lies inside the slice.
        unsafe { Self::from_raw(values.as_ptr(), shape.into(), row_major(shape, values.len())) }
    }

    /// Views the elements at `pointer + index · strides`.
    ///
    /// # Safety
    /// They must lie in one allocation, be initialised, and not be written during `'a`.
    pub unsafe fn from_raw(pointer: *const T, shape: Dims, strides: Dims) -> Self {
        assert_eq!(shape.len(), strides.len());
        View { pointer, shape, strides, borrow: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The element at `index`.
    ///
    /// # Panics
    /// If it is out of bounds.
    pub fn get(&self, index: &[usize]) -> T {
        // SAFETY: `offset` checks that the view has this element.
        unsafe { *self.pointer.add(self.offset(index)) }
    }

    /// Keeps `range` of `axis`.
    #[must_use]
    pub fn narrow(mut self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.shape[axis], "range out of bounds");
        self.pointer = self.pointer.wrapping_add(range.start * self.strides[axis]);
        self.shape[axis] = range.len();
        self
    }

    /// Fixes `axis` at `index` and drops it.
    #[must_use]
    pub fn at(self, axis: usize, index: usize) -> Self {
        let mut view = self.narrow(axis, index..index + 1);
        view.shape.remove(axis);
        view.strides.remove(axis);
        view
    }

    /// Keeps the indices of `axis` that are multiples of `step`.
    #[must_use]
    pub fn step_by(mut self, axis: usize, step: usize) -> Self {
        self.shape[axis] = self.shape[axis].div_ceil(step);
        self.strides[axis] *= if self.shape[axis] > 1 { step } else { 1 };
        self
    }

    /// The same elements in row-major order, with each axis split into some of those of `shape`.
    ///
    /// # Panics
    /// If `shape` does not come about in that way, or has no element.
    #[must_use]
    pub fn unflatten(self, shape: &[usize]) -> Self {
        let strides = strides::unflatten((&self.shape, &self.strides), shape);
        View { shape: shape.into(), strides, ..self }
    }

    /// Exchanges the rows and columns of a matrix.
    ///
    /// # Panics
    /// If the view does not have two axes.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        assert_eq!(self.shape.len(), 2, "only a matrix can be transposed");
        self.shape.swap(0, 1);
        self.strides.swap(0, 1);
        self
    }

    /// Spreads the view over a space of the given `shape`, with its axis `d` along `axes[d]`.
    ///
    /// This transposes, broadcasts (along an axis of the space that `axes` lacks) and takes
    /// diagonals (where `axes` repeats one). An axis of length one may map to `None`.
    #[must_use]
    pub fn spread(&self, axes: &[Option<usize>], shape: &[usize]) -> Self {
        let strides = strides::spread((&self.shape, &self.strides), axes, shape);
        View { pointer: self.pointer, shape: Dims::from_slice(shape), strides, borrow: PhantomData }
    }

    /// The address of the first element, which dangles if there is none.
    pub(crate) fn pointer(&self) -> *const T {
        self.pointer
    }

    fn offset(&self, index: &[usize]) -> usize {
        let inside = index.iter().zip(&self.shape).all(|(index, len)| index < len);
        assert!(inside && index.len() == self.shape.len(), "index out of bounds");
        index.iter().zip(&self.strides).map(|(index, stride)| index * stride).sum()
    }
}

impl<'a, T: Copy> ViewMut<'a, T> {
    /// Views `values` as a row-major array.
    ///
    /// # Panics
    /// If `shape` does not have as many elements as `values`.
    pub fn new(values: &'a mut [T], shape: &[usize]) -> Self {
        let strides = row_major(shape, values.len());
        // SAFETY: a row-major array of as many elements names each element of the slice once.
        unsafe { Self::from_raw(values.as_mut_ptr(), shape.into(), strides) }
    }

    /// Views the elements at `pointer + index · strides`.
    ///
    /// # Safety
    /// They must be distinct, lie in one allocation, be initialised, and not be accessed in any
    /// other way during `'a`.
    pub unsafe fn from_raw(pointer: *mut T, shape: Dims, strides: Dims) -> Self {
        // SAFETY: the caller promises more than a `View` needs, and this one is never lent out.
        ViewMut { view: unsafe { View::from_raw(pointer, shape, strides) }, borrow: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[usize] {
        self.view.strides()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.view.is_empty()
    }

    /// Lends the elements for reading.
    pub fn as_view(&self) -> View<'_, T> {
        self.view.clone()
    }

    /// Lends the elements for writing.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut { view: self.view.clone(), borrow: PhantomData }
    }

    /// Stores `value` at `index`.
    ///
    /// # Panics
    /// If it is out of bounds.
    pub fn set(&mut self, index: &[usize], value: T) {
        // SAFETY: `offset` checks that the view has this element, and the view is exclusive.
        unsafe { *self.pointer().add(self.view.offset(index)) = value }
    }

    /// Keeps `range` of `axis`.
    #[must_use]
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        ViewMut { view: self.view.narrow(axis, range), borrow: PhantomData }
    }

    /// Fixes `axis` at `index` and drops it.
    #[must_use]
    pub fn at(self, axis: usize, index: usize) -> Self {
        ViewMut { view: self.view.at(axis, index), borrow: PhantomData }
    }

    /// As [`View::step_by`].
    #[must_use]
    pub fn step_by(self, axis: usize, step: usize) -> Self {
        ViewMut { view: self.view.step_by(axis, step), borrow: PhantomData }
    }

    /// As [`View::unflatten`].
    #[must_use]
    pub fn unflatten(self, shape: &[usize]) -> Self {
        ViewMut { view: self.view.unflatten(shape), borrow: PhantomData }
    }

    /// Exchanges the rows and columns of a matrix.
    ///
    /// # Panics
    /// If the view does not have two axes.
    #[must_use]
    pub fn transposed(self) -> Self {
        ViewMut { view: self.view.transposed(), borrow: PhantomData }
    }

    /// The rows of a matrix, which must each be contiguous.
    pub(crate) fn into_rows(mut self) -> Vec<&'a mut [T]> {
        let (first, &[rows, len], &[down, across]) = (self.pointer(), self.shape(), self.strides())
        else {
            panic!("only a matrix has rows")
        };
        assert!(len == 1 || (len > 1 && across == 1), "the rows are not contiguous");
        // SAFETY: each row is a run of the view's elements, which are distinct and exclusive.
        (0..rows)
            .map(|row| unsafe { std::slice::from_raw_parts_mut(first.add(row * down), len) })
            .collect()
    }

    /// Cuts `axis` into the part before `index` and the rest.
    #[must_use]
    pub fn split_at(self, axis: usize, index: usize) -> (Self, Self) {
        let len = self.shape()[axis];
        let before = ViewMut { view: self.view.clone(), borrow: PhantomData };
        (before.narrow(axis, 0..index), self.narrow(axis, index..len))
    }

    /// The address of the first element, which dangles if there is none.
    pub(crate) fn pointer(&mut self) -> *mut T {
        self.view.pointer.cast_mut()
    }
}

fn row_major(shape: &[usize], elements: usize) -> Dims {
    let count = shape.iter().fold(1_usize, |count, &len| count.saturating_mul(len));
    assert_eq!(count, elements, "the shape {shape:?} does not fit the slice");
    strides::row_major(shape)
}

/// Calls `visit` with every index into `shape`, in row-major order.
#[inline(always)]
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    if shape.contains(&0) {
        return;
    }
    let mut index: Dims = smallvec![0; shape.len()];
    loop {
        visit(&index);
        let Some(axis) = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis]) else {
            return;
        };
        index[axis] += 1;
        index[axis + 1..].fill(0);
    }
}
