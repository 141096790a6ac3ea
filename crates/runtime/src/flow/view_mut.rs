//! Elements that a task may read and write.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::{Ranges, View};

/// The elements of a [`Part`](super::Part), which a task has to itself. It is indexed as a [`View`] is.
pub struct ViewMut<'t, T, const N: usize = 2> {
    /// No two of its indices name one element, and no one else accesses any during `'t`. It is lent
    /// out only for as long as `self` is borrowed.
    pub(super) view: View<'t, T, N>,
    pub(super) borrow: PhantomData<&'t mut T>,
}

impl<T: Copy, const N: usize> ViewMut<'_, T, N> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.view.shape
    }

    /// Lends the elements for reading, with all the methods of a [`View`].
    pub fn as_view(&self) -> View<'_, T, N> {
        self.view
    }

    /// Lends the elements for writing, as to a kernel that takes its view by value.
    pub fn reborrow(&mut self) -> ViewMut<'_, T, N> {
        ViewMut { view: self.view, borrow: PhantomData }
    }

    /// [`View::get`], for writing.
    pub fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> {
        self.view.has(index).then(|| &mut self[index])
    }

    /// [`View::run`], for writing.
    #[track_caller]
    #[inline]
    pub fn run_mut(&mut self, index: [usize; N]) -> &mut [T] {
        let (first, len) = self.view.locate_run(index);
        // SAFETY: the view has these elements to itself, and they are adjacent.
        unsafe { std::slice::from_raw_parts_mut(first, len) }
    }

    /// Calls `visit` with each index and element, in row-major order.
    pub fn for_each_mut(&mut self, mut visit: impl FnMut([usize; N], &mut T)) {
        // SAFETY: the view has these elements to itself.
        self.view.for_each_place(|index, element| visit(index, unsafe { &mut *element }));
    }

    /// Sets every element.
    pub fn fill(&mut self, value: T) {
        let mut all = ViewMut { view: self.view.in_memory_order(), borrow: PhantomData };
        all.for_each_mut(|_, element| *element = value);
    }

    /// Sets every element to the one that `source` has at the same index.
    ///
    /// # Panics
    /// If the shapes differ, or `source` lacks one of them.
    #[track_caller]
    pub fn copy_from(&mut self, source: View<T, N>) {
        assert_eq!(self.shape(), source.shape, "copy_from: the shapes differ");
        self.for_each_mut(|index, element| *element = source[index]);
    }

    /// The box with these ranges.
    ///
    /// # Panics
    /// If it is not within the shape.
    #[track_caller]
    #[must_use]
    pub fn slice(self, ranges: impl Ranges<N>) -> Self {
        ViewMut { view: self.view.slice(ranges), ..self }
    }

    /// The same elements, with the last two axes exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        ViewMut { view: self.view.transposed(), ..self }
    }
}

impl<T: Copy> ViewMut<'_, T, 1> {
    /// [`View::as_slice`], for writing.
    #[track_caller]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        match self.view.start_of(&[]) {
            Some(start) => self.run_mut(start),
            None => &mut [],
        }
    }
}

impl<T: Copy> ViewMut<'_, T, 2> {
    /// [`View::row`], for writing.
    #[track_caller]
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        match self.view.start_of(&[row]) {
            Some(start) => self.run_mut(start),
            None => &mut [],
        }
    }

    /// Each [`row_mut`](ViewMut::row_mut) in turn.
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        let view = self.view;
        (0..view.shape[0]).map(move |row| match view.start_of(&[row]) {
            Some(start) => {
                let (first, len) = view.locate_run(start);
                // SAFETY: the view has these elements to itself, and no two rows share one.
                unsafe { std::slice::from_raw_parts_mut(first, len) }
            }
            None => &mut [],
        })
    }
}

impl<T: Copy, const N: usize> Index<[usize; N]> for ViewMut<'_, T, N> {
    type Output = T;

    #[track_caller]
    #[inline]
    fn index(&self, index: [usize; N]) -> &T {
        &self.view[index]
    }
}

impl<T: Copy, const N: usize> IndexMut<[usize; N]> for ViewMut<'_, T, N> {
    #[track_caller]
    #[inline]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: `locate` checks that the view has this element, and it has it to itself.
        unsafe { &mut *self.view.locate(index) }
    }
}

impl<T: Copy> Index<usize> for ViewMut<'_, T, 1> {
    type Output = T;

    #[track_caller]
    #[inline]
    fn index(&self, index: usize) -> &T {
        &self[[index]]
    }
}

impl<T: Copy> IndexMut<usize> for ViewMut<'_, T, 1> {
    #[track_caller]
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self[[index]]
    }
}

impl<T, const N: usize> fmt::Debug for ViewMut<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewMut").field("shape", &self.view.shape).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use isoshard_kernels::{Isa, for_each_index};

    use super::*;
    use crate::extent::Band;

    #[test]
    fn a_pass_reaches_just_the_elements_of_its_view() {
        let shapes = [[2, 3, 4], [1, 4, 1], [2, 1, 4], [2, 0, 3], [2, 3, 0], [0, 2, 2]];
        for (shape, strides) in
            shapes.into_iter().flat_map(|shape| [(shape, [32, 8, 2]), (shape, [32, 1, 5])])
        {
            for band in [Band::ALL, Band::LOWER, Band { low: 1, high: 2 }] {
                let mut memory = [false; 64];
                let (first, isa) = (memory.as_mut_ptr(), Isa::best());
                let view = View { first, shape, strides, band, isa, borrow: PhantomData };
                let (mut own, mut visited) = (Vec::new(), Vec::new());
                for_each_index(&shape, |index| own.push(<[usize; 3]>::try_from(index).unwrap()));
                own.retain(|&index| view.has(index));
                view.for_each(|index, _| visited.push(index));
                assert_eq!(visited, own);

                ViewMut { view, borrow: PhantomData }.fill(true);
                assert!(own.iter().all(|&index| view[index]));
                assert_eq!(memory.iter().filter(|is_set| **is_set).count(), own.len());
            }
        }
    }
}
