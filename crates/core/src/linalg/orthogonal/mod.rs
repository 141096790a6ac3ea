//! The routines that work by orthogonal transformations: QR, eigenvalues, SVD and least squares.
//!
//! A reflector sums over a whole column, so a task takes a stripe: all rows of some columns. Stripes
//! follow the tiles, which cannot show in a result. What can show, such as the width of a panel, is
//! a constant.

mod derivative;
mod eigh;
mod panel;
mod qr;
mod reduction;
mod svd;
mod tiles;

use isoshard_kernels::orthogonal::Precision;
use isoshard_layout::{Mesh, NamedSharding, PartitionSpec};

pub use self::eigh::{eigh, eigvalsh};
pub use self::qr::{qr, qr_r};
pub use self::svd::{lstsq, spectral_norm, svd, svdvals};
use super::program::{Block, Edges, Program};
use super::routine::Routine;
use crate::array_type::ArrayType;
use crate::{Array, Error};

/// This family's part of [`Routine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Orthogonal {
    /// `a -> q, r`, or `r` alone.
    Qr { with_q: bool },
    /// `a -> values, vectors`, or the values alone.
    Eigh { with_vectors: bool },
    /// `a -> u, s, vh`, or `s` alone.
    Svd { with_vectors: bool },
    /// `a, b -> x`, with the bits of the `f64` that singular values are cut off at.
    LeastSquares { cutoff: u64 },
}

impl Orthogonal {
    pub(super) fn name(self) -> &'static str {
        match self {
            Orthogonal::Qr { with_q: true } => "qr",
            Orthogonal::Qr { with_q: false } => "qr_r",
            Orthogonal::Eigh { with_vectors: true } => "eigh",
            Orthogonal::Eigh { with_vectors: false } => "eigvalsh",
            Orthogonal::Svd { with_vectors: true } => "svd",
            Orthogonal::Svd { with_vectors: false } => "svdvals",
            Orthogonal::LeastSquares { .. } => "lstsq",
        }
    }

    /// Matrices are split as `a` is. Values, and the rows of a solution, are split as its columns.
    pub(super) fn results(self, operands: &[ArrayType], mesh: &Mesh) -> Vec<ArrayType> {
        let axes = |of: &ArrayType, dim| of.sharding.spec().dims().nth(dim).unwrap_or(&[]).to_vec();
        let a = &operands[0];
        let dims = match (self, operands.get(1)) {
            (Orthogonal::LeastSquares { .. }, Some(b)) => {
                let (mut rows, columns) = (axes(a, 1), axes(b, 1));
                rows.retain(|axis| !columns.contains(axis));
                [rows, columns]
            }
            _ => [axes(a, 0), axes(a, 1)],
        };
        let result = |shape: Vec<usize>| {
            let is_values = shape.len() == 1 && operands.len() == 1;
            let spec = PartitionSpec::new(dims.iter().skip(is_values.into()).take(shape.len()));
            let sharding =
                NamedSharding::new(mesh, spec).expect("each axis of the mesh is used once");
            ArrayType { dtype: a.dtype, shape: shape.into(), sharding }
        };
        self.shapes(|operand| &operands[operand].shape).into_iter().map(result).collect()
    }

    /// The most rows that a task takes of a matrix with this shape: those of the last storey.
    pub(super) fn panel_rows(self, shape: &[usize]) -> Option<usize> {
        let (rows, columns) = match self {
            Orthogonal::Qr { .. } => (shape[0], shape[1]),
            _ => (shape[0].max(shape[1]), shape[0].min(shape[1])),
        };
        qr::storeys(rows, columns).next_back().map(|storey| storey.len())
    }

    pub(super) fn algorithm<T: Precision>(self, program: &mut Program) -> Vec<Block> {
        if program.type_of(0).shape.contains(&0) {
            let shapes = self.shapes(|operand| &program.type_of(operand).shape);
            let zeros = |shape: Vec<usize>| {
                let columns = shape.get(1).copied().unwrap_or(1);
                tiles::scratch(program, &Edges::whole(shape[0]), columns).whole()
            };
            return shapes.into_iter().map(zeros).collect();
        }
        match self {
            Orthogonal::Qr { with_q } => qr::factor::<T>(program, with_q),
            Orthogonal::Eigh { with_vectors } => eigh::decompose::<T>(program, with_vectors),
            Orthogonal::Svd { with_vectors } => svd::decompose::<T>(program, with_vectors),
            Orthogonal::LeastSquares { cutoff } => {
                vec![svd::least_squares::<T>(program, f64::from_bits(cutoff))]
            }
        }
    }

    /// Those of the results, given each operand's.
    fn shapes<'a>(self, shape_of: impl Fn(usize) -> &'a [usize]) -> Vec<Vec<usize>> {
        let (m, n) = (shape_of(0)[0], shape_of(0)[1]);
        let k = m.min(n);
        match self {
            Orthogonal::Qr { with_q: true } => vec![vec![m, k], vec![k, n]],
            Orthogonal::Qr { with_q: false } => vec![vec![k, n]],
            Orthogonal::Eigh { with_vectors: true } => vec![vec![n], vec![n, n]],
            Orthogonal::Svd { with_vectors: true } => vec![vec![m, k], vec![k], vec![k, n]],
            Orthogonal::Eigh { .. } | Orthogonal::Svd { .. } => vec![vec![k]],
            Orthogonal::LeastSquares { .. } => vec![[&[n], &shape_of(1)[1..]].concat()],
        }
    }

    fn call<const RESULTS: usize>(self, operands: &[&Array]) -> Result<[Array; RESULTS], Error> {
        Array::call(Routine::Orthogonal(self), operands)
    }
}
