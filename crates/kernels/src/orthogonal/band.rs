//! From a lower band to two diagonals, by chasing bulges.
//!
//! Sweep `s` annihilates column `s` below its first subdiagonal, with a reflector of the [`BAND`]
//! rows after row `s`. The matching reflector of those columns fills the block below them: a bulge.
//! The next step, `BAND` rows further down, annihilates the bulge's first column only, since later
//! sweeps come by for the others.
//!
//! A band is stored with a row for each column `j`, and element `(i, j)` at `BAND + i - j` in it. A
//! *log* has a row for each sweep, where each step's `v` lies at the indices that it acts on, with
//! `τ` in the place of its leading 1.

use std::ops::Range;

use super::matrix::Matrix;
use super::reflector::{add_multiple, apply, generate};
use super::scale::Precision;
use super::strip::{Strip, VECTORS};
use super::{Problem, Side, factor_panel};
use crate::simd::{Kernel, Simd};
use crate::{Float, Isa, View, ViewMut, copy};

/// The number of subdiagonals in a band.
pub const BAND: usize = 32;

/// The length of a row of a stored band, which has room for the bulges.
pub const STORED: usize = 3 * BAND;

/// Where a stored band has its diagonal and first subdiagonal.
pub const DIAGONALS: Range<usize> = BAND..BAND + 2;

/// Stores `block`, which starts `down` rows below the diagonal, in the rows of `band` for its columns.
pub fn store_band<T: Float>(block: &View<T>, down: usize, mut band: ViewMut<T>) {
    for i in 0..block.shape()[0] {
        for j in 0..block.shape()[1] {
            band.set(&[j, BAND + down + i - j], block.get(&[i, j]));
        }
    }
}

/// As [`factor_panel`], with `r` stored in `band`: below the block on the diagonal for a panel from
/// the left, and transposed as that block for one from the right.
pub fn factor_into_band<T: Precision>(
    isa: Isa,
    side: Side,
    a: ViewMut<T>,
    t: ViewMut<T>,
    band: ViewMut<T>,
) {
    let mut r = Matrix::zeros(t.shape()[0], a.shape()[1]);
    factor_panel(isa, a, r.view_mut(), t);
    match side {
        Side::Left => store_band(&r.view(), BAND, band),
        Side::Right => store_band(&r.view().transposed(), 0, band),
    }
}

/// Runs `sweeps` on `band`, and logs the reflectors of its rows and of its columns.
///
/// `band` starts with the column of the first sweep, and so do the logs. In a symmetric problem the
/// two are the same.
pub fn chase<T: Precision>(
    isa: Isa,
    problem: Problem,
    sweeps: usize,
    band: ViewMut<T>,
    logs: [Option<ViewMut<T>>; 2],
) {
    let size = band.shape()[0];
    // Columns of zeros past the end, which stay zeros, let every step have the full size.
    let mut padded = Matrix::zeros(size + BAND, STORED);
    copy(isa, &band.as_view(), padded.view_mut().narrow(0, 0..size));
    let mut logs = logs.map(|log| log.map(|log| (log, Matrix::zeros(1, size + BAND))));
    for sweep in 0..sweeps {
        isa.enter(
            #[inline(always)]
            || {
                let mut bulge = sweep;
                for first in (sweep + 1..size).step_by(BAND) {
                    let reflectors = step(problem, &mut padded.values, bulge, first);
                    for (log, reflector) in logs.iter_mut().zip(reflectors) {
                        if let Some((_, row)) = log {
                            row.values[first..first + BAND].copy_from_slice(&reflector);
                        }
                    }
                    bulge = first;
                }
            },
        );
        for (log, row) in logs.iter_mut().flatten() {
            copy(isa, &row.view().narrow(1, 0..size), log.reborrow().narrow(0, sweep..sweep + 1));
        }
    }
    copy(isa, &padded.view().narrow(0, 0..size), band);
}

/// Annihilates column `bulge` below row `first`, and returns both reflectors as they are logged.
#[inline(always)]
fn step<T: Precision>(
    problem: Problem,
    band: &mut [T],
    bulge: usize,
    first: usize,
) -> [[T; BAND]; 2] {
    let at = |row: usize, column: usize| column * (STORED - 1) + BAND + row;
    let last = first + BAND - 1;
    if problem == Problem::Symmetric {
        // Only blocks on the diagonal keep their upper half, and this one has gained a column.
        for row in first..last {
            band[at(row, last)] = band[at(last, row)];
        }
    }

    let column = piece::<T, BAND>(band, at(first, bulge));
    let mut left = std::mem::replace(column, [T::ZERO; BAND]);
    let (beta, left_tau) = generate(&mut left);
    column[0] = beta;
    for column in bulge + 1..=last {
        apply(&left, left_tau, piece::<T, BAND>(band, at(first, column)));
    }

    let (mut right, mut right_tau, mut beta) = (left, left_tau, None);
    if problem == Problem::Singular {
        right = std::array::from_fn(|offset| band[at(first, first + offset)]);
        let generated = generate(&mut right);
        (beta, right_tau) = (Some(generated.0), generated.1);
    }
    for row in [first, first + BAND] {
        let mut overlaps = [T::ZERO; BAND];
        for (column, &v) in (first..).zip(&right) {
            add_multiple(&mut overlaps, v, piece::<T, BAND>(band, at(row, column)));
        }
        for (column, &v) in (first..).zip(&right) {
            add_multiple(piece::<T, BAND>(band, at(row, column)), -(right_tau * v), &overlaps);
        }
    }
    if let Some(beta) = beta {
        (first..=last).for_each(|column| band[at(first, column)] = T::ZERO);
        band[at(first, first)] = beta;
    }
    (left[0], right[0]) = (left_tau, right_tau);
    [left, right]
}

#[inline(always)]
fn piece<T, const LEN: usize>(values: &mut [T], start: usize) -> &mut [T; LEN] {
    values[start..].first_chunk_mut().expect("the band is padded")
}

/// Multiplies `c` by each reflector of `log` in turn. No column of `c` affects another.
pub fn replay<T: Float>(isa: Isa, log: &View<T>, c: ViewMut<T>) {
    assert_eq!(log.shape()[1], c.shape()[0], "the log is of another size");
    T::dispatch(isa, Replay { isa, log, c });
}

struct Replay<'a, 'b, T> {
    isa: Isa,
    log: &'a View<'a, T>,
    c: ViewMut<'b, T>,
}

impl<T: Float> Kernel<T> for Replay<'_, '_, T> {
    fn run<S: Simd<T>>(mut self, simd: S) {
        let (isa, size) = (self.isa, self.log.shape()[1]);
        let (log, mut strip) = (Matrix::copy_of(isa, self.log), Strip::zeros(simd, size));
        for columns in Strip::<T, S>::cut(self.c.shape()[1]) {
            strip.load(isa, &self.c.as_view().narrow(1, columns.clone()));
            simd.enter(
                #[inline(always)]
                || {
                    // A step shares rows with the same and later steps of earlier sweeps only. So
                    // each step can be taken in all sweeps, while its rows are in the nearest cache.
                    for offset in (1..size).step_by(BAND).rev() {
                        for (first, log) in (offset..size).zip(log.values.chunks(size)) {
                            let rows = first..size.min(first + BAND);
                            reflect_rows(simd, &log[rows.clone()], &mut strip.rows[rows]);
                        }
                    }
                },
            );
            strip.store(isa, self.c.reborrow().narrow(1, columns));
        }
    }
}

#[inline(always)]
fn reflect_rows<T: Float, S: Simd<T>>(simd: S, logged: &[T], rows: &mut [[S::Vector; VECTORS]]) {
    let ((head, rows), (tau, v)) = (rows.split_at_mut(1), logged.split_at(1));
    let mut weights = head[0];
    for (row, &v) in rows.iter().zip(v) {
        for (weight, &x) in weights.iter_mut().zip(row) {
            *weight = simd.fma(simd.splat(v), x, *weight);
        }
    }
    for (weight, x) in weights.iter_mut().zip(&mut head[0]) {
        *weight = simd.mul(simd.splat(-tau[0]), *weight);
        *x = simd.add(*x, *weight);
    }
    for (row, &v) in rows.iter_mut().zip(v) {
        for (x, &weight) in row.iter_mut().zip(&weights) {
            *x = simd.fma(simd.splat(v), weight, *x);
        }
    }
}
