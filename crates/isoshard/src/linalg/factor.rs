//! Cholesky and LU, and the determinant.

use std::fmt;

use isoshard_core::linalg as untyped;

use super::operands::{Matrix, RightHandSide, Square, Wrapper};
use crate::Error;

/// The lower triangular `l` with `l lᵀ = a`. Only the lower triangle of `a` is read.
///
/// ```
/// # use isoshard::{Array, ErrorKind, linalg};
/// let a = Array::from_slice(&[2, 2], &[4.0, 2.0, 2.0, 10.0], None)?;
/// assert_eq!(linalg::cholesky(&a)?.to_vec::<f64>()?, [2.0, 0.0, 1.0, 3.0]);
/// assert_eq!(linalg::cholesky(&-a).unwrap_err().kind(), ErrorKind::NotPositiveDefinite);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If `a` is not positive definite. The message names the first pivot that is not positive.
pub fn cholesky<M: Square>(a: &M) -> Result<M, Error> {
    untyped::cholesky(a.array()).map(M::wrap)
}

/// Factors a matrix of any shape and rank with partial pivoting. It does not wait.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let lu = linalg::lu(&Array::from_slice(&[2, 2], &[1.0, 3.0, 2.0, 4.0], None)?)?;
/// assert_eq!(lu.permutation().to_vec::<u64>()?, [1, 0]);
/// assert_eq!(lu.l()?.matmul(&lu.u()?).to_vec::<f64>()?, [2.0, 4.0, 1.0, 3.0]);
/// let b = Array::from_slice(&[2], &[4.0, 6.0], None)?;
/// assert_eq!(lu.solve(&b)?.to_vec::<f64>()?, [1.0, 1.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// Only [those of every function](super#errors).
pub fn lu<M: Matrix>(a: &M) -> Result<Lu<M>, Error> {
    let [factors, permutation] = untyped::lu(a.array())?;
    Ok(Lu { factors: M::wrap(factors), permutation: Wrapper::wrap(permutation) })
}

/// What [`lu`] gives: row `i` of `l u` is row `permutation[i]` of the matrix.
#[derive(Clone)]
#[must_use]
pub struct Lu<M: Matrix> {
    factors: M,
    permutation: M::RowIndices,
}

impl<M: Matrix> Lu<M> {
    /// Both factors in one matrix: `l` below the diagonal, and `u` on and above it.
    pub fn factors(&self) -> &M {
        &self.factors
    }

    /// The row of the matrix that each row of `l u` equals.
    pub fn permutation(&self) -> &M::RowIndices {
        &self.permutation
    }

    /// The lower factor, with ones on its diagonal and as many columns as the shorter side.
    ///
    /// # Errors
    ///
    /// Only [those of every function](super#errors).
    pub fn l(&self) -> Result<M, Error> {
        untyped::unit_lower(self.factors.array()).map(M::wrap)
    }

    /// The upper factor, with as many rows as the shorter side.
    ///
    /// # Errors
    ///
    /// Only [those of every function](super#errors).
    pub fn u(&self) -> Result<M, Error> {
        untyped::upper(self.factors.array()).map(M::wrap)
    }
}

impl<M: Square> Lu<M> {
    /// What [`solve`](fn@super::solve) gives, without factoring again. Factors in `f32` keep
    /// their accuracy even for a `b` in `f64`.
    ///
    /// # Errors
    ///
    /// As there.
    pub fn solve<B: RightHandSide<M>>(&self, b: &B) -> Result<B, Error> {
        untyped::lu_solve(self.factors.array(), self.permutation.array(), b.array()).map(B::wrap)
    }

    /// What [`det`] gives, without factoring again.
    ///
    /// # Errors
    ///
    /// As there.
    pub fn det(&self) -> Result<M::Scalar, Error> {
        let [det, ..] = untyped::lu_det(self.factors.array(), self.permutation.array())?;
        Ok(Wrapper::wrap(det))
    }
}

/// Shows the type of the factors. It neither waits nor communicates.
impl<M: Matrix> fmt::Debug for Lu<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lu({})", self.factors.array())
    }
}

/// The determinant. The product of the pivots overflows or underflows only if its end does.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[1.0, 3.0, 2.0, 4.0], None)?;
/// assert_eq!(linalg::det(&a)?.item::<f64>()?, -2.0);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// Only [those of every function](super#errors). A singular matrix gives zero.
pub fn det<M: Square>(a: &M) -> Result<M::Scalar, Error> {
    untyped::det(a.array()).map(|[det, ..]| Wrapper::wrap(det))
}

/// The sign of the determinant, and the natural logarithm of its magnitude. They are 0 and -∞ for
/// a singular matrix.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let (sign, log) = linalg::slogdet(&Array::from_slice(&[2, 2], &[0.0, 1e300, 1e300, 0.0], None)?)?;
/// assert_eq!((sign.item::<f64>()?, log.item::<f64>()?.round()), (-1.0, 1382.0));
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// Only [those of every function](super#errors).
pub fn slogdet<M: Square>(a: &M) -> Result<(M::Scalar, M::Scalar), Error> {
    untyped::det(a.array()).map(|[_, sign, log]| (Wrapper::wrap(sign), Wrapper::wrap(log)))
}
