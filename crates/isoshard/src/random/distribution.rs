//! What all distributions can do, and the traits of what they take.

use std::borrow::Borrow;

use super::parameters::{Event, Labelled, Parameters};
use crate::layout::NamedSharding;
use crate::shape::Axes;
use crate::shape::info::ShapeInfo;
use crate::type_level::{seal, sealed};
use crate::{Array, Axis, IntoLayout, Key, Tensor};

/// A distribution of the values in an `X`, each drawn on its own. The trait is sealed.
///
/// A tensor of values has every axis of the parameters, sharded alike, and any others. Arrays
/// broadcast as in NumPy. Parameters are not checked: one that is out of range, such as a negative
/// scale, gives NaN or numbers that mean nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a distribution of `{X}`",
    note = "parameters and values are all arrays, or all tensors with one type of float"
)]
pub trait Distribution<X: Value> {
    /// One float for each value.
    type Density: Value;

    /// Values that depend on `key`, the parameters and the sizes, and not on the sharding.
    ///
    /// Draws of floats can be differentiated with respect to the parameters, and the mean of such a
    /// derivative is the derivative of the mean.
    ///
    /// # Panics
    ///
    /// If the parameters differ from `layout` in a size or in their mesh.
    #[track_caller]
    fn sample(&self, key: impl Borrow<Key>, layout: impl DrawLayout<X>) -> X {
        let (sizes, sharding) = layout.into_parts();
        X::from_untyped(self.parameters().sample(key.borrow(), X::AXES, &sizes, &sharding))
    }

    /// The logarithm of each value's density, or of its probability if values are discrete. It is
    /// -∞ for one that cannot be drawn, and can be differentiated.
    ///
    /// # Panics
    ///
    /// If the parameters differ from `values` in a size or in their mesh.
    #[track_caller]
    fn log_prob(&self, values: &X) -> Self::Density {
        Value::from_untyped(self.parameters().density(&values.labelled(), true))
    }

    /// The exponential of [`log_prob`](Distribution::log_prob).
    ///
    /// # Panics
    ///
    /// As `log_prob`.
    #[track_caller]
    fn prob(&self, values: &X) -> Self::Density {
        Value::from_untyped(self.parameters().density(&values.labelled(), false))
    }

    #[doc(hidden)]
    fn parameters(&self) -> &Parameters;
    sealed!();
}

/// A [`Tensor`] or an [`Array`], as a parameter or as values. The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor or an array",
    note = "`Tensor::full((), number)` makes a tensor of one number"
)]
pub trait Value {
    #[doc(hidden)]
    const AXES: Option<ShapeInfo>;
    #[doc(hidden)]
    fn labelled(&self) -> Labelled;
    #[doc(hidden)]
    fn from_untyped(array: Array) -> Self;
    sealed!();
}

#[diagnostic::do_not_recommend]
impl Value for Array {
    const AXES: Option<ShapeInfo> = None;

    fn labelled(&self) -> Labelled {
        Labelled { array: self.clone(), axes: None }
    }

    fn from_untyped(array: Array) -> Self {
        array
    }

    seal!();
}

#[diagnostic::do_not_recommend]
impl<S: Axes, T> Value for Tensor<S, T> {
    const AXES: Option<ShapeInfo> = Some(S::INFO);

    fn labelled(&self) -> Labelled {
        Labelled { array: self.as_array().clone(), axes: Self::AXES }
    }

    fn from_untyped(array: Array) -> Self {
        Tensor::unchecked(array)
    }

    seal!();
}

/// The sizes and the sharding of draws. The trait is sealed.
///
/// For a tensor it is any [`IntoLayout`]. For an array it is `(&shape, &sharding)`, or `&shape` for
/// one that is split as the parameters are.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a layout of `{X}`",
    note = "a tensor takes sizes or `mesh.layout(sizes)`, and an array `&shape` or `(&shape, &sharding)`"
)]
pub trait DrawLayout<X> {
    #[doc(hidden)]
    fn into_parts(self) -> (Vec<usize>, NamedSharding);
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<Z: IntoLayout<Axes: Axes>, T> DrawLayout<Tensor<Z::Axes, T>> for Z {
    fn into_parts(self) -> (Vec<usize>, NamedSharding) {
        let layout = self.into_layout();
        (layout.sizes, layout.sharding)
    }

    seal!();
}

#[diagnostic::do_not_recommend]
impl<Z: AsRef<[usize]> + ?Sized> DrawLayout<Array> for &Z {
    fn into_parts(self) -> (Vec<usize>, NamedSharding) {
        (self.as_ref().to_vec(), NamedSharding::unplaced())
    }

    seal!();
}

#[diagnostic::do_not_recommend]
impl<Z: AsRef<[usize]> + ?Sized> DrawLayout<Array> for (&Z, &NamedSharding) {
    fn into_parts(self) -> (Vec<usize>, NamedSharding) {
        (self.0.as_ref().to_vec(), self.1.clone())
    }

    seal!();
}

/// Where a parameter has its classes or the elements of its vectors: an axis of a tensor, or the number
/// of an array's dimension, which is negative from the end. The trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an axis, or a dimension as an `i32`")]
pub trait EventAxis {
    #[doc(hidden)]
    fn event(self) -> Event;
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<A: Axis> EventAxis for A {
    fn event(self) -> Event {
        Event::Axis(A::INFO[0])
    }

    seal!();
}

#[diagnostic::do_not_recommend]
impl EventAxis for i32 {
    fn event(self) -> Event {
        Event::Dimension(self)
    }

    seal!();
}
