//! Running sums, sorts, and the statistics of order.

use isoshard_kernels::Dims;

use super::reduce::Over;
use super::{Array, Dimension, Domain, Indexed, Reduced};
use crate::DType;
use crate::dtype::{Literal, wide};
use crate::error::or_panic;
use crate::primitive::operation::Indices;
use crate::primitive::order::{Order, Sorting};

impl Array {
    /// The running sums along `dim`. Each has the bits that [`sum`](Array::sum) gives for its terms, so
    /// none drifts, and shards exchange only a few tree nodes.
    ///
    /// # Panics
    /// If there is no such dimension, or the elements are `bool`.
    #[track_caller]
    pub fn cumsum(&self, dim: impl Dimension) -> Array {
        let dtype = or_panic(Domain::Numbers.common_type("cumsum", [self]));
        let cumsum =
            Order::Cumsum { dim: or_panic(self.resolve_one("cumsum", dim)), is_reversed: false };
        or_panic(Array::apply(cumsum, &[&self.convert(wide(dtype))])).convert(dtype)
    }

    /// The elements in ascending order along `dim`. -0 comes before +0, and NaN last. If `dim` is split,
    /// devices merge their runs in pairs, or share out whole lanes.
    ///
    /// ```
    /// # use isoshard_core::Array;
    /// let x = Array::from_slice(&[4], &[3.0, 1.0, 4.0, 1.0], None)?;
    /// assert_eq!(x.sort(0).to_vec::<f64>()?, [1.0, 1.0, 3.0, 4.0]);
    /// assert_eq!(x.argsort_descending(0).to_vec::<i64>()?, [2, 0, 1, 3]);
    /// assert_eq!(x.top_k(0, 2).0.to_vec::<f64>()?, [4.0, 3.0]);
    /// assert_eq!(x.median(..).to_vec::<f64>()?, [2.0]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no such dimension.
    #[track_caller]
    pub fn sort(&self, dim: impl Dimension) -> Array {
        self.ordered("sort", Order::Sort, dim, false)
    }

    /// As [`sort`](Array::sort), with the largest first. NaN is still last.
    ///
    /// # Panics
    /// As [`Array::sort`].
    #[track_caller]
    pub fn sort_descending(&self, dim: impl Dimension) -> Array {
        self.ordered("sort_descending", Order::Sort, dim, true)
    }

    /// The indices that [`sort`](Array::sort) along `dim`, as `int64`. Equal elements keep their order.
    ///
    /// # Panics
    /// As [`Array::sort`].
    #[track_caller]
    pub fn argsort(&self, dim: impl Dimension) -> Array {
        self.ordered("argsort", Order::Argsort, dim, false)
    }

    /// The same for [`sort_descending`](Array::sort_descending). Equal elements still keep their order.
    ///
    /// # Panics
    /// As [`Array::sort`].
    #[track_caller]
    pub fn argsort_descending(&self, dim: impl Dimension) -> Array {
        self.ordered("argsort_descending", Order::Argsort, dim, true)
    }

    /// The first `k` of [`sort_descending`](Array::sort_descending), and their indices. `dim` is not split
    /// in either, and each shard sends only its own first `k`.
    ///
    /// # Panics
    /// If there is no such dimension, or it has fewer than `k` elements.
    #[track_caller]
    pub fn top_k(&self, dim: impl Dimension, k: usize) -> (Array, Array) {
        let dim = or_panic(self.resolve_one("top_k", dim));
        assert!(
            k <= self.shape()[dim],
            "top_k: dimension {dim} of {self} has fewer than {k} elements"
        );
        let indices = self.ordered("top_k", |sorting| Order::Top(sorting, k), dim, true);
        let lanes: Indices = (0..self.rank()).map(|d| (d != dim).then_some(d)).collect();
        (self.pick(dim, &indices, &lanes), indices)
    }

    /// The number that the share `q` of the elements along `dims` lies below. It is interpolated
    /// linearly between two of them, as in NumPy, and is NaN if any is.
    ///
    /// # Panics
    /// If a dimension is empty, out of range or listed twice, the elements are not floats, or `q` is not
    /// in `0.0..=1.0`.
    #[track_caller]
    pub fn quantile(&self, dims: impl Reduced, q: f64) -> Array {
        self.statistic("quantile", dims, q, false)
    }

    /// The [`quantile`](Array::quantile) of the elements that are not NaN. It is NaN if there is none.
    ///
    /// # Panics
    /// As [`Array::quantile`].
    #[track_caller]
    pub fn nanquantile(&self, dims: impl Reduced, q: f64) -> Array {
        self.statistic("nanquantile", dims, q, true)
    }

    /// The [`quantile`](Array::quantile) of one half.
    ///
    /// # Panics
    /// As [`Array::quantile`].
    #[track_caller]
    pub fn median(&self, dims: impl Reduced) -> Array {
        self.statistic("median", dims, 0.5, false)
    }

    /// The [`nanquantile`](Array::nanquantile) of one half.
    ///
    /// # Panics
    /// As [`Array::quantile`].
    #[track_caller]
    pub fn nanmedian(&self, dims: impl Reduced) -> Array {
        self.statistic("nanmedian", dims, 0.5, true)
    }

    #[track_caller]
    fn ordered(
        &self,
        name: &str,
        order: impl FnOnce(Sorting) -> Order,
        dim: impl Dimension,
        is_descending: bool,
    ) -> Array {
        let dim = or_panic(self.resolve_one(name, dim));
        or_panic(Array::apply(order(Sorting { dim, is_descending }), &[self]))
    }

    /// The elements along `dim` at indices that are known to be in range.
    fn pick(&self, dim: usize, indices: &Array, lanes: &[Option<usize>]) -> Array {
        let indexed = Indexed::unchecked("take", (self, dim), indices.convert(DType::U64), lanes);
        or_panic(indexed.and_then(Indexed::take))
    }

    #[track_caller]
    fn statistic(&self, name: &str, dims: impl Reduced, q: f64, skips_nan: bool) -> Array {
        let over = self.over_some(name, dims);
        assert!((0.0..=1.0).contains(&q), "{name}: q must be between 0 and 1, not {q}");
        Array::widened(name, [self], |[x]| {
            let result = x.lined_up(&over).quantile_of_last(q, skips_nan);
            let kept = if over.is_kept { &over.dims[..] } else { &[] };
            kept.iter().fold(result, |result, &dim| result.expand_dims(dim))
        })
    }

    /// The array with the dimensions of `over` flattened into a last one.
    fn lined_up(&self, over: &Over) -> Array {
        let mut order: Dims = (0..self.rank()).collect();
        order.sort_by_key(|dim| over.dims.contains(dim));
        let moved = if order.is_sorted() { self.clone() } else { self.transpose(&order[..]) };
        match over.dims.len() {
            0 => moved.expand_dims(-1),
            1 => moved,
            count => moved.flatten(self.rank() - count, self.rank() - 1),
        }
    }

    fn quantile_of_last(&self, q: f64, skips_nan: bool) -> Array {
        let (last, sorted) = (self.rank() - 1, self.sort(-1));
        let end = if skips_nan {
            ((!self.is_nan()).sum_as(-1, DType::F64) - 1.0).maximum(0.0)
        } else {
            self.literal(Literal::new(self.shape()[last] as f64 - 1.0), DType::F64)
        };
        let place = &end * q;
        let lanes: Indices = (0..place.rank()).map(Some).collect();
        let [low, high] = [place.floor(), place.ceil()].map(|at| sorted.pick(last, &at, &lanes));
        // Each is rounded on its own: one that became zero would turn an infinity into NaN.
        let fraction = &place - place.floor();
        let [below, above] = [1.0 - &fraction, fraction].map(|weight| weight.convert(self.dtype()));
        // Equal neighbours, infinite ones too, give their own value exactly.
        let result = low.equal(&high).select(&low, &low * below + &high * above);
        if skips_nan { result } else { self.is_nan().any(-1).select(f64::NAN, result) }
    }
}
