//! Copying a block of an operand into the order in which the micro-kernel reads it.

use std::ops::Range;

use smallvec::smallvec;

use super::micro::VECTORS;
use super::operand::{Operand, Strided};
use crate::simd::Simd;
use crate::{Float, Isa, View, ViewMut, copy};

/// The most terms in a block.
pub(super) const MAX_DEPTH: usize = 512;

/// The stride of packed rows of `a`. The extra cache line spreads them over the cache's sets.
pub(super) const fn packed_row<T>() -> usize {
    MAX_DEPTH + 64 / size_of::<T>()
}

/// Packs `rows` of `a` at `to`, each with its `terms` side by side.
///
/// # Safety
/// `a` must have these elements, and `to` room for the rows.
pub(super) unsafe fn pack_rows<T: Float>(
    isa: Isa,
    a: &Operand<T>,
    rows: Range<usize>,
    terms: &Range<usize>,
    to: *mut T,
) {
    let packed = Strided { first: to, down: packed_row::<T>(), across: 1 };
    for (run, place) in a.runs(terms.clone()) {
        let (from, to) = (run.from(rows.start, 0), packed.from(0, place.start));
        // SAFETY: the caller's promise.
        unsafe { copy_matrix(isa, from, to, rows.len(), place.len()) }
    }
}

/// Packs `columns` of `b` at `to` in panels of one tile's width, `panel` elements apart. A panel
/// has the columns of each term side by side. Past the last column it keeps what it held: lanes are
/// independent, and those are never stored.
///
/// # Safety
/// `b` must have these elements, and `to` room for the panels.
pub(super) unsafe fn pack_columns<T: Float, S: Simd<T>>(
    simd: S,
    isa: Isa,
    b: &Operand<T>,
    columns: Range<usize>,
    terms: &Range<usize>,
    to: *mut T,
    panel: usize,
) {
    let width = VECTORS * S::LANES;
    for (run, place) in b.runs(terms.clone()) {
        let (from, to) = (run.from(columns.start, 0), to.wrapping_add(place.start * width));
        let whole = if from.down == 1 { columns.len() / width } else { 0 };
        simd.enter(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe { deal(simd, from, place.len(), to, whole, panel) },
        );
        for index in whole..columns.len().div_ceil(width) {
            let to = Strided { first: to.wrapping_add(index * panel), down: 1, across: width };
            let count = width.min(columns.len() - index * width);
            // SAFETY: the caller's promise.
            unsafe {
                if count < width {
                    // Stale values could be subnormal, which some processors multiply slowly.
                    to.first.cast_mut().write_bytes(0, place.len() * width);
                }
                copy_matrix(isa, from.from(index * width, 0), to, count, place.len());
            }
        }
    }
}

/// Deals `terms` terms with adjacent columns out to whole `panels`.
///
/// # Safety
/// As for [`pack_columns`].
#[inline(always)]
unsafe fn deal<T: Float, S: Simd<T>>(
    simd: S,
    from: Strided<T>,
    terms: usize,
    to: *mut T,
    panels: usize,
    panel: usize,
) {
    /// Few enough terms at a time that both the reads and the writes form streams.
    const BAND: usize = 8;
    let width = VECTORS * S::LANES;
    for band in (0..terms).step_by(BAND) {
        for index in 0..panels {
            for term in band..terms.min(band + BAND) {
                let from = from.at(0, term).wrapping_add(index * width);
                for lane in (0..width).step_by(S::LANES) {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let to = to.add(index * panel + term * width + lane);
                        simd.store(to, simd.load(from.add(lane)));
                    }
                }
            }
            for term in band + BAND..band + 2 * BAND {
                simd.prefetch(from.at(0, term).wrapping_add(index * width));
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
