//! The sine and the cosine.
//!
//! An angle is written as `k π/2 + r`, with `|r|` up to about `π/4`. A moderate one loses its
//! multiple of `π/2` in three steps, after Cody and Waite. A huge one takes ten times the work, so
//! a loop may test a block with [`is_huge_angle`] and skip that where none is.

use std::f64::consts::FRAC_2_PI;

use super::fitted::{
    COS_F32, COS_F64, HALF_PI_F32, HALF_PI_F64, SIN_F32, SIN_F64, TWO_OVER_PI_F32, TWO_OVER_PI_F64,
};
use super::steps::{abs, exact_product, exact_sum, flip, nearest, polynomial, sign, units};
use super::{Bits, Real};

/// The sine of an angle in radians. It is exactly odd.
#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    flip(Angle::any(abs(x)).sin(0), sign(x))
}

/// The cosine of an angle in radians. It is exactly even.
#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    Angle::any(abs(x)).sin(1)
}

/// Whether `x` is beyond [`sin_of_moderate`] and [`cos_of_moderate`].
#[inline(always)]
pub fn is_huge_angle<R: Real>(x: R) -> R::Mask {
    x.constant(R::FORMAT.pick(1_u64 << 16, 1 << 40) as f64).less(abs(x))
}

/// [`sin`], unless [`is_huge_angle`].
#[inline(always)]
pub fn sin_of_moderate<R: Real>(x: R) -> R {
    flip(Angle::moderate(abs(x)).sin(0), sign(x))
}

/// [`cos`], unless [`is_huge_angle`].
#[inline(always)]
pub fn cos_of_moderate<R: Real>(x: R) -> R {
    Angle::moderate(abs(x)).sin(1)
}

/// How many digits of `2/π` a huge angle is multiplied by.
const WINDOW: usize = 5;

/// `k π/2 + r`, where only `k` modulo 4 is right. It is made from a number without sign.
#[derive(Clone, Copy)]
struct Angle<R> {
    k: R,
    r: R,
}

impl<R: Real> Angle<R> {
    #[inline(always)]
    fn any(x: R) -> Self {
        let (is_huge, huge, moderate) = (is_huge_angle(x), Self::huge(x), Self::moderate(x));
        Angle {
            k: R::select(is_huge, huge.k, moderate.k),
            r: R::select(is_huge, huge.r, moderate.r),
        }
    }

    #[inline(always)]
    fn moderate(x: R) -> Self {
        let (k, _) = nearest(x, FRAC_2_PI, 0);
        let [high, middle, low] = R::FORMAT.pick(HALF_PI_F32, HALF_PI_F64);
        let r = k.fma(x.constant(-middle), k.fma(x.constant(-high), x));
        Angle { k, r: k.fma(x.constant(-low), r) }
    }

    /// Payne and Hanek's method: `x 2/π` modulo 4, from exact products with digits of `2/π`. They
    /// are summed in three floats, since more than one float's worth of bits may cancel.
    #[inline(always)]
    fn huge(x: R) -> Self {
        let (scaled, digits) = window(x);
        let mut sum = [x.constant(0.0); 3];
        let mut place = 1.0;
        for digit in digits {
            place /= 2.0 * units::<R>();
            let (product, lost) = exact_product(scaled, digit * x.constant(place));
            sum = add_modulo_4(add_modulo_4(sum, product), lost);
        }
        let k = sum[0].round();
        let (turns, lost) = exact_sum(sum[0] - k, sum[1]);
        let [high, middle, _] = R::FORMAT.pick(HALF_PI_F32, HALF_PI_F64);
        let low = turns.fma(x.constant(middle), (lost + sum[2]) * x.constant(high));
        Angle { k, r: turns.fma(x.constant(high), low) }
    }

    /// The sine of this angle plus `quarters` right angles.
    #[inline(always)]
    fn sin(self, quarters: u32) -> R {
        let Angle { k, r } = self;
        let z = r * r;
        let sine = polynomial(z, &SIN_F32, &SIN_F64).fma(z * r, r);
        let cosine = polynomial(z, &COS_F32, &COS_F64).fma(z, r.constant(1.0));

        // The lowest bit of the count picks the function, and the next one the sign.
        let (_, count) = nearest(k, 1.0, quarters);
        let top = R::FORMAT.pick(31, 63);
        let is_even = R::from_bits(count.shift_left(top).shift_right(1)).equal(r.constant(0.0));
        flip(R::select(is_even, sine, cosine), count.shift_right(1).shift_left(top))
    }
}

/// The first digits of `2/π` whose product with `x` is no multiple of 4, and `x` divided by the
/// base once for each digit before them.
#[inline(always)]
fn window<R: Real>(mut x: R) -> (R, [R; WINDOW]) {
    let all = R::FORMAT.pick::<&[f64]>(&TWO_OVER_PI_F32, &TWO_OVER_PI_F64);
    let base = 2.0 * units::<R>();
    let mut digits = [x; WINDOW];
    for index in 0..WINDOW {
        digits[index] = x.constant(all[index]);
    }
    for first in 1..=all.len() - WINDOW {
        let stay = x.less(x.constant(2.0 * base * base));
        x = R::select(stay, x, x * x.constant(1.0 / base));
        for index in 0..WINDOW {
            digits[index] = R::select(stay, digits[index], x.constant(all[first + index]));
        }
    }
    (x, digits)
}

/// Adds `term`, less the nearest multiple of 4, to a sum of three floats of falling size.
#[inline(always)]
fn add_modulo_4<R: Real>([high, middle, low]: [R; 3], term: R) -> [R; 3] {
    let term = (term * term.constant(0.25)).round().fma(term.constant(-4.0), term);
    let (high, carry) = exact_sum(high, term);
    let (middle, carry) = exact_sum(middle, carry);
    [high, middle, low + carry]
}
