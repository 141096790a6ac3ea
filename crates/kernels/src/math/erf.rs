//! The error function and its complement. Each is one formula over its whole range.

use super::Real;
use super::exp::{Scale, expm1_of_moderate, expm1_of_small, minus_low};
use super::fitted::{ERF_F32, ERF_F64, ERFC_F32, ERFC_F64};
use super::log::LN_2_HIGH;
use super::steps::{abs, at_most, flip, polynomial, sign};

/// The error function. It is exactly odd.
///
/// For `a = |x|` it is `1 - exp(-a - a P(a))`. The polynomial can be short, as its errors count
/// for less and less on the way to 1.
#[inline(always)]
pub fn erf<R: Real>(x: R) -> R {
    let a = at_most(abs(x), R::FORMAT.pick(4.0, 6.0));
    let exponent = (-a).fma(polynomial(a, &ERF_F32, &ERF_F64), -a);
    flip(abs(expm1_of_moderate(exponent)), sign(x))
}

/// `1 - erf(x)`, accurate for large `x` too.
///
/// For `a = |x|` it is `exp(q P(q) - a²) / (1 + 2a)`, where `q = a / (a + 1.5)`. The term `q P(q)`
/// stays below 0.26, so its rounding matters little, and `a²` is never rounded.
#[inline(always)]
pub fn erfc<R: Real>(x: R) -> R {
    let (one, two) = (x.constant(1.0), x.constant(2.0));
    let a = at_most(abs(x), R::FORMAT.pick(10.1, 27.3));
    let q = a / (a + x.constant(1.5));
    let excess = q * polynomial(q - x.constant(0.5), &ERFC_F32, &ERFC_F64);

    let scale = Scale::near((-a).fma(a, excess));
    let rest = (-a).fma(a, scale.k * x.constant(-LN_2_HIGH)) + minus_low(excess, scale.k);
    let grown = expm1_of_small(rest);

    // `(1 + grown) / (1 + 2a)`, corrected by its residual so that neither sum is rounded.
    let reciprocal = one / a.fma(two, one);
    let quotient = grown.fma(reciprocal, reciprocal);
    let residual = (-quotient).fma(a + a, one - quotient) + grown;
    let tail = scale.times(residual.fma(reciprocal, quotient));
    R::select(x.less(x.constant(0.0)), two - tail, tail)
}
