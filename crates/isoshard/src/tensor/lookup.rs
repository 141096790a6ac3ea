//! Lookups and scatters by tensors of indices, and slices at offsets that are tensors.

use isoshard_core::internal::{Indexed, or_panic};

use super::Tensor;
use super::operand::{Operand, positions};
use crate::shape::info::{ShapeInfo, share_a_mesh_axis};
use crate::shape::{Agree, Axes, Join, Joined, Select, Size, Take, Taken, Without};
use crate::{Array, Axis, Element, Integer, Name, Number};

impl<S: Axes, T: Element> Tensor<S, T> {
    /// The elements that `indices` name along `axis`. Other axes that both tensors have are batch axes,
    /// and those that only `indices` has take the place of `axis`. So this is NumPy's `take`, its
    /// `take_along_axis`, and all between.
    ///
    /// An index that is negative or too large poisons the result with an error of the kind
    /// [`Index`](crate::ErrorKind::Index), which is the same on any layout. This tensor is never
    /// gathered: if `axis` is sharded, each device contributes the rows that it owns.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Vocab, Embed, Seq);
    /// let table = Tensor::from_vec((Vocab.of(3), Embed.of(2)), vec![0.0, 0.5, 1.0, 1.5, 2.0, 2.5])?;
    /// let tokens = Tensor::from_vec(Seq.of(2), vec![2_u32, 1])?;
    /// let rows: Tensor<(Seq, Embed)> = table.take(Vocab, &tokens);
    /// assert_eq!(rows.to_vec()?, [2.0, 2.5, 1.0, 1.5]);
    ///
    /// let one_of_each: Tensor<Seq> = rows.take(Embed, &Tensor::from_vec(Seq.of(2), vec![1, 0])?);
    /// assert_eq!(one_of_each.to_vec()?, [2.5, 1.0]);
    /// let sums = table.scatter_add(Vocab, &tokens, &rows);
    /// assert_eq!(sums.to_vec()?, [0.0, 0.5, 2.0, 3.0, 4.0, 5.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `axis` is empty and there are indices, or if the
    /// [operands do not fit](Tensor#operands-that-do-not-fit) along the other axes.
    #[track_caller]
    pub fn take<A, I, N: Integer>(&self, _axis: A, indices: &Tensor<I, N>) -> Tensor<S::Output, T>
    where
        S: Take<A, I>,
    {
        Tensor::unchecked(or_panic(self.indexed("take", indices).take()))
    }

    /// The elements at a list of indices along `axis`, which is not sharded in the result.
    ///
    /// # Panics
    ///
    /// If `axis` is empty and the list is not.
    #[track_caller]
    pub fn take_list<A: Axis>(&self, _axis: A, indices: &[usize]) -> Tensor<S::Output, T>
    where
        S: Take<A, A::Name>,
    {
        Tensor::unchecked(self.array.take_list(Self::dimension::<A>(), indices))
    }

    /// This tensor, with `sources` stored where [`take`](Tensor::take) would read. Of several for one
    /// element, the last in row-major order wins.
    ///
    /// # Panics
    ///
    /// As [`Tensor::take`], and if `sources` does not fit the others.
    #[track_caller]
    pub fn scatter<A, I, N: Integer>(
        &self,
        _axis: A,
        indices: &Tensor<I, N>,
        sources: &Tensor<Taken<S, A, I>, T>,
    ) -> Self
    where
        S: Take<A, I>,
    {
        self.assert_takes("scatter", indices, sources);
        Tensor::unchecked(or_panic(self.indexed("scatter", indices).set(&sources.array)))
    }

    /// This tensor, with `sources` added where [`take`](Tensor::take) would read. Those for one element
    /// are first summed as [`sum`](Tensor::sum) would sum all positions, with zeros for the others.
    /// Elements that receive nothing keep their bits.
    ///
    /// # Panics
    ///
    /// As [`Tensor::scatter`].
    #[track_caller]
    pub fn scatter_add<A, I, N: Integer>(
        &self,
        _axis: A,
        indices: &Tensor<I, N>,
        sources: &Tensor<Taken<S, A, I>, T>,
    ) -> Self
    where
        S: Take<A, I>,
        T: Number,
    {
        self.assert_takes("scatter_add", indices, sources);
        Tensor::unchecked(or_panic(self.indexed("scatter_add", indices).add(&sources.array)))
    }

    /// The `len` elements from `offset` along `axis`, which is not sharded in the result. The offset may
    /// have any of the other axes, to give each row its own.
    ///
    /// The offset is data, so a function that is traced once serves every offset. A slice that does not
    /// fit poisons the result, as in [`take`](Tensor::take).
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Seq);
    /// let at = Tensor::full((), 1_u32);
    /// let cache = Tensor::zeros(Seq.of(4)).update_slice_at(Seq, &at, &Tensor::ones(Seq.of(2)));
    /// assert_eq!(cache.slice_at(Seq, &at, 3).to_vec()?, [1.0, 1.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If `len` exceeds the axis, or the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn slice_at<A: Axis, O: Axes, N: Integer>(
        &self,
        _axis: A,
        offset: &Tensor<O, N>,
        len: usize,
    ) -> Tensor<Taken<S, A, A::Name>, T>
    where
        S: Take<A, A::Name> + Select<A>,
        Without<S, A>: Select<O> + Agree<O>,
    {
        Tensor::unchecked(or_panic(self.slices::<A, _, _>("slice_at", offset, len).take()))
    }

    /// This tensor, with `update` in place of the [slice at](Tensor::slice_at) `offset` that has its
    /// size. Under `jit`, a tensor that is not used again is changed where it lies.
    ///
    /// # Panics
    ///
    /// As [`Tensor::slice_at`].
    #[track_caller]
    pub fn update_slice_at<A: Axis, O: Axes, N: Integer>(
        &self,
        _axis: A,
        offset: &Tensor<O, N>,
        update: &Tensor<Taken<S, A, A::Name>, T>,
    ) -> Self
    where
        S: Take<A, A::Name> + Select<A>,
        Without<S, A>: Select<O> + Agree<O>,
    {
        let (name, dimension) = ("update_slice_at", Self::dimension::<A>());
        assert_meets(name, (self.operand(), dimension), update.operand());
        let slices = self.slices::<A, _, _>(name, offset, update.array.shape()[dimension]);
        Tensor::unchecked(or_panic(slices.set(&update.array)))
    }

    #[track_caller]
    fn indexed<A, I, N>(&self, name: &'static str, indices: &Tensor<I, N>) -> Indexed<'_>
    where
        S: Take<A, I>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        indexed(name, (&self.array, S::INFO), S::AXIS, (&indices.array, S::INDICES))
    }

    #[track_caller]
    fn assert_takes<A, I, N>(
        &self,
        name: &str,
        indices: &Tensor<I, N>,
        sources: &Tensor<S::Output, T>,
    ) where
        S: Take<A, I>,
    {
        assert_meets(name, (self.operand(), positions(S::AXIS, S::INFO)[0]), sources.operand());
        Operand::new(S::INDICES, &indices.array).assert_meets(&sources.operand(), name);
    }

    #[track_caller]
    fn slices<A: Axis, O: Axes, N>(
        &self,
        name: &'static str,
        offset: &Tensor<O, N>,
        len: usize,
    ) -> Indexed<'_> {
        let dimension = Self::dimension::<A>();
        assert_meets(name, (self.operand(), dimension), offset.operand());
        let (axis, size) = (S::INFO[dimension].name, self.array.shape()[dimension]);
        assert!(len <= size, "{name}: a slice of length {len} exceeds `{axis}`: {self}");
        let (table, lanes) = ((&self.array, dimension), Self::dimensions::<O>());
        or_panic(Indexed::slices(name, table, (&offset.array, len), &lanes))
    }
}

impl<S: Axes, N: Integer> Tensor<S, N> {
    /// These indices along a new last axis, which has one at the index and zero elsewhere. An index out
    /// of range poisons the result, as in [`take`](Tensor::take).
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Class);
    /// let hot: Tensor<(Batch, Class)> = Tensor::from_vec(Batch.of(2), vec![2, 0])?.one_hot(Class.of(3));
    /// assert_eq!(hot.to_vec()?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn one_hot<T: Element, C: Name>(&self, classes: Size<C>) -> Tensor<Joined<S, C>, T>
    where
        S: Join<C>,
    {
        Tensor::unchecked(self.array.one_hot(classes.1, T::DTYPE))
    }
}

#[track_caller]
fn indexed<'a>(
    name: &'static str,
    (table, axes): (&'a Array, ShapeInfo),
    axis: ShapeInfo,
    (indices, own): (&Array, ShapeInfo),
) -> Indexed<'a> {
    let dimension = positions(axis, axes)[0];
    assert_meets(name, (Operand::new(axes, table), dimension), Operand::new(own, indices));
    let lanes = own.iter().map(|axis| axis.position_in(axes).filter(|&lane| lane != dimension));
    or_panic(Indexed::new(name, (table, dimension), indices, &lanes.collect::<Vec<_>>()))
}

/// Panics unless `other` can meet `table` along all dimensions but the one that is looked up.
#[track_caller]
fn assert_meets(name: &str, (table, dimension): (Operand, usize), other: Operand) {
    if let Some(conflict) = table.conflict_without(Some(dimension), &other) {
        panic!("{name}: {conflict}");
    }
}
