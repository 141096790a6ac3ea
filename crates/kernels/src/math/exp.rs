//! The exponential, and the functions that are a step away from it.
//!
//! All write their argument as `k log 2 + r`, with `|r|` up to `log(2) / 2`, and share one
//! polynomial for `exp(r)`.

use std::f64::consts::LOG2_E;

use super::fitted::{EXP_F32, EXP_F64};
use super::log::{LN_2_HIGH, LN_2_LOW};
use super::steps::{abs, at_least, at_most, flip, nearest, polynomial, sign};
use super::{Bits, Real};

/// `eˣ`.
#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    exp_within_reach(within_reach(x))
}

/// `eˣ - 1`, accurate for small `x` too. A zero keeps its sign.
#[inline(always)]
pub fn expm1<R: Real>(x: R) -> R {
    // Half the result is computed, since `2^k` overflows a little before the result does.
    let bounded = at_most(at_least(x, -40.0), R::FORMAT.pick(89.0, 710.0));
    let (k, field) = nearest(bounded, LOG2_E, R::FORMAT.exponent_bias() - 1);
    let scale = power::<R>(field);
    let half = scale.fma(expm1_of_rest(bounded, k), scale - x.constant(0.5));
    R::select(abs(x).less(x.constant(1e-18)), x, half + half)
}

/// The hyperbolic tangent. It is exactly odd.
#[inline(always)]
pub fn tanh<R: Real>(x: R) -> R {
    let magnitude = at_most(abs(x), 20.0);
    let grown = expm1_of_moderate(magnitude + magnitude);
    flip(grown / (grown + x.constant(2.0)), sign(x))
}

/// `1 / (1 + e⁻ˣ)`.
#[inline(always)]
pub fn sigmoid<R: Real>(x: R) -> R {
    sigmoid_from_decay(x, decay(x))
}

/// The first stage of [`sigmoid`]: `exp(-|x|)`.
#[inline(always)]
pub(crate) fn decay<R: Real>(x: R) -> R {
    exp_within_reach(at_least(-abs(x), -reach::<R>()))
}

/// Its second stage.
#[inline(always)]
pub(crate) fn sigmoid_from_decay<R: Real>(x: R, decay: R) -> R {
    let one = x.constant(1.0);
    R::select(x.less(x.constant(0.0)), decay, one) / (one + decay)
}

/// A magnitude well past overflow and underflow, for which [`Scale`] still works.
#[inline(always)]
pub(super) fn reach<R: Real>() -> f64 {
    R::FORMAT.pick(170.0, 1400.0)
}

/// The number nearest to `x` that is within [`reach`].
#[inline(always)]
pub(super) fn within_reach<R: Real>(x: R) -> R {
    at_most(at_least(x, -reach::<R>()), reach::<R>())
}

#[inline(always)]
fn exp_within_reach<R: Real>(x: R) -> R {
    let scale = Scale::near(x);
    scale.times(exp_of_small(minus_low(minus_high(x, scale.k), scale.k)))
}

/// `eˣ - 1`, for `|x|` below 80. Both zeros give +0.
#[inline(always)]
pub(super) fn expm1_of_moderate<R: Real>(x: R) -> R {
    let (k, field) = nearest(x, LOG2_E, R::FORMAT.exponent_bias());
    let scale = power::<R>(field);
    scale.fma(expm1_of_rest(x, k), scale - x.constant(1.0))
}

/// `expm1(x - k log 2)`.
#[inline(always)]
fn expm1_of_rest<R: Real>(x: R, k: R) -> R {
    expm1_of_small(minus_low(minus_high(x, k), k))
}

/// `x` less `k` times the leading bits of `log 2`, which is exact for the nearest `k`.
#[inline(always)]
pub(super) fn minus_high<R: Real>(x: R, k: R) -> R {
    k.fma(x.constant(-LN_2_HIGH), x)
}

/// `x` less `k` times the rest of `log 2`.
#[inline(always)]
pub(super) fn minus_low<R: Real>(x: R, k: R) -> R {
    k.fma(x.constant(-LN_2_LOW), x)
}

/// `eʳ`.
#[inline(always)]
pub(super) fn exp_of_small<R: Real>(r: R) -> R {
    let one = r.constant(1.0);
    polynomial(r, &EXP_F32, &EXP_F64).fma(r, one).fma(r, one)
}

/// `eʳ - 1`.
#[inline(always)]
pub(super) fn expm1_of_small<R: Real>(r: R) -> R {
    polynomial(r, &EXP_F32, &EXP_F64).fma(r * r, r)
}

/// The power of two whose exponent field is the low bits of `field`.
#[inline(always)]
pub(super) fn power<R: Real>(field: R::Bits) -> R {
    R::from_bits(field.shift_left(R::FORMAT.fraction_bits()))
}

/// `2^k` as two factors, so that it may lie outside the range of floats.
#[derive(Clone, Copy)]
pub(super) struct Scale<R: Real> {
    pub(super) k: R,
    /// The sum of the factors' exponent fields, in the low bits.
    fields: R::Bits,
}

impl<R: Real> Scale<R> {
    /// The one nearest to `eˣ`, for `x` within [`reach`].
    #[inline(always)]
    pub(super) fn near(x: R) -> Self {
        let (k, fields) = nearest(x, LOG2_E, 2 * R::FORMAT.exponent_bias());
        Scale { k, fields }
    }

    /// `x * 2^k`. For `x` near 1 only the second product can round.
    #[inline(always)]
    pub(super) fn times(self, x: R) -> R {
        let first = self.fields.shift_right(1);
        x * power::<R>(first) * power::<R>(self.fields.wrapping_sub(first))
    }
}
