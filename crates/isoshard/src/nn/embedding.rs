//! A table of vectors, looked up by number.

use std::borrow::Borrow;

use super::Init;
use crate::shape::{Distinct, Dot, Join, Joined, Take, Taken};
use crate::{Axis, Float, Integer, IntoLayout, Key, Tensor, Tree};

/// A vector along the axes `E` for each index of the axis `V`.
#[derive(Clone, Debug, Tree)]
pub struct Embedding<V: Axis + Join<E>, E: Distinct, T: Float = f32> {
    /// The vectors.
    pub table: Tensor<Joined<V, E>, T>,
}

impl<V: Axis + Join<E, Output: Distinct>, E: Distinct> Embedding<V, E> {
    /// A table of normal vectors whose mean squared length is 1.
    ///
    /// # Panics
    ///
    /// Where [`Layout::join`](crate::Layout::join) and [`Init::sample`] do.
    #[track_caller]
    pub fn new(
        key: impl Borrow<Key>,
        vocabulary: impl IntoLayout<Axes = V>,
        features: impl IntoLayout<Axes = E>,
    ) -> Self {
        let (vocabulary, features) = (vocabulary.into_layout(), features.into_layout());
        let init = Init::Normal(1.0 / (features.len() as f64).sqrt());
        Embedding { table: init.sample(key, vocabulary.join(&features), (1, features.len())) }
    }
}

impl<V: Axis + Join<E>, E: Distinct, T: Float> Embedding<V, E, T> {
    /// The vector of each of `tokens`: their axes, then `E`. One out of range poisons the result.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn apply<S, N: Integer>(
        &self,
        tokens: &Tensor<S, N>,
    ) -> Tensor<Taken<Joined<V, E>, V, S>, T>
    where
        Joined<V, E>: Take<V, S>,
    {
        self.table.take(V::default(), tokens)
    }

    /// The product of `x` with each vector, for a model whose output shares the table.
    ///
    /// # Panics
    ///
    /// As [`apply`](Embedding::apply).
    #[track_caller]
    pub fn logits<S: Dot<Joined<V, E>, E>>(&self, x: &Tensor<S, T>) -> Tensor<S::Output, T> {
        x.dot(&self.table, E::default())
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> Embedding<V, E, U> {
        Embedding { table: self.table.cast() }
    }
}
