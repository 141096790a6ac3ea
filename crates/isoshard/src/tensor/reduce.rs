//! Reductions along named axes.

use super::Tensor;
use crate::shape::{Axes, Distinct, Select, Without};
use crate::{Element, Float, Number};

/// Methods that apply the method of `Array` with the same name along one axis or a tuple of them.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $(of $nonempty:ident)? -> $T:ty;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, $T>
        where
            S: Select<A>,
        {
            $(self.$nonempty::<A>(stringify!($name));)?
            Tensor::unchecked(self.array.$name(&Self::dimensions::<A>()[..]))
        }
    )*};
}

/// The same over all axes, which code that is generic over them cannot name.
macro_rules! of_all {
    ($($all:ident $name:ident $(of $nonempty:ident)? -> $T:ty;)*) => {$(
        #[doc = concat!("The [`", stringify!($name), "`](Tensor::", stringify!($name), ") over all axes.")]
        $(#[doc = concat!("\n# Panics\n\nUnless the tensor is ", stringify!($nonempty), ".")])?
        #[track_caller]
        pub fn $all(&self) -> Tensor<(), $T> {
            $(self.$nonempty::<S>(stringify!($name));)?
            Tensor::unchecked(self.array.$name(..))
        }
    )*};
}

impl<S: Axes, T: Number> Tensor<S, T> {
    /// Sums over one axis or a tuple of axes. Over a sharded axis, that is an all-reduce.
    ///
    /// Several axes nest in the order that the tensor has them, the last innermost, so neither the
    /// order of `axes` nor the sharding changes a bit of the result. Integers wrap.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Row, Column);
    /// let x = Tensor::from_vec((Row.of(2), Column.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(x.sum(Row).to_vec()?, [4.0, 6.0]);
    /// assert_eq!(x.sum((Row, Column)).item()?, 10.0);
    /// assert_eq!(x.argmax(Column).to_vec()?, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sum<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.sum(&Self::dimensions::<A>()[..]))
    }

    reductions! {
        /// Multiplies over `axes`, in the order of [`sum`](Tensor::sum).
        prod -> T;
    }

    of_all! {
        sum_all sum -> T;
        prod_all prod -> T;
    }
}

impl<S: Axes, T: Float> Tensor<S, T> {
    reductions! {
        /// The [`sum`](Tensor::sum), divided by the number of its terms.
        mean -> T;
        /// The [`mean`](Tensor::mean) of the elements that are not NaN. It is NaN if all are.
        nanmean -> T;
        /// The mean square of the distance from the mean, in two passes. It divides by the number of
        /// terms, not by one less.
        var -> T;
        /// The square root of [`var`](Tensor::var).
        std -> T;
        /// `log(sum(exp(x)))`, without overflow.
        logsumexp -> T;
    }

    of_all! {
        mean_all mean -> T;
        nanmean_all nanmean -> T;
        var_all var -> T;
        std_all std -> T;
        logsumexp_all logsumexp -> T;
    }
}

impl<S: Axes, T: Element> Tensor<S, T> {
    reductions! {
        /// The largest element along `axes`. NaN wins, and -0 is below +0. Equal elements share the
        /// derivative equally.
        ///
        /// # Panics
        ///
        /// If one of `axes` is empty.
        max of nonempty -> T;
        /// The smallest element along `axes`, as for [`max`](Tensor::max).
        ///
        /// # Panics
        ///
        /// If one of `axes` is empty.
        min of nonempty -> T;
        /// The first index at which the [`max`](Tensor::max) is. Over several axes, it counts through
        /// them in the order that the tensor has them, the last fastest.
        ///
        /// # Panics
        ///
        /// If one of `axes` is empty.
        argmax of nonempty -> i64;
        /// The first index at which the [`min`](Tensor::min) is, as for [`argmax`](Tensor::argmax).
        ///
        /// # Panics
        ///
        /// If one of `axes` is empty.
        argmin of nonempty -> i64;
    }

    of_all! {
        max_all max of nonempty -> T;
        min_all min of nonempty -> T;
        argmax_all argmax of nonempty -> i64;
        argmin_all argmin of nonempty -> i64;
    }

    /// The [`sum`](Tensor::sum) of the elements cast to `U`. That counts `bool`s, keeps narrow
    /// integers from wrapping, and with `f32` gives a sum of 16-bit floats before it is rounded.
    #[track_caller]
    pub fn sum_as<U: Number, A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, U>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.sum_as(&Self::dimensions::<A>()[..], U::DTYPE))
    }

    /// Refuses an empty axis among `A` here, where the message can name it.
    #[track_caller]
    pub(super) fn nonempty<A: Axes>(&self, operation: &str) {
        let is_empty = |&dimension: &usize| self.array.shape()[dimension] == 0;
        if let Some(empty) = Self::dimensions::<A>().into_iter().find(is_empty) {
            panic!("{operation}: `{}` is empty: {self}", S::INFO[empty].name);
        }
    }
}

impl<S: Axes> Tensor<S, bool> {
    reductions! {
        /// Whether all elements along `axes` are true, as they are if there is none.
        all -> bool;
        /// Whether any element along `axes` is true.
        any -> bool;
    }

    of_all! {
        all_true all -> bool;
        any_true any -> bool;
    }
}
