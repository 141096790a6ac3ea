//! The logarithm of the gamma function, and draws from gamma distributions.

use std::slice::from_ref;

use super::source::Source;
use super::{HALF_LOG_TAU, indices, with_last};
use crate::transform::{custom_jvp, jvp};
use crate::{Array, DType};

/// The coefficients of Stirling's series, `B(2n) / (2n (2n - 1))`, from the highest `n` down.
const STIRLING: [f64; 8] = [
    -3617.0 / 122_400.0,
    1.0 / 156.0,
    -691.0 / 360_360.0,
    1.0 / 1188.0,
    -1.0 / 1680.0,
    1.0 / 1260.0,
    -1.0 / 360.0,
    1.0 / 12.0,
];

/// `log Γ(x)` in `f64` for positive `x`, and NaN for the rest. Its derivatives are those of its steps.
///
/// The error is small against the larger of the result and 1, which is what a log-density needs.
pub fn log_gamma(x: &Array) -> Array {
    let x = x.convert(DType::F64);
    // The series is good from 8 on. Below, Γ(x) = Γ(x + 8) / (x (x + 1) ... (x + 7)).
    let is_small = x.less(8);
    let (small, z) = (is_small.select(&x, 1), is_small.select(&x + 8, &x));
    let pair = &small * (&small + 7);
    let product = &pair * (&pair + 6) * (&pair + 10) * (&pair + 12);

    let inverse = 1.0 / &z;
    let square = inverse.square();
    let first = z.scalar(STIRLING[0]);
    let series = STIRLING[1..].iter().fold(first, |sum, &term| sum.mul_add(&square, term));
    let rest = series.mul_add(&inverse, HALF_LOG_TAU - 0.5) - is_small.select(product.log(), 0);
    x.greater(0).select((&z - 0.5).mul_add(z.log() - 1, rest), f64::NAN)
}

/// The logarithms of draws from the gamma distributions with the shapes `a`. A draw itself would
/// often underflow for a small shape.
pub(super) fn log_of_draws(source: &Source, a: &Array) -> Array {
    let draw = |b: Vec<Array>| vec![by_rejection(&source.child(0), &b[0])];
    let rule = |b: &[Array], y: &[Array], db: &[Array]| vec![&db[0] * slope(&b[0], &y[0])];
    // A draw for `a + 1`, times a uniform number to the power `1 / a`, is a draw for `a`.
    let boosted = custom_jvp(&[a + 1], draw, rule).remove(0);
    a.greater(0).select(boosted + source.child(1).open_unit(a.dtype()).log() / a, f64::NAN)
}

/// [`log_of_draws`] for shapes `b` of at least 1, after Marsaglia and Tsang (2000).
///
/// A loop that ran until all were accepted could not be traced. Over 95% of proposals are, so after
/// eight rounds fewer than one element in 10¹⁰ is left, and that gets a value near the median.
fn by_rejection(source: &Source, b: &Array) -> Array {
    const ROUNDS: u64 = 8;
    let d = b - 1.0 / 3.0;
    let spread = 1.0 / (d.sqrt() * 3);
    let growth = (0..ROUNDS).fold(d.scalar(0.0), |earlier, round| {
        let normal = source.child(2 * round).normal(d.dtype());
        let level = source.child(2 * round + 1).open_unit(d.dtype()).log();
        // The proposal is `d (1 + s)³`. Where that is not positive, the comparison fails.
        let s = &normal * &spread;
        let growth = s.log1p() * 3;
        let excess = &growth - &s * (&s + 3).mul_add(&s, 3);
        level.less(d.mul_add(excess, normal.square() * 0.5)).select(growth, earlier)
    });
    growth + d.log()
}

/// How fast the logarithm `y` of a draw moves with the shape `b`, if its quantile stays.
///
/// The derivative of the accepted proposal would be biased, since `b` also decides which is accepted.
/// This one is the integral of `|t - ψ(b)| p(t) / p(y)` over the tail from `y` away from `ψ(b)`, where
/// `p` is the density of `y`. It is summed by the trapezoid rule, on nodes `exp(t - exp(-t))`.
fn slope(b: &Array, y: &Array) -> Array {
    const NODES: usize = 48;
    const STEP: f64 = 0.14;
    let dtype = y.dtype();
    let [b, y] = [b, y].map(|array| with_last(&array.convert(DType::F64)));
    let ones = b.full_of(1.0, b.of());
    let digamma = jvp(from_ref(&b), &[ones], |b| vec![log_gamma(&b[0])]).1.remove(0);
    let (x, offset) = (y.exp(), &y - digamma);
    let width = 1.0 / ((&x - &b).abs() + x.sqrt());

    let t = indices(&y, NODES).convert(DType::F64) * STEP - 3;
    let decay = (-&t).exp();
    let distance = &width * (t - &decay).exp();
    let step = offset.less(0).select(-&distance, &distance);
    let density = (&b * &step - x * step.expm1()).exp();
    ((offset + step).abs() * density * distance * ((decay + 1) * STEP)).sum(-1).convert(dtype)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slopes_are_those_of_the_incomplete_gamma_function() {
        // From mpmath: the derivative of `gammainc` in the shape, over the density.
        for [b, y, exact] in [
            [1.0, -12.0, 12.422_824],
            [1.0, -0.5, 1.483_375_35],
            [1.0, 2.5, 0.258_851_834],
            [1.5, 0.0, 0.902_633_667],
            [4.0, 1.25, 0.278_774_304],
            [4.0, 1.3, 0.272_029_159],
            [1000.0, 6.8, 0.001_055_020_81],
            [1000.0, 7.0, 0.000_954_745_699],
        ] {
            let [b, y] = [b, y].map(|value: f64| Array::full(&[], value, None).unwrap());
            let found: f64 = slope(&b, &y).item().unwrap();
            assert!((found / exact - 1.0).abs() < 1e-6, "{found} for {exact}");
        }
    }
}
