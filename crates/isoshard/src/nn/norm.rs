//! Layers that bring their input to unit size.

use crate::shape::{Distinct, Has};
use crate::{Float, IntoLayout, Tensor, Tree};

/// [`Tensor::layer_norm`] along the axes `A`, with its weights.
#[derive(Clone, Debug, Tree)]
pub struct LayerNorm<A: Distinct, T: Float = f32> {
    /// What the normalised input is multiplied by.
    pub gain: Tensor<A, T>,
    /// What is then added.
    pub bias: Tensor<A, T>,
    /// What is added to the variance.
    pub epsilon: f64,
}

impl<A: Distinct> LayerNorm<A> {
    /// A gain of ones, a bias of zeros, and an epsilon of 1e-5.
    #[track_caller]
    pub fn new(layout: impl IntoLayout<Axes = A>) -> Self {
        let gain = Tensor::ones(layout);
        LayerNorm { bias: gain.zeros_like(), gain, epsilon: 1e-5 }
    }
}

impl<A: Distinct, T: Float> LayerNorm<A, T> {
    /// Normalises `x`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn apply<S: Has<A>>(&self, x: &Tensor<S, T>) -> Tensor<S, T> {
        x.layer_norm(A::default(), &self.gain, &self.bias, self.epsilon)
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> LayerNorm<A, U> {
        LayerNorm { gain: self.gain.cast(), bias: self.bias.cast(), epsilon: self.epsilon }
    }
}

/// [`Tensor::rms_norm`] along the axes `A`, with its weights.
#[derive(Clone, Debug, Tree)]
pub struct RmsNorm<A: Distinct, T: Float = f32> {
    /// What the normalised input is multiplied by.
    pub gain: Tensor<A, T>,
    /// What is added to the mean square.
    pub epsilon: f64,
}

impl<A: Distinct> RmsNorm<A> {
    /// A gain of ones, and an epsilon of 1e-6.
    #[track_caller]
    pub fn new(layout: impl IntoLayout<Axes = A>) -> Self {
        RmsNorm { gain: Tensor::ones(layout), epsilon: 1e-6 }
    }
}

impl<A: Distinct, T: Float> RmsNorm<A, T> {
    /// Normalises `x`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn apply<S: Has<A>>(&self, x: &Tensor<S, T>) -> Tensor<S, T> {
        x.rms_norm(A::default(), &self.gain, self.epsilon)
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> RmsNorm<A, U> {
        RmsNorm { gain: self.gain.cast(), epsilon: self.epsilon }
    }
}
