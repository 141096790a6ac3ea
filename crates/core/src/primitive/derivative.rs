//! The forward derivatives of elementwise functions and reductions.
//!
//! A formula may apply to a tangent only what can be transposed: sums, differences, negation, casts,
//! selection, and products with or quotients by other values.

use isoshard_kernels::ReduceOp;
use isoshard_kernels::expression::Op;

use crate::Array;

/// The tangent of `y = op(x)`, or of an array that broadcasts to it.
pub(super) fn of_element(op: Op, x: &[Array], y: &Array, dx: &[Option<Array>]) -> Option<Array> {
    let term = |number: usize| {
        let dx = dx[number].as_ref()?;
        Some(match (op, number) {
            (Op::Cast, _) => dx.convert(y.dtype()),
            (Op::Add, _) | (Op::Sub, 0) => dx.clone(),
            (Op::Neg | Op::Sub, _) => -dx,
            (Op::Mul, _) => dx * &x[1 - number],
            (Op::Div, 0) => dx / &x[1],
            (Op::Div, _) => dx * -(y / &x[1]),
            (Op::Exp, _) => dx * y,
            _ => unimplemented!("the derivative of {}", op.name()),
        })
    };
    if op == Op::Select {
        let zero = y.scalar(0.0);
        let [then, otherwise] = [1, 2].map(|number| dx[number].as_ref().unwrap_or(&zero));
        return Some(Array::elementwise(op, &[&x[0], then, otherwise]));
    }
    (0..dx.len()).filter_map(term).reduce(|sum, term| sum + term)
}

/// The tangent of `y`, which reduces the dimensions of `x` past its own by something other than a sum.
pub(super) fn of_reduction(op: ReduceOp, _x: &Array, _y: &Array, _dx: &Array) -> Array {
    unimplemented!("the derivative of {}", op.name())
}
