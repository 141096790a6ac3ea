//! Diagonals, triangles and bands, along any two axes.

use std::ops::RangeBounds;

use super::Tensor;
use super::operand::positions;
use crate::mesh::sharding_along;
use crate::shape::{Axes, Distinct, Select, Without};
use crate::{Axis, Element, Number, Prime};

impl<S: Axes, T: Element> Tensor<S, T> {
    /// Keeps the elements whose index along `columns` is at most that along `rows`, and puts `fill`
    /// in place of the others. Nothing moves, and no mask is stored.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Seq, Key);
    /// let scores = Tensor::from_vec((Seq.of(2), Key.of(2)), vec![1, 2, 3, 4])?;
    /// assert_eq!(scores.tril(Seq, Key, -9).to_vec()?, [1, -9, 3, 4]);
    /// assert_eq!(scores.diagonal(Seq, Key).diag().to_vec()?, [1, 0, 0, 4]);
    /// assert_eq!(scores.trace(Seq, Key).item()?, 5);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tril<R: Axis, C: Axis>(&self, rows: R, columns: C, fill: T) -> Self
    where
        S: Select<(R, C)>,
        (R, C): Distinct,
    {
        self.band(rows, columns, ..=0, fill)
    }

    /// As [`tril`](Tensor::tril), but keeps those whose column is at least their row.
    pub fn triu<R: Axis, C: Axis>(&self, rows: R, columns: C, fill: T) -> Self
    where
        S: Select<(R, C)>,
        (R, C): Distinct,
    {
        self.band(rows, columns, 0.., fill)
    }

    /// As [`tril`](Tensor::tril), but keeps those whose column minus their row is in `offsets`.
    pub fn band<R: Axis, C: Axis>(
        &self,
        _rows: R,
        _columns: C,
        offsets: impl RangeBounds<i64>,
        fill: T,
    ) -> Self
    where
        S: Select<(R, C)>,
        (R, C): Distinct,
    {
        let (rows, columns) = (Self::dimension::<R>(), Self::dimension::<C>());
        Tensor::unchecked(self.array.band(rows, columns, offsets, fill))
    }

    /// The elements whose indices along `rows` and `columns` are equal, along `rows`.
    pub fn diagonal<R: Axis, C: Axis>(&self, _rows: R, _columns: C) -> Tensor<Without<S, C>, T>
    where
        S: Select<R> + Select<C>,
        (R, C): Distinct,
    {
        let (rows, columns) = (Self::dimension::<R>(), Self::dimension::<C>());
        let mut order: Vec<_> = (0..S::INFO.len() - 2).collect();
        order.insert(rows - usize::from(columns < rows), order.len());
        let diagonal = self.array.diagonal(rows, columns).transpose(&order[..]);
        // An array's diagonal may be split as its columns were.
        let kept = positions(Without::<S, C>::INFO, S::INFO);
        let sharding = sharding_along(self.sharding(), &kept);
        Tensor::unchecked(diagonal.device_put(&sharding).expect("the ranks are equal"))
    }

    /// The [`sum`](Tensor::sum) along the [`diagonal`](Tensor::diagonal).
    pub fn trace<R: Axis, C: Axis>(&self, _rows: R, _columns: C) -> Tensor<Without<S, (R, C)>, T>
    where
        S: Select<(R, C)>,
        (R, C): Distinct,
        T: Number,
    {
        Tensor::unchecked(self.array.trace(Self::dimension::<R>(), Self::dimension::<C>()))
    }
}

impl<A: Axis, T: Element> Tensor<A, T> {
    /// The square matrix with this vector on its diagonal, and zeros elsewhere.
    pub fn diag(&self) -> Tensor<(A, Prime<A::Name>), T> {
        Tensor::unchecked(self.array.diag())
    }
}
