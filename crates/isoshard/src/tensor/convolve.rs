//! Convolution and pooling along named axes.

use isoshard_core::internal::{self, Roles};

use super::Tensor;
use super::operand::{Operand, positions};
use crate::mesh::sharding_along;
use crate::shape::info::{AxisInfo, ShapeInfo, share_a_mesh_axis};
use crate::shape::{Axes, Conv, Distinct, Select, Sizes};
use crate::{Array, Element, Float, Number, Sliding};

impl<S: Axes, T: Number> Tensor<S, T> {
    /// Slides `kernel` along the axes `along`, and sums the products over each window and over
    /// `channels`. The kernel is not reversed, as in neural networks.
    ///
    /// The kernel's window has the names of `along`, unsharded. Its other axes meet this tensor's as in
    /// [`dot`](Tensor::dot), which also tells the shape of the result: one that both have is a group of
    /// its own, so `channels` is `()` for a depthwise convolution. Lists in `sliding` follow the order of
    /// `along`. Along a sharded axis, devices exchange only halos.
    ///
    /// ```
    /// # use isoshard::{Padding, Sliding, prelude::*};
    /// # axes!(Batch, Height, Width, Colour, Feature);
    /// let images = Tensor::ones((Batch.of(2), Height.of(8), Width.of(8), Colour.of(3)));
    /// let kernel = Tensor::ones((Height.of(3), Width.of(3), Colour.of(3), Feature.of(5)));
    /// let same = Sliding::new().padding(Padding::Same);
    /// let features = images.conv(&kernel, Colour, (Height, Width), &same);
    /// let pooled = features.max_pool((Height.of(2), Width.of(2)), &Sliding::new());
    /// assert_eq!(pooled.to_string(), "[Batch: 2, Height: 4, Width: 4, Feature: 5]");
    /// assert_eq!(pooled.min_all().item()?, 27.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If, but for the window, the [operands do not fit](Tensor#operands-that-do-not-fit), or `sliding`
    /// does not fit them.
    #[track_caller]
    pub fn conv<R, C, A>(
        &self,
        kernel: &Tensor<R, T>,
        _channels: C,
        _along: A,
        sliding: &Sliding,
    ) -> Tensor<S::Output, T>
    where
        S: Conv<R, C, A>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        let axes = (S::INFO, S::ROLES, S::Output::INFO);
        Tensor::unchecked(conv(&self.array, &kernel.array, axes, sliding, false))
    }

    /// The transpose of the [`conv`](Tensor::conv) with this kernel and `sliding` that gives `channels`.
    /// Sizes grow as in [`Array::conv_transpose`].
    ///
    /// # Panics
    ///
    /// As [`Tensor::conv`].
    #[track_caller]
    pub fn conv_transpose<R, C, A>(
        &self,
        kernel: &Tensor<R, T>,
        _channels: C,
        _along: A,
        sliding: &Sliding,
    ) -> Tensor<S::Output, T>
    where
        S: Conv<R, C, A>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        let axes = (S::INFO, S::ROLES, S::Output::INFO);
        Tensor::unchecked(conv(&self.array, &kernel.array, axes, sliding, true))
    }
}

impl<S: Axes, T: Element> Tensor<S, T> {
    /// The [`max`](Tensor::max) of each `window`, such as `(Height.of(2), Width.of(2))`. Padding is less
    /// than any element.
    ///
    /// # Panics
    ///
    /// If `window` or `sliding` does not fit.
    #[track_caller]
    pub fn max_pool<Z: Sizes<Axes: Distinct>>(&self, window: Z, sliding: &Sliding) -> Self
    where
        S: Select<Z::Axes>,
    {
        self.pool(window, sliding, true)
    }

    /// The [`mean`](Tensor::mean) of each `window`. Padding counts as zeros.
    ///
    /// # Panics
    ///
    /// As [`Tensor::max_pool`].
    #[track_caller]
    pub fn avg_pool<Z: Sizes<Axes: Distinct>>(&self, window: Z, sliding: &Sliding) -> Self
    where
        S: Select<Z::Axes>,
        T: Float,
    {
        self.pool(window, sliding, false)
    }

    #[track_caller]
    fn pool<Z: Sizes<Axes: Axes>>(&self, window: Z, sliding: &Sliding, is_max: bool) -> Self {
        let dimensions = Self::dimensions::<Z::Axes>();
        match internal::pool(&self.array, &dimensions, &window.into_sizes(), sliding, is_max) {
            Ok(array) => Tensor::unchecked(array),
            Err(error) => panic!("{}_pool of {self}: {error}", if is_max { "max" } else { "avg" }),
        }
    }
}

#[track_caller]
fn conv(
    x: &Array,
    kernel: &Array,
    (own, [weights, channels, along], result): (ShapeInfo, [ShapeInfo; 3], ShapeInfo),
    sliding: &Sliding,
    is_transposed: bool,
) -> Array {
    let name = if is_transposed { "conv_transpose" } else { "conv" };
    let (left, right) = (Operand::new(own, x), Operand::new(weights, kernel));
    let outside_window = positions(&those_of(weights, &[], &[along]), weights);
    let axes: Vec<_> = outside_window.iter().map(|&each| weights[each]).collect();
    let sizes: Vec<_> = outside_window.iter().map(|&each| kernel.shape()[each]).collect();
    let sharding = sharding_along(right.sharding, &outside_window);
    left.assert_meets(&Operand { axes: &axes, sizes: &sizes, sharding: &sharding }, name);

    // As in `dot`, what is summed nests in the order of the left operand.
    let (batch, outputs) = (those_of(own, &[], &[weights]), those_of(weights, &[], &[own]));
    let groups = those_of(own, &[weights], &[channels, along]);
    let (channels, spatial) = (those_of(own, &[channels], &[]), those_of(own, &[along], &[]));
    let arranged = |array: &Array, axes: &[AxisInfo], order: &[AxisInfo]| {
        array.transpose(&positions(order, axes)[..])
    };
    let x = arranged(x, own, &[&batch[..], &groups, &channels, &spatial].concat());
    let kernel = arranged(kernel, weights, &[&groups[..], &outputs, &channels, &spatial].concat());
    let order = &positions(&spatial, along);
    let roles = Roles { groups: groups.len(), channels: channels.len(), order, is_transposed };
    match internal::convolve(&x, &kernel, roles, sliding) {
        Ok(array) => arranged(&array, &[batch, groups, outputs, spatial].concat(), result),
        Err(error) => panic!("{name} of {left} with {right}: {error}"),
    }
}

/// Those of `axes` whose names are in all of `within`, and in none of `outside`.
fn those_of(axes: ShapeInfo, within: &[ShapeInfo], outside: &[ShapeInfo]) -> Vec<AxisInfo> {
    let is_wanted = |axis: &&AxisInfo| {
        let has_it = |others: &ShapeInfo| axis.position_in(others).is_some();
        within.iter().all(has_it) && !outside.iter().any(has_it)
    };
    axes.iter().filter(is_wanted).copied().collect()
}
