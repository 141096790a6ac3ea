//! Zeros, infinities, NaNs, poles, and the edges of overflow and underflow.

use isoshard_kernels::Isa;
use isoshard_kernels::expression::Op;
use isoshard_kernels::math::Format;

use crate::survey::{Number, apply, samples};

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn largest<T: Number>() -> f64 {
    if T::FORMAT == Format::F32 { f32::MAX.into() } else { f64::MAX }
}

/// Checks every bit of `op` of each `[x, y]`, with all numbers rounded to `T`.
fn check<T: Number>(op: Op, cases: impl IntoIterator<Item = ([f64; 2], f64)>) {
    for (arguments, wanted) in cases {
        let ([x, y], wanted) = (arguments.map(T::nearest), T::nearest(wanted).into());
        for isa in Isa::available() {
            let got: f64 = apply(isa, op, [&[x], &[y]])[0].into();
            let is_same = got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan();
            assert!(is_same, "{op:?} of {arguments:?} is {got} in {:?} on {isa}", T::FORMAT);
        }
    }
}

fn of_one_argument<T: Number>() {
    let (tiny, huge) = (T::FORMAT.smallest_normal() / 1024.0, largest::<T>());
    let table = |op, at_zero: Option<f64>, [below, above]: [f64; 2], more: &[(f64, f64)]| {
        let zeros = [0.0, -0.0].map(|zero| (zero, at_zero.unwrap_or(zero)));
        let ends = [(-INFINITY, below), (INFINITY, above), (NAN, NAN), (-NAN, NAN)];
        check::<T>(op, zeros.iter().chain(&ends).chain(more).map(|&(x, y)| ([x, x], y)));
    };
    table(Op::Exp, Some(1.0), [0.0, INFINITY], &[(tiny, 1.0), (huge, INFINITY), (-huge, 0.0)]);
    table(Op::Expm1, None, [-1.0, INFINITY], &[(tiny, tiny), (huge, INFINITY), (-huge, -1.0)]);
    table(Op::Log, Some(-INFINITY), [NAN, INFINITY], &[(1.0, 0.0), (-tiny, NAN), (-1.0, NAN)]);
    table(
        Op::Log1p,
        None,
        [NAN, INFINITY],
        &[(-tiny, -tiny), (-1.0, -INFINITY), (-1.000_001, NAN)],
    );
    table(Op::Sin, None, [NAN, NAN], &[(tiny, tiny), (-tiny, -tiny)]);
    table(Op::Cos, Some(1.0), [NAN, NAN], &[(tiny, 1.0)]);
    table(Op::Tanh, None, [-1.0, 1.0], &[(tiny, tiny), (20.0, 1.0), (-huge, -1.0)]);
    table(Op::Sigmoid, Some(0.5), [0.0, 1.0], &[(huge, 1.0), (-huge, 0.0)]);
    table(Op::Erf, None, [-1.0, 1.0], &[(6.0, 1.0), (-huge, -1.0)]);
    table(Op::Erfc, Some(1.0), [2.0, 0.0], &[(28.0, 0.0), (huge, 0.0), (-huge, 2.0)]);
    table(Op::Erfinv, None, [NAN, NAN], &[(1.0, INFINITY), (-1.0, -INFINITY), (1.000_001, NAN)]);

    let (last_finite, first_zero) = match T::FORMAT {
        Format::F32 => (88.722_83, -103.972_09),
        Format::F64 => (709.782_712_893_384, -745.133_219_101_941_3),
    };
    let x = [last_finite, last_finite + 1e-5, first_zero + 1e-5, first_zero].map(T::nearest);
    let [exp, expm1] = [Op::Exp, Op::Expm1].map(|op| apply(Isa::best(), op, [&x, &x]));
    let is_finite = |y: T| y.into().is_finite();
    assert_eq!([exp[0], exp[1], expm1[0], expm1[1]].map(is_finite), [true, false, true, false]);
    assert!(exp[2].into() > 0.0 && exp[3].into() == 0.0);
}

#[test]
fn functions_of_one_argument() {
    of_one_argument::<f32>();
    of_one_argument::<f64>();
}

/// Compares with the platform wherever the C standard, or the lack of any rounding, fixes the result.
fn powers<T: Number>() {
    let (tiny, huge) = (T::FORMAT.smallest_normal() / 1024.0, largest::<T>());
    let last_odd = ((2_u64 << T::FORMAT.fraction_bits()) - 1) as f64;
    let signed = |sizes: &[f64]| sizes.iter().flat_map(|&x| [x, -x]).collect::<Vec<_>>();
    let bases = signed(&[0.0, tiny, 0.25, 1.0, 4.0, 16.0, INFINITY, NAN]);
    let exponents =
        signed(&[0.0, tiny, 0.5, 1.0, 2.0, 3.0, last_odd, last_odd + 1.0, huge, INFINITY, NAN]);
    let pairs = bases.iter().flat_map(|&x| exponents.iter().map(move |&y| [x, y]));
    check::<T>(Op::Pow, pairs.map(|[x, y]| ([x, y], x.powf(y))));
}

#[test]
fn powers_are_those_of_c() {
    powers::<f32>();
    powers::<f64>();
}

/// Whole numbers to small powers are what a reader checks first.
#[test]
fn small_whole_powers_are_exact() {
    let pairs = (2..=12_u64).flat_map(|x| (1..=6).map(move |y| (x, y)));
    let cases = pairs.map(|(x, y)| ([x as f64, f64::from(y)], x.pow(y) as f64));
    check::<f32>(Op::Pow, cases.clone());
    check::<f64>(Op::Pow, cases);
}

fn symmetries_and_ranges<T: Number>() {
    let [x, _] = samples::<T>(Op::Sin, 0..20_000);
    let negated: Vec<_> = x.iter().map(|&x| -x).collect();
    let of = |op, x: &[T]| apply(Isa::best(), op, [x, x]).into_iter().map(T::into);
    for (op, sign) in [(Op::Sin, -1.0), (Op::Cos, 1.0), (Op::Tanh, -1.0), (Op::Erf, -1.0)] {
        for (a, b) in of(op, &x).zip(of(op, &negated)) {
            assert!(a.to_bits() == (sign * b).to_bits() && a.abs() <= 1.0, "{op:?}: {a} and {b}");
        }
    }
    assert!(of(Op::Sigmoid, &x).all(|y| (0.0..=1.0).contains(&y)));
    assert!(of(Op::Erfc, &x).all(|y| (0.0..=2.0).contains(&y)));
}

#[test]
fn symmetries_are_exact_and_ranges_kept() {
    symmetries_and_ranges::<f32>();
    symmetries_and_ranges::<f64>();
}
