//! Eigenvalues and eigenvectors of symmetric matrices.

use isoshard_kernels::orthogonal::{Precision, Problem, Side};

use super::Orthogonal;
use super::reduction::Reduction;
use super::tiles::Grid;
use crate::linalg::program::{Block, Program};
use crate::linalg::{check_square, finished};
use crate::{Array, Error};

/// The eigenvalues of a symmetric matrix in ascending order, and a matrix with their orthonormal
/// eigenvectors as its columns. Only the lower triangle of `a` is read.
///
/// # Errors
/// If `a` is not a square matrix of floats, its lower triangle holds NaN or infinity, or the
/// iteration does not converge.
pub fn eigh(a: &Array) -> Result<(Array, Array), Error> {
    check_square("eigh", a)?;
    let [values, vectors] = Orthogonal::Eigh { with_vectors: true }.call(&[a])?;
    Ok((finished(values)?, finished(vectors)?))
}

/// The eigenvalues of [`eigh`] alone, several times sooner and with the same bits.
///
/// # Errors
/// As [`eigh`].
pub fn eigvalsh(a: &Array) -> Result<Array, Error> {
    check_square("eigvalsh", a)?;
    let [values] = Orthogonal::Eigh { with_vectors: false }.call(&[a])?;
    finished(values)
}

pub(super) fn decompose<T: Precision>(program: &mut Program, with_vectors: bool) -> Vec<Block> {
    let name = Orthogonal::Eigh { with_vectors }.name();
    let a = Grid::symmetric::<T>(program);
    let unit = a.normalise::<T>(program, name);
    let reduction = Reduction::new::<T>(program, name, Problem::Symmetric, &a, with_vectors);
    let mut results = vec![reduction.values::<T>(program, Some(unit))];
    if with_vectors {
        let rows = reduction.vectors::<T>(program, Side::Left, &a);
        results.push(rows.transposed::<T>(program).matrix.whole());
    }
    results
}
