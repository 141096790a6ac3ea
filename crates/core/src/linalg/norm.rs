//! Norms, composed of elementwise operations and reductions.

use isoshard_kernels::Dims;
use isoshard_kernels::expression::Op;

use super::check_matrix;
use crate::error::or_panic;
use crate::primitive::operation::{Fold, Form};
use crate::{Array, Dimensions};

/// A norm of elements that count as one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum VectorNorm {
    /// The sum of the magnitudes.
    One,
    /// The root of the sum of squares. It overflows or underflows only if the result does.
    Two,
    /// The largest magnitude.
    Infinity,
}

/// A norm of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The largest sum of magnitudes in a column.
    One,
    /// The largest sum of magnitudes in a row.
    Infinity,
    /// The root of the sum of squares. It overflows or underflows only if the result does.
    Frobenius,
    /// The largest magnitude.
    Max,
}

/// A norm of all elements. Without any, it is zero.
///
/// # Panics
/// If they are not floats.
#[track_caller]
pub fn vector_norm(x: &Array, norm: VectorNorm) -> Array {
    or_panic(Array::promote("vector_norm", [x].into_iter()));
    match norm {
        _ if x.is_empty() => x.sum(..),
        VectorNorm::One => x.abs().sum(..),
        VectorNorm::Two => {
            // Dividing by a power of two is exact, so this changes only sums that need it.
            let scale = largest(x, ..).unary(Op::Binade);
            let (scaled, dims) = (x / &scale, (0..x.rank()).collect::<Dims>());
            let squares =
                Array::combine("dot", Form::Fold(Fold::Dot), &[(&scaled, &dims[..]); 2], 0);
            or_panic(squares).sqrt() * scale
        }
        VectorNorm::Infinity => largest(x, ..),
    }
}

/// A norm of a matrix. That of an empty one is zero.
///
/// # Panics
/// If `a` is not a matrix of floats.
#[track_caller]
pub fn matrix_norm(a: &Array, norm: MatrixNorm) -> Array {
    or_panic(check_matrix("matrix_norm", a));
    match norm {
        _ if a.is_empty() => a.sum(..),
        MatrixNorm::One => a.abs().sum(0).max(0),
        MatrixNorm::Infinity => a.abs().sum(1).max(0),
        MatrixNorm::Frobenius => vector_norm(a, VectorNorm::Two),
        MatrixNorm::Max => largest(a, ..),
    }
}

/// The largest magnitude along `dims`, found without a copy of `x`.
pub(super) fn largest(x: &Array, dims: impl Dimensions + Copy) -> Array {
    x.max(dims).maximum(&-x.min(dims))
}
