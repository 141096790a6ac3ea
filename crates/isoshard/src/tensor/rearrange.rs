//! Changing the order and the names of axes. Every device keeps the elements that it has.

use super::Tensor;
use crate::shape::{Axes, Rename, Transpose};
use crate::{Axis, Name};

impl<S: Axes, T> Tensor<S, T> {
    /// Puts the axes in the given order. Each keeps its sharding.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Row, Column);
    /// let x = Tensor::from_vec((Row.of(2), Column.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(x.transpose((Column, Row)).to_vec()?, [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn transpose<A: Axes>(&self, _order: A) -> Tensor<S::Output, T>
    where
        S: Transpose<A>,
    {
        Tensor::unchecked(self.array.transpose(&Self::dimensions::<A>()[..]))
    }

    /// Gives an axis another name. It keeps its place and its sharding, and no work is done.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Seq, Dim);
    /// let x = Tensor::ones((Seq.of(4), Dim.of(2)));
    /// let gram: Tensor<(Seq, Prime<Seq>)> = x.dot(&x.rename(Seq, Prime(Seq)), Dim);
    /// assert_eq!(gram.to_string(), "[Seq: 4, Seq': 4]");
    /// ```
    pub fn rename<A: Axis, N: Name>(&self, _axis: A, _name: N) -> Tensor<S::Output, T>
    where
        S: Rename<A, N>,
    {
        Tensor::unchecked(self.array.clone())
    }
}
