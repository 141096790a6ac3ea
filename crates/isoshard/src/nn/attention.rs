//! Self-attention with its projections.

use std::borrow::Borrow;

use super::Linear;
use crate::shape::{Distinct, Dot, Has, Join, Joined, Select};
use crate::{Axis, Float, IntoLayout, Key, Tensor, Tree};

/// [`Tensor::causal_attention`] of a sequence to itself, between projections from and to the axis
/// `E`. The axis `H` counts the heads, and `D` the features of each.
///
/// With `H` sharded, each device attends with its own heads, and only `output` communicates. To
/// decode with a cache, apply the four projections yourself.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct CausalAttention<E, H, D, T: Float = f32>
where
    E: Axis + Join<(H, D)>,
    H: Axis,
    D: Axis,
    (H, D): Join<E>,
    E: Distinct,
{
    /// Gives the queries.
    pub query: Linear<E, (H, D), T>,
    /// Gives the keys.
    pub key: Linear<E, (H, D), T>,
    /// Gives the values.
    pub value: Linear<E, (H, D), T>,
    /// Combines the heads.
    pub output: Linear<(H, D), E, T>,
}

impl<E: Axis, H: Axis, D: Axis> CausalAttention<E, H, D>
where
    E: Join<(H, D), Output: Distinct>,
    (H, D): Join<E, Output: Distinct>,
{
    /// A layer of four [new](Linear::new) projections, which panics as they do.
    #[track_caller]
    pub fn new(
        key: impl Borrow<Key>,
        embedding: impl IntoLayout<Axes = E>,
        heads: impl IntoLayout<Axes = (H, D)>,
    ) -> Self {
        let (keys, embedding, heads) =
            (key.borrow().split(4), embedding.into_layout(), heads.into_layout());
        CausalAttention {
            query: Linear::new(&keys[0], &embedding, &heads),
            key: Linear::new(&keys[1], &embedding, &heads),
            value: Linear::new(&keys[2], &embedding, &heads),
            output: Linear::new(&keys[3], &heads, &embedding),
        }
    }
}

impl<E: Axis, H: Axis, D: Axis, T: Float> CausalAttention<E, H, D, T>
where
    E: Join<(H, D)>,
    (H, D): Join<E>,
{
    /// Attends along the axis `positions`. The result has the other axes of `x`, then `E`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn apply<S, P: Axis, Heads, Output>(
        &self,
        x: &Tensor<S, T>,
        positions: P,
    ) -> Tensor<Output, T>
    where
        S: Dot<Joined<E, (H, D)>, E, Output = Heads>,
        Heads: Has<(H, D)> + Select<(P, D)> + Dot<Joined<(H, D), E>, (H, D), Output = Output>,
        Output: Has<E>,
        (P, D): Distinct,
    {
        let (queries, keys, values) = (self.query.apply(x), self.key.apply(x), self.value.apply(x));
        self.output.apply(&queries.causal_attention(&keys, &values, (positions, D::default())))
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> CausalAttention<E, H, D, U> {
        CausalAttention {
            query: self.query.cast(),
            key: self.key.cast(),
            value: self.value.cast(),
            output: self.output.cast(),
        }
    }
}
