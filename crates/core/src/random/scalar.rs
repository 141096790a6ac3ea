//! The distributions of single numbers. Parameters are in `f32` or `f64`, and broadcast.

use std::f64::consts::{LN_2, PI};

use super::gamma::{log_gamma, log_of_draws};
use super::source::Source;
use super::{HALF_LOG_TAU, IMPOSSIBLE, Odds};
use crate::{Array, DType};

const LOG_PI: f64 = 1.144_729_885_849_400_2;

/// The tangent of an angle drawn evenly from between -π/2 and π/2.
pub(super) fn cauchy(source: &Source, dtype: DType) -> Array {
    // The cosine is the sine of the exact distance to the pole, which keeps far tails accurate.
    let half_turns = source.open_unit(dtype) - 0.5;
    (&half_turns * PI).sin() / ((0.5 - half_turns.abs()) * PI).sin()
}

/// A normal number over the root of a chi-squared one for each degree of freedom.
pub(super) fn student_t(source: &Source, freedom: &Array) -> Array {
    let half = freedom * 0.5;
    let stretch = ((half.log() - log_of_draws(&source.child(1), &half)) * 0.5).exp();
    source.child(0).normal(freedom.dtype()) * stretch
}

pub(super) fn bernoulli(source: &Source, odds: Odds, chance: &Array) -> Array {
    source.unit(chance.dtype()).less(match odds {
        Odds::Probabilities => chance.clone(),
        Odds::Logits => chance.sigmoid(),
    })
}

pub(super) fn log_normal(x: &Array, loc: &Array, scale: &Array) -> Array {
    ((x - loc) / scale).square() * -0.5 - (scale.log() + HALF_LOG_TAU)
}

pub(super) fn log_half_normal(x: &Array, loc: &Array, scale: &Array) -> Array {
    x.less(loc).select(IMPOSSIBLE, log_normal(x, loc, scale) + LN_2)
}

pub(super) fn log_uniform(x: &Array, low: &Array, high: &Array) -> Array {
    let inside = x.is_nan().select(f64::NAN, -(high - low).log());
    ((x.less(low) | x.greater(high)) & low.less_equal(high)).select(IMPOSSIBLE, inside)
}

pub(super) fn log_cauchy(x: &Array, loc: &Array, scale: &Array) -> Array {
    -log1p_of_square(&((x - loc) / scale)) - (scale.log() + LOG_PI)
}

pub(super) fn log_student_t(x: &Array, freedom: &Array, loc: &Array, scale: &Array) -> Array {
    let constant = log_gamma_ratio(&(freedom.convert(DType::F64) * 0.5)) - HALF_LOG_TAU;
    let kernel = log1p_of_square(&((x - loc) / (scale * freedom.sqrt())));
    kernel * ((freedom + 1) * -0.5) + (constant.convert(x.dtype()) - scale.log())
}

/// `log(Γ(h + ½) / (Γ(h) √h))`. Its terms cancel as `h` grows, so from 100 on it is their series.
fn log_gamma_ratio(h: &Array) -> Array {
    let is_large = h.greater_equal(100);
    let inverse = 1.0 / is_large.select(h, 1);
    let square = inverse.square();
    let series = (&square * (-1.0 / 640.0) + 1.0 / 192.0).mul_add(&square, -0.125) * inverse;
    is_large.select(series, log_gamma(&(h + 0.5)) - log_gamma(h) - h.log() * 0.5)
}

pub(super) fn log_bernoulli(x: &Array, odds: Odds, chance: &Array) -> Array {
    match odds {
        // Choosing first keeps the pole of the other outcome out of the derivative.
        Odds::Probabilities => {
            let value = x.select(chance, 1).log() + x.select(0, -chance).log1p();
            (chance.less(0) | chance.greater(1)).select(f64::NAN, value)
        }
        Odds::Logits => -x.select(-chance, chance).softplus(),
    }
}

/// `log(1 + z²)`, also where the square overflows: heavy tails reach that far.
fn log1p_of_square(z: &Array) -> Array {
    let is_far = z.abs().greater(1e10);
    is_far.select(0, z).square().log1p() + is_far.select(z.abs(), 1).log() * 2
}
