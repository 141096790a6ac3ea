//! Finding an operand's terms in memory, whatever type they are stored in.

use std::ops::Range;

use super::axes::{Axes, Axis};
use super::{Factor, Slab};
use crate::pack::{Panels, Width, widen_matrix};
use crate::simd::Simd;
use crate::strided::Strided;
use crate::tree::LEAF;
use crate::{DType, Float};

/// Evaluates `body` with `run` bound to `bytes` as a matrix of the elements that `operand` holds.
/// Only a product in `f32` has operands of 16 bits, so no other is compiled for them.
macro_rules! as_stored {
    ($T:ty, $operand:expr, $bytes:expr, |$run:ident| $body:expr) => {
        if const { size_of::<$T>() != 4 } || !$operand.is_half() {
            let $run = $bytes.of::<$T>();
            $body
        } else if const { size_of::<$T>() == 4 } {
            if $operand.dtype == $crate::DType::BF16 {
                let $run = $bytes.of::<$crate::simd::Bf16>();
                $body
            } else {
                let $run = $bytes.of::<$crate::simd::F16>();
                $body
            }
        }
    };
}
pub(super) use as_stored;

/// One batch of an operand. Its terms are numbered in row-major order of the contracted axes.
/// A row of it holds the terms of one row or column of the result.
pub(super) struct Operand<'a> {
    pub(super) dtype: DType,
    slabs: &'a [Slab<'a>],
    axes: &'a Axes,
    batch: &'a [usize],
    /// The result's axis that the operand's rows belong to.
    rows: Option<Axis>,
    terms: &'a [usize],
}

impl<'a> Operand<'a> {
    pub(super) fn new(
        factor: &'a Factor<'a>,
        axes: &'a Axes,
        batch: &'a [usize],
        rows: Option<Axis>,
        terms: &'a [usize],
    ) -> Self {
        Operand { dtype: factor.dtype, slabs: factor.slabs, axes, batch, rows, terms }
    }

    /// Whether it has to be widened.
    pub(super) fn is_half(&self) -> bool {
        self.dtype.size() == 2
    }

    /// The matrix whose first column is `term`, and the number of terms that follow in it: up to
    /// the end of a slab, or of its axis unless the next leaf follows there. `E` must be what the
    /// operand holds.
    #[inline]
    pub(super) fn run<E>(&self, term: usize) -> (Strided<E>, usize) {
        debug_assert_eq!(size_of::<E>(), self.dtype.size());
        let (bytes, len) = self.bytes(term);
        (bytes.of(), len)
    }

    /// [`Operand::run`], with strides that count bytes.
    pub(super) fn bytes(&self, term: usize) -> (Strided<u8>, usize) {
        let (&last, outer) = self.terms.split_last().expect("there is a contracted axis");
        let (mut rest, mut inner) =
            if term < last { (0, term) } else { (term / last, term % last) };
        for Slab { first, shape, strides } in self.slabs {
            let len = shape[shape.len() - 1];
            if inner >= len {
                inner -= len;
                continue;
            }
            let (&across, others) = strides.split_last().expect("there is a contracted axis");
            let following = match (outer.last(), others.last()) {
                (Some(&count), Some(&stride))
                    if len == last && last.is_multiple_of(LEAF) && stride == last * across =>
                {
                    (count - 1 - rest % count) * last
                }
                _ => 0,
            };
            let mut offset = self.axes.offset(strides, self.batch) + inner * across;
            for (len, stride) in outer.iter().rev().zip(others.iter().rev()) {
                offset += rest % len * stride;
                rest /= len;
            }
            let (size, down) = (self.dtype.size(), Axis::stride(self.rows, strides));
            let first = first.wrapping_add(offset * size);
            let bytes = Strided { first, down: down * size, across: across * size };
            return (bytes, len - inner + following);
        }
        unreachable!("the slabs cover the last axis")
    }

    /// The runs that make up `terms`: how many terms come before each, its bytes, and its length.
    fn runs(&self, terms: &Range<usize>) -> impl Iterator<Item = (usize, Strided<u8>, usize)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (bytes, len) = (done < terms.len()).then(|| self.bytes(terms.start + done))?;
            let run = (done, bytes, len.min(terms.len() - done));
            done += run.2;
            Some(run)
        })
    }

    /// Packs `terms` of `rows` into the first of `panels`.
    ///
    /// # Safety
    /// The operand must have these elements, and there must be room for them.
    pub(super) unsafe fn pack<T: Float, S: Simd<T>, W: Width>(
        &self,
        simd: S,
        rows: Range<usize>,
        terms: &Range<usize>,
        panels: Panels<T, W>,
    ) {
        let readable = self.rows.map_or(1, |axis| axis.len) - rows.start;
        for (done, bytes, len) in self.runs(terms) {
            // SAFETY: the caller's promise.
            as_stored!(T, self, bytes.from(rows.start, 0), |run| unsafe {
                panels.from(0, done).pack(simd, run, rows.len(), readable, len)
            });
        }
    }

    /// Copies `terms` of `rows` to a matrix.
    ///
    /// # Safety
    /// The operand must have these elements, and `to` writable room for them.
    pub(super) unsafe fn widen<T: Float, S: Simd<T>>(
        &self,
        simd: S,
        rows: Range<usize>,
        terms: &Range<usize>,
        to: Strided<T>,
    ) {
        for (done, bytes, len) in self.runs(terms) {
            // SAFETY: the caller's promise.
            as_stored!(T, self, bytes.from(rows.start, 0), |run| unsafe {
                widen_matrix(simd, run, to.from(0, done), rows.len(), len)
            });
        }
    }
}
