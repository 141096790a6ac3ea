//! The implicit QR iteration on two diagonals: a symmetric tridiagonal matrix, or a bidiagonal one.
//!
//! It runs in `f64` for either element type, which costs nothing in scalar code. Elements are taken
//! to be of order one at most, so that their squares cannot overflow.

use std::ops::Range;

use super::scale::Precision;
use super::{NotConverged, Problem};
use crate::{Float, View};

/// Below this, an element beside the diagonal counts as zero. Its square is still a normal number.
const FLOOR: f64 = 1e-150;

/// The most rotations, over the square of the size. About one is usual.
const PATIENCE: usize = 30;

/// Takes `(x, y)` to `(cosine x + sine y, cosine y - sine x)`.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub(super) cosine: f64,
    pub(super) sine: f64,
}

/// One rotation for each pair of neighbours among `indices`.
#[derive(Clone, Default)]
pub(super) struct Sweep {
    pub(super) indices: Range<usize>,
    /// Whether it goes from the last pair to the first, with the later index of each as its `x`.
    pub(super) is_upward: bool,
}

pub(super) struct Iteration {
    problem: Problem,
    diagonal: Vec<f64>,
    below: Vec<f64>,
    epsilon: f64,
    /// The latest sweep. All after its indices have converged.
    sweep: Sweep,
    rotations_left: usize,
}

impl Iteration {
    /// Each row of `diagonals` has an element of the diagonal, and the one below it.
    pub(super) fn new<T: Precision>(problem: Problem, diagonals: &View<T>) -> Self {
        let size = diagonals.shape()[0];
        let read = |which| (0..size).map(|row| diagonals.get(&[row, which]).to_f64()).collect();
        Iteration {
            problem,
            diagonal: read(0),
            below: read(1),
            epsilon: T::EPSILON.to_f64(),
            sweep: Sweep { indices: size..size, is_upward: false },
            rotations_left: PATIENCE * size * size,
        }
    }

    /// Runs the next sweep, unless all has converged, and calls `record` with each rotation of the
    /// rows and its partner for the columns.
    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        mut record: impl FnMut([Rotation; 2]),
    ) -> Result<Option<Sweep>, NotConverged> {
        let Some(sweep) = self.next_sweep() else { return Ok(None) };
        let Range { start, end } = sweep.indices;
        self.rotations_left =
            self.rotations_left.checked_sub(end - start - 1).ok_or(NotConverged)?;
        let (d, e) = (&mut self.diagonal[start..end], &mut self.below[start..end - 1]);
        // Reversing both diagonals reverses the order of rows and columns, and transposes.
        let turn = |d: &mut [f64], e: &mut [f64]| {
            if sweep.is_upward {
                d.reverse();
                e.reverse();
            }
        };
        let mut record = |[rows, columns]: [Rotation; 2]| {
            record(if sweep.is_upward { [columns, rows] } else { [rows, columns] });
        };
        turn(d, e);
        match self.problem {
            Problem::Symmetric => symmetric_sweep(d, e, &mut record),
            Problem::Singular => match singular_shift(d, e) {
                Some(shift) => shifted_sweep(d, e, shift, &mut record),
                None => unshifted_sweep(d, e, &mut record),
            },
        }
        turn(d, e);
        self.sweep = sweep.clone();
        Ok(Some(sweep))
    }

    /// Finds the last block that does not split, and cuts it off from the rest.
    fn next_sweep(&mut self) -> Option<Sweep> {
        let last = (1..self.sweep.indices.end).rfind(|&index| !self.splits_before(index))?;
        let first = (1..last).rfind(|&index| self.splits_before(index)).unwrap_or(0);
        self.below[last] = 0.0;
        if first > 0 {
            self.below[first - 1] = 0.0;
        }
        // A graded block is swept from its large end. Turning within a block could undo progress.
        let is_new = last < self.sweep.indices.start;
        let is_upward = match is_new {
            true => self.diagonal[first].abs() < self.diagonal[last].abs(),
            false => self.sweep.is_upward,
        };
        Some(Sweep { indices: first..last + 1, is_upward })
    }

    fn splits_before(&self, index: usize) -> bool {
        let (before, after) = (self.diagonal[index - 1].abs(), self.diagonal[index].abs());
        let (link, epsilon) = (self.below[index - 1].abs(), self.epsilon);
        link <= FLOOR
            || match self.problem {
                Problem::Symmetric => link * link <= epsilon * epsilon * before * after,
                Problem::Singular => link <= 2.0 * epsilon * (before + after),
            }
    }

    /// What has converged, each with its index: ascending for a symmetric problem, and otherwise by
    /// descending magnitude. Ties keep their order.
    pub(super) fn sorted(&self) -> Vec<(usize, f64)> {
        let mut values: Vec<_> =
            self.diagonal.iter().map(|value| value + 0.0).enumerate().collect();
        values.sort_by(|(_, a), (_, b)| match self.problem {
            Problem::Symmetric => a.total_cmp(b),
            Problem::Singular => b.abs().total_cmp(&a.abs()),
        });
        values
    }
}

/// The rotation that annihilates `y`, and what `x` becomes.
#[inline(always)]
fn annihilate(x: f64, y: f64) -> (Rotation, f64) {
    if y == 0.0 {
        return (Rotation { cosine: 1.0, sine: 0.0 }, x);
    }
    let (mut x, mut y, mut unit) = (x, y, 1.0);
    if x.abs() + y.abs() < FLOOR {
        unit = (x.abs() + y.abs()).binade();
        (x, y) = (x / unit, y / unit);
    }
    let norm = x.mul_add(x, y * y).sqrt().copysign(x);
    (Rotation { cosine: x / norm, sine: y / norm }, norm * unit)
}

impl Rotation {
    #[inline(always)]
    fn of(self, x: f64, y: f64) -> (f64, f64) {
        (self.cosine.mul_add(x, self.sine * y), self.cosine.mul_add(y, -self.sine * x))
    }
}

/// One step on a tridiagonal matrix, shifted by the nearer eigenvalue of its last two rows.
#[inline(always)]
fn symmetric_sweep(d: &mut [f64], e: &mut [f64], record: &mut impl FnMut([Rotation; 2])) {
    let last = e.len();
    let (gap, link) = (0.5 * (d[last - 1] - d[last]), e[last - 1]);
    let shift =
        d[last] - link * (link / (gap + gap.mul_add(gap, link * link).sqrt().copysign(gap)));
    let (mut lead, mut bulge) = (d[0] - shift, e[0]);
    for k in 0..last {
        let (rotation @ Rotation { cosine, sine }, norm) = annihilate(lead, bulge);
        if k > 0 {
            e[k - 1] = norm;
        }
        let mixed = sine.mul_add(d[k + 1] - d[k], cosine * (2.0 * e[k]));
        (d[k], d[k + 1]) = (sine.mul_add(mixed, d[k]), sine.mul_add(-mixed, d[k + 1]));
        lead = cosine.mul_add(mixed, -e[k]);
        if k + 1 < last {
            (bulge, e[k + 1]) = (sine * e[k + 1], cosine * e[k + 1]);
        }
        record([rotation; 2]);
    }
    e[last - 1] = lead;
}

/// The smaller singular value of the last two rows, unless a shift would be lost in rounding: beside
/// the first element, or on its way past one that is next to zero.
#[inline(always)]
fn singular_shift(d: &[f64], e: &[f64]) -> Option<f64> {
    let last = e.len();
    let (upper, lower, link) = (d[last - 1].abs(), d[last].abs(), e[last - 1]);
    let length = |x: f64| x.mul_add(x, link * link).sqrt();
    let shift = upper * (2.0 * lower / (length(upper + lower) + length(upper - lower)));
    let largest = d.iter().chain(e).fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let is_regular = d.iter().all(|x| x.abs() > f64::EPSILON * largest);
    (is_regular && shift > f64::EPSILON.sqrt() * d[0].abs()).then_some(shift)
}

/// Golub and Kahan's step on a lower bidiagonal matrix.
#[inline(always)]
fn shifted_sweep(d: &mut [f64], e: &mut [f64], shift: f64, record: &mut impl FnMut([Rotation; 2])) {
    let last = e.len();
    let (mut lead, mut bulge) = ((d[0] - shift) * ((d[0] + shift) / d[0]), e[0]);
    for k in 0..last {
        let (rows, norm) = annihilate(lead, bulge);
        if k > 0 {
            e[k - 1] = norm;
        }
        let (pivot, link) = rows.of(d[k], e[k]);
        let columns;
        (columns, d[k]) = annihilate(pivot, rows.sine * d[k + 1]);
        (lead, d[k + 1]) = columns.of(link, rows.cosine * d[k + 1]);
        if k + 1 < last {
            (bulge, e[k + 1]) = (columns.sine * e[k + 1], columns.cosine * e[k + 1]);
        }
        record([rows, columns]);
    }
    e[last - 1] = lead;
}

/// Demmel and Kahan's step without a shift. It subtracts nothing, so tiny singular values keep their
/// digits, and it takes a zero on the diagonal to the end at once.
#[inline(always)]
fn unshifted_sweep(d: &mut [f64], e: &mut [f64], record: &mut impl FnMut([Rotation; 2])) {
    let last = e.len();
    let (mut lead, mut columns) = (d[0], Rotation { cosine: 1.0, sine: 0.0 });
    for k in 0..last {
        let (rows, norm) = annihilate(lead, e[k]);
        if k > 0 {
            e[k - 1] = columns.sine * norm;
        }
        (columns, d[k]) = annihilate(columns.cosine * norm, rows.sine * d[k + 1]);
        lead = rows.cosine * d[k + 1];
        record([rows, columns]);
    }
    (e[last - 1], d[last]) = (columns.sine * lead, columns.cosine * lead);
}
