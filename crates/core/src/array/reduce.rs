//! Reductions over dimensions: the trees, and the places of extremes.

use isoshard_kernels::{Dims, ReduceOp};

use super::{Array, Dimensions, Domain};
use crate::DType;
use crate::dtype::Literal;
use crate::error::or_panic;
use crate::primitive::operation::{Fold, Form};
use crate::transform::stop_gradient;

/// Makes a reduction keep its dimensions with size 1, as NumPy's `keepdims`, so that the result
/// broadcasts against the operand: `&x - x.mean(Keep(-1))`.
#[derive(Clone, Copy, Debug)]
pub struct Keep<D>(pub D);

/// What a reduction runs over: [`Dimensions`], perhaps in a [`Keep`]. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list dimensions",
    note = "write `0`, `-1`, `[0, 2]` or `..`, or one of those in `Keep(..)`"
)]
pub trait Reduced: sealed::Reduced {}
#[diagnostic::do_not_recommend]
impl<T: sealed::Reduced> Reduced for T {}

mod sealed {
    pub trait Reduced {
        /// The dimensions, and whether they are kept.
        fn parts(self) -> (impl crate::Dimensions, bool);
    }
}

impl<D: Dimensions> sealed::Reduced for D {
    fn parts(self) -> (impl Dimensions, bool) {
        (self, false)
    }
}

impl<D: Dimensions> sealed::Reduced for Keep<D> {
    fn parts(self) -> (impl Dimensions, bool) {
        (self.0, true)
    }
}

/// Dimensions that an array is known to have, in ascending order.
#[derive(Clone, Debug)]
pub(super) struct Over {
    pub(super) dims: Dims,
    pub(super) is_kept: bool,
    /// The number of terms in each result.
    pub(super) terms: usize,
}

impl Over {
    /// The same dimensions, kept.
    pub(super) fn kept(&self) -> Over {
        Over { is_kept: true, ..self.clone() }
    }
}

impl sealed::Reduced for &Over {
    fn parts(self) -> (impl Dimensions, bool) {
        (&self.dims[..], self.is_kept)
    }
}

impl Array {
    /// Sums over `dims`, pairwise, the last of them first. The order in which they are listed does
    /// not matter. An empty sum is zero, and integers wrap.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or the elements are `bool`.
    #[track_caller]
    pub fn sum(&self, dims: impl Reduced) -> Array {
        self.reduce("sum", ReduceOp::Sum, &self.over("sum", dims))
    }

    /// The [`sum`](Array::sum) of the elements cast to `dtype`. That counts `bool`s, keeps narrow
    /// integers from wrapping, and with `float32` gives a sum of 16-bit floats before it is rounded.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or `dtype` is `bool`.
    #[track_caller]
    pub fn sum_as(&self, dims: impl Reduced, dtype: DType) -> Array {
        let over = self.over("sum", dims);
        assert!(dtype != DType::Bool, "sum: the result must be a number, not bool");
        Array::composed([self], |[x]| x.cast(dtype).sum(&over))
    }

    /// Multiplies over `dims`, in the order of [`sum`](Array::sum). An empty product is one.
    ///
    /// # Panics
    /// As [`Array::sum`].
    #[track_caller]
    pub fn prod(&self, dims: impl Reduced) -> Array {
        self.reduce("prod", ReduceOp::Prod, &self.over("prod", dims))
    }

    /// The largest element along `dims`. NaN wins, and -0 is less than +0. Equal elements share the
    /// derivative equally.
    ///
    /// # Panics
    /// If a dimension is empty, out of range or listed twice.
    #[track_caller]
    pub fn max(&self, dims: impl Reduced) -> Array {
        self.reduce("max", ReduceOp::Max, &self.over_some("max", dims))
    }

    /// The smallest element along `dims`, as for [`max`](Array::max).
    ///
    /// # Panics
    /// As [`Array::max`].
    #[track_caller]
    pub fn min(&self, dims: impl Reduced) -> Array {
        self.reduce("min", ReduceOp::Min, &self.over_some("min", dims))
    }

    /// The first index at which the [`max`](Array::max) is, as an `int64`. Over several dimensions,
    /// it counts through them in row-major order.
    ///
    /// # Panics
    /// As [`Array::max`].
    #[track_caller]
    pub fn argmax(&self, dims: impl Reduced) -> Array {
        self.locate(ReduceOp::Max, &self.over_some("argmax", dims))
    }

    /// The first index at which the [`min`](Array::min) is, as for [`argmax`](Array::argmax).
    ///
    /// # Panics
    /// As [`Array::max`].
    #[track_caller]
    pub fn argmin(&self, dims: impl Reduced) -> Array {
        self.locate(ReduceOp::Min, &self.over_some("argmin", dims))
    }

    /// Whether all elements along `dims` are true, as they are if there is none.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or the elements are not `bool`.
    #[track_caller]
    pub fn all(&self, dims: impl Reduced) -> Array {
        self.decide("all", ReduceOp::Min, dims)
    }

    /// Whether any element along `dims` is true.
    ///
    /// # Panics
    /// As [`Array::all`].
    #[track_caller]
    pub fn any(&self, dims: impl Reduced) -> Array {
        self.decide("any", ReduceOp::Max, dims)
    }

    /// `dims`, checked for the operation `name`.
    #[track_caller]
    pub(super) fn over(&self, name: &str, dims: impl Reduced) -> Over {
        let (dims, is_kept) = dims.parts();
        let mut dims = or_panic(self.resolve(name, dims));
        dims.sort_unstable();
        Over { terms: dims.iter().map(|&dim| self.shape()[dim]).product(), dims, is_kept }
    }

    /// [`Array::over`] for an operation that picks an element.
    #[track_caller]
    pub(super) fn over_some(&self, name: &str, dims: impl Reduced) -> Over {
        let over = self.over(name, dims);
        if let Some(empty) = over.dims.iter().find(|&&dim| self.shape()[dim] == 0) {
            panic!("{name}: dimension {empty} of {self} is empty, so there is no such element");
        }
        over
    }

    #[track_caller]
    fn reduce(&self, name: &str, op: ReduceOp, over: &Over) -> Array {
        let rank = self.rank() - if over.is_kept { 0 } else { over.dims.len() };
        let index = |dim: usize| match over.dims.binary_search(&dim) {
            Ok(place) => rank + place,
            Err(_) if over.is_kept => dim,
            Err(reduced_before) => dim - reduced_before,
        };
        let indices: Dims = (0..self.rank()).map(index).collect();
        or_panic(Array::combine(name, Form::Fold(Fold::Reduce(op)), &[(self, &indices)], rank))
    }

    #[track_caller]
    fn decide(&self, name: &str, op: ReduceOp, dims: impl Reduced) -> Array {
        or_panic(Domain::Truths.common_type(name, [self]));
        let over = self.over(name, dims);
        if over.terms == 0 {
            return self.sum_as(&over, DType::U8).equal(u8::from(op == ReduceOp::Max));
        }
        self.reduce(name, op, &over)
    }

    /// Two reductions, so that shards exchange only an extreme and an index for each result.
    fn locate(&self, op: ReduceOp, over: &Over) -> Array {
        // Bits tell the zeros apart, and find NaN.
        let bits = |x: &Array| match x.dtype() {
            DType::F16 | DType::BF16 => x.bitcast(DType::U16),
            DType::F32 => x.bitcast(DType::U32),
            DType::F64 => x.bitcast(DType::U64),
            _ => x.clone(),
        };
        Array::composed([&stop_gradient(self)], |[x]| {
            let is_extreme = bits(x).equal(bits(&x.reduce(op.name(), op, &over.kept())));
            is_extreme.select(x.positions(&over.dims), i64::MAX).min(over)
        })
    }

    /// The index of each element among those along `dims`, counted in row-major order.
    pub(crate) fn positions(&self, dims: &[usize]) -> Array {
        let Some((&first, others)) = dims.split_first() else {
            return self.literal(Literal::ZERO, DType::I64);
        };
        let step =
            |outer: Array, &dim: &usize| outer * self.shape()[dim] as i64 + self.indices_along(dim);
        others.iter().fold(self.indices_along(first), step)
    }
}

/// The place of each dimension in `order`.
pub(super) fn inverse(order: &[usize]) -> Dims {
    let mut places = Dims::from(order);
    order.iter().enumerate().for_each(|(place, &dim)| places[dim] = place);
    places
}
