//! The activation functions that are made of other operations.
//!
//! Each derivative is one factor, so the backward pass of each is a single pass over memory.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::Array;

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

    /// Each element times the probability that a standard normal number is below it.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn gelu_erf(&self) -> Array {
        // Not one operation, so that the derivative can share the gate, which is most of the cost.
        let gate = |x: &Array| (x * -FRAC_1_SQRT_2).erfc() * 0.5;
        let derivative = |x: &Array, _: &Array, dx: &Array| {
            dx * ((x.square() * -0.5).exp() * NORMAL_PEAK * x + gate(x))
        };
        self.with_derivative("gelu_erf", |x| gate(x) * x, derivative)
    }
}
