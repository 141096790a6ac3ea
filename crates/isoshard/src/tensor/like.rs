//! Operands that may be scalars, and lining operands up by name.

use isoshard_core::internal;

use super::Tensor;
use super::operand::{Operand, positions};
use crate::shape::info::ShapeInfo;
use crate::shape::{Axes, Broadcast};
use crate::type_level::{seal, sealed};
use crate::{Array, Element};

/// What an elementwise method of a `Tensor<S, T>` takes: a scalar `T`, or a tensor of `T` whose axes
/// pair with `S` as they do for `+`, or a reference to one. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither `{T}` nor a tensor of `{T}`",
    note = "only `cast` changes an element type"
)]
pub trait TensorLike<S, T> {
    /// The axes of the result.
    type Output: Axes;

    /// The operand with its axes. A scalar joins the devices and the trace of `near`.
    #[doc(hidden)]
    fn labelled(&self, near: &Array) -> Labelled;
    sealed!();
}

type Labelled = (Array, ShapeInfo);

impl<S: Axes, T: Element> TensorLike<S, T> for T {
    type Output = S;

    fn labelled(&self, near: &Array) -> Labelled {
        (internal::scalar(*self, near), &[])
    }
    seal!();
}

macro_rules! tensors {
    ($($Tensor:ty),*) => {$(
        impl<S: Broadcast<R>, R, T> TensorLike<S, T> for $Tensor {
            type Output = S::Output;

            fn labelled(&self, _: &Array) -> Labelled {
                (self.array.clone(), S::RIGHT)
            }
            seal!();
        }
    )*};
}
tensors!(Tensor<R, T>, &Tensor<R, T>);

impl<S: Axes, T> Tensor<S, T> {
    /// This tensor and `others`, checked for the operation `name`, and arranged so that NumPy's
    /// broadcasting gives the axes `result`.
    #[track_caller]
    pub(super) fn lined_up<const N: usize>(
        &self,
        name: &str,
        others: [Labelled; N],
        result: ShapeInfo,
    ) -> (Array, [Array; N]) {
        let own = (self.array.clone(), S::INFO);
        assert_all_meet(name, &own, &others);
        (aligned(own, result), others.map(|other| aligned(other, result)))
    }
}

#[track_caller]
fn assert_all_meet(name: &str, first: &Labelled, others: &[Labelled]) {
    for (number, (array, axes)) in others.iter().enumerate() {
        for earlier in [first].into_iter().chain(&others[..number]) {
            Operand::new(earlier.1, &earlier.0).assert_meets(&Operand::new(axes, array), name);
        }
    }
}

fn aligned((array, axes): Labelled, result: ShapeInfo) -> Array {
    internal::aligned(&array, &positions(axes, result), result.len())
}

/// Methods that apply the method of [`Array`] with the same name to pairs of elements.
macro_rules! pairwise {
    ($($(#[$doc:meta])* $name:ident -> $T:ty;)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        ///
        /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
        #[track_caller]
        pub fn $name<R: TensorLike<S, T>>(&self, other: R) -> Tensor<R::Output, $T> {
            let others = [other.labelled(&self.array)];
            let (a, [b]) = self.lined_up(stringify!($name), others, R::Output::INFO);
            Tensor::unchecked(a.$name(b))
        }
    )*};
}
pub(super) use pairwise;
