//! Contraction along named axes.

use isoshard_core::internal;

use super::Tensor;
use super::operand::{Operand, positions};
use crate::shape::info::{ShapeInfo, share_a_mesh_axis};
use crate::shape::{Axes, Distinct, Dot, Join, Joined};
use crate::{Array, DType, Number};

impl<S: Axes, T: Number> Tensor<S, T> {
    /// Multiplies by `other` and sums over `axes`: one axis, a tuple, or `()` for none.
    ///
    /// Other axes that both tensors have are batch axes. The result has what is left of this
    /// tensor's axes, then those that only `other` has. Several contracted axes nest in the order
    /// that this tensor has them, so the order of `axes` changes no bit, and nor does the sharding.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed, Hidden);
    /// let x = Tensor::ones((Batch.of(2), Embed.of(3)));
    /// let weight = Tensor::ones((Hidden.of(5), Embed.of(3)));
    /// let y: Tensor<(Batch, Hidden)> = x.dot(&weight, Embed);
    /// let squared_norms: Tensor<Batch> = y.dot(&y, Hidden);
    /// assert_eq!(squared_norms.to_vec()?, [45.0, 45.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// A result that would use a mesh axis twice is an error of `cargo build`, but not of
    /// `cargo check`: to find it sooner, generic code would need a bound for each pair of axes.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn dot<R, A: Distinct>(&self, other: &Tensor<R, T>, _axes: A) -> Tensor<S::Output, T>
    where
        S: Dot<R, A>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        self.contracted::<T, R, A>(other)
    }

    /// [`dot`](Tensor::dot) of both tensors cast to `U`. With `f32`, that is a product of 16-bit
    /// floats before it is rounded, and neither is copied.
    ///
    /// # Panics
    ///
    /// As [`dot`](Tensor::dot).
    #[track_caller]
    pub fn dot_as<U: Number, R, A: Distinct>(
        &self,
        other: &Tensor<R, T>,
        _axes: A,
    ) -> Tensor<S::Output, U>
    where
        S: Dot<R, A>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        self.contracted::<U, R, A>(other)
    }

    /// Each caller checks the mesh axes itself, so that the compiler points at the user's line.
    #[track_caller]
    fn contracted<U: Number, R, A>(&self, other: &Tensor<R, T>) -> Tensor<S::Output, U>
    where
        S: Dot<R, A>,
    {
        let (a, b) = (&self.array, &other.array);
        Tensor::unchecked(dot(a, S::INFO, b, S::RIGHT, S::Output::INFO, U::DTYPE))
    }

    /// The product of each element with each of `other`, which has none of this tensor's axes.
    ///
    /// # Panics
    ///
    /// As [`dot`](Tensor::dot).
    #[track_caller]
    pub fn outer<R: Axes>(&self, other: &Tensor<R, T>) -> Tensor<Joined<S, R>, T>
    where
        S: Join<R>,
    {
        const { assert!(!share_a_mesh_axis(S::Output::INFO), "the result uses a mesh axis twice") };
        self.operand().assert_meets(&other.operand(), "outer");
        Tensor::unchecked(self.array.outer(&other.array))
    }
}

#[track_caller]
fn dot(
    a: &Array,
    a_axes: ShapeInfo,
    b: &Array,
    b_axes: ShapeInfo,
    result: ShapeInfo,
    dtype: DType,
) -> Array {
    Operand::new(a_axes, a).assert_meets(&Operand::new(b_axes, b), "dot");
    // Contracted indices nest in ascending order, so they are numbered in the order of `a`.
    let contracted = a_axes.iter().filter(|axis| axis.position_in(result).is_none());
    let indices: Vec<_> = result.iter().chain(contracted).copied().collect();
    let (a_axes, b_axes) = (positions(a_axes, &indices), positions(b_axes, &indices));
    internal::dot_as((a, &a_axes), (b, &b_axes), result.len(), dtype)
}
