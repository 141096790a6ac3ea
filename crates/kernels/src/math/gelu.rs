//! The Gaussian error linear unit in its approximation by `tanh`, which is its argument times a gate.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};

use super::Real;
use super::exp::{exp_of_small, power};
use super::steps::{at_least, at_most, nearest};

/// The gate `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel. `2u` is `x` times the sum of these two
/// terms, the second with `x²`.
pub const GELU_TERMS: [f64; 2] = [SQRT_2 * FRAC_2_SQRT_PI, SQRT_2 * FRAC_2_SQRT_PI * 0.044715];

/// `x / (1 + exp(-2u))`. It is -0 where that exponential overflows.
#[inline(always)]
pub fn gelu<R: Real>(x: R) -> R {
    x / gelu_divisor(gelu_exponent(x))
}

/// The derivative of [`gelu`].
#[inline(always)]
pub fn gelu_slope<R: Real>(x: R) -> R {
    gelu_slope_from_divisor(x, gelu_divisor(gelu_exponent(x)))
}

/// The first stage of both: `-2u`.
#[inline(always)]
pub(crate) fn gelu_exponent<R: Real>(x: R) -> R {
    let ([linear, cubic], x) = (GELU_TERMS, bounded(x));
    (x * x).fma(x.constant(-cubic), x.constant(-linear)) * x
}

/// The second stage: one over the gate. One step of reduction is enough, as it errs less than the exponent does.
#[inline(always)]
pub(crate) fn gelu_divisor<R: Real>(exponent: R) -> R {
    let (k, field) = nearest(exponent, LOG2_E, R::FORMAT.exponent_bias());
    let rest = k.fma(k.constant(-LN_2), exponent);
    exp_of_small(rest).fma(power::<R>(field), k.constant(1.0))
}

/// The last stage of [`gelu_slope`].
#[inline(always)]
pub(crate) fn gelu_slope_from_divisor<R: Real>(x: R, divisor: R) -> R {
    let ([linear, cubic], near, one) = (GELU_TERMS, bounded(x), x.constant(1.0));
    let steepness = (near * near).fma(x.constant(3.0 * cubic), x.constant(linear));
    let gate = one / divisor;
    ((one - gate) * gate * steepness).fma(x, gate)
}

/// The nearest number between where the gate is zero and where it is one. At the lower bound, the power of two
/// in [`gelu_divisor`] is the first that is infinite.
#[inline(always)]
fn bounded<R: Real>(x: R) -> R {
    at_most(at_least(x, R::FORMAT.pick(-10.06, -21.16)), 8.0)
}
