//! The micro-kernel: tiles that are loaded into registers, take their terms, and are stored.
//!
//! All strides are run-time values. That costs two additions a term, and in return operands can be
//! read where they lie, and a descending order is only a negated stride.

use std::sync::atomic::{Ordering, compiler_fence};

use super::Diagonal;
use super::coming::Coming;
use crate::Float;
use crate::pack::with_rows;
use crate::simd::{MAX_VECTORS, Simd};
use crate::strided::Strided;

/// The terms between two prefetches.
const UNROLL: usize = 8;

/// The work of one call: `count` tiles side by side.
#[derive(Clone, Copy)]
pub(super) struct Tiles<T> {
    pub(super) count: usize,
    pub(super) rows: usize,
    pub(super) terms: usize,
    /// `a[row, term]`.
    pub(super) a: Strided<T>,
    /// `b[column, term]` for the first tile, with adjacent columns, and the distance to the next's.
    pub(super) b: Strided<T>,
    pub(super) panel: usize,
    /// `c[row, column]`, with adjacent columns.
    pub(super) c: Strided<T>,
    /// The tile of `c` that the next call starts with, if it may lie far away.
    pub(super) following: Option<Strided<T>>,
    /// Whether `a` goes on with a lower triangle, by which the tiles are then solved.
    pub(super) triangle: Option<Diagonal>,
}

/// Updates `tiles`, and meanwhile asks for what is `coming`, the first before the second.
///
/// # Safety
/// All that `tiles` describes must be readable, at full width, and `c` writable.
#[inline(always)]
pub(super) unsafe fn update<T: Float, S: Simd<T>>(
    simd: S,
    tiles: &Tiles<T>,
    coming: &mut [Coming<T>; 2],
) {
    with_rows!(R = tiles.rows => simd.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe { update_rows::<T, S, R>(simd, tiles, coming) },
    ));
}

/// # Safety
/// As for [`update`].
#[inline(always)]
unsafe fn update_rows<T: Float, S: Simd<T>, const R: usize>(
    simd: S,
    tiles: &Tiles<T>,
    coming: &mut [Coming<T>; 2],
) {
    let width = S::VECTORS * S::LANES;
    for index in 0..tiles.count {
        let (mut a, mut b) = (tiles.a, tiles.b);
        b.first = b.first.wrapping_add(index * tiles.panel);
        let c = Strided { across: 1, ..tiles.c }.from(0, index * width);
        let mut tile = Tile::<T, S, R>([[simd.splat(T::ZERO); MAX_VECTORS]; R]);
        // SAFETY: the caller's promise.
        unsafe {
            for row in 0..R {
                tile.0[row] = simd.load_row(c.at(row, 0));
            }
            // A chain cannot start without its element, so this has to be a whole tile ahead.
            if let Some(following) = tiles.following {
                let next = if index + 1 < tiles.count { c.from(0, width) } else { following };
                for row in 0..R {
                    simd.prefetch_row(next.at(row, 0));
                    simd.prefetch(next.at(row, 0).wrapping_add(width - 1));
                }
            }
            for _ in 0..tiles.terms / UNROLL {
                let _ = coming[0].step(simd) || coming[1].step(simd);
                for _ in 0..UNROLL {
                    tile.step(simd, &mut a, &mut b);
                }
            }
            for _ in 0..tiles.terms % UNROLL {
                tile.step(simd, &mut a, &mut b);
            }
            if let Some(diagonal) = tiles.triangle {
                tile.solve(simd, a, diagonal);
            }
            for row in 0..R {
                for vector in 0..S::VECTORS {
                    simd.store(c.at(row, vector * S::LANES).cast_mut(), tile.0[row][vector]);
                }
            }
        }
    }
}

/// The chains of a tile: the first [`Simd::VECTORS`] of each row.
struct Tile<T: Float, S: Simd<T>, const R: usize>([[S::Vector; MAX_VECTORS]; R]);

impl<T: Float, S: Simd<T>, const R: usize> Tile<T, S, R> {
    /// Takes in the first term of `a` and `b`, and moves them on to the next.
    ///
    /// # Safety
    /// It must be readable, for all rows and columns.
    #[inline(always)]
    unsafe fn step(&mut self, simd: S, a: &mut Strided<T>, b: &mut Strided<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            let b = simd.load_row(b.first);
            for row in 0..R {
                self.subtract(simd, row, *a.at(row, 0), b);
            }
        }
        (*a, *b) = (a.from(0, 1), b.from(0, 1));
        // Left to itself the compiler bunches the loads of several terms, and runs out of registers.
        compiler_fence(Ordering::SeqCst);
    }

    /// Ends the chains, by forward substitution.
    ///
    /// # Safety
    /// The lower triangle of `t` must be readable, but for a unit diagonal.
    #[inline(always)]
    unsafe fn solve(&mut self, simd: S, t: Strided<T>, diagonal: Diagonal) {
        // Written out, since a loop that is not unrolled would put the whole tile in memory.
        macro_rules! steps {
            ($($step:literal)*) => {$(
                if $step < R {
                    // SAFETY: the caller's promise.
                    unsafe { self.substitute(simd, t, diagonal, $step) }
                }
            )*};
        }
        steps!(0 1 2 3 4 5);
    }

    /// Finishes the row `step`, and takes it out of those below.
    ///
    /// # Safety
    /// As for `solve`.
    #[inline(always)]
    unsafe fn substitute(&mut self, simd: S, t: Strided<T>, diagonal: Diagonal, step: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if diagonal == Diagonal::Stored {
                let divisor = simd.splat(*t.at(step, step));
                for chain in &mut self.0[step][..S::VECTORS] {
                    *chain = simd.div(*chain, divisor);
                }
            }
            for row in step + 1..R {
                self.subtract(simd, row, *t.at(row, step), self.0[step]);
            }
        }
    }

    #[inline(always)]
    fn subtract(&mut self, simd: S, row: usize, factor: T, other: [S::Vector; MAX_VECTORS]) {
        let factor = simd.splat(factor);
        for (chain, other) in self.0[row][..S::VECTORS].iter_mut().zip(other) {
            *chain = simd.fnma(factor, other, *chain);
        }
    }
}
