//! The parts of a running task, as the views that kernels take.

use std::marker::PhantomData;

use bytemuck::Pod;
use isoshard_kernels::{Dims, View, ViewMut};
use smallvec::SmallVec;

use crate::data::Mode;
use crate::lease::Loan;
use crate::{Access, Part};

/// A part that the running task may read. Only a body sees one, and only by reference.
#[derive(Debug)]
pub struct Read {
    first: *mut u8,
    shape: Dims,
    strides: Dims,
    element_size: usize,
}

/// A part that the running task has to itself.
#[derive(Debug)]
pub struct Write<'task>(Read, PhantomData<&'task mut ()>);

/// Calls `body` with the parts of `access`, whose memory `loans` holds.
///
/// # Safety
/// They must be the loans of a task with that access, whose turn it is.
pub(crate) unsafe fn with_views<R>(
    access: &Access,
    loans: &[Loan],
    body: impl FnOnce(&[Read], &mut [Write<'_>]) -> R,
) -> R {
    let (mut reads, mut writes) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 1]>::new());
    for ((part, mode), loan) in access.parts.iter().zip(loans) {
        // SAFETY: the caller's promise.
        unsafe {
            match mode {
                Mode::Read => reads.push(Read::new(part, loan)),
                _ => writes.push(Write::of(Read::new(part, loan))),
            }
        }
    }
    body(&reads, &mut writes)
}

impl Read {
    /// # Safety
    /// As for [`Read::at`], of the elements that `loan` has of `part`.
    pub(crate) unsafe fn new(part: &Part, loan: &Loan) -> Self {
        let strides = part.order.iter().map(|&axis| loan.strides[axis]).collect();
        // SAFETY: the caller's promise.
        unsafe { Read::at(loan.first, part.shape(), strides, part.buffer.element_size) }
    }

    /// # Safety
    /// While it lives, these elements must be initialised, and nothing else may write them.
    pub(crate) unsafe fn at(
        first: *mut u8,
        shape: Dims,
        strides: Dims,
        element_size: usize,
    ) -> Self {
        Read { first, shape, strides, element_size }
    }

    /// The elements.
    ///
    /// # Panics
    /// If `T` does not have the buffer's element size.
    pub fn view<T: Pod>(&self) -> View<'_, T> {
        let (shape, strides) = self.dims();
        // SAFETY: a loan holds its part's elements, whose bytes are initialised. The body that was
        // lent `self` runs after every earlier writer of these elements, and before every later one.
        unsafe { View::from_raw(self.first(), shape, strides) }
    }

    /// The bytes in one element.
    pub fn element_size(&self) -> usize {
        self.element_size
    }

    /// Copies of the shape and the strides. `clone` would go element by element.
    #[inline]
    fn dims(&self) -> (Dims, Dims) {
        (Dims::from_slice(&self.shape), Dims::from_slice(&self.strides))
    }

    fn first<T>(&self) -> *mut T {
        assert!(size_of::<T>() == self.element_size && align_of::<T>() <= 64, "wrong element type");
        self.first.cast()
    }
}

impl Write<'_> {
    /// # Safety
    /// While it lives, nothing else may read these elements either.
    pub(crate) unsafe fn of(view: Read) -> Self {
        Write(view, PhantomData)
    }

    /// The elements.
    ///
    /// # Panics
    /// If `T` does not have the buffer's element size.
    pub fn view<T: Pod>(&mut self) -> ViewMut<'_, T> {
        let (shape, strides) = self.0.dims();
        // SAFETY: as for `Read`, with readers ordered too. A part names each element once, and
        // `Access::new` refuses an overlap with another part of the same task.
        unsafe { ViewMut::from_raw(self.0.first(), shape, strides) }
    }
}
