//! Cholesky, LU and triangular solves on tiles, and the update that they spend their time in.
//!
//! Each element has one chain. It starts from the element's input value, takes
//! `acc = fma(-l, u, acc)` in elimination order, and ends in a true division or a root. So a
//! factorisation that is put together from these kernels has the same bits for every tile size.
//!
//! All views are matrices, with any strides. A kernel that is given a triangle neither reads nor
//! writes outside it. Where a result is NaN, its sign and payload are unspecified.
//!
//! [`eliminate`] and [`solve`] drive one register tile, in `micro`. [`cholesky`] and [`lu`] halve
//! their matrix until little is left, and so leave nearly all of their work to those two.

mod cholesky;
mod coming;
mod eliminate;
mod lanes;
mod lu;
mod micro;
mod solve;

pub use self::cholesky::cholesky;
pub use self::eliminate::eliminate;
pub use self::lu::{lu, swap_rows};
pub use self::solve::solve;
use crate::strided::Strided;
use crate::{Float, View, ViewMut};

/// The elements on one side of a matrix's diagonal, and those on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The row is at least the column.
    Lower,
    /// The row is at most the column.
    Upper,
}

impl Triangle {
    /// What the triangle becomes when its matrix is transposed.
    #[must_use]
    pub fn transposed(self) -> Self {
        match self {
            Triangle::Lower => Triangle::Upper,
            Triangle::Upper => Triangle::Lower,
        }
    }
}

/// The order in which a chain takes its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// From the first to the last.
    Ascending,
    /// From the last to the first.
    Descending,
}

/// What stands on a triangle's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diagonal {
    /// The elements that are stored there.
    Stored,
    /// Ones. The stored elements are not read.
    Unit,
}

fn sides(shape: &[usize]) -> (usize, usize) {
    let &[rows, columns] = shape else { panic!("the shape {shape:?} is not a matrix's") };
    (rows, columns)
}

/// Where to cut `len` indices, at least two, so that the first part fills whole tiles.
fn half(len: usize) -> usize {
    let unit = (len / 2).next_power_of_two().min(64);
    (len / 2).next_multiple_of(unit)
}

/// Where the elements of a matrix lie, for reading.
fn source<T: Float>(view: &View<T>) -> Strided<T> {
    Strided { first: view.pointer(), down: view.strides()[0], across: view.strides()[1] }
}

/// Where the elements of a matrix lie, for writing too.
fn target<T: Float>(view: &mut ViewMut<T>) -> Strided<T> {
    Strided { first: view.pointer(), down: view.strides()[0], across: view.strides()[1] }
}
