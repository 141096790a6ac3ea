//! Copying a block of an operand into the order in which the micro-kernel reads it.
//!
//! Both operands are packed alike, in *panels* of as many rows as a tile needs of them. A panel has
//! each term's elements side by side, so the micro-kernel reads two plain streams.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::smallvec;

use super::operand::{Operand, Strided};
use crate::simd::Simd;
use crate::{Float, Isa, View, ViewMut, copy};

/// Room for panels of `W::ROWS` rows each.
pub(super) struct Panels<T, W> {
    first: *mut T,
    /// The distance from one to the next.
    pub(super) stride: usize,
    width: PhantomData<W>,
}

/// A number of rows that is known at compile time.
pub(super) trait Width {
    const ROWS: usize;
}

impl<T: Float, W: Width> Panels<T, W> {
    /// The elements that it takes to hold `rows` rows of `depth` terms.
    pub(super) fn len(rows: usize, depth: usize) -> usize {
        rows.div_ceil(W::ROWS) * Self::stride(depth)
    }

    /// Panels for up to `depth` terms each, from `first` on.
    pub(super) fn new(first: *mut T, depth: usize) -> Self {
        Panels { first, stride: Self::stride(depth), width: PhantomData }
    }

    /// A spare cache line after each keeps them off each other's cache sets.
    fn stride(depth: usize) -> usize {
        let line = 64 / size_of::<T>();
        (W::ROWS * depth).next_multiple_of(line) + line
    }

    pub(super) fn panel(&self, index: usize) -> Strided<T> {
        Strided { first: self.first.wrapping_add(index * self.stride), down: 1, across: W::ROWS }
    }

    /// Packs `terms` of `rows` of `operand` into the panels from `first` on. Rows that the last one
    /// lacks are zero: stale values would do no harm, but could be subnormal, and slow.
    ///
    /// # Safety
    /// The operand must have these elements, and there must be room for them.
    pub(super) unsafe fn pack<S: Simd<T>>(
        &self,
        (simd, isa): (S, Isa),
        operand: &Operand<T>,
        rows: Range<usize>,
        terms: &Range<usize>,
        first: usize,
    ) {
        for (run, place) in operand.runs(terms.clone()) {
            let from = |panel: usize| run.from(rows.start + panel * W::ROWS, 0);
            let to = |panel: usize| self.panel(first + panel).from(0, place.start);
            let dealt = if run.down == 1 { rows.len() / W::ROWS } else { 0 };
            // SAFETY: the caller's promise.
            unsafe {
                if dealt > 0 {
                    simd.enter(
                        #[inline(always)]
                        || self.deal(simd, from(0), to(0), dealt, place.len()),
                    );
                }
                for panel in dealt..rows.len().div_ceil(W::ROWS) {
                    let count = W::ROWS.min(rows.len() - panel * W::ROWS);
                    if count < W::ROWS {
                        to(panel).first.cast_mut().write_bytes(0, place.len() * W::ROWS);
                    }
                    let can_turn = run.across == 1
                        && count == W::ROWS
                        && rows.start + panel * W::ROWS + S::LANES <= operand.rows();
                    let turned = if can_turn { place.len() / 4 * 4 } else { 0 };
                    simd.enter(
                        #[inline(always)]
                        || Self::turn(simd, from(panel), to(panel), turned),
                    );
                    if turned < place.len() {
                        let (from, to) = (from(panel).from(0, turned), to(panel).from(0, turned));
                        copy_matrix(isa, from, to, count, place.len() - turned);
                    }
                }
            }
        }
    }

    /// Transposes `terms` terms, a multiple of four and adjacent in `from`, into one whole panel.
    ///
    /// Where a vector is wider than the panel, it takes in further rows, and stores them where the
    /// next term, or the panel's spare line, will overwrite or ignore them.
    ///
    /// # Safety
    /// As for [`Panels::pack`], and `from` must have a whole vector of rows.
    #[inline(always)]
    unsafe fn turn<S: Simd<T>>(simd: S, from: Strided<T>, to: Strided<T>, terms: usize) {
        for term in (0..terms).step_by(4) {
            for row in (0..W::ROWS).step_by(S::LANES) {
                let row = row.min(W::ROWS.saturating_sub(S::LANES));
                // SAFETY: the caller's promise; no vector is longer than a cache line.
                unsafe {
                    let vectors = simd.load_columns(from.at(row, 0).add(term), from.down);
                    for (index, &vector) in vectors.iter().enumerate() {
                        simd.store(to.first.cast_mut().add((term + index) * W::ROWS + row), vector);
                    }
                }
            }
        }
    }

    /// Deals `terms` terms, whose rows are adjacent in `from`, out to `panels` whole panels.
    ///
    /// # Safety
    /// As for [`Panels::pack`].
    #[inline(always)]
    unsafe fn deal<S: Simd<T>>(
        &self,
        simd: S,
        from: Strided<T>,
        to: Strided<T>,
        panels: usize,
        terms: usize,
    ) {
        /// Few enough terms at a time that both the reads and the writes form streams.
        const BAND: usize = 8;
        for band in (0..terms).step_by(BAND) {
            for panel in 0..panels {
                for term in band..terms.min(band + BAND) {
                    let from = from.at(0, term).wrapping_add(panel * W::ROWS);
                    let to = to.first.wrapping_add(panel * self.stride + term * W::ROWS);
                    // SAFETY: the caller's promise.
                    unsafe { from.copy_to_nonoverlapping(to.cast_mut(), W::ROWS) }
                }
                for term in band + BAND..band + 2 * BAND {
                    simd.prefetch(from.at(0, term).wrapping_add(panel * W::ROWS));
                }
            }
        }
    }
}

/// # Safety
/// Both matrices must have this shape and lie apart, and `to` must be writable.
unsafe fn copy_matrix<T: Float>(
    isa: Isa,
    from: Strided<T>,
    to: Strided<T>,
    rows: usize,
    columns: usize,
) {
    let strides = |matrix: Strided<T>| smallvec![matrix.down, matrix.across];
    // SAFETY: the caller's promise.
    unsafe {
        let source = View::from_raw(from.first, smallvec![rows, columns], strides(from));
        let target = ViewMut::from_raw(to.first.cast_mut(), smallvec![rows, columns], strides(to));
        copy(isa, &source, target);
    }
}
