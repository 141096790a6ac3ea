//! The convolutional layer.

use std::borrow::Borrow;

use super::Init;
use crate::shape::{Conv, Distinct, Has, Join, Joined};
use crate::{Axis, Float, IntoLayout, Key, Sliding, Tensor, Tree};

/// [`Tensor::conv`] from the channels `I` to the channels `O`, along the axes named `W`.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Convolution<I: Axis, O: Axis, W: Join<(I, O)>, T: Float = f32> {
    /// The factor of each input channel in each output channel, at each place of the window.
    pub kernel: Tensor<Joined<W, (I, O)>, T>,
    /// What is added to the finished sum.
    pub bias: Option<Tensor<O, T>>,
    /// The strides, dilations, groups and padding.
    #[tree(constant)]
    pub sliding: Sliding,
}

impl<I: Axis, O: Axis, W: Join<(I, O), Output: Distinct>> Convolution<I, O, W>
where
    I: Join<O, Output = (I, O)>,
    O: Distinct,
    (I, O): Distinct,
{
    /// A layer with an [`Init::LecunNormal`] kernel, and a bias of zeros. With groups, `inputs` counts
    /// the channels of one.
    ///
    /// # Panics
    ///
    /// Where [`Layout::join`](crate::Layout::join) and [`Init::sample`] do.
    #[track_caller]
    pub fn new(
        key: impl Borrow<Key>,
        inputs: impl IntoLayout<Axes = I>,
        outputs: impl IntoLayout<Axes = O>,
        window: impl IntoLayout<Axes = W>,
        sliding: Sliding,
    ) -> Self {
        Self::with_init(key, inputs, outputs, window, sliding, Init::LecunNormal)
    }

    /// Like [`new`](Convolution::new), with a kernel from `init`.
    #[track_caller]
    pub fn with_init(
        key: impl Borrow<Key>,
        inputs: impl IntoLayout<Axes = I>,
        outputs: impl IntoLayout<Axes = O>,
        window: impl IntoLayout<Axes = W>,
        sliding: Sliding,
        init: Init,
    ) -> Self {
        let (inputs, outputs) = (inputs.into_layout(), outputs.into_layout());
        let window = window.into_layout();
        let fans = [inputs.len(), outputs.len()].map(|fan| fan.saturating_mul(window.len()));
        let kernel = init.sample(key, window.join(inputs.join(&outputs)), fans.into());
        Convolution { kernel, bias: Some(Tensor::zeros(outputs)), sliding }
    }
}

impl<I: Axis, O: Axis, W: Join<(I, O)>, T: Float> Convolution<I, O, W, T> {
    /// The other axes of `x`, then `O`. Along a sharded axis, devices exchange only halos.
    ///
    /// # Panics
    ///
    /// As [`Tensor::conv`].
    #[track_caller]
    pub fn apply<S>(&self, x: &Tensor<S, T>) -> Tensor<S::Output, T>
    where
        S: Conv<Joined<W, (I, O)>, I, W, Output: Has<O>>,
    {
        self.biased(x.conv(&self.kernel, I::default(), W::default(), &self.sliding))
    }

    /// Like [`apply`](Convolution::apply), with [`Tensor::conv_transpose`].
    #[track_caller]
    pub fn apply_transposed<S>(&self, x: &Tensor<S, T>) -> Tensor<S::Output, T>
    where
        S: Conv<Joined<W, (I, O)>, I, W, Output: Has<O>>,
    {
        self.biased(x.conv_transpose(&self.kernel, I::default(), W::default(), &self.sliding))
    }

    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Convolution { bias: None, ..self }
    }

    /// The same layer in another float type.
    pub fn cast<U: Float>(&self) -> Convolution<I, O, W, U> {
        let (kernel, bias) = (self.kernel.cast(), self.bias.as_ref().map(Tensor::cast));
        Convolution { kernel, bias, sliding: self.sliding.clone() }
    }

    #[track_caller]
    fn biased<S: Has<O>>(&self, sum: Tensor<S, T>) -> Tensor<S, T> {
        match &self.bias {
            Some(bias) => sum + bias,
            None => sum,
        }
    }
}
