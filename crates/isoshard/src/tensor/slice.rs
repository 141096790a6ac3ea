//! Taking a tensor apart along an axis, and putting one together. The axis keeps its sharding, and
//! only the elements that change device move.

use std::borrow::Borrow;

use isoshard_core::internal;

use super::Tensor;
use super::operand::Operand;
use crate::shape::{Axes, Join, Joined, Select, Without};
use crate::{Array, Axis, Element, Name, Position, Slice, Subscript};

impl<S: Axes, T> Tensor<S, T> {
    /// The elements in `range` of `axis`. Negative ends count from the end, and a [`Slice`] can have a
    /// step.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Seq);
    /// let x = Tensor::from_vec(Seq.of(4), vec![1, 2, 3, 4])?;
    /// let (head, tail) = (x.slice(Seq, ..1), x.slice(Seq, -2..));
    /// assert_eq!(Tensor::concatenate(&[&tail, &head], Seq).to_vec()?, [3, 4, 1]);
    /// assert_eq!(x.set_slice(Seq, ..2, &tail).to_vec()?, [3, 4, 3, 4]);
    /// assert_eq!(x.at(Seq, -1).item()?, 4);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the range is reversed, or reaches outside the axis.
    #[track_caller]
    pub fn slice<A: Axis>(&self, _axis: A, range: impl Into<Slice>) -> Self
    where
        S: Select<A>,
    {
        let (dimension, range) = (Self::dimension::<A>(), range.into());
        self.count("slice", dimension, range);
        Tensor::unchecked(self.array.slice(dimension, range))
    }

    /// The elements at `index` of `axis`, without that axis. A negative index counts from the end.
    ///
    /// # Panics
    ///
    /// If the index is out of range.
    #[track_caller]
    pub fn at<A: Axis>(&self, _axis: A, index: impl Position) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        let dimension = Self::dimension::<A>();
        self.count("at", dimension, index);
        Tensor::unchecked(self.array.at(dimension, index))
    }

    /// This tensor, with `update` in place of [`slice(axis, range)`](Tensor::slice).
    ///
    /// # Panics
    ///
    /// If that slice and `update` are [operands that do not fit](Tensor#operands-that-do-not-fit), and
    /// as [`Tensor::slice`].
    #[track_caller]
    pub fn set_slice<A: Axis>(&self, _axis: A, range: impl Into<Slice>, update: &Self) -> Self
    where
        S: Select<A>,
    {
        let (dimension, range) = (Self::dimension::<A>(), range.into());
        let mut sizes = self.array.shape().to_vec();
        sizes[dimension] = self.count("set_slice", dimension, range);
        Operand { sizes: &sizes, ..self.operand() }.assert_meets(&update.operand(), "set_slice");
        Tensor::unchecked(self.array.set_slice(dimension, range, &update.array))
    }

    /// This tensor, with `update` in place of [`at(axis, index)`](Tensor::at).
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit), and as [`Tensor::at`].
    #[track_caller]
    pub fn set_at<A: Axis>(
        &self,
        _axis: A,
        index: impl Position,
        update: &Tensor<Without<S, A>, T>,
    ) -> Self
    where
        S: Select<A>,
    {
        let dimension = Self::dimension::<A>();
        self.count("set_at", dimension, index);
        self.operand().assert_meets(&update.operand(), "set_at");
        Tensor::unchecked(self.array.set_at(dimension, index, &update.array))
    }

    /// Puts `value` so many times before and after the elements along `axis`.
    ///
    /// # Panics
    ///
    /// If the result has more than 2^56 elements.
    #[track_caller]
    pub fn pad<A: Axis>(&self, axis: A, (before, after): (usize, usize), value: T) -> Self
    where
        S: Select<A>,
        T: Element,
    {
        self.pad_interior(axis, (before, after, 0), value)
    }

    /// [`pad`](Tensor::pad), with a third width for the gaps between neighbours.
    ///
    /// # Panics
    ///
    /// As [`Tensor::pad`].
    #[track_caller]
    pub fn pad_interior<A: Axis>(&self, _axis: A, widths: (usize, usize, usize), value: T) -> Self
    where
        S: Select<A>,
        T: Element,
    {
        Tensor::unchecked(self.array.pad_interior(Self::dimension::<A>(), widths, value))
    }

    /// Joins `tensors` along `axis`.
    ///
    /// # Panics
    ///
    /// If there is none, or they [do not fit](Tensor#operands-that-do-not-fit) but for that axis's size.
    #[track_caller]
    pub fn concatenate<A: Axis>(tensors: &[impl Borrow<Self>], _axis: A) -> Self
    where
        S: Select<A>,
    {
        let dimension = Self::dimension::<A>();
        let arrays = Self::alike("concatenate", tensors, Some(dimension));
        Tensor::unchecked(Array::concatenate(&arrays, dimension))
    }

    /// Joins `tensors` along a new first axis.
    ///
    /// # Panics
    ///
    /// If there is none, or they [do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn stack<N: Name + Join<S>>(
        tensors: &[impl Borrow<Self>],
        _name: N,
    ) -> Tensor<Joined<N, S>, T> {
        Tensor::unchecked(Array::stack(&Self::alike("stack", tensors, None), 0))
    }

    /// The tensor [`at`](Tensor::at) each index of `axis`.
    pub fn unstack<A: Axis>(&self, _axis: A) -> Vec<Tensor<Without<S, A>, T>>
    where
        S: Select<A>,
    {
        self.array.unstack(Self::dimension::<A>()).into_iter().map(Tensor::unchecked).collect()
    }

    /// Consecutive slices of `axis` with the given `sizes`.
    ///
    /// # Panics
    ///
    /// If they do not add up to its size.
    #[track_caller]
    pub fn split<A: Axis>(&self, _axis: A, sizes: &[usize]) -> Vec<Self>
    where
        S: Select<A>,
    {
        let dimension = Self::dimension::<A>();
        let total = sizes.iter().try_fold(0, |total, &size| usize::checked_add(total, size));
        assert!(
            total == Some(self.array.shape()[dimension]),
            "split: the sizes {sizes:?} do not add up to that of `{}`: {self}",
            S::INFO[dimension].name
        );
        self.array.split(dimension, sizes).into_iter().map(Tensor::unchecked).collect()
    }

    /// `count` consecutive slices of `axis`, of one size.
    ///
    /// # Panics
    ///
    /// If `count` does not divide its size.
    #[track_caller]
    pub fn chunk<A: Axis>(&self, axis: A, count: usize) -> Vec<Self>
    where
        S: Select<A>,
    {
        let (size, name) = (self.size(axis), A::INFO[0].name);
        assert!(
            count > 0 && size.is_multiple_of(count),
            "chunk: `{name}` does not divide into {count} equal pieces: {self}"
        );
        self.split(axis, &vec![size / count; count])
    }

    /// How many indices `subscript` takes. It is refused here, where the message can name the axis.
    #[track_caller]
    fn count(&self, operation: &str, dimension: usize, subscript: impl Subscript) -> usize {
        match internal::count(subscript, self.array.shape()[dimension]) {
            Ok(count) => count,
            Err(it) => panic!("{operation}: `{}` has no {it}: {self}", S::INFO[dimension].name),
        }
    }

    /// The arrays of `tensors`, which must fit each other but for their sizes along `free`.
    #[track_caller]
    fn alike<'a>(
        operation: &str,
        tensors: &'a [impl Borrow<Self>],
        free: Option<usize>,
    ) -> Vec<&'a Array>
    where
        T: 'a,
    {
        let arrays: Vec<_> = tensors.iter().map(|tensor| &tensor.borrow().array).collect();
        let placed = arrays.iter().find(|array| !array.sharding().is_unplaced());
        let Some(model) = placed.or(arrays.first()) else {
            panic!("{operation}: there is no tensor")
        };
        for array in &arrays {
            let mut sizes = model.shape().to_vec();
            free.inspect(|&free| sizes[free] = array.shape()[free]);
            let model = Operand { sizes: &sizes, ..Operand::new(S::INFO, model) };
            model.assert_meets(&Operand::new(S::INFO, array), operation);
        }
        arrays
    }
}
