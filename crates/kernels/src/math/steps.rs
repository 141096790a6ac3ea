//! Short sequences that several functions share.

use super::{Bits, Format, Real};

/// [`horner`] with the coefficients for `f32` or those for `f64`.
#[inline(always)]
pub(super) fn polynomial<R: Real, const N: usize, const M: usize>(
    x: R,
    single: &[f64; N],
    double: &[f64; M],
) -> R {
    match R::FORMAT {
        Format::F32 => horner(x, single),
        Format::F64 => horner(x, double),
    }
}

/// Horner's rule with fused multiply-adds, from the highest power down.
#[inline(always)]
pub(super) fn horner<R: Real, const N: usize>(x: R, coefficients: &[f64; N]) -> R {
    let mut sum = x.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.fma(x, x.constant(coefficient));
    }
    sum
}

/// The least float whose last place is worth 1.
#[inline(always)]
pub(super) fn units<R: Real>() -> f64 {
    (1_u64 << R::FORMAT.fraction_bits()) as f64
}

/// The whole number nearest to `x * factor`, and a pattern whose low bits hold it plus `bias`.
/// The product must be far below [`units`].
#[inline(always)]
pub(super) fn nearest<R: Real>(x: R, factor: f64, bias: u32) -> (R, R::Bits) {
    let shift = x.constant(1.5 * units::<R>() + f64::from(bias));
    let shifted = x.fma(x.constant(factor), shift);
    (shifted - shift, shifted.to_bits())
}

/// The sign bit of `x`, in its place.
#[inline(always)]
pub(super) fn sign<R: Real>(x: R) -> R::Bits {
    x.to_bits().and(x.constant(-0.0).to_bits())
}

/// `x`, negated if `sign` has the sign bit. It must have no other.
#[inline(always)]
pub(super) fn flip<R: Real>(x: R, sign: R::Bits) -> R {
    R::from_bits(x.to_bits().xor(sign))
}

/// The magnitude of `x`.
#[inline(always)]
pub(super) fn abs<R: Real>(x: R) -> R {
    flip(x, sign(x))
}

/// `x`, or `limit` if that is less. NaN stays.
#[inline(always)]
pub(super) fn at_most<R: Real>(x: R, limit: f64) -> R {
    R::select(x.constant(limit).less(x), x.constant(limit), x)
}

/// `x`, or `limit` if that is greater. NaN stays.
#[inline(always)]
pub(super) fn at_least<R: Real>(x: R, limit: f64) -> R {
    R::select(x.less(x.constant(limit)), x.constant(limit), x)
}

/// `a + b`, and what its rounding lost.
#[inline(always)]
pub(super) fn exact_sum<R: Real>(a: R, b: R) -> (R, R) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// [`exact_sum`] in half the steps, if `large` is zero or no smaller than `small` in magnitude.
#[inline(always)]
pub(super) fn ordered_sum<R: Real>(large: R, small: R) -> (R, R) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// `a * b`, and what its rounding lost.
#[inline(always)]
pub(super) fn exact_product<R: Real>(a: R, b: R) -> (R, R) {
    let product = a * b;
    (product, a.fma(b, -product))
}
