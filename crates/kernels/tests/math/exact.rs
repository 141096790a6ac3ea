//! Errors of `f64` results, found in arithmetic of about 100 bits.
//!
//! The functions under test are inverses of ones with simple series. So a result is judged by
//! applying the series to it and dividing what is missed by the slope: one step of Newton's method.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};
use std::ops::{Add, Div, Mul};

/// The sum of two floats, the second too small to change the first.
#[derive(Clone, Copy)]
struct Wide(f64, f64);

const WIDE_LN_2: Wide = Wide(LN_2, 2.319_046_813_846_299_6e-17);
const WIDE_FRAC_2_SQRT_PI: Wide = Wide(FRAC_2_SQRT_PI, 1.533_545_961_316_588e-17);

fn wide(value: f64) -> Wide {
    Wide(value, 0.0)
}

fn exact_sum(a: f64, b: f64) -> Wide {
    let sum = a + b;
    let from_b = sum - a;
    Wide(sum, (a - (sum - from_b)) + (b - from_b))
}

impl Add for Wide {
    type Output = Wide;
    fn add(self, other: Wide) -> Wide {
        let Wide(high, low) = exact_sum(self.0, other.0);
        exact_sum(high, low + self.1 + other.1)
    }
}

impl Mul for Wide {
    type Output = Wide;
    fn mul(self, other: Wide) -> Wide {
        let high = self.0 * other.0;
        exact_sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Wide {
    type Output = Wide;
    fn div(self, other: Wide) -> Wide {
        let high = self.0 / other.0;
        exact_sum(high, (self + other * wide(-high)).0 / other.0)
    }
}

/// The sum of the series that starts with `term`, and whose term `n` is `ratio(n)` times the last.
fn series(mut term: Wide, ratio: impl Fn(f64) -> Wide) -> Wide {
    let (mut sum, mut n) = (term, 1.0);
    while term.0.abs() > 1e-33 * sum.0.abs() {
        term = term * ratio(n);
        (sum, n) = (sum + term, n + 1.0);
    }
    sum
}

fn exp_minus_1(y: Wide) -> Wide {
    series(y, |n| y / wide(n + 1.0))
}

/// `y - log(x)`.
fn off_log(x: Wide, y: f64) -> f64 {
    let k = (y / LN_2).round();
    // Two steps, as 2^-k itself may be out of range.
    let halves = [(k / 2.0).floor(), (k / 2.0).ceil()];
    let scaled = halves.iter().fold(x, |x, &half| x * wide((-half).exp2()));
    (exp_minus_1(wide(y) + WIDE_LN_2 * wide(-k)) + wide(1.0) + scaled * wide(-1.0)).0 / scaled.0
}

pub(crate) fn log_error(x: f64, y: f64) -> f64 {
    if (0.5..2.0).contains(&x) { log1p_error(x - 1.0, y) } else { ulps(off_log(wide(x), y), y) }
}

pub(crate) fn log1p_error(x: f64, y: f64) -> f64 {
    if x.abs() < 1.0 / 1024.0 {
        return ulps((exp_minus_1(wide(y)) + wide(-x)).0 / (1.0 + x), y);
    }
    ulps(off_log(exact_sum(1.0, x), y), y)
}

pub(crate) fn erfinv_error(x: f64, y: f64) -> f64 {
    // Here erfinv is linear, and scaling keeps the low words from underflowing.
    let scale = if x.abs() < 1e-100 { 200_f64.exp2() } else { 1.0 };
    let (x, scaled) = (x * scale, wide(y * scale));
    let square = scaled * scaled;
    let slope = WIDE_FRAC_2_SQRT_PI / (exp_minus_1(square) + wide(1.0));
    let erf = slope * series(scaled, |n| square / wide(n + 0.5));
    ulps((erf + wide(-x)).0 / slope.0, y) / scale
}

/// `excess` in last places of the exact result, which is that much less than `y`.
fn ulps(excess: f64, y: f64) -> f64 {
    let magnitude = if excess * y.signum() > 0.0 { y.abs().next_down() } else { y.abs() };
    excess.abs() / (magnitude.next_up() - magnitude)
}
