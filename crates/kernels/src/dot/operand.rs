//! Finding an operand's terms in memory.

use std::ops::Range;

use super::axes::{Axes, Axis};
use crate::{Float, View};

/// A matrix in memory. For an operand, a row holds the terms of one row or column of the result.
#[derive(Clone, Copy)]
pub(super) struct Strided<T> {
    pub(super) first: *const T,
    /// The stride from row to row.
    pub(super) down: usize,
    /// The stride within a row.
    pub(super) across: usize,
}

impl<T> Strided<T> {
    /// The address of an element, which need not exist.
    #[inline(always)]
    pub(super) fn at(&self, row: usize, column: usize) -> *const T {
        self.first.wrapping_add(row * self.down + column * self.across)
    }

    /// The matrix that starts at an element.
    #[inline(always)]
    pub(super) fn from(&self, row: usize, column: usize) -> Self {
        Strided { first: self.at(row, column), down: self.down, across: self.across }
    }
}

/// One batch of an operand. Its terms are numbered in row-major order of the contracted axes.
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

    pub(super) fn rows(&self) -> usize {
        self.rows.map_or(1, |axis| axis.len)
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

    /// The runs that make up `terms`, each with its place among them.
    pub(super) fn runs(
        &self,
        terms: Range<usize>,
    ) -> impl Iterator<Item = (Strided<T>, Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (run, len) = (done < terms.len()).then(|| self.run(terms.start + done))?;
            let place = done..terms.len().min(done + len);
            done = place.end;
            Some((run, place))
        })
    }
}
