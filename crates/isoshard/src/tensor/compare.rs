//! Comparisons, and choosing by their results.

use super::like::pairwise;
use super::{Tensor, TensorLike, elementwise};
use crate::shape::Axes;
use crate::{Element, Float};

impl<S: Axes, T: Element> Tensor<S, T> {
    pairwise! {
        /// Whether each element is less than its partner. NaN is neither less nor greater.
        less -> bool;
        /// Whether each element is less than its partner, or equal to it.
        less_equal -> bool;
        /// Whether each element is greater than its partner.
        greater -> bool;
        /// Whether each element is greater than its partner, or equal to it.
        greater_equal -> bool;
        /// Whether each element equals its partner. NaN equals nothing, and -0 equals +0.
        equal -> bool;
        /// The opposite of [`equal`](Tensor::equal).
        not_equal -> bool;
    }

    /// Whether all elements [equal](Tensor::equal) their partners.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn all_equal(&self, other: impl TensorLike<S, T>) -> Tensor<(), bool> {
        Tensor::unchecked(self.equal(other).array.all(..))
    }
}

impl<S: Axes, T: Float> Tensor<S, T> {
    elementwise! {
        /// Whether each element is NaN.
        is_nan -> bool;
        /// Whether each element is neither infinite nor NaN.
        is_finite -> bool;
    }

    /// Whether each element is within `absolute + relative * |other|` of its partner, as NumPy's
    /// `isclose`. An infinity is close only to itself, and NaN to nothing.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn is_close<R: TensorLike<S, T>>(
        &self,
        other: R,
        relative: f64,
        absolute: f64,
    ) -> Tensor<R::Output, bool> {
        let (a, [b]) = self.lined_up("is_close", [other.labelled(&self.array)], R::Output::INFO);
        Tensor::unchecked(a.is_close(b, relative, absolute))
    }

    /// Whether all elements [are close](Tensor::is_close) to their partners.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn all_close(
        &self,
        other: impl TensorLike<S, T>,
        relative: f64,
        absolute: f64,
    ) -> Tensor<(), bool> {
        Tensor::unchecked(self.is_close(other, relative, absolute).array.all(..))
    }
}

impl<S: Axes> Tensor<S, bool> {
    /// `then` where this tensor is true, and else `otherwise`: NumPy's `where`.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// let x = Tensor::from_vec(Batch.of(3), vec![-2.0, 0.5, 3.0])?;
    /// let is_inside = x.greater(0.0) & x.less(1.0);
    /// assert_eq!(is_inside.select(&x, -1.0).to_vec()?, [-1.0, 0.5, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn select<A, B, T>(&self, then: A, otherwise: B) -> Tensor<B::Output, T>
    where
        A: TensorLike<S, T>,
        B: TensorLike<A::Output, T>,
    {
        let choices = [then.labelled(&self.array), otherwise.labelled(&self.array)];
        let (mask, [then, otherwise]) = self.lined_up("select", choices, B::Output::INFO);
        Tensor::unchecked(mask.select(then, otherwise))
    }
}
