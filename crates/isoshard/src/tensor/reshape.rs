//! Merging, dividing, adding and dropping axes, and reordering or repeating what lies along one.

use isoshard_core::internal;

use super::operand::positions;
use super::{IntoLayout, Tensor};
use crate::shape::{Axes, Broadcast, Distinct, Flatten, Join, Joined, Select, Sizes};
use crate::shape::{Swap, Unflatten, Without};
use crate::{Axis, Name};

impl<S: Axes, T> Tensor<S, T> {
    /// Merges `axes` into one, which takes the place and the sharding of the first. That varies
    /// slowest, and only it can be sharded. Nothing moves if its shards are even.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed, Head, Dim);
    /// # mesh_axes!(X);
    /// let x = Tensor::zeros((Batch.of(2), Embed.of(16))).shard(&Mesh::new(X.of(2))?, Embed.over(X));
    /// let heads = x.unflatten(Embed, (Head.of(4), Dim.of(4)));
    /// assert_eq!(heads.to_string(), "[Batch: 2, Head@X: 4, Dim: 4]");
    /// assert_eq!(heads.flatten((Head, Dim), Embed).to_string(), "[Batch: 2, Embed@X: 16]");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatten<A: Axes, N: Name>(&self, _axes: A, _name: N) -> Tensor<S::Output, T>
    where
        S: Flatten<A, N>,
    {
        let merged = Self::dimensions::<A>();
        let others = || (0..S::INFO.len()).filter(|dimension| !merged.contains(dimension));
        let first = others().filter(|&dimension| dimension < merged[0]).count();
        let mut order: Vec<_> = others().collect();
        order.splice(first..first, merged.iter().copied());
        let array = if order.is_sorted() { &self.array } else { &self.array.transpose(&order[..]) };
        Tensor::unchecked(array.flatten(first, first + merged.len() - 1))
    }

    /// Divides `axis` into axes of the given `sizes`. The first varies slowest, and takes its sharding.
    ///
    /// # Panics
    ///
    /// If the product of `sizes` is not the size of `axis`.
    #[track_caller]
    pub fn unflatten<A: Axis, Z: Sizes>(&self, _axis: A, sizes: Z) -> Tensor<S::Output, T>
    where
        S: Unflatten<A, Z::Axes>,
    {
        let (dimension, sizes) = (Self::dimension::<A>(), sizes.into_sizes());
        let product = sizes.iter().try_fold(1, |product, &size| usize::checked_mul(product, size));
        assert!(
            product == Some(self.array.shape()[dimension]),
            "unflatten: the sizes {sizes:?} do not multiply to that of `{}`: {self}",
            S::INFO[dimension].name
        );
        Tensor::unchecked(self.array.unflatten(dimension, &sizes))
    }

    /// Exchanges the places of two axes. Each keeps its sharding.
    pub fn swap_axes<A: Axis, B: Axis>(&self, _first: A, _second: B) -> Tensor<S::Output, T>
    where
        S: Swap<A, B>,
    {
        Tensor::unchecked(self.array.swap_axes(Self::dimension::<A>(), Self::dimension::<B>()))
    }

    /// Adds a first axis, of size 1.
    pub fn prepend_axis<N: Name + Join<S>>(&self, _name: N) -> Tensor<Joined<N, S>, T> {
        Tensor::unchecked(self.array.expand_dims(0))
    }

    /// Adds a last axis, of size 1.
    pub fn append_axis<N: Name>(&self, _name: N) -> Tensor<Joined<S, N>, T>
    where
        S: Join<N>,
    {
        Tensor::unchecked(self.array.expand_dims(-1))
    }

    /// Drops one axis or a tuple of axes.
    ///
    /// # Panics
    ///
    /// If the size of one is not 1.
    #[track_caller]
    pub fn squeeze<A: Distinct>(&self, _axes: A) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        let dimensions = Self::dimensions::<A>();
        if let Some(&long) = dimensions.iter().find(|&&each| self.array.shape()[each] != 1) {
            panic!("squeeze: `{}` does not have size 1: {self}", S::INFO[long].name);
        }
        Tensor::unchecked(self.array.squeeze(&dimensions[..]))
    }

    /// Repeats the tensor along the axes of `layout` that it lacks. Each device makes only its shard.
    ///
    /// # Panics
    ///
    /// If it and the layout are [operands that do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn broadcast_to<R>(&self, layout: impl IntoLayout<Axes = R>) -> Tensor<R, T>
    where
        R: Broadcast<S, Output = R>,
    {
        let layout = layout.into_layout();
        self.operand().assert_meets(&layout.operand(), "broadcast_to");
        let along = positions(S::INFO, R::INFO);
        Tensor::unchecked(internal::spread(&self.array, &along, &layout.sizes, &layout.sharding))
    }

    /// Reverses the order of the elements along one axis or a tuple of axes.
    pub fn flip<A: Distinct>(&self, _axes: A) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.flip(&Self::dimensions::<A>()[..]))
    }

    /// Moves each element `shift` places up along `axis`. Those that leave at one end enter at the
    /// other.
    pub fn roll<A: Axis>(&self, _axis: A, shift: isize) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.roll(Self::dimension::<A>(), shift))
    }

    /// Repeats all of `axis`, `count` times over: `[a, b]` becomes `[a, b, a, b]`.
    ///
    /// # Panics
    ///
    /// If the result has more than 2^56 elements.
    #[track_caller]
    pub fn tile<A: Axis>(&self, _axis: A, count: usize) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.tile(Self::dimension::<A>(), count))
    }

    /// Repeats each index of `axis`, `count` times over: `[a, b]` becomes `[a, a, b, b]`.
    ///
    /// # Panics
    ///
    /// As [`Tensor::tile`].
    #[track_caller]
    pub fn repeat<A: Axis>(&self, _axis: A, count: usize) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.repeat(Self::dimension::<A>(), count))
    }
}
