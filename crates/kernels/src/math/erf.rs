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
    let excess = erfc_excess(x);
    erfc_from_stages(x, erfc_growth(x, excess), excess)
}

/// The first stage of [`erfc`]: `q P(q)`.
#[inline(always)]
pub(crate) fn erfc_excess<R: Real>(x: R) -> R {
    let a = magnitude(x);
    let q = a / (a + x.constant(1.5));
    q * polynomial(q - x.constant(0.5), &ERFC_F32, &ERFC_F64)
}

/// Its second stage: the exponential over its [`scale`], less one.
#[inline(always)]
pub(crate) fn erfc_growth<R: Real>(x: R, excess: R) -> R {
    let a = magnitude(x);
    let k = scale(a, excess).k;
    expm1_of_small((-a).fma(a, k * x.constant(-LN_2_HIGH)) + minus_low(excess, k))
}

/// Its last stage.
#[inline(always)]
pub(crate) fn erfc_from_stages<R: Real>(x: R, growth: R, excess: R) -> R {
    let (a, one, two) = (magnitude(x), x.constant(1.0), x.constant(2.0));
    // `(1 + growth) / (1 + 2a)`, corrected by its residual so that neither sum is rounded.
    let reciprocal = one / a.fma(two, one);
    let quotient = growth.fma(reciprocal, reciprocal);
    let residual = (-quotient).fma(a + a, one - quotient) + growth;
    let tail = scale(a, excess).times(residual.fma(reciprocal, quotient));
    R::select(x.less(x.constant(0.0)), two - tail, tail)
}

/// `|x|`, up to where `erfc` is zero.
#[inline(always)]
fn magnitude<R: Real>(x: R) -> R {
    at_most(abs(x), R::FORMAT.pick(10.1, 27.3))
}

/// The power of two nearest to the exponential.
#[inline(always)]
fn scale<R: Real>(a: R, excess: R) -> Scale<R> {
    Scale::near((-a).fma(a, excess))
}
