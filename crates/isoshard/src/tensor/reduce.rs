//! Reductions along named axes.

use super::Tensor;
use crate::Float;
use crate::shape::{Axes, Distinct, Select, Without};

impl<S: Axes, T: Float> Tensor<S, T> {
    /// Sums over one axis or a tuple of axes. Over a sharded axis, that is an all-reduce.
    ///
    /// Several axes nest in the order that the tensor has them, the last innermost, so neither the
    /// order of `axes` nor the sharding changes a bit of the result.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Row, Column);
    /// let x = Tensor::from_vec((Row.of(2), Column.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(x.sum(Row).to_vec()?, [4.0, 6.0]);
    /// assert_eq!(x.sum((Row, Column)).item()?, 10.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn sum<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.sum(&Self::dimensions::<A>()[..]))
    }

    /// The [`sum`](Tensor::sum), divided by the number of its terms.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::from_vec(Batch.of(2), vec![1.0, 2.0])?.mean(Batch).item()?, 1.5);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn mean<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.mean(&Self::dimensions::<A>()[..]))
    }

    /// The largest element along one axis or a tuple of axes. NaN wins, and -0 is below +0.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::from_vec(Batch.of(2), vec![1.0, 2.0])?.max(Batch).item()?, 2.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If one of `axes` is empty.
    #[track_caller]
    pub fn max<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.max(&self.nonempty::<A>("max")[..]))
    }

    /// The smallest element along one axis or a tuple of axes. NaN wins, and -0 is below +0.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// assert_eq!(Tensor::from_vec(Batch.of(2), vec![1.0, 2.0])?.min(Batch).item()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If one of `axes` is empty.
    #[track_caller]
    pub fn min<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.min(&self.nonempty::<A>("min")[..]))
    }

    /// The dimensions of `A`. An empty one is refused here, where the message can name it.
    #[track_caller]
    fn nonempty<A: Axes>(&self, operation: &str) -> Vec<usize> {
        let dimensions = Self::dimensions::<A>();
        if let Some(&empty) = dimensions.iter().find(|&&each| self.array.shape()[each] == 0) {
            panic!("{operation}: `{}` is empty: {self}", S::INFO[empty].name);
        }
        dimensions
    }
}
