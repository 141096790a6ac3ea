//! Solving in `f64` at nearly the cost of a factorisation in `f32`, by iterative refinement.

use isoshard_kernels::expression::Op;

use super::norm::largest;
use super::solve::check_system;
use super::{MatrixNorm, lu, lu_solve, matrix_norm, solve};
use crate::error::refuse;
use crate::{Array, DType, Error, ErrorKind};

/// The backward error at which refinement stops: two units of roundoff.
const SMALL: f64 = f64::EPSILON;
/// The most that is accepted once it stops halving, since the residual has rounding errors too.
const TOLERABLE: f64 = 8.0 * f64::EPSILON;
const MOST_STEPS: usize = 30;

/// How a mixed-precision solve came to its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refinement {
    /// From factors in `f32`.
    #[non_exhaustive]
    Converged {
        /// The number of corrections to the first solution.
        steps: usize,
    },
    /// From factors in `f64`, since in `f32` the matrix or a solution was not finite.
    Overflowed,
    /// From factors in `f64`, since in `f32` a pivot was zero.
    Singular,
    /// From factors in `f64`, since the error fell too slowly: the matrix is ill-conditioned.
    Stalled,
}

impl Refinement {
    /// Whether the matrix had to be factored in `f64` after all.
    pub fn fell_back(self) -> bool {
        !matches!(self, Refinement::Converged { .. })
    }
}

/// The `x` with `a x = b` to the accuracy of `f64`, and how it was found.
///
/// # Errors
/// If the result would not be `f64` or the operands are traced, and as [`solve`].
pub fn solve_mixed(a: &Array, b: &Array) -> Result<(Array, Refinement), Error> {
    let [a, b] = check_system("solve_mixed", a, b)?;
    if a.dtype() != DType::F64 {
        refuse!(DType, "solve_mixed: {a} has no narrower type to be factored in; use solve");
    } else if a.is_traced() || b.is_traced() {
        refuse!(
            Traced,
            "solve_mixed: its steps depend on values, which a traced function does not have; use solve"
        );
    }
    match refine(&a, &b) {
        Ok((x, refinement)) if !refinement.fell_back() => Ok((x, refinement)),
        Ok((_, refinement)) => Ok((solve(&a, &b)?, refinement)),
        Err(error) if error.kind() == ErrorKind::Singular => {
            Ok((solve(&a, &b)?, Refinement::Singular))
        }
        Err(error) => Err(error),
    }
}

/// The last iterate, and why it is the last.
fn refine(a: &Array, b: &Array) -> Result<(Array, Refinement), Error> {
    if b.is_empty() {
        return Ok((solve(a, b)?, Refinement::Converged { steps: 0 }));
    }
    let narrow = a.convert(DType::F32);
    let size = matrix_norm(&narrow, MatrixNorm::Infinity);
    if !size.item::<f32>()?.is_finite() {
        return Ok((b.clone(), Refinement::Overflowed));
    }
    let [factors, permutation] = lu(&narrow)?;
    drop(narrow);
    // Each column is brought near 1 first, since a residual may be far below the range of `f32`.
    let correction = |residual: &Array| {
        let scale = largest(residual, 0).unary(Op::Binade);
        let scaled = lu_solve(&factors, &permutation, &(residual / &scale).convert(DType::F32))?;
        Ok::<_, Error>(scaled * scale)
    };

    let mut x = correction(b)?;
    let (sharding, mut before) = (x.sharding().clone(), f64::INFINITY);
    let least = Array::full(&[], f64::MIN_POSITIVE, None)?;
    for steps in 0.. {
        let residual = (b - a.matmul(&x)).device_put(&sharding)?;
        let errors = largest(&residual, 0) / largest(&x, 0).maximum(&least) / &size;
        let error = errors.max(..).item::<f64>()?;
        let is_last = error > before / 2.0 || steps == MOST_STEPS;
        if !error.is_finite() {
            return Ok((x, Refinement::Overflowed));
        } else if error <= if is_last { TOLERABLE } else { SMALL } {
            return Ok((x, Refinement::Converged { steps }));
        } else if is_last {
            break;
        }
        (x, before) = (x + correction(&residual)?, error);
    }
    Ok((x, Refinement::Stalled))
}
