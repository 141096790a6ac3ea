//! Powers, as `exp(y log |x|)`.
//!
//! The exponential magnifies a relative error of its argument by up to 745, so the logarithm and
//! the product are carried as sums of two floats.

use super::Real;
use super::exp::{Scale, exp_of_small, minus_high, minus_low, reach, within_reach};
use super::fitted::{POW_F32, POW_F64};
use super::log::{LN_2_HIGH, LN_2_LOW, parts, with_special_cases};
use super::steps::{abs, exact_product, flip, ordered_sum, polynomial, sign};

/// `xʸ`, with the special cases of C's `pow`.
#[inline(always)]
pub fn pow<R: Real>(x: R, y: R) -> R {
    let (zero, one, infinity) = (x.constant(0.0), x.constant(1.0), x.constant(f64::INFINITY));
    let base = abs(x);
    let magnitude = R::select(base.equal(one), one, pow_of_magnitude(base, y));

    let half = y * x.constant(0.5);
    let of_whole = R::select(half.round().equal(half), magnitude, flip(magnitude, sign(x)));
    // -0 and -∞ have every power, like their magnitudes.
    let is_negative = R::select(base.less(infinity), x, zero).less(zero);
    let of_fraction = R::select(is_negative, x.constant(f64::NAN), magnitude);
    R::select(y.equal(zero), one, R::select(y.round().equal(y), of_whole, of_fraction))
}

/// `xʸ` for an `x` without sign, unless `y log x` is zero times infinity.
#[inline(always)]
fn pow_of_magnitude<R: Real>(x: R, y: R) -> R {
    let (log, log_low) = precise_log(x);
    let (high, lost) = exact_product(y, with_special_cases(x, log));
    let matters = abs(high).less(x.constant(reach::<R>()));
    let low = R::select(matters, y.fma(log_low, lost), x.constant(0.0));

    let high = within_reach(high);
    let scale = Scale::near(high);
    scale.times(exp_of_small(minus_high(high, scale.k) + minus_low(low, scale.k)))
}

/// The logarithm of a positive finite `x`, as a float and a correction of its last place.
///
/// It is `k log 2 + 2s + s³ (2/3 + s² P(s²))` with `s = f / (2 + f)`, where `x = 2^k (1 + f)`.
#[inline(always)]
fn precise_log<R: Real>(x: R) -> (R, R) {
    let (one, two) = (x.constant(1.0), x.constant(2.0));
    let (k, f) = parts(x);
    let (divisor, divisor_low) = ordered_sum(two, f);
    let s = f / divisor;
    let s_low = (-s).fma(divisor_low, (-s).fma(divisor, f)) / divisor;

    let (z, z_low) = exact_product(s, s);
    let (cube, lost) = exact_product(z, s);
    let cube_low = z_low.fma(s, lost);

    let third = x.constant(2.0 / 3.0);
    let third_low = third.fma(x.constant(-3.0), two) / x.constant(3.0);
    let series = polynomial(z, &POW_F32, &POW_F64);
    let factor = z.fma(series, third);
    let factor_low = z.fma(series, third - factor) + z_low.fma(series, third_low);
    let (term, lost) = exact_product(cube, factor);
    let term_low = cube.fma(factor_low, cube_low.fma(factor, lost));

    let (sum, first_lost) = ordered_sum(k * x.constant(LN_2_HIGH), s + s);
    let (sum, second_lost) = ordered_sum(sum, term);
    // The slope of `2 atanh(s)` is `2 / (1 - z)`.
    let low = (s_low + s_low).fma(z.fma(z, z) + one, term_low) + (first_lost + second_lost);
    ordered_sum(sum, k.fma(x.constant(LN_2_LOW), low))
}
