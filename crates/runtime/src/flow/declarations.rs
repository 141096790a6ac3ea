//! A task's arguments without their types: what the flow orders it by, and what its views are made from.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::Isa;
use isoshard_layout::Device;
use smallvec::SmallVec;

use super::future::Promised;
use super::{Arguments, Part, View};
use crate::Monitor;
use crate::data::Mode;
use crate::extent::Outline;
use crate::lease::Loan;
use crate::schedule::Task;

/// To compare every pair of more parts takes longer than to queue their task.
const MOST_PLAIN_PARTS: usize = 8;

#[derive(Debug, Default)]
pub struct Futures(pub(super) Vec<Arc<dyn Promised>>);

#[derive(Debug, Default)]
pub(super) struct Declarations<'a> {
    pub(super) parts: SmallVec<[Declared<'a>; 4]>,
    pub(super) futures: Vec<Arc<dyn Promised>>,
}

impl<'a> Declarations<'a> {
    pub(super) fn of<'f>(arguments: &'a impl Arguments<'f>) -> Self {
        let (mut parts, mut futures) = (SmallVec::new(), Futures::default());
        arguments.each_part(&mut |part| parts.push(part));
        arguments.add_futures(&mut futures);
        Declarations { parts, futures: futures.0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.bytes).fold(0, usize::saturating_add)
    }

    /// The tasks that give the futures their values.
    pub(super) fn after(&self) -> Vec<Arc<Task>> {
        self.futures.iter().filter_map(|future| future.task().get().cloned()).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Declared<'a> {
    pub(super) buffer: usize,
    pub(super) outline: Outline<'a>,
    pub(super) mode: Mode,
    pub(super) bytes: usize,
    pub(super) is_borrowed: bool,
    pub(super) is_value: bool,
    pub(super) is_turned: bool,
}

impl Declared<'_> {
    /// Whether one task must not have both.
    #[inline]
    fn clashes(&self, other: &Declared) -> bool {
        self.buffer == other.buffer
            && (self.mode != Mode::Read || other.mode != Mode::Read)
            && self.outline.overlaps(other.outline)
    }
}

/// [`Declarations::bytes`], without the list.
#[inline]
pub(super) fn bytes<'f>(arguments: &impl Arguments<'f>) -> usize {
    let mut total = 0_usize;
    arguments.each_part(&mut |part| total = total.saturating_add(part.bytes));
    total
}

/// Whether the parts are few, all borrowed, and free of clashes.
#[inline(always)]
pub(super) fn are_plain<'f>(arguments: &impl Arguments<'f>) -> bool {
    let (mut count, mut are_borrowed) = (0, true);
    arguments.each_part(&mut |part| {
        count += 1;
        are_borrowed &= part.is_borrowed;
    });
    let have_no_clash = || {
        let mut parts = SmallVec::<[Declared; MOST_PLAIN_PARTS]>::new();
        arguments.each_part(&mut |part| parts.push(part));
        (1..count).all(|at| !parts[..at].iter().any(|other| parts[at].clashes(other)))
    };
    are_borrowed && (count <= 1 || count <= MOST_PLAIN_PARTS && have_no_clash())
}

/// The buffers that `parts` write.
pub(super) fn written<'a>(parts: &'a [Declared]) -> impl Iterator<Item = usize> + 'a {
    parts.iter().filter(|part| part.mode != Mode::Read).map(|part| part.buffer)
}

#[derive(Debug)]
pub struct Lending<'a> {
    /// One for each declared part that is not borrowed.
    pub(super) loans: std::slice::Iter<'a, Loan>,
    pub(super) isa: Isa,
    /// Where the task runs, if that device's memory is private.
    pub(super) device: Option<(Device, &'a Monitor)>,
}

impl<T: Pod, const N: usize, M> Part<'_, T, N, M> {
    #[inline]
    pub(super) fn declared(&self, mode: Mode) -> Declared<'_> {
        let (outline, is_borrowed) = (self.outline(), self.address != 0);
        Declared {
            buffer: self.buffer,
            outline,
            mode,
            bytes: outline.len().saturating_mul(size_of::<T>()),
            is_borrowed,
            is_value: false,
            is_turned: self.is_turned,
        }
    }

    /// # Safety
    /// As for [`Arguments::lend`](super::Arguments::lend).
    #[inline]
    pub(super) unsafe fn view<'t>(&self, lending: &mut Lending) -> View<'t, T, N> {
        let (mut strides, shape) = ([0; N], self.axes.map(|axis| axis.len));
        let first = if self.address == 0 {
            let loan = lending.loans.next().expect("a part that is not borrowed has a loan");
            strides.copy_from_slice(&loan.strides);
            loan.first.cast()
        } else {
            let (mut offset, mut elements) = (0, 1);
            for axis in (0..N).rev() {
                offset += self.axes[axis].start * elements;
                (strides[axis], elements) =
                    (self.axes[axis].step * elements, elements * self.whole[axis]);
            }
            std::ptr::with_exposed_provenance_mut::<T>(self.address).wrapping_add(offset)
        };
        View { first, shape, strides, band: self.band, isa: lending.isa, borrow: PhantomData }
            .turned(self.is_turned)
    }
}
