//! What the iteration gives: values, and the rotations that make vectors.
//!
//! There are about as many rotations as the matrix has elements, and how many is not known ahead. So
//! none are kept: whoever needs them runs the iteration again, which always takes the same course.

use super::iteration::{Iteration, Sweep};
use super::scale::Precision;
use super::strip::{Strip, VECTORS};
use super::{NotConverged, Problem, Side};
use crate::simd::{Kernel, Simd};
use crate::{Float, Isa, View, ViewMut};

/// The number of sweeps that a strip takes while it is in the cache.
const BATCH: usize = 32;

/// Fills the column `values` with the eigenvalues in ascending order, or the singular values in
/// descending order.
///
/// Each row of `diagonals` has an element of the diagonal and the one below it, none much above one.
///
/// # Errors
/// If the iteration does not converge.
pub fn values<T: Precision>(
    isa: Isa,
    problem: Problem,
    diagonals: &View<T>,
    mut values: ViewMut<T>,
) -> Result<(), NotConverged> {
    let mut iteration = Iteration::new(problem, diagonals);
    while advance::<T>(isa, &mut iteration, None)?.is_some() {}
    for (row, (_, value)) in iteration.sorted().into_iter().enumerate() {
        let value = if problem == Problem::Singular { value.abs() } else { value };
        values.set(&[row, 0], T::from_f64(value));
    }
    Ok(())
}

/// Multiplies `c` by the matrix whose rows are the vectors on one `side`, in the order of [`values`].
/// No column of `c` affects another.
///
/// # Errors
/// As [`values`].
pub fn rotate<T: Precision>(
    isa: Isa,
    problem: Problem,
    side: Side,
    diagonals: &View<T>,
    c: ViewMut<T>,
) -> Result<(), NotConverged> {
    assert_eq!(diagonals.shape()[0], c.shape()[0], "the diagonals are of another size");
    let (iteration, mut outcome) = (Iteration::new(problem, diagonals), Ok(()));
    T::dispatch(isa, Rotate { isa, problem, side, iteration, c, outcome: &mut outcome });
    outcome
}

/// Runs one sweep, and appends the cosines and sines of one side, if they are wanted.
fn advance<T: Precision>(
    isa: Isa,
    iteration: &mut Iteration,
    mut wanted: Option<(Side, &mut Vec<[T; 2]>)>,
) -> Result<Option<Sweep>, NotConverged> {
    isa.enter(
        #[inline(always)]
        || {
            iteration.advance(
                #[inline(always)]
                |[left, right]| {
                    if let Some((side, rotations)) = &mut wanted {
                        let rotation = if *side == Side::Left { left } else { right };
                        rotations.push([T::from_f64(rotation.cosine), T::from_f64(rotation.sine)]);
                    }
                },
            )
        },
    )
}

struct Rotate<'a, 'b, T> {
    isa: Isa,
    problem: Problem,
    side: Side,
    iteration: Iteration,
    c: ViewMut<'a, T>,
    outcome: &'b mut Result<(), NotConverged>,
}

impl<T: Precision> Kernel<T> for Rotate<'_, '_, T> {
    fn run<S: Simd<T>>(mut self, simd: S) {
        let (isa, size, width) = (self.isa, self.c.shape()[0], self.c.shape()[1]);
        let load = |columns| {
            let mut strip = Strip::zeros(simd, size);
            strip.load(isa, &self.c.as_view().narrow(1, columns));
            strip
        };
        let mut strips: Vec<_> = Strip::<T, S>::cut(width).map(load).collect();
        *self.outcome = self.converge(simd, &mut strips);

        // A negative singular value gives its sign to its right vector.
        let flips = self.problem == Problem::Singular && self.side == Side::Right;
        let (order, mut sorted) = (self.iteration.sorted(), Strip::zeros(simd, size));
        for (strip, columns) in strips.iter().zip(Strip::<T, S>::cut(width)) {
            for (row, &(from, value)) in sorted.rows.iter_mut().zip(&order) {
                let sign = simd.splat(if flips && value < 0.0 { -T::ONE } else { T::ONE });
                *row = strip.rows[from].map(|x| simd.root(simd.mul(sign, x)));
            }
            sorted.store(isa, self.c.reborrow().narrow(1, columns));
        }
    }
}

impl<T: Precision> Rotate<'_, '_, T> {
    fn converge<S: Simd<T>>(
        &mut self,
        simd: S,
        strips: &mut [Strip<T, S>],
    ) -> Result<(), NotConverged> {
        let (mut sweeps, mut rotations) = (Vec::new(), Vec::new());
        loop {
            while sweeps.len() < BATCH
                && let Some(sweep) =
                    advance(self.isa, &mut self.iteration, Some((self.side, &mut rotations)))?
            {
                sweeps.push(sweep);
            }
            if sweeps.is_empty() {
                return Ok(());
            }
            for strip in &mut *strips {
                let mut rest = &rotations[..];
                for sweep in &sweeps {
                    let own;
                    (own, rest) = rest.split_at(sweep.indices.len() - 1);
                    let rows = strip.rows[sweep.indices.clone()].iter_mut();
                    match sweep.is_upward {
                        true => rotate_rows(simd, own, rows.rev()),
                        false => rotate_rows(simd, own, rows),
                    }
                }
            }
            sweeps.clear();
            rotations.clear();
        }
    }
}

/// Rotates each pair of neighbouring `rows` in turn. The one that two pairs share stays in registers.
fn rotate_rows<'a, T: Float, S: Simd<T, Vector: 'a>>(
    simd: S,
    rotations: &[[T; 2]],
    mut rows: impl Iterator<Item = &'a mut [S::Vector; VECTORS]>,
) {
    simd.enter(
        #[inline(always)]
        move || {
            let mut behind = rows.next().expect("a sweep has rows");
            let mut carried = *behind;
            for (&[cosine, sine], row) in rotations.iter().zip(rows) {
                let (cosine, sine, minus_sine) =
                    (simd.splat(cosine), simd.splat(sine), simd.splat(-sine));
                for index in 0..VECTORS {
                    let (x, y) = (carried[index], row[index]);
                    behind[index] = simd.fma(cosine, x, simd.mul(sine, y));
                    carried[index] = simd.fma(minus_sine, x, simd.mul(cosine, y));
                }
                behind = row;
            }
            *behind = carried;
        },
    );
}

/// Divides each row of `c` by its own of the descending `values`, which is a column. Rows whose
/// value is at most `cutoff` times the first become zero instead.
pub fn divide_by_values<T: Precision>(values: &View<T>, cutoff: f64, mut c: ViewMut<T>) {
    for row in 0..c.shape()[0] {
        let value = values.get(&[row, 0]);
        let counts = value.to_f64() > cutoff * values.get(&[0, 0]).to_f64();
        for column in 0..c.shape()[1] {
            let element = c.as_view().get(&[row, column]);
            c.set(&[row, column], if counts { element / value } else { T::ZERO });
        }
    }
}
