//! The rule for convolutions.

use super::info::ShapeInfo;
use super::{Axes, Distinct, Dot, Select, Unsharded};
use crate::type_level::{seal, sealed};

/// Shapes that a kernel of the shape `R` can slide over along the axes `A`, summing over the channels `C`.
pub trait Conv<R, C, A>: Axes {
    /// As from a [`Dot`] over `C` with the kernel's other axes.
    type Output: Axes;
    /// The axes of the kernel, the channels and the windows.
    #[doc(hidden)]
    const ROLES: [ShapeInfo; 3];
    sealed!();
}

#[doc(hidden)]
impl<S, R, C: Distinct, A: Distinct, Weights> Conv<R, C, A> for S
where
    S: Select<A> + Dot<Weights, C>,
    R: Select<A, Picked: Window, Rest = Weights>,
{
    type Output = <S as Dot<Weights, C>>::Output;
    const ROLES: [ShapeInfo; 3] = [R::INFO, C::INFO, A::INFO];
    seal!();
}

/// The axes of a kernel's window.
#[diagnostic::on_unimplemented(
    message = "the window `{Self}` of a kernel cannot be sharded",
    label = "shard the tensor that it slides over, and not the kernel, along these axes"
)]
pub trait Window {}

#[diagnostic::do_not_recommend]
impl<S: Unsharded> Window for S {}
