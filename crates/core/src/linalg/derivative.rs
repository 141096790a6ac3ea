//! The forward derivatives of the triangular factorisations and their solves.
//!
//! A routine that reads one triangle has that triangle's derivative: the other's is zero.

use isoshard_kernels::expression::Op;
use isoshard_kernels::factor::{Diagonal, Triangle};

use super::solve::substituted;
use super::{Routine, Triangular};
use crate::error::refuse;
use crate::primitive::Tangents;
use crate::{Array, DType, Error};

const UNIT_LOWER: Triangular = Triangular::LOWER.unit_diagonal();

/// The tangents of the results `y` of `routine`, where its operands `x` move along `dx`.
pub(super) fn of_routine(
    routine: Routine,
    x: &[Array],
    y: &[Array],
    dx: &[Option<Array>],
) -> Result<Tangents, Error> {
    let only = || dx[0].as_ref().expect("the one float operand has a tangent");
    Ok(match routine {
        Routine::Cholesky => vec![Some(of_cholesky(&y[0], only())?)],
        Routine::Lu => vec![Some(of_lu(&y[0], &only().take(0, &y[1]))?), None],
        Routine::SolveTriangular(triangle, diagonal) => {
            let change = dx[0].as_ref().map(|dt| within(dt, triangle, diagonal).matmul(&y[0]));
            vec![Some(Array::apply(routine, &[&x[0], &less(dx[1].clone(), change)])?)]
        }
        Routine::LuSolve => {
            let (factors, solution) = (&x[0], &y[0]);
            let change = dx[0].as_ref().map(|d| below(d).matmul(&upper(factors).matmul(solution)));
            let moved = less(dx[1].as_ref().map(|db| db.take(0, &x[2])), change);
            let change = dx[0].as_ref().map(|d| upper(d).matmul(solution));
            let moved = less(Some(substituted(factors, &moved, UNIT_LOWER)?), change);
            vec![Some(substituted(factors, &moved, Triangular::UPPER)?)]
        }
        Routine::Determinant => {
            let [pivots, moved] = [&x[0], only()].map(|a| diagonal(a).convert(DType::F64));
            let of_logarithm = (moved / pivots).sum(0);
            vec![Some(&of_logarithm * &y[0]), None, Some(of_logarithm)]
        }
        Routine::Triangle(triangle, diagonal) => {
            vec![Some(corner(&within(only(), triangle, diagonal), y[0].shape()))]
        }
        Routine::Orthogonal(routine) => routine.derivative(x, y, dx)?,
        Routine::LuInverse | Routine::Mirror(_) | Routine::Flaws => {
            refuse!(Argument, "{} has no derivative", routine.name())
        }
    })
}

/// `l Φ(l⁻¹ da l⁻ᵀ)`, where `Φ` keeps the lower triangle and halves the diagonal.
fn of_cholesky(l: &Array, da: &Array) -> Result<Array, Error> {
    let half = substituted(l, &symmetric(da), Triangular::LOWER)?;
    let inner = substituted(l, &transposed(&half), Triangular::LOWER)?;
    Ok(lower(&l.matmul(&((lower(&inner) + below(&inner)) * 0.5))))
}

/// The tangent of the `factors`, where their product `l u` moves along `da`.
fn of_lu(factors: &Array, da: &Array) -> Result<Array, Error> {
    let (shape, k) = (factors.shape(), factors.shape()[0].min(factors.shape()[1]));
    let square = corner(factors, &[k, k]);
    let over_u = |a: &Array| {
        substituted(&square, &transposed(a), Triangular::UPPER.transposed()).map(|a| transposed(&a))
    };
    let (tall, wide) = ([shape[0], k], [k, shape[1]]);
    let (left, top) = (over_u(&corner(da, &tall))?, corner(da, &wide));
    let inner = substituted(&square, &corner(&left, &[k, k]), UNIT_LOWER)?;
    let (l, u) = (super::unit_lower(factors)?, super::upper(factors)?);
    let dl = left - l.matmul(&upper(&inner));
    let du = substituted(&square, &top, UNIT_LOWER)? - below(&inner).matmul(&u);
    Ok(widened(&below(&dl), shape) + widened(&upper(&du), shape))
}

/// The `x` with `a x = b`, by operations that can be transposed.
pub(super) fn lu_solve(factors: &Array, permutation: &Array, b: &Array) -> Result<Array, Error> {
    let half = substituted(factors, &b.take(0, permutation), UNIT_LOWER)?;
    substituted(factors, &half, Triangular::UPPER)
}

/// The `x` with `aᵀ x = b`.
pub(super) fn lu_solve_transposed(
    factors: &Array,
    permutation: &Array,
    b: &Array,
) -> Result<Array, Error> {
    let half = substituted(factors, b, Triangular::UPPER.transposed())?;
    let permuted = substituted(factors, &half, UNIT_LOWER.transposed())?;
    Ok(permuted.zeros_like().scatter_add(0, permutation, &permuted))
}

/// `a - b`, of which at most one is zero.
pub(super) fn less(a: Option<Array>, b: Option<Array>) -> Array {
    match (a, b) {
        (Some(a), Some(b)) => a - b,
        (a, b) => a.or_else(|| b.map(|b| -b)).expect("some operand has a tangent"),
    }
}

pub(super) fn transposed(a: &Array) -> Array {
    a.transpose([1, 0])
}

/// The symmetric matrix with the lower triangle of `a`.
pub(super) fn symmetric(a: &Array) -> Array {
    lower(a) + transposed(&below(a))
}

pub(super) fn diagonal(a: &Array) -> Array {
    let along = [Some(0), Some(0)].into_iter().collect();
    a.spread(along, &a.shape()[..1]).expect("the matrix is square")
}

/// The leading rows and columns.
pub(super) fn corner(a: &Array, shape: &[usize]) -> Array {
    a.subscript((..shape[0], ..shape[1]))
}

/// `a` as the [`corner`] of a matrix of zeros.
pub(super) fn widened(a: &Array, shape: &[usize]) -> Array {
    a.pad_each(&[(0, shape[0] - a.shape()[0]), (0, shape[1] - a.shape()[1])], 0.0)
}

fn lower(a: &Array) -> Array {
    within(a, Triangle::Lower, Diagonal::Stored)
}

pub(super) fn below(a: &Array) -> Array {
    within(a, Triangle::Lower, Diagonal::Unit)
}

fn upper(a: &Array) -> Array {
    within(a, Triangle::Upper, Diagonal::Stored)
}

/// The elements of `a` that such a triangular matrix stores, and zeros.
fn within(a: &Array, triangle: Triangle, diagonal: Diagonal) -> Array {
    let [small, large] = if triangle == Triangle::Lower { [1, 0] } else { [0, 1] };
    let order = if diagonal == Diagonal::Unit { Op::Less } else { Op::LessEqual };
    let is_stored = Array::elementwise(order, &[&a.indices_along(small), &a.indices_along(large)]);
    Array::elementwise(Op::Select, &[&is_stored, a, &a.scalar(0.0)])
}
