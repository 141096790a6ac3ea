//! The affine layer.

use std::borrow::Borrow;

use super::Init;
use crate::shape::{Distinct, Dot, Has, Join, Joined};
use crate::{Float, IntoLayout, Key, Tensor, Tree};

/// An affine map from the axes `I` to the axes `O`, each one axis or a tuple.
#[derive(Clone, Debug, Tree)]
pub struct Linear<I: Join<O>, O: Distinct, T: Float = f32> {
    /// The factor of each input in each output.
    pub weight: Tensor<Joined<I, O>, T>,
    /// What is added to the finished product.
    pub bias: Option<Tensor<O, T>>,
}

impl<I: Join<O, Output: Distinct>, O: Distinct> Linear<I, O> {
    /// A layer with [`Init::LecunNormal`] weights, and a bias of zeros.
    ///
    /// # Panics
    ///
    /// Where [`Layout::join`](crate::Layout::join) and [`Init::sample`] do.
    #[track_caller]
    pub fn new(
        key: impl Borrow<Key>,
        inputs: impl IntoLayout<Axes = I>,
        outputs: impl IntoLayout<Axes = O>,
    ) -> Self {
        Self::with_init(key, inputs, outputs, Init::LecunNormal)
    }

    /// Like [`new`](Linear::new), with weights from `init`.
    #[track_caller]
    pub fn with_init(
        key: impl Borrow<Key>,
        inputs: impl IntoLayout<Axes = I>,
        outputs: impl IntoLayout<Axes = O>,
        init: Init,
    ) -> Self {
        let (inputs, outputs) = (inputs.into_layout(), outputs.into_layout());
        let weight = init.sample(key, inputs.join(&outputs), (inputs.len(), outputs.len()));
        Linear { weight, bias: Some(Tensor::zeros(outputs)) }
    }
}

impl<I: Join<O>, O: Distinct, T: Float> Linear<I, O, T> {
    /// The other axes of `x`, then `O`. If `I` is sharded, this is an all-reduce.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn apply<S>(&self, x: &Tensor<S, T>) -> Tensor<S::Output, T>
    where
        S: Dot<Joined<I, O>, I, Output: Has<O>>,
    {
        let product = x.dot(&self.weight, I::default());
        match &self.bias {
            Some(bias) => product + bias,
            None => product,
        }
    }

    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Linear { bias: None, ..self }
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> Linear<I, O, U> {
        Linear { weight: self.weight.cast(), bias: self.bias.as_ref().map(Tensor::cast) }
    }
}
