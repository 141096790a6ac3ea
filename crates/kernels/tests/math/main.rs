//! The math functions stay within their documented errors, and keep their bits.

mod exact;

use std::ops::RangeInclusive;

use isoshard_kernels::math::{Real, erfinv, log, log1p};
use isoshard_kernels::random::threefry;

/// Arguments from every binade, with many near 0, near ±1 and in between.
fn samples(count: usize) -> impl Iterator<Item = f64> {
    // A generator of our own, since the digests below must outlive versions of `rand`.
    (0..count as u32).map(|index| {
        let [high, low] = threefry([0, 0], [0, index]);
        let bits = u64::from(high) << 32 | u64::from(low);
        let unit = (bits >> 11) as f64 / (1_u64 << 53) as f64;
        let octave = 1.0 / (1_u64 << (bits % 54)) as f64;
        let magnitude = match index / 2 % 6 {
            0 => f64::from_bits(bits % f64::INFINITY.to_bits()),
            1 => f64::from_bits(bits >> 12 >> (bits % 52)),
            2 => unit * octave,
            3 => 1.0 - unit * octave,
            4 => 1.0 + unit * octave,
            _ => unit * 3.0 / 1.1,
        };
        if index % 2 == 0 { magnitude } else { -magnitude }
    })
}

/// The worst of `errors`, which must not pass `bound`.
fn assert_within(name: &str, bound: f64, errors: impl Iterator<Item = (f64, f64)>) {
    let (x, worst) = errors.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).unwrap();
    println!("{name}: {worst:.3} ulp at {x:e}");
    assert!(worst <= bound, "{name} is {worst} ulp off at {x:e}");
}

fn check_doubles(count: usize) {
    let inside = |low, high| samples(count).filter(move |&x| low < x && x < high);
    let errors = inside(0.0, f64::INFINITY).map(|x| (x, exact::log_error(x, log(x))));
    assert_within("f64 log", 0.8, errors);
    let errors = inside(-1.0, f64::INFINITY).map(|x| (x, exact::log1p_error(x, log1p(x))));
    assert_within("f64 log1p", 0.8, errors);
    let errors = inside(-1.0, 1.0).map(|x| (x, exact::erfinv_error(x, erfinv(x))));
    assert_within("f64 erfinv", 2.47, errors);
}

/// Checks every `step`th float against the `f64` functions, whose own errors are far too small to
/// matter here.
fn check_singles(step: usize) {
    fn errors(
        magnitudes: RangeInclusive<f32>,
        sign: f32,
        step: usize,
        single: impl Fn(f32) -> f32,
        double: impl Fn(f64) -> f64,
    ) -> impl Iterator<Item = (f64, f64)> {
        let patterns = magnitudes.start().to_bits()..=magnitudes.end().to_bits();
        patterns.rev().step_by(step).map(move |bits| {
            let x = f32::from_bits(bits) * sign;
            let exact = double(x.into());
            let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
            let ulp = binade.max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON);
            (x.into(), (f64::from(single(x)) - exact).abs() / ulp)
        })
    }
    let (tiny, below_one) = (f32::from_bits(1), 1_f32.next_down());
    assert_within("f32 log", 0.8, errors(tiny..=f32::MAX, 1.0, step, log, f64::ln));
    let positive = errors(0.0..=f32::MAX, 1.0, step, log1p, f64::ln_1p);
    let negative = errors(0.0..=below_one, -1.0, step, log1p, f64::ln_1p);
    assert_within("f32 log1p", 0.8, positive.chain(negative));
    assert_within("f32 erfinv to 0.9", 3.57, errors(0.0..=0.9, 1.0, step, erfinv, erfinv));
    assert_within("f32 erfinv", 64.8, errors(0.9..=below_one, 1.0, step.min(17), erfinv, erfinv));
}

#[test]
fn errors_are_within_bounds() {
    check_doubles(60_000);
    check_singles(4099);
}

#[test]
#[ignore = "takes minutes; prints the figures in the documentation"]
fn errors_are_within_bounds_on_every_single() {
    check_singles(1);
}

#[test]
#[ignore = "takes minutes; prints the figures in the documentation"]
fn errors_are_within_bounds_on_many_doubles() {
    check_doubles(100_000_000);
}

fn special_values<R: Real + Into<f64>>(zero: R) {
    let check = |name: &str, function: fn(R) -> R, cases: &[(f64, f64)]| {
        for &(x, wanted) in cases.iter().chain(&[(NAN, NAN), (-NAN, NAN), (-INFINITY, NAN)]) {
            let got: f64 = function(zero.constant(x)).into();
            let same = got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan();
            assert!(same, "{name}({x}) is {got} in {:?}", R::FORMAT);
        }
    };
    const NAN: f64 = f64::NAN;
    const INFINITY: f64 = f64::INFINITY;
    let tiny = R::FORMAT.smallest_normal() / 1024.0;
    check("log", log, &[(0.0, -INFINITY), (-0.0, -INFINITY), (1.0, 0.0), (INFINITY, INFINITY)]);
    check("log", log, &[(-tiny, NAN), (-1.0, NAN)]);
    check("log1p", log1p, &[(0.0, 0.0), (-0.0, -0.0), (tiny, tiny), (-tiny, -tiny)]);
    check("log1p", log1p, &[(-1.0, -INFINITY), (-1.000_001, NAN), (INFINITY, INFINITY)]);
    check("erfinv", erfinv, &[(0.0, 0.0), (-0.0, -0.0), (1.0, INFINITY), (-1.0, -INFINITY)]);
    check("erfinv", erfinv, &[(1.000_001, NAN), (-1e30, NAN), (INFINITY, NAN)]);
}

#[test]
fn special_values_are_right() {
    special_values(0_f32);
    special_values(0_f64);
}

#[test]
fn bits_never_change() {
    fn digests<R: Real + Into<f64>>(zero: R) -> [u64; 3] {
        let mix =
            |digest: u64, bits: u64| (digest.rotate_left(23) ^ bits).wrapping_mul(0x1_0000_01b3);
        [log, log1p, erfinv].map(|function: fn(R) -> R| {
            let results = samples(200_000).map(|x| function(zero.constant(x)).into());
            results.map(|y: f64| if y.is_nan() { 1 } else { y.to_bits() }).fold(0, mix)
        })
    }
    let singles = [0xc764_4b5e_f4b8_94da, 0x3443_9f5a_dcf3_d93a, 0xa22c_fcac_bfa3_c07b];
    let doubles = [0xe0e9_a204_6032_3f5a, 0x7226_3fba_5844_36a6, 0x6b6f_fc1f_0077_97e9];
    assert_eq!([digests(0_f32), digests(0_f64)], [singles, doubles]);
}
