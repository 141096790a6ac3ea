//! The forward derivatives of elementwise functions and reductions.
//!
//! A formula may apply to a tangent only what can be transposed: sums, differences, negation, casts,
//! selection, and products with or quotients by other values. At ties and singular points the
//! formulas give what JAX's do. Their bits are part of the numerics contract.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use isoshard_kernels::expression::Op;
use isoshard_kernels::math::GELU_TERMS;
use isoshard_kernels::{Dims, ReduceOp};

use crate::error::or_panic;
use crate::{Array, Keep};

/// The tangent of `y = op(x)`, or of an array that broadcasts to it.
pub(super) fn of_element(op: Op, x: &[Array], y: &Array, dx: &[Option<Array>]) -> Option<Array> {
    if op == Op::Select {
        let zero = y.scalar(0.0);
        let [then, otherwise] = [1, 2].map(|number| dx[number].as_ref().unwrap_or(&zero));
        return Some(x[0].select(then, otherwise));
    }
    let term = |number: usize| partial(op, number, x, y, dx[number].as_ref()?);
    (0..dx.len()).filter_map(term).reduce(|sum, term| sum + term)
}

/// What the tangent `dx` of operand `number` adds to that of `y`.
fn partial(op: Op, number: usize, operands: &[Array], y: &Array, dx: &Array) -> Option<Array> {
    use Op::*;
    let (x, other) = (&operands[number], || &operands[1 - number]);
    Some(match (op, number) {
        (Cast, _) => dx.convert(y.dtype()),
        (Add, _) | (Sub, 0) | (Fma, 2) => dx.clone(),
        (Neg | Sub, _) => -dx,
        (Mul | Fma, _) => dx * other(),
        (Div, 0) => dx / other(),
        (Div, _) => dx * -(y / x),
        (Abs, _) => dx * x.greater_equal(0).select(x.scalar(1.0), -1),
        (Maximum | Minimum, _) => {
            x.equal(y).select(dx * other().equal(y).select(x.scalar(0.5), 1), 0)
        }
        (Sqrt, _) => dx * (0.5 / y),
        (Exp, _) => dx * y,
        (Expm1, _) => dx * x.exp(),
        (Log, _) => dx / x,
        (Log1p, _) => dx / (x + 1),
        (Pow, 0) => dx * (other() * x.pow(other() - 1)),
        (Pow, _) => dx * (other().equal(0).select(1, other()).log() * y),
        (Sin, _) => dx * x.cos(),
        (Cos, _) => dx * -x.sin(),
        (Tanh, _) => dx * ((1.0 - y) * (y + 1)),
        (Sigmoid, _) => dx * ((1.0 - y) * y),
        (Erf, _) => dx * ((-x.square()).exp() * FRAC_2_SQRT_PI),
        (Erfc, _) => dx * ((-x.square()).exp() * -FRAC_2_SQRT_PI),
        (Erfinv, _) => dx * (y.square().exp() / FRAC_2_SQRT_PI),
        (Deviate, _) => dx * ((y.square() * 0.5).exp() * (2.0 * SQRT_2 / FRAC_2_SQRT_PI)),
        (Gelu, _) => dx * x.unary(GeluSlope),
        (GeluSlope, _) => dx * gelu_curvature(x),
        (Floor | Round | Binade | Bitcast, _) => return None,
        (Select | Less | LessEqual | Equal | Rem | Not | And | Or | Xor, _)
        | (ShiftLeft | ShiftRight | Threefry, _) => {
            unreachable!("{} gives no float, or has a rule of its own", op.name())
        }
    })
}

/// The second derivative of `x g`, where the gate `g` is the sigmoid of a cubic `u`: `g (1 - g)` times
/// `2u' + x (u'' + (1 - 2g) u'²)`.
fn gelu_curvature(x: &Array) -> Array {
    // Further out it is zero, and a factor could overflow.
    let ([linear, cubic], x) = (GELU_TERMS, &x.clip(-30, 30));
    let gate = ((x.square() * cubic + linear) * x).sigmoid();
    let steepness = x.square() * (3.0 * cubic) + linear;
    let bend = x * (6.0 * cubic) + (1.0 - &gate * 2.0) * steepness.square();
    (1.0 - &gate) * gate * (steepness * 2.0 + x * bend)
}

/// The tangent of `y`, which reduces the dimensions of `x` past its own by something other than a sum.
pub(super) fn of_reduction(op: ReduceOp, x: &Array, y: &Array, dx: &Array) -> Array {
    let dims = &(y.rank()..x.rank()).collect::<Dims>()[..];
    if x.is_empty() {
        return dx.sum(dims);
    }
    let y = or_panic(y.aligned(&(0..y.rank()).collect::<Dims>(), x.rank()));
    if op == ReduceOp::Prod {
        return (dx * product_of_others(x, &y, dims)).sum(dims);
    }
    let is_extreme = x.equal(y);
    is_extreme.select(dx, 0).sum(dims) / is_extreme.sum_as(dims, x.dtype()).maximum(1)
}

/// For each element of `x`, the product of the others along `dims`. That of all is `y`.
///
/// It is `y / x` unless `x` is zero or not finite. The first and the last such elements get a product
/// without them. One between those has both among its others, so it decides only a sign.
fn product_of_others(x: &Array, y: &Array, dims: &[usize]) -> Array {
    let (is_regular, positions) = (x.is_finite() & x.not_equal(0), x.positions(dims));
    let first = is_regular.select(i64::MAX, &positions).min(Keep(dims));
    let last = is_regular.select(-1, &positions).max(Keep(dims));
    let divisor = is_regular.select(x, x.less(0).select(x.scalar(-1.0), 1));
    [first, last].iter().fold(y / divisor, |others, end| {
        let is_end = positions.equal(end);
        is_end.select(is_end.select(1, x).prod(Keep(dims)), others)
    })
}
