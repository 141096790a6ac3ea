//! The elementwise functions of floats.

use isoshard_kernels::expression::Op;

use super::{Array, ArrayLike};
use crate::transform::custom_jvp;

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        /// If the elements are not floats.
        #[track_caller]
        pub fn $name(&self) -> Array {
            self.unary(Op::$op)
        }
    )*};
}

impl Array {
    functions! {
        /// The square root of each element, correctly rounded.
        sqrt Sqrt;
        /// The largest whole number that is not above each element.
        floor Floor;
        /// The nearest whole number to each element. Ties go to the even one.
        round Round;
        /// `eˣ` of each element.
        exp Exp;
        /// `eˣ - 1` of each element, accurate near zero too.
        expm1 Expm1;
        /// The natural logarithm of each element.
        log Log;
        /// `log(1 + x)` of each element, accurate near zero too.
        log1p Log1p;
        /// The sine of each element, which is in radians.
        sin Sin;
        /// The cosine of each element, which is in radians.
        cos Cos;
        /// The hyperbolic tangent of each element.
        tanh Tanh;
        /// `1 / (1 + e⁻ˣ)` of each element.
        sigmoid Sigmoid;
        /// The error function of each element.
        erf Erf;
        /// `1 - erf(x)` of each element, accurate for large ones too.
        erfc Erfc;
        /// The inverse of [`erf`](Array::erf) of each element.
        erfinv Erfinv;
        /// The Gaussian error linear unit in its approximation by `tanh`, as in GPT-2 and as JAX's
        /// default. For PyTorch's default, see [`gelu_erf`](Array::gelu_erf).
        gelu Gelu;
    }

    /// The smallest whole number that is not below each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn ceil(&self) -> Array {
        Array::widened("ceil", [self], |[x]| -(-x).floor())
    }

    /// `1 / x` of each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn reciprocal(&self) -> Array {
        Array::widened("reciprocal", [self], |[x]| 1.0 / x)
    }

    /// `1 / sqrt(x)` of each element.
    ///
    /// # Panics
    /// If the elements are not floats.
    #[track_caller]
    pub fn rsqrt(&self) -> Array {
        self.with_derivative("rsqrt", |x| 1.0 / x.sqrt(), |x, y, dx| dx * (y / x * -0.5))
    }

    /// Each element to the power `exponent`, with the special cases of C's `pow`.
    ///
    /// # Panics
    /// If the elements are not floats, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn pow(&self, exponent: impl ArrayLike) -> Array {
        self.binary(Op::Pow, &exponent)
    }

    /// `self * factor + addend` as a fused multiply-add, which does not round the product.
    ///
    /// # Panics
    /// If the elements are not floats, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn mul_add(&self, factor: impl ArrayLike, addend: impl ArrayLike) -> Array {
        let name = Op::Fma.name();
        Array::promoted(Op::Fma, [self, &self.meet(name, &factor), &self.meet(name, &addend)])
    }

    /// `function` as one operation on floats, whose tangent is `derivative(x, y, dx)`.
    #[track_caller]
    pub(super) fn with_derivative(
        &self,
        name: &str,
        function: impl FnOnce(&Array) -> Array,
        derivative: impl FnOnce(&Array, &Array, &Array) -> Array,
    ) -> Array {
        if !self.is_traced() {
            return Array::widened(name, [self], |[x]| function(x));
        }
        Array::widened(name, [self], |[x]| {
            let rule = |x: &[_], y: &[_], dx: &[_]| vec![derivative(&x[0], &y[0], &dx[0])];
            custom_jvp(std::slice::from_ref(x), |x| vec![function(&x[0])], rule).remove(0)
        })
    }
}
