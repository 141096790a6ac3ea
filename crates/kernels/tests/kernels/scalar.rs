//! What an expression means at one index, in the plainest terms. Elements travel as their bits.

use std::cmp::Ordering;

use isoshard_kernels::DType::{self, *};
use isoshard_kernels::expression::{Expression, Op, Term};
use isoshard_kernels::math::{self, Real};
use isoshard_kernels::random::threefry;
use isoshard_kernels::{Float, ReduceOp};

use crate::twin::{self, Sample};

/// The value of `expression`. Each term is settled, as if it had been written to memory.
pub(crate) fn value(expression: &Expression, inputs: &[u64], index: &[usize]) -> u64 {
    let (terms, mut values) = (expression.terms(), Vec::new());
    for &(dtype, term) in terms {
        let bits = match term {
            Term::Input(number) => inputs[number],
            Term::Constant(bits) => bits,
            Term::Index(axis) => index[axis] as u64,
            Term::Apply(op, ids) => apply(op, terms[ids[0]].0, dtype, ids.map(|id| values[id])),
        };
        values.push(settled(dtype, bits));
    }
    values.pop().unwrap()
}

/// The reduction of settled terms, if it has a value.
pub(crate) fn reduction(op: ReduceOp, dtype: DType, terms: Vec<u64>) -> Option<u64> {
    let (pair, empty) = match op {
        ReduceOp::Sum => (Op::Add, Some(0)),
        ReduceOp::Prod => (Op::Mul, Some(apply(Op::Cast, U8, dtype, [1; 3]))),
        ReduceOp::Max => (Op::Maximum, None),
        ReduceOp::Min => (Op::Minimum, None),
    };
    let pair = |a, b| settled(dtype, apply(pair, dtype, dtype, [a, b, 0]));
    let root = twin::tree(terms, pair).or(empty)?;
    Some(if op == ReduceOp::Sum { pair(root, 0) } else { root })
}

/// The low bits that make an element, with any NaN as the one NaN.
pub(crate) fn settled(dtype: DType, bits: u64) -> u64 {
    let bits = bits & (u64::MAX >> (64 - 8 * dtype.size()));
    if dtype.is_float() && real(dtype, bits).is_nan() { rounded(dtype, f64::NAN) } else { bits }
}

fn apply(op: Op, from: DType, to: DType, [a, b, c]: [u64; 3]) -> u64 {
    match (op, from) {
        (Op::Cast, _) => cast(from, to, a),
        (Op::Bitcast, _) => a,
        (Op::Select, _) => [c, b][a as usize],
        (_, F32) => float(op, to, [a, b, c].map(|bits| f32::from_bits(bits as u32))),
        (_, F64) => float(op, to, [a, b, c].map(f64::from_bits)),
        (Op::Not, Bool) => 1 - a,
        (Op::Threefry, _) => {
            let [key, counter] = [a, b].map(|pair| [(pair >> 32) as u32, pair as u32]);
            threefry(key, counter).into_iter().fold(0, |high, low| high << 32 | u64::from(low))
        }
        _ => integer(op, whole(from, a), whole(from, b), b.min(64) as u32) as u64,
    }
}

fn integer(op: Op, a: i128, b: i128, count: u32) -> i128 {
    match op {
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a.checked_div(b).unwrap_or(0),
        Op::Rem => a.checked_rem(b).unwrap_or(0),
        Op::Maximum => a.max(b),
        Op::Minimum => a.min(b),
        Op::Less => (a < b).into(),
        Op::LessEqual => (a <= b).into(),
        Op::Equal => (a == b).into(),
        Op::Not => !a,
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::ShiftLeft => a << count,
        Op::ShiftRight => a >> count,
        _ => unreachable!("{op:?} of integers"),
    }
}

fn float<T: Sample + Real>(op: Op, to: DType, [a, b, c]: [T; 3]) -> u64 {
    let result = match op {
        Op::Less => return (a < b).into(),
        Op::LessEqual => return (a <= b).into(),
        Op::Equal => return (a == b).into(),
        Op::Neg => -a,
        Op::Abs => T::nearest(a.into().abs()),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Maximum => twin::maximum(a, b),
        Op::Minimum => twin::minimum(a, b),
        Op::Fma => Float::fma(a, b, c),
        Op::Sqrt => T::nearest(a.into().sqrt()),
        Op::Floor => T::nearest(a.into().floor()),
        Op::Round => T::nearest(a.into().round_ties_even()),
        Op::Binade => {
            let mut power = T::FORMAT.smallest_normal();
            // A NaN loses to the largest number, as an infinity does.
            let size = a.into().abs().min(T::LARGEST.into());
            for factor in [2_f64.powi(64), 2.0] {
                while power * factor <= size {
                    power *= factor;
                }
            }
            T::nearest(power)
        }
        Op::Exp => math::exp(a),
        Op::Expm1 => math::expm1(a),
        Op::Log => math::log(a),
        Op::Log1p => math::log1p(a),
        Op::Pow => math::pow(a, b),
        Op::Sin => math::sin(a),
        Op::Cos => math::cos(a),
        Op::Tanh => math::tanh(a),
        Op::Sigmoid => math::sigmoid(a),
        Op::Erf => math::erf(a),
        Op::Erfc => math::erfc(a),
        Op::Erfinv => math::erfinv(a),
        Op::Deviate => math::deviate(a),
        Op::Gelu => math::gelu(a),
        Op::GeluSlope => math::gelu_slope(a),
        _ => unreachable!("{op:?} of floats"),
    };
    rounded(to, result.into())
}

fn cast(from: DType, to: DType, bits: u64) -> u64 {
    if from.is_float() {
        let (x, width) = (real(from, bits), 8 * to.size());
        return match to {
            Bool => (x != 0.0).into(),
            _ if to.is_float() => rounded(to, x),
            _ if to.is_signed() => {
                (x as i128).clamp(-1 << (width - 1), (1 << (width - 1)) - 1) as u64
            }
            _ => (x as i128).clamp(0, (1 << width) - 1) as u64,
        };
    }
    let x = whole(from, bits);
    match to {
        Bool => (x != 0).into(),
        F32 => (x as f32).to_bits().into(),
        F64 => (x as f64).to_bits(),
        F16 | BF16 => nearest_half(to, x < 0, |middle| match x.abs().cmp(&(middle as i128)) {
            Ordering::Equal if middle.fract() > 0.0 => Ordering::Less,
            order => order,
        }),
        _ => x as u64,
    }
}

fn whole(dtype: DType, bits: u64) -> i128 {
    let unused = 128 - 8 * dtype.size();
    if dtype.is_signed() { i128::from(bits) << unused >> unused } else { bits.into() }
}

/// The bits below the exponent of a 16-bit float, its bias, and the bits of its infinity.
fn half_format(dtype: DType) -> (i32, i32, u64) {
    if dtype == F16 { (10, 15, 0x7c00) } else { (7, 127, 0x7f80) }
}

/// A positive 16-bit float, as if the largest exponent were like the others.
fn half_magnitude(dtype: DType, bits: u64) -> f64 {
    let (places, bias, _) = half_format(dtype);
    let (exponent, fraction) = (bits as i32 >> places, bits as i32 % (1 << places));
    let significand = fraction + (exponent.min(1) << places);
    f64::from(significand) * 2_f64.powi(exponent.max(1) - bias - places)
}

pub(crate) fn real(dtype: DType, bits: u64) -> f64 {
    let magnitude = match (dtype, (bits & 0x7fff).cmp(&half_format(dtype).2)) {
        (F32, _) => return f32::from_bits(bits as u32).into(),
        (F64, _) => return f64::from_bits(bits),
        (_, Ordering::Less) => half_magnitude(dtype, bits & 0x7fff),
        (_, Ordering::Equal) => f64::INFINITY,
        (_, Ordering::Greater) => f64::NAN,
    };
    if bits & 0x8000 == 0 { magnitude } else { -magnitude }
}

pub(crate) fn rounded(dtype: DType, x: f64) -> u64 {
    match (dtype, x.is_nan()) {
        (F16, true) => 0x7e00,
        (BF16, true) => 0x7fc0,
        (F32, true) => 0x7fc0_0000,
        (_, true) => 0x7ff8 << 48,
        (F32, _) => (x as f32).to_bits().into(),
        (F64, _) => x.to_bits(),
        _ => nearest_half(dtype, x.is_sign_negative(), |middle| x.abs().total_cmp(&middle)),
    }
}

/// Searches for the 16-bit float, given how a magnitude compares with those halfway between two.
fn nearest_half(dtype: DType, negative: bool, compare: impl Fn(f64) -> Ordering) -> u64 {
    let (mut low, mut high) = (0, half_format(dtype).2);
    while low < high {
        let below = low.midpoint(high);
        match compare(half_magnitude(dtype, below).midpoint(half_magnitude(dtype, below + 1))) {
            Ordering::Greater => low = below + 1,
            Ordering::Equal if below % 2 == 1 => low = below + 1,
            _ => high = below,
        }
    }
    u64::from(negative) << 15 | low
}
