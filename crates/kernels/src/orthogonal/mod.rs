//! Orthogonal transformations: the pieces of QR, least squares, eigenvalues and singular values.
//!
//! A QR factorisation is [`factor_panel`] and [`reflect`] in turn. The same two reduce a square
//! matrix to a band, [`chase`] reduces that to two diagonals, and [`values`] iterates on those.
//! [`reflect`], [`replay`] and [`rotate`] repeat the three stages on other columns, such as those of
//! the identity, to give vectors.
//!
//! Every order of operations here is fixed by the sizes of the arguments and by constants. Callers
//! may cut only along the columns of a `c`, of which none affects another.

mod band;
mod block;
mod iteration;
mod matrix;
mod reflector;
mod scale;
mod spectrum;
mod strip;

pub use band::{BAND, DIAGONALS, STORED, chase, factor_into_band, replay, store_band};
pub use block::{factor_panel, prepare_symmetric, reflect, update_symmetric};
pub use matrix::multiply;
pub use scale::{Precision, is_finite, raise_units, rescale};
pub use spectrum::{divide_by_values, rotate, values};

/// What is to be found of a square matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// Eigenvalues of a symmetric one, which is transformed alike on both sides.
    Symmetric,
    /// Singular values.
    Singular,
}

/// The side from which transformations multiply a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// They mix its rows.
    Left,
    /// They mix its columns.
    Right,
}

/// An iteration gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotConverged;
