//! Elementwise kernels equal scalar arithmetic.

use isoshard_kernels::BinaryOp::*;
use isoshard_kernels::UnaryOp::*;
use isoshard_kernels::{BinaryOp, Float, UnaryOp, binary, narrow, unary, widen};

use crate::arrays::{Array, any_bits, cases, shape};
use crate::twin::{Sample, maximum, minimum, values};

fn unary_twin<T: Sample>(op: UnaryOp, x: T) -> T {
    match op {
        Neg => -x,
        Abs => T::round(x.into().abs()),
        Sqrt => T::round(x.into().sqrt()),
        Binade => {
            let is_single = size_of::<T>() == size_of::<f32>();
            let mut power = if is_single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
            let largest = if is_single { f32::MAX.into() } else { f64::MAX };
            // A NaN loses to the largest number, as an infinity does.
            let size = x.into().abs().min(largest);
            for factor in [2_f64.powi(64), 2.0] {
                while power * factor <= size {
                    power *= factor;
                }
            }
            T::round(power)
        }
    }
}

fn binary_twin<T: Sample>(op: BinaryOp, a: T, b: T) -> T {
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Maximum => maximum(a, b),
        Minimum => minimum(a, b),
    }
}

fn arithmetic<T: Sample>() {
    cases(400, |rng| {
        let (shape, value) = (shape(rng, 2000), values::<T>(rng));
        let (a, b) = (Array::input(rng, &shape, value), Array::input(rng, &shape, value));
        let (a, b, out) = (a.view(), b.view(), Array::output(rng, &shape));
        for op in [Neg, Abs, Sqrt, Binade] {
            let expected = |index: &_| unary_twin(op, a.get(index)).canonical();
            out.check(op.name(), |isa, out| unary(isa, op, &a, out), expected);
        }
        for op in [Add, Sub, Mul, Div, Maximum, Minimum] {
            let expected = |index: &_| binary_twin(op, a.get(index), b.get(index)).canonical();
            out.check(op.name(), |isa, out| binary(isa, op, &a, &b, out), expected);
        }
    });
}

#[test]
fn arithmetic_is_that_of_scalars() {
    arithmetic::<f32>();
    arithmetic::<f64>();
}

#[test]
fn casts_round_once() {
    cases(200, |rng| {
        let (shape, value) = (shape(rng, 2000), values::<f64>(rng));
        let (single, double) =
            (Array::input(rng, &shape, any_bits), Array::input(rng, &shape, value));
        let (single, double) = (single.view(), double.view());
        let widened = |index: &_| f64::from(single.get(index)).canonical();
        Array::output(rng, &shape).check("widen", |isa, out| widen(isa, &single, out), widened);
        let narrowed = |index: &_| (double.get(index) as f32).canonical();
        Array::output(rng, &shape).check("narrow", |isa, out| narrow(isa, &double, out), narrowed);
    });
}
