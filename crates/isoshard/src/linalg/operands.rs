//! What the functions take, and the types of what they give for it.

use crate::shape::info::share_a_mesh_axis;
use crate::shape::{Axes, Named, Unlike};
use crate::{Array, Axis, Prime, Tensor, WideFloat};

/// The seal of this module's traits, and their way to the untyped functions.
pub trait Wrapper: Clone {
    fn array(&self) -> &Array;

    /// Gives `array` this type, which the caller knows to describe it.
    fn wrap(array: Array) -> Self;
}

impl Wrapper for Array {
    fn array(&self) -> &Array {
        self
    }

    fn wrap(array: Array) -> Self {
        array
    }
}

impl<S, T> Wrapper for Tensor<S, T> {
    fn array(&self) -> &Array {
        self.as_array()
    }

    fn wrap(array: Array) -> Self {
        Tensor::unchecked(array)
    }
}

/// An [`Array`], or a [`Tensor`] of floats. The trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array or a tensor of floats")]
pub trait Operand: Wrapper {
    /// One number of its kind: an `Array`, or a `Tensor<(), T>`.
    type Scalar: Operand;
}

impl Operand for Array {
    type Scalar = Array;
}

impl<S: Axes, T: WideFloat> Operand for Tensor<S, T> {
    type Scalar = Tensor<(), T>;
}

/// An [`Array`], or a [`Tensor`] of floats with two axes. The trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a matrix of floats")]
pub trait Matrix: Operand {
    /// A `u64` for each row, whole on every device.
    type RowIndices: Wrapper;
    /// A vector along its second axis.
    type Row: Operand;
}

impl Matrix for Array {
    type RowIndices = Array;
    type Row = Array;
}

#[diagnostic::do_not_recommend]
impl<R: Axis, C: Axis, T: WideFloat> Matrix for Tensor<(R, C), T> {
    type RowIndices = Tensor<R::Name, u64>;
    type Row = Tensor<C, T>;
}

/// An [`Array`], or a [`Tensor`] with the axes `(N, Prime<N>)`, each sharded or not. The trait is
/// sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a square matrix",
    note = "a square matrix has the axes `(N, Prime<N>)`; `rename` changes a name"
)]
pub trait Square: Matrix {}

impl Square for Array {}

#[diagnostic::do_not_recommend]
impl<R: Axis, C: Named<Prime<R::Name>>, T: WideFloat> Square for Tensor<(R, C), T> {}

/// What a system with the matrix `M` can be solved for. With an [`Array`] that is another. With a
/// [`Tensor`] it is a vector or a matrix whose first axis is that of `M`, sharded alike. The trait
/// is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a right-hand side for `{M}`",
    note = "it must have the matrix's element type and first axis, sharded alike, and at most one more"
)]
pub trait RightHandSide<M>: Operand {}

impl RightHandSide<Array> for Array {}

#[diagnostic::do_not_recommend]
impl<R: Axis, C, T: WideFloat> RightHandSide<Tensor<(R, C), T>> for Tensor<R, T> {}

#[diagnostic::do_not_recommend]
impl<R: Axis, C, K: Axis, T: WideFloat> RightHandSide<Tensor<(R, C), T>> for Tensor<(R, K), T> {}

/// A [`RightHandSide`] of least squares with the matrix `M`. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a right-hand side of least squares with `{M}`",
    note = "it must have the matrix's element type and first axis, sharded alike, and at most one \
            more, which is not the matrix's second"
)]
pub trait Observations<M>: RightHandSide<M> {
    /// The same, with the second axis of `M` in place of the first.
    type Solution: Operand;
    #[doc(hidden)]
    const USES_A_MESH_AXIS_TWICE: bool = false;
}

impl Observations<Array> for Array {
    type Solution = Array;
}

#[diagnostic::do_not_recommend]
impl<R: Axis, C: Axis, T: WideFloat> Observations<Tensor<(R, C), T>> for Tensor<R, T> {
    type Solution = Tensor<C, T>;
}

#[diagnostic::do_not_recommend]
impl<R: Axis, C: Axis, K: Unlike<C>, T: WideFloat> Observations<Tensor<(R, C), T>>
    for Tensor<(R, K), T>
{
    type Solution = Tensor<(C, K), T>;
    const USES_A_MESH_AXIS_TWICE: bool = share_a_mesh_axis(<(C, K)>::INFO);
}
