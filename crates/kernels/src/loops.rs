//! Loop nests over several strided operands at once.
//!
//! Kernels whose results do not depend on one another may visit them in any order. [`Loops`] picks
//! an order that follows memory and joins axes that every operand crosses in even steps, so that a
//! kernel has only its innermost loop or two to get right.

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use crate::{Dims, Isa};

/// One number for each operand: an array, or a vector if their count is known only at run time.
pub(crate) trait PerOperand: Clone + AsRef<[usize]> + AsMut<[usize]> {}
impl<P: Clone + AsRef<[usize]> + AsMut<[usize]>> PerOperand for P {}

/// One loop: how often it runs, and how far each operand moves in a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<P> {
    pub(crate) len: usize,
    pub(crate) strides: P,
}

/// Loops that together visit every index of a shape once.
#[derive(Clone, Debug)]
pub(crate) struct Loops<P> {
    /// Outermost first, and each of length two or more.
    axes: SmallVec<[Axis<P>; 4]>,
    zeros: P,
}

impl<P: PerOperand> Loops<P> {
    /// Loops in the memory order of operand 0, or `None` if there is nothing to visit.
    ///
    /// `zeros` has a zero for each operand, and `strides` gives the strides of one.
    #[inline]
    pub(crate) fn with<'a>(
        shape: &[usize],
        zeros: P,
        strides: impl Fn(usize) -> &'a [usize],
    ) -> Option<Self> {
        if shape.contains(&0) {
            return None;
        }
        let mut order: Dims = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
        // The wrap sends a stride of zero outermost: it is no sign of contiguity.
        order.sort_unstable_by_key(|&axis| Reverse(strides(0)[axis].wrapping_sub(1)));

        let mut axes = SmallVec::<[Axis<P>; 4]>::new();
        for axis in order {
            let mut inner = Axis { len: shape[axis], strides: zeros.clone() };
            for (operand, stride) in inner.strides.as_mut().iter_mut().enumerate() {
                *stride = strides(operand)[axis];
            }
            match axes.last_mut() {
                Some(outer) if outer.continues(&inner) => {
                    *outer = Axis { len: outer.len * inner.len, strides: inner.strides };
                }
                _ => axes.push(inner),
            }
        }
        Some(Loops { axes, zeros })
    }

    /// The loops, outermost first.
    #[inline]
    pub(crate) fn axes(&self) -> &[Axis<P>] {
        &self.axes
    }

    /// Takes out the innermost loop. When none is left, that is a loop of one step.
    #[inline]
    pub(crate) fn pop(&mut self) -> Axis<P> {
        self.axes.pop().unwrap_or_else(|| Axis { len: 1, strides: self.zeros.clone() })
    }

    /// Takes out a loop along which `operand` is contiguous, if there is one.
    #[inline]
    pub(crate) fn take_contiguous(&mut self, operand: usize) -> Option<Axis<P>> {
        let position = self.axes.iter().position(|axis| axis.strides.as_ref()[operand] == 1)?;
        Some(self.axes.remove(position))
    }

    /// Runs the loops that are left, and calls `visit` with each operand's offset.
    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&P)) {
        let axes = self.axes.as_slice();
        let mut index: Dims = smallvec![0; axes.len()];
        let mut offsets = self.zeros.clone();
        'visits: loop {
            visit(&offsets);
            for (axis, index) in axes.iter().zip(&mut index).rev() {
                let operands = offsets.as_mut().iter_mut().zip(axis.strides.as_ref());
                if *index + 1 < axis.len {
                    *index += 1;
                    operands.for_each(|(offset, stride)| *offset += stride);
                    continue 'visits;
                }
                operands.for_each(|(offset, stride)| *offset -= stride * *index);
                *index = 0;
            }
            return;
        }
    }

    /// [`Loops::for_each`], with an `#[inline(always)]` closure that is compiled for `isa`.
    #[inline(always)]
    pub(crate) fn enter(&self, isa: Isa, visit: impl FnMut(&P)) {
        isa.enter(
            #[inline(always)]
            move || self.for_each(visit),
        );
    }
}

impl<const N: usize> Loops<[usize; N]> {
    /// [`Loops::with`] for a fixed number of operands.
    #[inline]
    pub(crate) fn new(shape: &[usize], strides: [&[usize]; N]) -> Option<Self> {
        Loops::with(shape, [0; N], |operand| strides[operand])
    }

    /// Runs all loops but one, and calls `visit` with the start and the extent of each row.
    /// `visit` is compiled for `isa`, for which it must be `#[inline(always)]`.
    ///
    /// Rows follow operand 0 unless that makes them too short to pay for their loop. Where they cut
    /// across an operand's memory they come in strips, so that the next row finds the same cache
    /// lines still there.
    #[inline(always)]
    pub(crate) fn for_each_row(
        mut self,
        isa: Isa,
        mut visit: impl FnMut([usize; N], Axis<[usize; N]>),
    ) {
        const SHORT: usize = 4;
        const STRIP: usize = 128;

        let mut along = self.pop();
        let crossed = (1..N).find(|&operand| along.strides[operand] > 1);
        let mut across =
            crossed.and_then(|operand| self.take_contiguous(operand)).unwrap_or_else(|| self.pop());
        if along.len <= SHORT && along.len < across.len {
            std::mem::swap(&mut along, &mut across);
        }
        let strided = along.strides.iter().any(|&stride| stride > 1);
        let strip = if strided { STRIP } else { along.len };

        self.enter(
            isa,
            #[inline(always)]
            move |&offsets| {
                let mut start = 0;
                while start < along.len {
                    let row = Axis { len: strip.min(along.len - start), ..along };
                    let corner = along.advance(offsets, start);
                    for index in 0..across.len {
                        visit(across.advance(corner, index), row);
                    }
                    start += row.len;
                }
            },
        );
    }
}

impl<P: PerOperand> Axis<P> {
    /// Whether a step along this axis lands just where `inner` would have gone on.
    fn continues(&self, inner: &Self) -> bool {
        let mut strides = self.strides.as_ref().iter().zip(inner.strides.as_ref());
        strides.all(|(&outer, stride)| stride.checked_mul(inner.len) == Some(outer))
    }
}

impl<const N: usize> Axis<[usize; N]> {
    /// `offsets`, moved by `steps` along this axis.
    #[inline(always)]
    pub(crate) fn advance(&self, offsets: [usize; N], steps: usize) -> [usize; N] {
        std::array::from_fn(|operand| offsets[operand] + steps * self.strides[operand])
    }
}

/// The starts of pieces of `piece` elements that cover `0..len`, which must hold at least one.
/// The last steps back over its neighbour if it has to, which spares a scalar loop for the rest.
#[inline(always)]
pub(crate) fn covering(len: usize, piece: usize) -> impl Iterator<Item = usize> + Clone {
    (0..len.div_ceil(piece)).map(move |index| (index * piece).min(len - piece))
}
