//! The elementwise functions of floats, and the activations.

use super::like::pairwise;
use super::{Tensor, TensorLike, elementwise};
use crate::Float;
use crate::shape::Axes;

impl<S, T: Float> Tensor<S, T> {
    elementwise! {
        /// The square root of each element, correctly rounded.
        sqrt -> T;
        /// The largest whole number that is not above each element.
        floor -> T;
        /// The nearest whole number to each element. Ties go to the even one.
        round -> T;
        /// `eˣ` of each element.
        exp -> T;
        /// `eˣ - 1` of each element, accurate near zero too.
        expm1 -> T;
        /// The natural logarithm of each element.
        log -> T;
        /// `log(1 + x)` of each element, accurate near zero too.
        log1p -> T;
        /// The sine of each element, which is in radians.
        sin -> T;
        /// The cosine of each element, which is in radians.
        cos -> T;
        /// The hyperbolic tangent of each element.
        tanh -> T;
        /// `1 / (1 + e⁻ˣ)` of each element.
        sigmoid -> T;
        /// The error function of each element.
        erf -> T;
        /// `1 - erf(x)` of each element, accurate for large ones too.
        erfc -> T;
        /// The inverse of [`erf`](Tensor::erf) of each element.
        erfinv -> T;
        /// The smallest whole number that is not below each element.
        ceil -> T;
        /// `1 / x` of each element.
        reciprocal -> T;
        /// `1 / sqrt(x)` of each element.
        rsqrt -> T;
        /// `maximum(x, 0)` of each element. Its derivative at zero is 0.
        relu -> T;
        /// `x * sigmoid(x)` of each element.
        silu -> T;
        /// `log(1 + eˣ)` of each element, without overflow.
        softplus -> T;
        /// The Gaussian error linear unit in its approximation by `tanh`, as in GPT-2 and as JAX's
        /// default. For PyTorch's default, see [`gelu_erf`](Tensor::gelu_erf).
        gelu -> T;
        /// Each element times the probability that a standard normal number is below it.
        gelu_erf -> T;
    }
}

impl<S: Axes, T: Float> Tensor<S, T> {
    pairwise! {
        /// Each element to the power of its partner, with the special cases of C's `pow`.
        pow -> T;
    }

    /// `self * factor + addend` as a fused multiply-add, which does not round the product.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn mul_add<F, A>(&self, factor: F, addend: A) -> Tensor<A::Output, T>
    where
        F: TensorLike<S, T>,
        A: TensorLike<F::Output, T>,
    {
        let others = [factor.labelled(&self.array), addend.labelled(&self.array)];
        let (x, [factor, addend]) = self.lined_up("mul_add", others, A::Output::INFO);
        Tensor::unchecked(x.mul_add(factor, addend))
    }
}
