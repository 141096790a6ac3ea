//! The singular value decomposition, and least squares by way of it.
//!
//! A wide matrix is transposed, and a tall one is replaced by the `r` of its QR factorisation.

use isoshard_kernels::orthogonal::{self, Precision, Problem, Side};

use super::Orthogonal;
use super::qr::Reflectors;
use super::reduction::Reduction;
use super::tiles::Grid;
use crate::dtype::epsilon;
use crate::error::refuse;
use crate::linalg::program::{Block, Matrix, Program};
use crate::linalg::{check_matrix, finished};
use crate::{Array, DType, Error};

/// In `f32`, the default cutoff of [`lstsq`] stops growing at this many times the precision. Rounding
/// errors stay far below it, and a million rows would otherwise discard all below an eighth.
const MOST_F32_EPSILONS: usize = 1024;

/// The thin decomposition `a = u diag(s) vh`, as `(u, s, vh)`. For `m` rows, `n` columns and
/// `k = min(m, n)`, `u` is `m` by `k` with orthonormal columns, `s` has the `k` singular values in
/// descending order, and `vh` is `k` by `n` with orthonormal rows.
///
/// # Errors
/// If `a` is not a matrix of finite floats, or the iteration does not converge.
pub fn svd(a: &Array) -> Result<(Array, Array, Array), Error> {
    check_matrix("svd", a)?;
    let [u, s, vh] = Orthogonal::Svd { with_vectors: true }.call(&[a])?;
    Ok((finished(u)?, finished(s)?, finished(vh)?))
}

/// The singular values of [`svd`] alone, several times sooner and with the same bits.
///
/// # Errors
/// As [`svd`].
pub fn svdvals(a: &Array) -> Result<Array, Error> {
    check_matrix("svdvals", a)?;
    let [s] = Orthogonal::Svd { with_vectors: false }.call(&[a])?;
    finished(s)
}

/// The largest singular value. That of an empty matrix is zero.
///
/// # Errors
/// As [`svd`].
pub fn spectral_norm(a: &Array) -> Result<Array, Error> {
    check_matrix("spectral_norm", a)?;
    let s = svdvals(a).map_err(|error| error.about("spectral_norm"))?;
    Ok(if s.is_empty() { s.sum(0) } else { s.max(0) })
}

/// The shortest `x` among those that minimise the length of `a x - b`. `b` is a vector, or a matrix
/// with a column for each problem.
///
/// Singular values up to `rcond` times the largest count as zero. With `None`, it is the element
/// type's epsilon times the longer side of `a`, which in `f32` counts as 1024 at most.
///
/// # Errors
/// If the shapes do not fit, `rcond` is negative or NaN, `b` holds NaN or infinity, and as [`svd`].
pub fn lstsq(a: &Array, b: &Array, rcond: Option<f64>) -> Result<Array, Error> {
    let [rows, columns] = check_matrix("lstsq", a)?;
    let dtype = Array::promote("lstsq", [a, b].into_iter())?;
    if !matches!(*b.shape(), [len] | [len, _] if len == rows) {
        refuse!(Shape, "lstsq: {b} is not a vector or a matrix with the {rows} rows of {a}");
    }
    let most = if dtype == DType::F32 { MOST_F32_EPSILONS } else { usize::MAX };
    let cutoff = rcond.unwrap_or(epsilon(dtype) * rows.max(columns).min(most) as f64);
    if cutoff.is_nan() || cutoff < 0.0 {
        refuse!(Argument, "lstsq: rcond must be zero or more, not {cutoff}");
    }
    // Smaller singular values are rounding errors, and dividing by them could overflow.
    let routine = Orthogonal::LeastSquares { cutoff: cutoff.max(epsilon(dtype)).to_bits() };
    let [x] = routine.call(&[&a.convert(dtype), &b.convert(dtype)])?;
    finished(x)
}

/// The first operand, or its transpose if that is taller, as `unit q square`.
struct Tall {
    is_transposed: bool,
    unit: Matrix,
    /// None for the identity.
    q: Option<Reflectors>,
    square: Grid,
    reduction: Reduction,
}

impl Tall {
    fn new<T: Precision>(program: &mut Program, name: &'static str, with_vectors: bool) -> Self {
        let a = Grid::operand(program, 0);
        let is_transposed = a.matrix.rows < a.matrix.columns;
        let a = if is_transposed { a.transposed::<T>(program) } else { a };
        let unit = a.normalise::<T>(program, name);
        let (q, square) = if a.matrix.rows == a.matrix.columns {
            (None, a)
        } else {
            let (q, r) = Reflectors::factor::<T>(program, a);
            (Some(q), r)
        };
        let reduction =
            Reduction::new::<T>(program, name, Problem::Singular, &square, with_vectors);
        Tall { is_transposed, unit, q, square, reduction }
    }

    /// The square's vectors of one side, as rows.
    fn vectors<T: Precision>(&self, program: &mut Program, side: Side) -> Grid {
        self.reduction.vectors::<T>(program, side, &self.square)
    }

    fn expand<T: Precision>(&self, program: &mut Program, c: Grid) -> Grid {
        self.q.iter().fold(c, |c, q| q.expand::<T>(program, c, false))
    }
}

pub(super) fn decompose<T: Precision>(program: &mut Program, with_vectors: bool) -> Vec<Block> {
    let tall = Tall::new::<T>(program, Orthogonal::Svd { with_vectors }.name(), with_vectors);
    let s = tall.reduction.values::<T>(program, Some(tall.unit));
    if !with_vectors {
        return vec![s];
    }
    let u = tall.vectors::<T>(program, Side::Left).transposed::<T>(program);
    let (mut u, mut vh) = (tall.expand::<T>(program, u), tall.vectors::<T>(program, Side::Right));
    if tall.is_transposed {
        (u, vh) = (vh.transposed::<T>(program), u.transposed::<T>(program));
    }
    vec![u.matrix.whole(), s, vh.matrix.whole()]
}

/// `x = v diag(1 / s) uᵀ b`, in which only `v` is formed.
pub(super) fn least_squares<T: Precision>(program: &mut Program, cutoff: f64) -> Block {
    let tall = Tall::new::<T>(program, "lstsq", true);
    let [u, v] =
        if tall.is_transposed { [Side::Right, Side::Left] } else { [Side::Left, Side::Right] };
    // Each column has its own unit, so that none affects another.
    let mut b = Grid::operand(program, 1);
    let q = tall.q.as_ref().filter(|_| !tall.is_transposed);
    if let Some(q) = q {
        q.attract(program, &b);
    }
    let units = b.units::<T>(program, "lstsq");
    b.rescale::<T, 1>(program, [(units, -1)]);
    if let Some(q) = q {
        b = q.project::<T>(program, b);
    }
    tall.reduction.transform::<T>(program, u, &b);

    let (s, vh) = (tall.reduction.values::<T>(program, None), tall.vectors::<T>(program, v));
    let (all, mut x) = (0..b.matrix.rows, b.zeros(program, b.matrix.rows));
    for j in b.columns.pieces() {
        program.task("divide", [s.clone()], [b.matrix.at(&all, &j)]).run(move |_, [s], [b]| {
            orthogonal::divide_by_values::<T>(&s.view(), cutoff, b.view());
        });
        for i in vh.columns.pieces() {
            let reads = [vh.matrix.at(&all, &i), b.matrix.at(&all, &j)];
            program.task("multiply", reads, [x.matrix.at(&i, &j)]).run(|isa, [vh, b], [x]| {
                orthogonal::multiply::<T>(isa, &vh.view().transposed(), &b.view(), x.view());
            });
        }
    }
    if tall.is_transposed {
        x = tall.expand::<T>(program, x);
    }
    x.rescale::<T, 2>(program, [(units, 1), (tall.unit, -1)]);
    x.matrix.whole()
}
