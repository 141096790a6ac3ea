//! The activation functions of neural networks.
//!
//! Each derivative is one factor, so the backward pass of each is a single pass over memory.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::Array;

/// `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel. In GELU, `2u` is `x` times these two
/// terms, the second with `x²`.
const GELU_LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
const GELU_CUBIC: f64 = GELU_LINEAR * 0.044715;

/// The standard normal density at zero.
const NORMAL_PEAK: f64 = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI / 2.0;

impl Array {
    /// `maximum(x, 0)` of each element. Its derivative at zero is 0.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn relu(&self) -> Array {
        self.with_derivative("relu", |x| x.maximum(0), |_, y, dx| y.greater(0).select(dx, 0))
    }

    /// `x * sigmoid(x)` of each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn silu(&self) -> Array {
        let derivative = |x: &Array, _: &Array, dx: &Array| {
            let gate = x.sigmoid();
            dx * (((1.0 - &gate) * x + 1.0) * gate)
        };
        self.with_derivative("silu", |x| x * x.sigmoid(), derivative)
    }

    /// `log(1 + eˣ)` of each element, without overflow.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn softplus(&self) -> Array {
        let function = |x: &Array| x.maximum(0) + (-x.abs()).exp().log1p();
        self.with_derivative("softplus", function, |x, _, dx| dx * x.sigmoid())
    }

    /// The Gaussian error linear unit in its approximation by `tanh`, as in GPT-2 and as JAX's
    /// default. For PyTorch's default, see [`gelu_erf`](Array::gelu_erf).
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn gelu(&self) -> Array {
        let gate = |x: &Array| ((x.square() * GELU_CUBIC + GELU_LINEAR) * x).sigmoid();
        let derivative = |x: &Array, _: &Array, dx: &Array| {
            let (gate, steepness) = (gate(x), x.square() * (3.0 * GELU_CUBIC) + GELU_LINEAR);
            dx * (((1.0 - &gate) * &gate * x) * steepness + gate)
        };
        self.with_derivative("gelu", |x| gate(x) * x, derivative)
    }

    /// Each element times the probability that a standard normal number is below it.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn gelu_erf(&self) -> Array {
        let gate = |x: &Array| (x * -FRAC_1_SQRT_2).erfc() * 0.5;
        let derivative = |x: &Array, _: &Array, dx: &Array| {
            dx * ((x.square() * -0.5).exp() * NORMAL_PEAK * x + gate(x))
        };
        self.with_derivative("gelu_erf", |x| gate(x) * x, derivative)
    }
}
