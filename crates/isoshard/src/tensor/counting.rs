//! Constructors whose elements follow from their indices.

use super::{Construct, IntoLayout, Tensor};
use crate::shape::{Distinct, Select};
use crate::{Array, Axis, DType, Float};

impl<S: Distinct> Tensor<S, i64> {
    /// A tensor that holds each element's index along `axis`.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Row, Column);
    /// assert_eq!(Tensor::iota((Row.of(2), Column.of(2)), Row).to_vec()?, [0, 0, 1, 1]);
    /// assert_eq!(Tensor::arange(Row.of(3)).cast::<f32>().to_vec()?, [0.0, 1.0, 2.0]);
    /// assert_eq!(Tensor::linspace(Row.of(3), 1.0, 2.0).to_vec()?, [1.0, 1.5, 2.0]);
    /// assert_eq!(Tensor::eye((Row.of(2), Column.of(2))).to_vec()?, [1.0, 0.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn iota<A: Axis>(layout: impl IntoLayout<Axes = S>, _axis: A) -> Self
    where
        S: Select<A>,
    {
        let dimension = Self::dimension::<A>();
        let iota = |sizes: &_, on: &_| Array::iota(sizes, dimension, DType::I64, on);
        layout.into_layout().fill("iota", iota)
    }
}

impl<A: Axis> Tensor<A, i64> {
    /// The numbers 0, 1, 2 and so on.
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn arange(layout: impl IntoLayout<Axes = A>) -> Self {
        layout.into_layout().fill("arange", |sizes, on| Array::iota(sizes, 0, DType::I64, on))
    }
}

impl<A: Axis, T: Float> Tensor<A, T> {
    /// Evenly spaced numbers from `first` to `last`, both included, as from [`Array::linspace`].
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn linspace(layout: impl IntoLayout<Axes = A>, first: T, last: T) -> Self {
        layout
            .into_layout()
            .fill("linspace", |sizes, on| Array::linspace(sizes[0], first, last, on))
    }
}

impl<S: Distinct> Tensor<S, f32> {
    /// `f32` ones where all indices are equal, and zeros elsewhere: with two axes, an identity matrix.
    /// For other element types, see [`Construct`].
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn eye(layout: impl IntoLayout<Axes = S>) -> Self {
        Construct::eye(layout)
    }
}
