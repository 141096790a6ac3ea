//! Reductions over dimensions.

use isoshard_kernels::{Dims, ReduceOp};

use super::{Array, Dimensions};
use crate::Error;
use crate::error::{or_panic, refuse};
use crate::primitive::operation::{Fold, Form};

impl Array {
    /// Sums over `dims`, pairwise, the last of them first. The order in which they are listed does
    /// not matter. An empty sum is zero.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or the elements are not floats.
    #[track_caller]
    pub fn sum(&self, dims: impl Dimensions) -> Array {
        or_panic(self.reduce("sum", ReduceOp::Sum, dims)).0
    }

    /// The [`sum`](Array::sum) divided by the number of its terms. An empty mean is NaN.
    ///
    /// # Panics
    /// As [`Array::sum`].
    #[track_caller]
    pub fn mean(&self, dims: impl Dimensions) -> Array {
        let (sum, terms) = or_panic(self.reduce("mean", ReduceOp::Sum, dims));
        sum / terms as f64
    }

    /// The largest element along `dims`. NaN wins, and -0 is less than +0.
    ///
    /// # Panics
    /// If one of `dims` is empty, and as [`Array::sum`].
    #[track_caller]
    pub fn max(&self, dims: impl Dimensions) -> Array {
        or_panic(self.reduce("max", ReduceOp::Max, dims)).0
    }

    /// The smallest element along `dims`. NaN wins, and -0 is less than +0.
    ///
    /// # Panics
    /// As [`Array::max`].
    #[track_caller]
    pub fn min(&self, dims: impl Dimensions) -> Array {
        or_panic(self.reduce("min", ReduceOp::Min, dims)).0
    }

    /// The result, and the number of terms in each of its elements.
    fn reduce(
        &self,
        name: &str,
        op: ReduceOp,
        dims: impl Dimensions,
    ) -> Result<(Array, usize), Error> {
        let reduced = self.resolve(name, dims)?;
        if let Some(empty) =
            reduced.iter().find(|&&dim| self.shape()[dim] == 0 && op != ReduceOp::Sum)
        {
            refuse!(
                Shape,
                "{name}: dimension {empty} of {self} is empty, so there is no such element"
            );
        }
        let mut order: Dims = (0..self.rank()).collect();
        order.sort_by_key(|dim| reduced.contains(dim));
        let (primitive, rank) = (Form::Fold(Fold::Reduce(op)), self.rank() - reduced.len());
        let result = Array::combine(name, primitive, &[(self, &inverse(&order))], rank)?;
        Ok((result, reduced.iter().map(|&dim| self.shape()[dim]).product()))
    }
}

/// The place of each dimension in `order`.
pub(super) fn inverse(order: &[usize]) -> Dims {
    let mut places = Dims::from(order);
    order.iter().enumerate().for_each(|(place, &dim)| places[dim] = place);
    places
}
