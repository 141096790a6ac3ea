//! The activation functions that are made of other operations.
//!
//! Each derivative is one factor, so the backward pass of each is a single pass over memory.

use super::Array;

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
}
