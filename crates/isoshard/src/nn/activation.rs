//! Layers without weights, for models that choose them at run time.

use crate::{Float, Key, Tensor, Tree};

/// One of the activation methods of [`Tensor`], as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Tree)]
#[non_exhaustive]
pub enum Activation {
    /// [`Tensor::relu`].
    Relu,
    /// [`Tensor::gelu`].
    Gelu,
    /// [`Tensor::gelu_erf`].
    GeluErf,
    /// [`Tensor::silu`].
    Silu,
    /// [`Tensor::softplus`].
    Softplus,
    /// [`Tensor::sigmoid`].
    Sigmoid,
    /// [`Tensor::tanh`].
    Tanh,
}

impl Activation {
    /// The function of each element.
    pub fn apply<S, T: Float>(self, x: &Tensor<S, T>) -> Tensor<S, T> {
        match self {
            Activation::Relu => x.relu(),
            Activation::Gelu => x.gelu(),
            Activation::GeluErf => x.gelu_erf(),
            Activation::Silu => x.silu(),
            Activation::Softplus => x.softplus(),
            Activation::Sigmoid => x.sigmoid(),
            Activation::Tanh => x.tanh(),
        }
    }
}

/// [`Tensor::dropout`] while training, and nothing otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Tree)]
pub struct Dropout {
    /// The probability that an element is dropped.
    pub rate: f64,
}

impl Dropout {
    /// Drops elements of `x` if there is a `key`.
    ///
    /// # Panics
    ///
    /// As [`Tensor::dropout`].
    #[track_caller]
    pub fn apply<S, T: Float>(&self, x: &Tensor<S, T>, key: Option<&Key>) -> Tensor<S, T> {
        match key {
            Some(key) => x.dropout(key, self.rate),
            None => x.clone(),
        }
    }
}
