//! Measuring errors, as the tests do briefly and the example `math_errors` at length.

use std::f64::consts::FRAC_PI_2;

use bytemuck::{cast_slice, cast_slice_mut};
use isoshard_kernels::expression::{Compiled, Expression, Input, Op, Output, Term, evaluate};
use isoshard_kernels::math::{self, Format, Real};
use isoshard_kernels::random::threefry;
use isoshard_kernels::{DType, Float, Isa, View, ViewMut};

use crate::exact::{Exact, exact};
use crate::wide::wide;

/// Each function with the errors that `docs/numerics.md` gives it in `f32` and `f64`.
pub(crate) const BOUNDS: [(Op, [f64; 2]); 12] = [
    (Op::Exp, [0.91, 0.86]),
    (Op::Expm1, [1.49, 1.81]),
    (Op::Log, [0.8, 0.78]),
    (Op::Log1p, [0.8, 0.78]),
    (Op::Pow, [0.9, 0.97]),
    (Op::Sin, [1.55, 1.47]),
    (Op::Cos, [1.56, 1.46]),
    (Op::Tanh, [2.54, 2.55]),
    (Op::Sigmoid, [2.34, 2.33]),
    (Op::Erf, [1.82, 1.7]),
    (Op::Erfc, [2.43, 2.25]),
    (Op::Erfinv, [2.43, 2.43]),
];

/// `f32` or `f64`.
pub(crate) trait Number: Float + Real + Into<f64> {
    fn nearest(value: f64) -> Self {
        Self::ZERO.constant(value)
    }
}

impl Number for f32 {}
impl Number for f64 {}

/// `op` as arrays compute it. A function of one argument ignores `y`.
pub(crate) fn apply<T: Number>(isa: Isa, op: Op, [x, y]: [&[T]; 2]) -> Vec<T> {
    let dtype = if T::FORMAT == Format::F32 { DType::F32 } else { DType::F64 };
    let (mut expression, shape) = (Expression::default(), [x.len()]);
    let terms: Vec<_> = (0..op.arity()).map(|at| expression.push(dtype, Term::Input(at))).collect();
    expression.apply(dtype, op, &terms);

    let inputs = [x, y].map(|x| match T::FORMAT {
        Format::F32 => Input::U32(View::new(cast_slice(x), &shape)),
        Format::F64 => Input::U64(View::new(cast_slice(x), &shape)),
    });
    let mut results = vec![T::ZERO; x.len()];
    let out = match T::FORMAT {
        Format::F32 => Output::U32(ViewMut::new(cast_slice_mut(&mut results), &shape)),
        Format::F64 => Output::U64(ViewMut::new(cast_slice_mut(&mut results), &shape)),
    };
    evaluate(isa, &Compiled::new(&expression), &inputs[..op.arity()], &[0], out);
    results
}

/// The arguments with these numbers. They come from every binade, from near 0, ±1 and the multiples
/// of `π/2`, and evenly from where the function neither overflows nor has reached its limit.
pub(crate) fn samples<T: Number>(op: Op, numbers: std::ops::Range<u32>) -> [Vec<T>; 2] {
    let is_single = T::FORMAT == Format::F32;
    let overflow = if is_single { 105.0 } else { 750.0 };
    let reach = match op {
        Op::Exp | Op::Expm1 | Op::Sigmoid => overflow,
        Op::Erfinv => 1.0,
        _ => 28.0,
    };
    let pair = |number: u32| {
        // A generator of our own, since the fingerprints must outlive versions of `rand`.
        let [bits, more] = [0, 1].map(|stream| {
            let [high, low] = threefry([0, 0], [stream, number]);
            u64::from(high) << 32 | u64::from(low)
        });
        let [unit, other] = [bits, more].map(|bits| (bits >> 11) as f64 / (1_u64 << 53) as f64);
        let octave = 1.0 / (1_u64 << (bits % u64::from(T::FORMAT.fraction_bits() + 2))) as f64;
        let size = match number / 2 % 10 {
            0 if is_single => f32::from_bits(bits as u32 % f32::INFINITY.to_bits()).into(),
            0 => f64::from_bits(bits % f64::INFINITY.to_bits()),
            1 if is_single => f32::from_bits(bits as u32 >> 9 >> (more % 23)).into(),
            1 => f64::from_bits(bits >> 12 >> (more % 52)),
            2 => unit * octave,
            3 => 1.0 - unit * octave,
            4 => 1.0 + unit * octave,
            5 => (unit / octave).round() * FRAC_PI_2,
            6 => unit * reach,
            7 => unit * 6.1,
            _ => unit * 1.1,
        };
        let x = if number.is_multiple_of(2) { size } else { -size };
        let y = (2.0 * other - 1.0) * overflow / math::log(size).abs().clamp(1e-20, 1e3);
        let y = if more.is_multiple_of(3) { y * octave.sqrt() } else { y };
        (T::nearest(x), T::nearest(if x < 0.0 { y.round() } else { y }))
    };
    numbers.map(pair).collect::<(Vec<T>, Vec<T>)>().into()
}

/// The largest error so far, in units of the exact result's last place, and its arguments.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Worst {
    pub(crate) error: f64,
    pub(crate) at: [f64; 2],
}

impl Worst {
    fn note(&mut self, error: f64, at: [f64; 2]) {
        if error > self.error || error.is_nan() {
            *self = Worst { error: error.min(f64::INFINITY), at };
        }
    }

    /// Compares `op` in `f64` with the [`exact`] function.
    pub(crate) fn of_doubles(&mut self, op: Op, [x, y]: [&[f64]; 2]) {
        for ((got, &x), &y) in apply(Isa::best(), op, [x, y]).into_iter().zip(x).zip(y) {
            match exact(op, x, y, got) {
                Some(exact) => self.note(double_error(got, exact), [x, y]),
                None => assert!(!got.is_finite() || x == 0.0, "{op:?} of {x} and {y} is {got}"),
            }
        }
    }

    /// Compares `op` in `f32` with itself in `f64`, whose own errors are far too small to matter.
    pub(crate) fn of_singles(&mut self, op: Op, [x, y]: [&[f32]; 2]) {
        const OVERFLOW: f64 = 2.0 * (1_u128 << 127) as f64;
        let [wide_x, wide_y] = [x, y].map(|x| x.iter().map(|&x| x.into()).collect::<Vec<f64>>());
        let exact = apply(Isa::best(), op, [&wide_x, &wide_y]);
        for (at, (got, exact)) in apply(Isa::best(), op, [x, y]).into_iter().zip(exact).enumerate()
        {
            let [got, exact] = [got.into(), exact].map(|x: f64| x.clamp(-OVERFLOW, OVERFLOW));
            let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
            let ulp = binade.max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON);
            if !(got.is_nan() && exact.is_nan()) {
                self.note((got - exact).abs() / ulp, [wide_x[at], wide_y[at]]);
            }
        }
    }
}

fn double_error(got: f64, (value, power): Exact) -> f64 {
    if value.0 == 0.0 || value.scaled(power).0.is_infinite() {
        return if got == value.scaled(power).0 { 0.0 } else { f64::INFINITY };
    }
    let size =
        if value.1 * value.0.signum() < 0.0 { value.0.abs().next_down() } else { value.0.abs() };
    let last_place = ((size.to_bits() >> 52) as i32 - 1075 + power).max(-1074);
    (wide(got).scaled(-last_place) - value.scaled(power - last_place)).0.abs()
}

/// The worst errors in `f32` and `f64` on `count` [`samples`], and in `f32` also on every `stride`th
/// bit pattern, if `op` has one argument.
pub(crate) fn survey(op: Op, count: u32, stride: u32) -> [Worst; 2] {
    const BLOCK: u32 = 4096;
    let blocks = |count: u32| {
        (0..count).step_by(BLOCK as usize).map(move |at| at..count.min(at.saturating_add(BLOCK)))
    };
    let [mut single, mut double] = [Worst::default(); 2];
    for numbers in blocks(count) {
        let ([x, y], [wide_x, wide_y]) = (samples(op, numbers.clone()), samples(op, numbers));
        single.of_singles(op, [&x, &y]);
        double.of_doubles(op, [&wide_x, &wide_y]);
    }
    for numbers in blocks(u32::MAX / stride).filter(|_| op.arity() == 1) {
        let x: Vec<_> = numbers.map(|number| f32::from_bits(number * stride)).collect();
        single.of_singles(op, [&x, &x]);
    }
    [single, double]
}
