//! A few columns of a matrix as vectors, for transformations that mix neighbouring rows.

use std::ops::Range;

use smallvec::smallvec;

use crate::simd::Simd;
use crate::strided::pieces;
use crate::{Float, Isa, View, ViewMut, copy};

/// Enough independent chains to hide the latency of a multiply-add.
pub(super) const VECTORS: usize = 4;

pub(super) struct Strip<T: Float, S: Simd<T>> {
    pub(super) rows: Vec<[S::Vector; VECTORS]>,
}

impl<T: Float, S: Simd<T>> Strip<T, S> {
    const WIDTH: usize = VECTORS * S::LANES;

    pub(super) fn zeros(simd: S, rows: usize) -> Self {
        Strip { rows: vec![[simd.splat(T::ZERO); VECTORS]; rows] }
    }

    /// The columns of each strip of a matrix with so many.
    pub(super) fn cut(columns: usize) -> impl Iterator<Item = Range<usize>> {
        pieces(0..columns, Self::WIDTH)
    }

    /// Copies `from` into the upper left corner.
    pub(super) fn load(&mut self, isa: Isa, from: &View<T>) {
        copy(isa, from, self.corner(from.shape()));
    }

    /// Copies the upper left corner into `to`.
    pub(super) fn store(&mut self, isa: Isa, to: ViewMut<T>) {
        copy(isa, &self.corner(to.shape()).as_view(), to);
    }

    fn corner(&mut self, shape: &[usize]) -> ViewMut<'_, T> {
        assert!(shape[0] <= self.rows.len() && shape[1] <= Self::WIDTH);
        // SAFETY: a vector is its lanes' elements in order, so the corner lies within `rows`.
        unsafe {
            ViewMut::from_raw(
                self.rows.as_mut_ptr().cast(),
                shape.into(),
                smallvec![Self::WIDTH, 1],
            )
        }
    }
}
