//! Norms. That of no elements is zero, and a NaN among them gives NaN.

use isoshard_core::linalg as untyped;

use super::operands::{Matrix, Operand, Wrapper};
use super::{MatrixNorm, VectorNorm};
use crate::Error;

/// The root of the sum of all squares. It overflows or underflows only if the result does.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let x = Array::from_slice(&[2], &[3e30_f32, -4e30], None)?;
/// assert!((linalg::norm(&x).item::<f32>()? / 5e30 - 1.0).abs() < 1e-6);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Panics
///
/// If the elements are not floats.
#[track_caller]
pub fn norm<X: Operand>(x: &X) -> X::Scalar {
    vector_norm(x, VectorNorm::Two)
}

/// A norm of all elements, whatever their shape.
///
/// ```
/// # use isoshard::{Array, linalg::{self, VectorNorm}};
/// let x = Array::from_slice(&[2], &[3.0, -4.0], None)?;
/// assert_eq!(linalg::vector_norm(&x, VectorNorm::One).item::<f64>()?, 7.0);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Panics
///
/// If the elements are not floats.
#[track_caller]
pub fn vector_norm<X: Operand>(x: &X, norm: VectorNorm) -> X::Scalar {
    Wrapper::wrap(untyped::vector_norm(x.array(), norm))
}

/// A norm of a matrix.
///
/// ```
/// # use isoshard::{Array, linalg::{self, MatrixNorm}};
/// let a = Array::from_slice(&[2, 2], &[1.0, -3.0, 2.0, 4.0], None)?;
/// assert_eq!(linalg::matrix_norm(&a, MatrixNorm::One).item::<f64>()?, 7.0);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Panics
///
/// If `a` is not a matrix of floats.
#[track_caller]
pub fn matrix_norm<M: Matrix>(a: &M, norm: MatrixNorm) -> M::Scalar {
    Wrapper::wrap(untyped::matrix_norm(a.array(), norm))
}

/// The largest singular value. Unlike the other norms it takes cubic time, and waits.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[0.0, -3.0, 2.0, 0.0], None)?;
/// assert_eq!(linalg::spectral_norm(&a)?.item::<f64>()?, 3.0);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// As [`svd`](super::svd).
pub fn spectral_norm<M: Matrix>(a: &M) -> Result<M::Scalar, Error> {
    untyped::spectral_norm(a.array()).map(Wrapper::wrap)
}
