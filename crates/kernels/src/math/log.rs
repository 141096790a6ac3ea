//! Natural logarithms.
//!
//! Both functions write their argument as `2^k (1 + f)` with `f` in `[-1/4, 1/2)`. Unlike the usual
//! range around `√2`, this one lets `log1p` find `f` without rounding, so it needs no correction.

use std::f64::consts::LN_2;

use super::fitted::{LOG_F32, LOG_F64};
use super::steps::{polynomial, units};
use super::{Bits, Real};

/// The leading 15 bits of `log 2`, whose product with any exponent is exact even in `f32`.
pub(super) const LN_2_HIGH: f64 = (LN_2 * 32768.0).floor() / 32768.0;
/// The rest of `log 2`.
pub(super) const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// The natural logarithm: -∞ at either zero, and NaN below.
///
/// ```
/// assert_eq!(isoshard_kernels::math::log(2.0), std::f64::consts::LN_2);
/// ```
#[inline(always)]
pub fn log<R: Real>(x: R) -> R {
    let (k, f) = parts(x);
    with_special_cases(x, log_of_parts(k, f))
}

/// The `k` and `f` of a positive finite `x`.
#[inline(always)]
pub(super) fn parts<R: Real>(x: R) -> (R, R) {
    // A subnormal has no exponent to read until it is scaled up.
    let subnormal = x.less(x.constant(R::FORMAT.smallest_normal()));
    let normal = R::select(subnormal, x * x.constant((1_u64 << 60) as f64), x);
    let scaled_by = R::select(subnormal, x.constant(60.0), x.constant(0.0));

    let power = Power::near(normal);
    (power.exponent() - scaled_by, power.divide(normal) - x.constant(1.0))
}

/// `log(1 + x)`, accurate for small `x` too: -∞ at -1, and NaN below. A zero keeps its sign.
///
/// ```
/// assert_eq!(isoshard_kernels::math::log1p(1e-30_f32), 1e-30);
/// ```
#[inline(always)]
pub fn log1p<R: Real>(x: R) -> R {
    let sum = x + x.constant(1.0);
    let power = Power::near(sum);
    // f = x / 2^k + (1 / 2^k - 1), which rounds only when x is so large that the 1 hardly counts.
    // The detour through 4 keeps the quotient normal for the largest k.
    let offset = power.divide(x.constant(4.0)).fma(x.constant(0.25), x.constant(-1.0));
    let f = power.divide(x) + offset;
    let result = with_special_cases(sum, log_of_parts(power.exponent(), f));
    R::select(x.equal(x.constant(0.0)), x, result)
}

/// A power of two, `2^k`. For the largest `k` its bits are those of infinity, which does no harm,
/// as they are only used as an integer.
#[derive(Clone, Copy)]
struct Power<R>(R);

impl<R: Real> Power<R> {
    /// The one with `x / 2^k` in `[3/4, 3/2)`, for a positive normal `x`.
    #[inline(always)]
    fn near(x: R) -> Self {
        let bits = |value| x.constant(value).to_bits();
        // A fraction of one half or more carries into the exponent.
        let rounded = x.to_bits().wrapping_add(bits(1.5).wrapping_sub(bits(1.0)));
        Power(R::from_bits(rounded.and(bits(f64::INFINITY))))
    }

    /// `x / 2^k`. Unless `k` is 0, both `x` and the quotient must be normal.
    #[inline(always)]
    fn divide(self, x: R) -> R {
        let k = self.0.to_bits().wrapping_sub(x.constant(1.0).to_bits());
        R::from_bits(x.to_bits().wrapping_sub(k))
    }

    /// `k`. Few vector units convert 64-bit integers, so the exponent field is instead laid into a
    /// float whose last place is worth 1.
    #[inline(always)]
    fn exponent(self) -> R {
        let Power(power) = self;
        let base = units::<R>();
        let field = power.to_bits().shift_right(R::FORMAT.fraction_bits());
        R::from_bits(field.or(power.constant(base).to_bits()))
            - power.constant(base + f64::from(R::FORMAT.exponent_bias()))
    }
}

/// `k log 2 + log(1 + f)`.
///
/// With `s = f / (2 + f)`, `log(1 + f)` is `2 atanh(s) = 2s + s³ P(s²)`. As in Sun's fdlibm, `2s`
/// is expanded to `f - f²/2 + s f²/2`, which confines the error of the division to third-order
/// terms.
#[inline(always)]
fn log_of_parts<R: Real>(k: R, f: R) -> R {
    let s = f / (f + f.constant(2.0));
    let z = s * s;
    let series = polynomial(z, &LOG_F32, &LOG_F64);
    let half = f * f.constant(0.5);
    let third_order = half.fma(f, z * series);

    // The two large terms are added first, and what that sum rounds away joins the small ones.
    let multiple = k * f.constant(LN_2_HIGH);
    let high = multiple + f;
    let lost = (multiple - high) + f;
    let low = s.fma(third_order, k.fma(f.constant(LN_2_LOW), lost));
    high + (-half).fma(f, low)
}

/// The logarithm of `x`, given a `result` that holds if `x` is positive and finite.
#[inline(always)]
pub(super) fn with_special_cases<R: Real>(x: R, result: R) -> R {
    let (zero, infinity) = (x.constant(0.0), x.constant(f64::INFINITY));
    let not_positive = R::select(x.equal(zero), -infinity, x.constant(f64::NAN));
    R::select(zero.less(x), R::select(x.less(infinity), result, infinity), not_positive)
}
