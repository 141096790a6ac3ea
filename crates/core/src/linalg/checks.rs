//! What the `cholesky` command does around its factorisation. None of it holds a matrix whole.

use isoshard_kernels::expression::Op;
use isoshard_kernels::{Float, ViewMut, matrix};
use isoshard_layout::NamedSharding;

use super::program::{Block, Program};
use super::routine::Routine;
use super::{MatrixNorm, check_square, matrix_norm};
use crate::dtype::{Literal, with_type};
use crate::{Array, DType, Error, Key};

/// Up to this side a residual covers all columns, which takes six times the factorisation's work.
const LARGEST_EXACT: usize = 1024;
/// The columns that it covers beyond that.
const SAMPLED_COLUMNS: usize = 32;

/// A symmetric matrix of numbers drawn evenly from -1 to 1, with `side + 1` added to its diagonal.
/// That dominates each row, so the matrix is positive definite.
///
/// # Errors
/// As [`Array::uniform`].
pub fn seeded_positive_definite(
    key: Key,
    side: usize,
    dtype: DType,
    sharding: &NamedSharding,
) -> Result<Array, Error> {
    let (numbers, shift) = with_type!(float T = dtype => {
        (Array::uniform::<T>(key, &[side, side], -1.0..1.0, sharding)?, Literal::new((side + 1) as T))
    });
    Array::call(Routine::Mirror(shift), &[&numbers]).map(|[a]| a)
}

/// The first places, in row-major order, that speak against a Cholesky factorisation.
#[derive(Clone, Copy, Debug)]
pub struct Flaws {
    /// A NaN or an infinity.
    pub not_finite: Option<[usize; 2]>,
    /// An element that differs from its mirror image.
    pub asymmetric: Option<[usize; 2]>,
}

impl Flaws {
    /// Waits for the values of `a`, and looks at them all.
    ///
    /// # Errors
    /// If `a` is not a square matrix of floats, and as [`Array::wait`].
    pub fn of(a: &Array) -> Result<Self, Error> {
        check_square("cholesky", a)?;
        let first = |marks: &Array| {
            let mut rows = marks.to_vec::<u64>()?.into_iter().enumerate();
            Ok::<_, Error>(rows.find_map(|(row, mark)| Some([row, mark.checked_sub(1)? as usize])))
        };
        let [not_finite, asymmetric] = Array::call(Routine::Flaws, &[a])?;
        Ok(Flaws { not_finite: first(&not_finite)?, asymmetric: first(&asymmetric)? })
    }
}

/// For each kind of flaw and each row, one more than the first column with that flaw, or zero.
pub(super) fn flaws<T: Float>(program: &mut Program) -> Vec<Block> {
    let (edges, one) = (program.edges(&[(0, 0), (0, 1)]), program.edges_for(1));
    let a = program.operand(0, &edges, &edges);
    let [not_finite, asymmetric] = [(); 2].map(|()| program.zeros(DType::U64, &edges, &one));
    let mark = |found: Vec<Option<usize>>, first: usize, mut marks: ViewMut<u64>| {
        for (row, column) in found.into_iter().enumerate() {
            if let (Some(column), 0) = (column, marks.as_view().get(&[row, 0])) {
                marks.set(&[row, 0], (first + column) as u64 + 1);
            }
        }
    };
    // In this order each row meets its columns from left to right, and a tile is visited once.
    for i in edges.pieces() {
        for j in edges.from(i.start) {
            let sides = [(&i, &j), (&j, &i)];
            for (rows, columns) in sides.into_iter().take(if i == j { 1 } else { 2 }) {
                let (tile, first) = (a.at(rows, columns), columns.start);
                let task = program.task("check finite", [tile.clone()], [not_finite.across(rows)]);
                task.near(&tile).run(move |isa, [tile], [marks]| {
                    mark(matrix::first_not_finite::<T>(isa, &tile.view()), first, marks.view());
                });
            }
            let pair = sides.map(|(rows, columns)| a.at(rows, columns));
            let task = program.task("check symmetry", pair, [asymmetric.across(&i)]);
            task.near(&a.at(&i, &j)).run(move |isa, [tile, image], [marks]| {
                let image = image.view().transposed();
                mark(
                    matrix::first_difference::<T>(isa, &tile.view(), &image),
                    j.start,
                    marks.view(),
                );
            });
        }
    }
    vec![not_finite.whole(), asymmetric.whole()]
}

/// How far a Cholesky factor is from its matrix.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    /// LAPACK's ratio, `‖l lᵀ - a‖₁ / (n ‖a‖₁ u)`, where `u` is the unit of roundoff.
    pub ratio: f64,
    /// The number of columns that both norms were taken over, if that is not all. They are evenly
    /// spaced, and have the first and the last among them.
    pub sampled_columns: Option<usize>,
}

impl Residual {
    /// That of `l`, for the symmetric matrix that has the lower triangle of `a`.
    ///
    /// # Errors
    /// As [`Array::wait`].
    pub fn of(a: &Array, is_symmetric: bool, l: &Array) -> Result<Self, Error> {
        let side = a.shape()[0];
        let [mut a] = if is_symmetric {
            [a.clone()]
        } else {
            Array::call(Routine::Mirror(Literal::ZERO), &[a])?
        };
        let mut transposed = l.transpose([1, 0]);
        let sampled_columns = (side > LARGEST_EXACT).then_some(SAMPLED_COLUMNS);
        if let Some(count) = sampled_columns {
            let is_picked = |at: &[usize]| f32::from(at[0] == at[1] * (side - 1) / (count - 1));
            let picks = Array::from_fn(&[side, count], None, is_picked)?;
            (a, transposed) = (a.matmul(&picks), transposed.matmul(&picks));
        }
        // Sums of the elements themselves could overflow.
        let scale = matrix_norm(&a, MatrixNorm::Max).unary(Op::Binade).convert(DType::F64);
        let norm = |x: &Array| matrix_norm(&(x / &scale), MatrixNorm::One);
        let epsilon = crate::dtype::epsilon(a.dtype());
        let ratio = norm(&(l.matmul(&transposed) - &a)) / norm(&a) / (side as f64 * epsilon / 2.0);
        Ok(Residual { ratio: if side == 0 { 0.0 } else { ratio.item()? }, sampled_columns })
    }
}
