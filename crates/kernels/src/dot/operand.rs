//! Finding an operand's terms in memory.

use std::ops::Range;

use super::axes::{Axes, Axis};
use crate::pack::{Panels, Width};
use crate::simd::Simd;
use crate::strided::Strided;
use crate::{Float, Isa, View};

/// One batch of an operand. Its terms are numbered in row-major order of the contracted axes.
/// A row of it holds the terms of one row or column of the result.
pub(super) struct Operand<'a, T> {
    slabs: &'a [View<'a, T>],
    axes: &'a Axes,
    batch: &'a [usize],
    /// The result's axis that the operand's rows belong to.
    rows: Option<Axis>,
    terms: &'a [usize],
}

impl<'a, T: Float> Operand<'a, T> {
    pub(super) fn new(
        slabs: &'a [View<'a, T>],
        axes: &'a Axes,
        batch: &'a [usize],
        rows: Option<Axis>,
        terms: &'a [usize],
    ) -> Self {
        Operand { slabs, axes, batch, rows, terms }
    }

    /// The matrix whose first column is `term`, and the number of terms that follow in it: up to
    /// the end of a slab.
    #[inline]
    pub(super) fn run(&self, term: usize) -> (Strided<T>, usize) {
        let (&last, outer) = self.terms.split_last().expect("there is a contracted axis");
        let (mut rest, mut inner) =
            if term < last { (0, term) } else { (term / last, term % last) };
        for slab in self.slabs {
            let (strides, len) = (slab.strides(), slab.shape()[slab.shape().len() - 1]);
            if inner >= len {
                inner -= len;
                continue;
            }
            let (&across, others) = strides.split_last().expect("there is a contracted axis");
            let mut offset = self.axes.offset(strides, self.batch) + inner * across;
            for (len, stride) in outer.iter().rev().zip(others.iter().rev()) {
                offset += rest % len * stride;
                rest /= len;
            }
            let (first, down) =
                (slab.pointer().wrapping_add(offset), Axis::stride(self.rows, strides));
            return (Strided { first, down, across }, len - inner);
        }
        unreachable!("the slabs cover the last axis")
    }

    /// Packs `terms` of `rows` into the first of `panels`.
    ///
    /// # Safety
    /// The operand must have these elements, and there must be room for them.
    pub(super) unsafe fn pack<S: Simd<T>, W: Width>(
        &self,
        vectors: (S, Isa),
        rows: Range<usize>,
        terms: &Range<usize>,
        panels: Panels<T, W>,
    ) {
        let readable = self.rows.map_or(1, |axis| axis.len) - rows.start;
        let mut done = 0;
        while done < terms.len() {
            let (run, len) = self.run(terms.start + done);
            let (run, len) = (run.from(rows.start, 0), len.min(terms.len() - done));
            // SAFETY: the caller's promise.
            unsafe { panels.from(0, done).pack(vectors, run, rows.len(), readable, len) }
            done += len;
        }
    }
}
