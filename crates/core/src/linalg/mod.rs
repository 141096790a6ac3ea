//! Linear algebra on arrays.
//!
//! A public function checks its arguments and calls a `Routine`. That is a primitive with several
//! results: it is recorded if an operand is traced, and otherwise its algorithm, a serial loop over
//! tiles, runs as a `Program`. Each file has a family's public functions and then its algorithms.
//!
//! `isoshard::linalg` gives these functions their types, and documents them for users.

mod batched;
mod checks;
mod cholesky;
mod derivative;
mod lu;
mod mixed;
mod norm;
mod orthogonal;
mod program;
mod routine;
mod rules;
mod solve;
mod structure;

pub(crate) use self::batched::Batched;
pub use self::checks::{Flaws, Residual, seeded_positive_definite};
pub use self::cholesky::cholesky;
pub use self::lu::{det, lu, lu_det};
pub use self::mixed::{Refinement, solve_mixed};
pub use self::norm::{MatrixNorm, VectorNorm, matrix_norm, vector_norm};
pub use self::orthogonal::{eigh, eigvalsh, lstsq, qr, qr_r, spectral_norm, svd, svdvals};
pub(crate) use self::program::{Cargo, Movement};
pub(crate) use self::routine::Routine;
pub use self::solve::{Triangular, cho_solve, inv, lu_solve, solve, solve_triangular};
pub use self::structure::{unit_lower, upper};
use crate::error::refuse;
use crate::{Array, Error};

/// The rows and columns of `a`, which must be a matrix of floats.
fn check_matrix(name: &str, a: &Array) -> Result<[usize; 2], Error> {
    Array::promote(name, [a].into_iter())?;
    match *a.shape() {
        [rows, columns] => Ok([rows, columns]),
        [] | [_] => refuse!(Shape, "{name}: {a} is not a matrix"),
        _ => refuse!(Shape, "{name}: {a} is not a matrix; use `vmap` for a batch"),
    }
}

/// The side of `a`, which must be a square matrix of floats.
fn check_square(name: &str, a: &Array) -> Result<usize, Error> {
    let [rows, columns] = check_matrix(name, a)?;
    if rows != columns {
        refuse!(Shape, "{name}: {a} is not square");
    }
    Ok(rows)
}

/// `result`, once it is known that the data allowed it. A traced one has no data to wait for.
fn finished(result: Array) -> Result<Array, Error> {
    if !result.is_traced() {
        result.wait()?;
    }
    Ok(result)
}
