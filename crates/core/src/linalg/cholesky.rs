//! The Cholesky factorisation.

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::{Float, matrix};

use super::program::{Block, Program, Update};
use super::routine::Routine;
use super::{check_square, finished};
use crate::{Array, Error, ErrorKind};

/// The lower triangular `l` with `l lᵀ = a`. Only the lower triangle of `a` is read.
///
/// # Errors
/// If `a` is not a square matrix of floats, or is not positive definite.
pub fn cholesky(a: &Array) -> Result<Array, Error> {
    check_square("cholesky", a)?;
    let [l] = Array::call(Routine::Cholesky, &[a])?;
    finished(l)
}

pub(super) fn factor<T: Float>(program: &mut Program) -> Block {
    let edges = program.edges(&[(0, 0), (0, 1)]);
    let a = program.operand(0, &edges, &edges);
    let strips = program.place_evenly(a);
    for k in edges.pieces() {
        let first = k.start;
        program.task("cholesky", [], [a.at(&k, &k)]).try_run(move |isa, [], [d]| {
            factor::cholesky::<T>(isa, d.view()).map_err(|pivot| not_positive(first + pivot))?;
            matrix::keep_triangle::<T>(Triangle::Lower, Diagonal::Stored, d.view());
            Ok(())
        });
        program.clear(&a.at(&k, &(k.end..a.columns)));
        for i in strips.from(k.end) {
            program.task("solve", [a.at(&k, &k)], [a.at(&i, &k)]).run(|isa, [l], [x]| {
                let x = x.view().transposed();
                factor::solve::<T>(isa, &l.view(), Triangle::Lower, Diagonal::Stored, x);
            });
        }
        for j in edges.from(k.end) {
            for i in [j.clone()].into_iter().chain(strips.from(j.end)) {
                let only = (i == j).then_some(Triangle::Lower);
                let name = if i == j { "eliminate triangle" } else { "eliminate" };
                let task = program.task(name, [a.at(&i, &k), a.at(&j, &k)], [a.at(&i, &j)]);
                task.eliminate::<T>(Update { is_transposed: true, order: Order::Ascending, only });
            }
        }
    }
    a.whole()
}

fn not_positive(pivot: usize) -> Error {
    Error::new(
        ErrorKind::NotPositiveDefinite,
        format_args!(
            "cholesky: the matrix is not positive definite: pivot {pivot} (counting from 0) is not \
             positive"
        ),
    )
}
