//! Taking a triangle of a matrix, and making a symmetric matrix of one.

use isoshard_kernels::factor::{Diagonal, Triangle};
use isoshard_kernels::{self as kernels, Float, matrix};

use super::program::{Block, Edges, Matrix, Program};
use super::routine::Routine;
use crate::dtype::Literal;
use crate::{Array, Element, Error};

/// The `l` of the factors that [`lu`](super::lu) gives, with as many columns as their shorter side.
///
/// # Errors
/// If it does not fit in memory.
pub fn unit_lower(factors: &Array) -> Result<Array, Error> {
    Array::call(Routine::Triangle(Triangle::Lower, Diagonal::Unit), &[factors]).map(|[l]| l)
}

/// The upper triangle of a matrix of floats, with as many rows as its shorter side.
///
/// # Errors
/// If it does not fit in memory.
pub fn upper(factors: &Array) -> Result<Array, Error> {
    Array::call(Routine::Triangle(Triangle::Upper, Diagonal::Stored), &[factors]).map(|[u]| u)
}

/// The shape of a triangle of a matrix, without the rows or columns that are all zero.
pub(super) fn triangle_shape(triangle: Triangle, shape: &[usize]) -> [usize; 2] {
    let shorter = shape[0].min(shape[1]);
    if triangle == Triangle::Lower { [shape[0], shorter] } else { [shorter, shape[1]] }
}

pub(super) fn triangle<T: Float>(
    program: &mut Program,
    triangle: Triangle,
    diagonal: Diagonal,
) -> Block {
    let edges = program.edges(&[(0, 0), (0, 1)]);
    let a = program.operand(0, &edges, &edges);
    let [rows, columns] = triangle_shape(triangle, &[a.rows, a.columns]);
    for k in edges.within(0..rows.min(columns)) {
        program.task("triangle", [], [a.at(&k, &k)]).run(move |_, [], [tile]| {
            matrix::keep_triangle::<T>(triangle, diagonal, tile.view());
        });
        program.clear(&match triangle {
            Triangle::Lower => a.at(&k, &(k.end..columns)),
            Triangle::Upper => a.at(&(k.end..rows), &k),
        });
    }
    a.at(&(0..rows), &(0..columns))
}

pub(super) fn mirror<T: Float + Element>(program: &mut Program, shift: Literal) -> Block {
    let edges = program.edges(&[(0, 0), (0, 1)]);
    let a = program.operand(0, &edges, &edges);
    mirror_in_place::<T>(program, a, &edges, shift.get());
    a.whole()
}

/// Makes `a` symmetric from its lower triangle, and adds `shift` to its diagonal.
pub(super) fn mirror_in_place<T: Float>(program: &mut Program, a: Matrix, edges: &Edges, shift: T) {
    for k in edges.pieces() {
        program.task("mirror", [], [a.at(&k, &k)]).run(move |isa, [], [tile]| {
            matrix::mirror::<T>(isa, shift, tile.view());
        });
        program.clear(&a.at(&k, &(k.end..a.columns)));
        for i in edges.from(k.end) {
            program.task("transpose", [a.at(&i, &k)], [a.at(&k, &i)]).run(|isa, [from], [to]| {
                kernels::copy::<T>(isa, &from.view().transposed(), to.view());
            });
        }
    }
}
