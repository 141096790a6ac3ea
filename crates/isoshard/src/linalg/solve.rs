//! Linear systems, and the inverse.

use isoshard_core::linalg as untyped;

use super::operands::{RightHandSide, Square};
use super::{Refinement, Triangular};
use crate::Error;

/// The `x` with `a x = b`, by [`lu`](super::lu). `b` is a vector, or a matrix of several columns.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[1.0, 3.0, 2.0, 4.0], None)?;
/// let b = Array::from_slice(&[2], &[7.0, 10.0], None)?;
/// assert_eq!(linalg::solve(&a, &b)?.to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If a pivot is exactly zero. A matrix that is nearly singular gives no error, and a large `x`.
pub fn solve<M: Square, B: RightHandSide<M>>(a: &M, b: &B) -> Result<B, Error> {
    untyped::solve(a.array(), b.array()).map(B::wrap)
}

/// The `x` with `t x = b`, where `t` is the triangular matrix that `part` says `a` stands for.
///
/// ```
/// # use isoshard::{Array, linalg::{self, Triangular}};
/// let a = Array::from_slice(&[2, 2], &[2.0, 9.0, 1.0, 4.0], None)?;
/// let b = Array::from_slice(&[2], &[4.0, 8.0], None)?;
/// let x = linalg::solve_triangular(&a, &b, Triangular::LOWER.transposed())?;
/// assert_eq!(x.to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If the diagonal of `t` has a zero.
pub fn solve_triangular<M: Square, B: RightHandSide<M>>(
    a: &M,
    b: &B,
    part: Triangular,
) -> Result<B, Error> {
    untyped::solve_triangular(a.array(), b.array(), part).map(B::wrap)
}

/// The `x` with `a x = b`, given the `l` that [`cholesky`](super::cholesky) makes of `a`.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let l = linalg::cholesky(&Array::from_slice(&[2, 2], &[4.0, 2.0, 2.0, 10.0], None)?)?;
/// let b = Array::from_slice(&[2], &[8.0, 22.0], None)?;
/// assert_eq!(linalg::cho_solve(&l, &b)?.to_vec::<f64>()?, [1.0, 2.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If the diagonal of `l` has a zero.
pub fn cho_solve<M: Square, B: RightHandSide<M>>(l: &M, b: &B) -> Result<B, Error> {
    untyped::cho_solve(l.array(), b.array()).map(B::wrap)
}

/// Solves a system in `f64` to the normwise backward error of [`solve`], and for a large one sooner: it
/// factors in `f32`, and corrects the solution from residuals in `f64`. Where that does not work, it
/// gives what `solve` does. The [`Refinement`] says which happened.
///
/// All columns of `b` take the same steps, so the last bits of one can depend on the others.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[0.3, 0.1, 0.1, 0.7], None)?;
/// let b = Array::from_slice(&[2], &[0.4, 0.8], None)?;
/// let (x, refinement) = linalg::solve_mixed(&a, &b)?;
/// assert!(!refinement.fell_back() && (x - 1.0).abs().max(..).item::<f64>()? < 1e-15);
/// assert_eq!(linalg::solve_mixed(&(a * 1e60), &b)?.1, linalg::Refinement::Overflowed);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If both operands are `f32`, under [`explain`](crate::explain), and as [`solve`] if it falls back.
pub fn solve_mixed<M: Square, B: RightHandSide<M>>(a: &M, b: &B) -> Result<(B, Refinement), Error> {
    untyped::solve_mixed(a.array(), b.array()).map(|(x, refinement)| (B::wrap(x), refinement))
}

/// The inverse. It has the bits that [`solve`] gives for the identity.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[1.0, 3.0, 2.0, 4.0], None)?;
/// assert_eq!(linalg::inv(&a)?.to_vec::<f64>()?, [-2.0, 1.5, 1.0, -0.5]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// As [`solve`].
pub fn inv<M: Square>(a: &M) -> Result<M, Error> {
    untyped::inv(a.array()).map(M::wrap)
}
