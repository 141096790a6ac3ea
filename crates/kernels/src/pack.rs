//! Copying a block of an operand into the order in which a micro-kernel reads it.
//!
//! Both operands are packed alike, in *panels* of as many rows as a tile needs of them. A panel has
//! each term's elements side by side, so the micro-kernel reads two plain streams. Elements of
//! 16 bits are widened on the way.

use std::marker::PhantomData;

use smallvec::smallvec;

use crate::simd::{Simd, Stored};
use crate::strided::Strided;
use crate::{Float, Isa, View, ViewMut, copy};

/// A register tile has up to this many rows, of `Simd::VECTORS` vectors each.
pub const ROWS: usize = 6;

/// Evaluates `body` with `R` bound to the constant that equals `rows`, from 1 to [`ROWS`].
macro_rules! with_rows {
    ($R:ident = $rows:expr => $body:expr) => {
        with_rows!($R = $rows => $body; 1 2 3 4 5 6)
    };
    ($R:ident = $rows:expr => $body:expr; $($each:literal)*) => {
        match $rows {
            $($each => {
                const $R: usize = $each;
                $body
            })*
            rows => unreachable!("no tile has {rows} rows"),
        }
    };
}
pub(crate) use with_rows;

/// The panels of the operand that has a tile's rows.
pub(crate) struct TileRows;
impl Width for TileRows {
    const ROWS: usize = ROWS;
}

/// The panels of the operand that has a tile's columns.
pub(crate) struct TileColumns<T, S>(PhantomData<(T, S)>);
impl<T: Float, S: Simd<T>> Width for TileColumns<T, S> {
    const ROWS: usize = S::VECTORS * S::LANES;
}

/// Whether the tiles of `S` cover so many `columns` with little more waste than narrow ones would.
pub(crate) fn is_well_filled<T: Float, S: Simd<T>>(columns: usize) -> bool {
    let wide = columns.next_multiple_of(TileColumns::<T, S>::ROWS);
    let narrow = columns.next_multiple_of(TileColumns::<T, S::Narrow>::ROWS);
    wide <= narrow + narrow / 6
}

/// Room for panels of `W::ROWS` rows each.
pub(crate) struct Panels<T, W> {
    first: *mut T,
    /// The distance from one to the next.
    pub(crate) stride: usize,
    width: PhantomData<W>,
}

/// A number of rows that is known at compile time.
pub(crate) trait Width {
    const ROWS: usize;
}

impl<T: Float, W: Width> Panels<T, W> {
    /// The elements that it takes to hold `rows` rows of `depth` terms.
    pub(crate) fn len(rows: usize, depth: usize) -> usize {
        rows.div_ceil(W::ROWS) * Self::stride(depth)
    }

    /// Panels for up to `depth` terms each, from `first` on.
    pub(crate) fn new(first: *mut T, depth: usize) -> Self {
        Panels { first, stride: Self::stride(depth), width: PhantomData }
    }

    /// A spare cache line after each keeps them off each other's cache sets.
    fn stride(depth: usize) -> usize {
        let line = 64 / size_of::<T>();
        (W::ROWS * depth).next_multiple_of(line) + line
    }

    pub(crate) fn panel(&self, index: usize) -> Strided<T> {
        Strided { first: self.first.wrapping_add(index * self.stride), down: 1, across: W::ROWS }
    }

    /// The room from a term of a panel on.
    pub(crate) fn from(&self, panel: usize, term: usize) -> Self {
        Panels { first: self.panel(panel).at(0, term).cast_mut(), ..*self }
    }

    /// Packs `terms` terms of `rows` rows. Rows that the last panel lacks are zero: stale values
    /// would do no harm, but could be subnormal, and slow.
    ///
    /// # Safety
    /// `from` must have these terms in `readable` rows, at least `rows`, and there must be room.
    pub(crate) unsafe fn pack<S: Simd<T>, E: Stored<T>>(
        &self,
        simd: S,
        from: Strided<E>,
        rows: usize,
        readable: usize,
        terms: usize,
    ) {
        let dealt = if from.down == 1 { rows / W::ROWS } else { 0 };
        // SAFETY: the caller's promise.
        unsafe {
            if dealt > 0 {
                simd.enter(
                    #[inline(always)]
                    || self.deal(simd, from, self.panel(0), dealt, terms),
                );
            }
            for panel in dealt..rows.div_ceil(W::ROWS) {
                let (from, to) = (from.from(panel * W::ROWS, 0), self.panel(panel));
                let count = W::ROWS.min(rows - panel * W::ROWS);
                if count < W::ROWS {
                    to.first.cast_mut().write_bytes(0, terms * W::ROWS);
                }
                let can_turn = from.across == 1
                    && count == W::ROWS
                    && panel * W::ROWS + S::Narrow::LANES <= readable;
                let turned = if can_turn { terms / E::COLUMNS * E::COLUMNS } else { 0 };
                simd.narrow().enter(
                    #[inline(always)]
                    || Self::turn(simd.narrow(), from, to, turned),
                );
                if turned < terms {
                    widen_matrix(
                        simd.narrow(),
                        from.from(0, turned),
                        to.from(0, turned),
                        count,
                        terms - turned,
                    );
                }
            }
        }
    }

    /// Transposes `terms` terms, a multiple of [`Stored::COLUMNS`] and adjacent in `from`, into one
    /// whole panel.
    ///
    /// Where a vector is wider than the panel, it takes in further rows, and stores them where the
    /// next term, or the panel's spare line, will overwrite or ignore them.
    ///
    /// # Safety
    /// As for [`Panels::pack`], and `from` must have a whole vector of rows.
    #[inline(always)]
    unsafe fn turn<S: Simd<T>, E: Stored<T>>(
        simd: S,
        from: Strided<E>,
        to: Strided<T>,
        terms: usize,
    ) {
        // Rows that lie a power of two apart share a cache set, so each line is used up at once.
        let line = 64 / size_of::<E>();
        for start in (0..terms).step_by(line) {
            for row in (0..W::ROWS).step_by(S::LANES) {
                let row = row.min(W::ROWS.saturating_sub(S::LANES));
                // A wide panel has more rows than the processor can follow by itself.
                for row in (row..row + S::LANES).filter(|_| W::ROWS > ROWS) {
                    simd.prefetch(from.at(row, 0).wrapping_add(start + 2 * line).cast());
                }
                let steps = (0..line / E::COLUMNS).map(|step| start + step * E::COLUMNS);
                for term in steps.filter(|&term| term < terms) {
                    // SAFETY: the caller's promise; no vector is longer than a cache line.
                    unsafe {
                        let vectors = E::load_columns(simd, from.at(row, 0).add(term), from.down);
                        for (index, &vector) in vectors[..E::COLUMNS].iter().enumerate() {
                            simd.store(
                                to.first.cast_mut().add((term + index) * W::ROWS + row),
                                vector,
                            );
                        }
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
    unsafe fn deal<S: Simd<T>, E: Stored<T>>(
        &self,
        simd: S,
        from: Strided<E>,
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
                    unsafe { E::copy(simd.narrow(), from, to.cast_mut(), W::ROWS) }
                }
                for term in band + BAND..band + 2 * BAND {
                    for row in (0..W::ROWS).step_by(64 / size_of::<E>()) {
                        simd.prefetch(from.at(0, term).wrapping_add(panel * W::ROWS + row).cast());
                    }
                }
            }
        }
    }
}

/// Copies a small matrix, or one whose rows or columns are adjacent on both sides.
///
/// # Safety
/// As for [`copy_matrix`].
pub(crate) unsafe fn widen_matrix<T: Float, S: Simd<T>, E: Stored<T>>(
    simd: S,
    from: Strided<E>,
    to: Strided<T>,
    rows: usize,
    columns: usize,
) {
    let (from, to, rows, columns) = if (from.down, to.down) == (1, 1) && rows >= S::LANES {
        (from.transposed(), to.transposed(), columns, rows)
    } else {
        (from, to, rows, columns)
    };
    simd.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe {
            for row in 0..rows {
                if (from.across, to.across) == (1, 1) {
                    E::copy(simd, from.at(row, 0), to.at(row, 0).cast_mut(), columns);
                    continue;
                }
                for column in 0..columns {
                    *to.at(row, column).cast_mut() = (*from.at(row, column)).widen();
                }
            }
        },
    );
}

/// # Safety
/// Both matrices must have this shape and lie apart, and `to` must be writable.
pub(crate) unsafe fn copy_matrix<T: Float>(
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
