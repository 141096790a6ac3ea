//! QR, eigenvalues, the singular value decomposition and least squares.

use isoshard_core::linalg as untyped;

use super::operands::{Matrix, Observations, Square, Wrapper};
use crate::Error;

/// The reduced factorisation `a = q r`, as `(q, r)`. For `m` rows, `n` columns and `k = min(m, n)`,
/// `q` is `m` by `k` with orthonormal columns, and `r` is `k` by `n` and upper triangular. Its
/// diagonal may have either sign. Both have the axes of `a`.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[3, 2], &[3.0, 1.0, 4.0, 2.0, 0.0, 5.0], None)?;
/// let (q, r) = linalg::qr(&a)?;
/// assert_eq!((q.shape(), r.shape()), (&[3, 2][..], &[2, 2][..]));
/// assert!(linalg::norm(&(q.matmul(&r) - &a)).item::<f64>()? < 1e-14);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If `a` holds NaN or infinity, or `r` overflows.
pub fn qr<M: Matrix>(a: &M) -> Result<(M, M), Error> {
    untyped::qr(a.array()).map(|(q, r)| (M::wrap(q), M::wrap(r)))
}

/// The `r` of [`qr`], without the work of forming `q`.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 1], &[3.0, 4.0], None)?;
/// assert_eq!(linalg::qr_r(&a)?.to_vec::<f64>()?, [-5.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// As [`qr`].
pub fn qr_r<M: Matrix>(a: &M) -> Result<M, Error> {
    untyped::qr_r(a.array()).map(M::wrap)
}

/// The eigenvalues of a symmetric matrix in ascending order, and a matrix whose columns are their
/// orthonormal eigenvectors. Only the lower triangle of `a` is read.
///
/// ```
/// # use isoshard::{linalg, prelude::*};
/// axes!(N, K);
/// let a = Tensor::from_vec((N.of(2), Prime(N).of(2)), vec![2.0, 1.0, 1.0, 2.0])?;
/// let (values, vectors): (Tensor<Prime<N>>, _) = linalg::eigh(&a)?;
/// let image = a.rename(Prime(N), K).dot(&vectors.rename(N, K), K);
/// assert!(linalg::norm(&(image - vectors * values)).item()? < 1e-6);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If that triangle holds NaN or infinity, or the iteration does not converge.
pub fn eigh<M: Square>(a: &M) -> Result<(M::Row, M), Error> {
    untyped::eigh(a.array()).map(|(values, vectors)| (Wrapper::wrap(values), M::wrap(vectors)))
}

/// The eigenvalues of [`eigh`], bit for bit, without the work of finding the vectors.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[2.0_f32, 1.0, 1.0, 2.0], None)?;
/// assert_eq!(linalg::eigvalsh(&a)?.to_vec::<f32>()?, [1.0, 3.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// As [`eigh`].
pub fn eigvalsh<M: Square>(a: &M) -> Result<M::Row, Error> {
    untyped::eigvalsh(a.array()).map(Wrapper::wrap)
}

/// The thin decomposition `a = u diag(s) vh`, as `(u, s, vh)`. For `m` rows, `n` columns and
/// `k = min(m, n)`, `u` is `m` by `k` with orthonormal columns, `s` has the `k` singular values in
/// descending order, and `vh` is `k` by `n` with orthonormal rows. Both matrices have the axes of `a`.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 3], &[3.0, 1.0, 4.0, 2.0, 0.0, 5.0], None)?;
/// let (u, s, vh) = linalg::svd(&a)?;
/// assert!(linalg::norm(&((u * s).matmul(&vh) - &a)).item::<f64>()? < 1e-14);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// If `a` holds NaN or infinity, or the iteration does not converge.
pub fn svd<M: Matrix>(a: &M) -> Result<(M, M::Row, M), Error> {
    untyped::svd(a.array()).map(|(u, s, vh)| (M::wrap(u), Wrapper::wrap(s), M::wrap(vh)))
}

/// The singular values of [`svd`], bit for bit, without the work of finding the vectors.
///
/// ```
/// # use isoshard::{Array, linalg};
/// let a = Array::from_slice(&[2, 2], &[0.0, -3.0, 2.0, 0.0], None)?;
/// assert_eq!(linalg::svdvals(&a)?.to_vec::<f64>()?, [3.0, 2.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
///
/// As [`svd`].
pub fn svdvals<M: Matrix>(a: &M) -> Result<M::Row, Error> {
    untyped::svdvals(a.array()).map(Wrapper::wrap)
}

/// The shortest `x` among those that minimise the length of `a x - b`, for a matrix of any shape and
/// rank. `b` is a vector, or a matrix with a column for each problem.
///
/// Singular values up to `rcond` times the largest count as zero. With `None`, that is the element
/// type's epsilon times the longer side of `a`, which in `f32` counts as 1024 at most. It is never
/// taken below that epsilon.
///
/// ```
/// # use isoshard::{linalg, prelude::*};
/// axes!(Sample, Term);
/// let a = Tensor::from_fn((Sample.of(3), Term.of(2)), |[i, j]| if j == 0 { 1.0 } else { i as f32 });
/// let b = Tensor::from_vec(Sample.of(3), vec![1.0, 3.0, 5.0])?;
/// let line: Tensor<Term> = linalg::lstsq(&a, &b, None)?;
/// assert!(linalg::norm(&(a.dot(&line, Term) - b)).item()? < 1e-5);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If `rcond` is negative or NaN, `b` holds NaN or infinity, and as [`svd`].
pub fn lstsq<M: Matrix, B: Observations<M>>(
    a: &M,
    b: &B,
    rcond: impl Into<Option<f64>>,
) -> Result<B::Solution, Error> {
    const { assert!(!B::USES_A_MESH_AXIS_TWICE, "the result uses a mesh axis twice") };
    untyped::lstsq(a.array(), b.array(), rcond.into()).map(Wrapper::wrap)
}
