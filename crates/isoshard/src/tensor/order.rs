//! Running sums, sorts, and the statistics of order, along named axes.

use super::Tensor;
use crate::shape::{Axes, Distinct, Select, Take, Taken, Without};
use crate::{Axis, Element, Float, Number};

macro_rules! along_an_axis {
    ($($(#[$doc:meta])* $name:ident($Bound:ident) -> $T:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name<A: Axis>(&self, _axis: A) -> Tensor<S, $T>
        where
            S: Select<A>,
            T: $Bound,
        {
            Tensor::unchecked(self.array.$name(Self::dimension::<A>()))
        }
    )*};
}

impl<S: Axes, T: Element> Tensor<S, T> {
    along_an_axis! {
        /// The running sums along `axis`. Each has the bits that [`sum`](Tensor::sum) gives for its
        /// terms, so none drifts, and shards exchange only a few tree nodes.
        cumsum(Number) -> T;
        /// The elements in ascending order along `axis`. -0 comes before +0, and NaN last. If `axis` is
        /// sharded, devices merge their runs in pairs, or share out whole lanes.
        ///
        /// ```
        /// # use isoshard::prelude::*;
        /// # axes!(Item);
        /// let x = Tensor::from_vec(Item.of(4), vec![3.0, 1.0, 4.0, 1.0])?;
        /// assert_eq!(x.sort(Item).to_vec()?, x.take(Item, &x.argsort(Item)).to_vec()?);
        /// assert_eq!(x.top_k(Item, 2).1.to_vec()?, [2, 0]);
        /// assert_eq!(x.median(Item).item()?, 2.0);
        /// # Ok::<(), Error>(())
        /// ```
        sort(Element) -> T;
        /// As [`sort`](Tensor::sort), with the largest first. NaN is still last.
        sort_descending(Element) -> T;
        /// The indices that [`sort`](Tensor::sort) along `axis`. Equal elements keep their order.
        argsort(Element) -> i64;
        /// The same for [`sort_descending`](Tensor::sort_descending). Equal elements still keep their
        /// order.
        argsort_descending(Element) -> i64;
    }

    /// The first `k` of [`sort_descending`](Tensor::sort_descending), and their indices. `axis` is not
    /// sharded in either, and each shard sends only its own first `k`.
    ///
    /// # Panics
    ///
    /// If `axis` has fewer than `k` elements.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "an alias would only hide it")]
    pub fn top_k<A: Axis>(
        &self,
        _axis: A,
        k: usize,
    ) -> (Tensor<Taken<S, A, A::Name>, T>, Tensor<Taken<S, A, A::Name>, i64>)
    where
        S: Take<A, A::Name>,
    {
        let dimension = Self::dimension::<A>();
        let (axis, size) = (S::INFO[dimension].name, self.array.shape()[dimension]);
        assert!(k <= size, "top_k: `{axis}` has fewer than {k} elements: {self}");
        let (values, indices) = self.array.top_k(dimension, k);
        (Tensor::unchecked(values), Tensor::unchecked(indices))
    }
}

macro_rules! statistics {
    ($($(#[$doc:meta])* $name:ident($($q:ident)?) $all:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        ///
        #[doc = concat!(
            "If one of `axes` is empty",
            $(", or `", stringify!($q), "` is not in `0.0..=1.0`",)?
            "."
        )]
        #[track_caller]
        pub fn $name<A: Distinct>(&self, _axes: A $(, $q: f64)?) -> Tensor<Without<S, A>, T>
        where
            S: Select<A>,
        {
            self.nonempty::<A>(stringify!($name));
            Tensor::unchecked(self.array.$name(&Self::dimensions::<A>()[..] $(, $q)?))
        }

        #[doc = concat!("The [`", stringify!($name), "`](Tensor::", stringify!($name), ") over all axes.")]
        ///
        /// # Panics
        ///
        /// As that does.
        #[track_caller]
        pub fn $all(&self $(, $q: f64)?) -> Tensor<(), T> {
            self.nonempty::<S>(stringify!($name));
            Tensor::unchecked(self.array.$name(.. $(, $q)?))
        }
    )*};
}

impl<S: Axes, T: Float> Tensor<S, T> {
    statistics! {
        /// The number that the share `q` of the elements along `axes` lies below. It is interpolated
        /// linearly between two of them, as in NumPy, and is NaN if any is.
        quantile(q) quantile_all;
        /// The [`quantile`](Tensor::quantile) of the elements that are not NaN, or NaN if there is none.
        nanquantile(q) nanquantile_all;
        /// The [`quantile`](Tensor::quantile) of one half.
        median() median_all;
        /// The [`nanquantile`](Tensor::nanquantile) of one half.
        nanmedian() nanmedian_all;
    }
}
