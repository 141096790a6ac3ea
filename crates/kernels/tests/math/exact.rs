//! The functions to some 70 bits or more, by slow methods that share nothing with those under test:
//! Taylor series, a continued fraction, and a step of Newton's method for the inverses.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, TAU};

use isoshard_kernels::expression::Op;

use crate::wide::{Wide, wide};

const ONE: Wide = wide(1.0);
const WIDE_LN_2: Wide = Wide(LN_2, 2.319_046_813_846_299_6e-17);
const WIDE_TAU: Wide = Wide(TAU, 2.449_293_598_294_706_4e-16);
const WIDE_FRAC_2_SQRT_PI: Wide = Wide(FRAC_2_SQRT_PI, 1.533_545_961_316_588e-17);

/// The binary digits of `1 / 2π`, from mpmath.
const TURNS_PER_RADIAN: [u64; 20] = [
    0x28be_60db_9391_054a,
    0x7f09_d5f4_7d4d_3770,
    0x36d8_a566_4f10_e410,
    0x7f94_58ea_f7ae_f158,
    0x6dc9_1b8e_9093_74b8,
    0x0192_4bba_8274_6487,
    0x3f87_7ac7_2c4a_69cf,
    0xba20_8d7d_4bae_d121,
    0x3a67_1c09_ad17_df90,
    0x4e64_758e_60d4_ce7d,
    0x2721_17e2_ef7e_4a0e,
    0xc7fe_25ff_f781_6603,
    0xfbcb_c462_d682_9b47,
    0xdb4d_9fb3_c9f2_c26d,
    0xd3d1_8fd9_a797_fa8b,
    0x5d49_eeb1_faf9_7c5e,
    0xcf41_ce7d_e294_a4ba,
    0x9afe_d7ec_47e3_5742,
    0x1580_cc11_bf1e_daea,
    0xfc33_ef08_26bd_0d87,
];

/// A number and the power of two that multiplies it, so that no digit is lost to underflow.
pub(crate) type Exact = (Wide, i32);

/// `op` of finite arguments, unless they are outside its domain or at a pole. `guess` is near it.
pub(crate) fn exact(op: Op, x: f64, y: f64, guess: f64) -> Option<Exact> {
    let odd = |value: Wide| if x < 0.0 { -value } else { value };
    let (size, linear) = (x.abs(), |slope| (wide(x).scaled(200) * slope, -200));
    let value = match op {
        Op::Expm1 | Op::Log1p | Op::Sin | Op::Tanh if size < 1e-40 => return Some(linear(ONE)),
        Op::Erf if size < 1e-40 => return Some(linear(WIDE_FRAC_2_SQRT_PI)),
        Op::Erfinv if size < 1e-40 => return Some(linear(ONE / WIDE_FRAC_2_SQRT_PI)),
        Op::Exp => return Some(exp(wide(x))),
        Op::Expm1 if x > 100.0 => return Some(exp(wide(x))),
        Op::Expm1 => expm1(wide(x)),
        Op::Log if x > 0.0 => log(wide(x)),
        Op::Log1p if x > -1.0 => log1p(wide(x)),
        Op::Pow if x > 0.0 || (x < 0.0 && y.fract() == 0.0) => {
            let (value, power) = exp(log(wide(size)) * wide(y.clamp(-1e30, 1e30)));
            return Some((if y % 2.0 == 0.0 { value } else { odd(value) }, power));
        }
        Op::Sin => odd(sin(size, 0)),
        Op::Cos => sin(size, 1),
        Op::Tanh => {
            let grown = expm1(wide(2.0 * size.min(50.0)));
            odd(grown / (grown + wide(2.0)))
        }
        Op::Sigmoid if x < -100.0 => return Some(exp(wide(x))),
        Op::Sigmoid => ONE / (ONE + plain(exp(wide(-x)))),
        Op::Erf => odd(erf(size)),
        Op::Erfc if x > SERIES_END => return Some(erfc_tail(x)),
        Op::Erfc => ONE - odd(erf(size)),
        Op::Erfinv if size < 1.0 => {
            let guess = guess.abs();
            let excess = match guess > SERIES_END {
                true => wide(1.0 - size) - plain(erfc_tail(guess)),
                false => erf(guess) - wide(size),
            };
            odd(wide(guess) - excess / (WIDE_FRAC_2_SQRT_PI * plain(gaussian(guess))))
        }
        _ => return None,
    };
    Some((value, 0))
}

fn plain((value, power): Exact) -> Wide {
    value.scaled(power)
}

/// The sum of the series that starts with `term`, and whose term `n` is `ratio(n)` times the last.
fn series(mut term: Wide, ratio: impl Fn(f64) -> Wide) -> Wide {
    let (mut sum, mut n) = (term, 1.0);
    while term.0.abs() > 1e-30 * sum.0.abs() {
        term = term * ratio(n);
        (sum, n) = (sum + term, n + 1.0);
    }
    sum
}

fn exp(x: Wide) -> Exact {
    let x = if x.0.abs() > 900.0 { wide(900_f64.copysign(x.0)) } else { x };
    let power = (x.0 / LN_2).round();
    (ONE + expm1(x - WIDE_LN_2 * wide(power)), power as i32)
}

fn expm1(x: Wide) -> Wide {
    if x.0.abs() < 0.5 { series(x, |n| x / wide(n + 1.0)) } else { plain(exp(x)) - ONE }
}

fn log(x: Wide) -> Wide {
    let power = x.0.log2().round();
    log1p(x.scaled(-power as i32) - ONE) + WIDE_LN_2 * wide(power)
}

fn log1p(x: Wide) -> Wide {
    if x.0.abs() > 0.5 {
        return log(ONE + x);
    }
    let guess = wide(x.0.ln_1p());
    guess - (expm1(guess) - x) / (ONE + x)
}

/// The sine of a positive `x` plus some right angles.
fn sin(x: f64, mut quarters: u128) -> Wide {
    let mut rest = wide(x);
    if x > 0.75 {
        let turns = turns(x);
        let nearest = turns.wrapping_add(1 << 125) >> 126;
        let units = turns.wrapping_sub(nearest << 126).cast_signed();
        rest = Wide(units as f64, (units - units as f64 as i128) as f64).scaled(-128) * WIDE_TAU;
        quarters += nearest;
    }
    let (first, power) = if quarters.is_multiple_of(2) { (rest, 1.0) } else { (ONE, 0.0) };
    let ratio = |n: f64| -rest * rest / wide((2.0 * n + power) * (2.0 * n + power - 1.0));
    series(if quarters % 4 < 2 { first } else { -first }, ratio)
}

/// The first 128 bits of the fraction of `x / 2π`, for a positive normal `x`.
fn turns(x: f64) -> u128 {
    let (exponent, whole) =
        ((x.to_bits() >> 52) as i32 - 1075, x.to_bits() % (1 << 52) + (1 << 52));
    let word = |at: i32| usize::try_from(at).map_or(0, |at| u128::from(TURNS_PER_RADIAN[at]));
    let [high, middle, low] = [0, 1, 2].map(|number| {
        let at = exponent.div_euclid(64) + number;
        ((word(at) << 64 | word(at + 1)) << exponent.rem_euclid(64) >> 64) * u128::from(whole)
    });
    (high << 64).wrapping_add(middle).wrapping_add(low >> 64)
}

/// Where the series of `erf` gives way to the continued fraction of `erfc`.
const SERIES_END: f64 = 3.0;

fn gaussian(x: f64) -> Exact {
    exp(-wide(x) * wide(x))
}

fn erf(x: f64) -> Wide {
    if x > SERIES_END {
        return ONE - plain(erfc_tail(x));
    }
    let sum = series(wide(x), |n| wide(x) * wide(x) / wide(n + 0.5));
    WIDE_FRAC_2_SQRT_PI * plain(gaussian(x)) * sum
}

fn erfc_tail(x: f64) -> Exact {
    let x = x.min(30.0);
    let depth = 12 + (500.0 / (x * x)) as u32;
    let deeper = |tail, n| wide(x) + wide(f64::from(n) / 2.0) / tail;
    let (value, power) = gaussian(x);
    (value * WIDE_FRAC_2_SQRT_PI / (1..=depth).rev().fold(wide(x), deeper), power - 1)
}
