//! The library's own tuned kernels, for the bodies of tasks.
//!
//! Each runs on the calling thread. All but [`dot`] and [`sparse_dot`] give an element one chain of operations in which
//! no tile size appears, so a factorisation made of them has the same bits however it is tiled, and
//! those of [`linalg`](crate::linalg). A view's triangle tells a kernel which one to use.
//!
//! They panic if shapes do not fit, or if a view lacks elements that they need.

use bytemuck::{cast_slice, cast_slice_mut};
use isoshard_core::internal;
use isoshard_kernels::sparse;
use isoshard_runtime::flow::kernels;

use super::{View, ViewMut};
use crate::{DType, Error, ErrorKind, Runtime, WideFloat};

/// Replaces the lower triangle of `a` by its Cholesky factor.
///
/// # Errors
/// If a pivot is not positive. The message counts it from the tile's corner.
#[track_caller]
pub fn cholesky<T: WideFloat>(a: ViewMut<T>) -> Result<(), Error> {
    kernels::cholesky(a).map_err(|pivot| {
        let message = format!(
            "the matrix is not positive definite: pivot {pivot} of the tile is not positive"
        );
        Error::new(ErrorKind::NotPositiveDefinite, message)
    })
}

/// Overwrites `b` with the `x` for which `t x = b`. To solve `x t = b`, transpose both.
///
/// `t` is a [lower](super::Part::lower) or [upper](super::Part::upper) triangle. A
/// [strict](super::Part::strictly_lower) one stands for a triangle with ones on its diagonal.
#[track_caller]
pub fn solve<T: WideFloat>(t: View<T>, b: ViewMut<T>) {
    kernels::solve(t, b);
}

/// Subtracts the product `a b` from `c`, one fused multiply-add for each term, in ascending order.
/// If `c` is a lower or upper triangle, only that is computed.
#[track_caller]
pub fn eliminate<T: WideFloat>(a: View<T>, b: View<T>, c: ViewMut<T>) {
    kernels::eliminate(a, b, false, c);
}

/// [`eliminate`] in descending order, which is that of back substitution.
#[track_caller]
pub fn eliminate_backwards<T: WideFloat>(a: View<T>, b: View<T>, c: ViewMut<T>) {
    kernels::eliminate(a, b, true, c);
}

/// Stores the product `a b` in `c`, with the bits of [`Array::matmul`](crate::Array::matmul).
#[track_caller]
pub fn dot<T: WideFloat>(a: View<T>, b: View<T>, c: ViewMut<T>) {
    kernels::dot(a, b, c);
}

/// A sparse matrix in compressed rows.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a, T> {
    /// Row `i` has the entries `starts[i]..starts[i + 1]`.
    pub starts: &'a [u32],
    /// The column of each entry.
    pub columns: &'a [u32],
    /// The value of each entry, unless all are one.
    pub weights: Option<&'a [T]>,
}

/// Stores the product `a b` in `c`. Those two are row-major, with `width` columns.
///
/// Each result is a [`dot`] over a row's entries, in the order in which they are stored.
///
/// ```
/// # use isoshard::flow::kernels::{SparseRows, sparse_dot};
/// let a = SparseRows { starts: &[0, 2, 3], columns: &[0, 2, 1], weights: Some(&[1.0, 10.0, 2.0]) };
/// let mut c = [0.0_f32; 2];
/// sparse_dot(a, &[3.0, 4.0, 5.0], &mut c, 1);
/// assert_eq!(c, [53.0, 8.0]);
/// ```
#[track_caller]
pub fn sparse_dot<T: WideFloat>(a: SparseRows<T>, b: &[T], c: &mut [T], width: usize) {
    let isa = internal::engine(&Runtime::current()).1;
    macro_rules! as_float {
        ($F:ty) => {{
            let weights = a.weights.map(cast_slice::<T, $F>);
            let a = sparse::Rows { starts: a.starts, columns: a.columns, weights };
            sparse::dot(isa, a, (cast_slice(b), width), cast_slice_mut(c));
        }};
    }
    if T::DTYPE == DType::F32 { as_float!(f32) } else { as_float!(f64) }
}

/// Replaces the panel `a` by its LU factors with partial pivoting, and returns for each step the row
/// that was swapped in.
#[track_caller]
#[must_use]
pub fn lu<T: WideFloat>(a: ViewMut<T>) -> Vec<usize> {
    kernels::lu(a).into_iter().map(|row| row as usize).collect()
}

/// Makes the swaps that [`lu`] returned, in other columns of the same rows.
#[track_caller]
pub fn swap_rows<T: WideFloat>(pivots: &[usize], a: ViewMut<T>) {
    kernels::swap_rows(&pivots.iter().map(|&row| row as u64).collect::<Vec<_>>(), a);
}
