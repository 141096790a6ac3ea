//! The distributions over classes and of vectors, which lie along the last dimension. Parameters are
//! in `f32` or `f64`, and broadcast in the others.

use isoshard_kernels::Dims;

use super::gamma::log_gamma;
use super::source::Source;
use super::{HALF_LOG_TAU, IMPOSSIBLE, Odds, with_last};
use crate::array_type::ArrayType;
use crate::error::{or_panic, refuse};
use crate::linalg::{Triangular, solve_triangular};
use crate::primitive::operation::{Fold, Form};
use crate::{Array, DType, Error, Keep};

/// The class whose logit is largest once Gumbel noise is added.
pub(super) fn categorical(source: &Source, odds: Odds, chances: &Array) -> Array {
    let noise = (-source.open_unit(chances.dtype()).log()).log();
    let logits = match odds {
        Odds::Probabilities => chances.log(),
        // An offset that all logits share would round the noise away.
        Odds::Logits => chances - chances.max(Keep(-1)),
    };
    (-noise + logits).argmax(-1)
}

pub(super) fn log_categorical(x: &Array, odds: Odds, chances: &Array) -> Array {
    let x = x.convert(DType::I64);
    let is_class = x.greater_equal(0) & x.less(chances.shape()[chances.rank() - 1] as i64);
    let classes = with_last(&is_class.select(&x, 0));
    let chosen = |values: &Array| picked(values, &classes).sum(-1);
    let value = match odds {
        Odds::Probabilities => is_class.select(chosen(&normalized(chances)), 1).log(),
        Odds::Logits => chosen(&chances.log_softmax(-1)),
    };
    is_class.select(value, IMPOSSIBLE)
}

/// How many of `trials` uniform numbers fall between each two running sums of the probabilities.
pub(super) fn multinomial(key: &Array, of: &ArrayType, trials: u32, chances: &Array) -> Array {
    let last = of.shape.len() - 1;
    let dims = of.dims().take(last).chain([(trials as usize, &[][..])]);
    let each_trial = or_panic(ArrayType::from_dims(DType::I64, of.mesh(), dims));
    let (chances, classes) = (chances.convert(DType::F64), of.shape[last] as i64);
    let level = Source::new(key, &each_trial, key).unit(DType::F64) * chances.sum(Keep(-1));

    // A binary search for the number of sums that do not exceed the level. The last always does.
    let sums = chances.cumsum(-1);
    let bits = (0..i64::BITS - (classes - 1).leading_zeros()).rev();
    let class = bits.fold(key.zeros_of(&each_trial), |class, bit| {
        let further = (&class + (1_i64 << bit)).minimum(classes - 1);
        level.greater_equal(picked(&sums, &(&further - 1))).select(further, class)
    });
    let none = key.zeros_of(&ArrayType { dtype: DType::I64, ..of.clone() });
    none.scatter_add_along_axis(-1, &class, &key.full_of(1.0, &each_trial))
}

pub(super) fn log_multinomial(x: &Array, trials: u32, chances: &Array) -> Array {
    let (counts, trials) = (x.convert(DType::F64), f64::from(trials));
    let is_outside = counts.less(0).any(-1) | counts.sum(-1).not_equal(trials);
    let (counts, chances) = (counts.abs(), normalized(&chances.convert(DType::F64)));
    let terms = times_log(&counts, &chances) - log_gamma(&(&counts + 1));
    is_outside.select(IMPOSSIBLE, terms.sum(-1) + log_gamma(&counts.scalar(trials + 1.0)))
}

/// `x` was rounded to `dtype`, which says how far from 1 its sum may be.
pub(super) fn log_dirichlet(x: &Array, dtype: DType, concentration: &Array) -> Array {
    let tolerance = match dtype {
        DType::BF16 => 2e-2,
        DType::F16 => 2e-3,
        _ => 1e-5,
    };
    let [x, a] = [x, concentration].map(|array| array.convert(DType::F64));
    let is_outside = x.less(0).any(-1) | (x.sum(-1) - 1).abs().greater(tolerance);
    let constant = log_gamma(&a.sum(-1)) - log_gamma(&a).sum(-1);
    is_outside.select(IMPOSSIBLE, times_log(&(&a - 1), &x.abs()).sum(-1) + constant)
}

/// The last two parameters of [`Law::MultivariateNormal`](super::Law), from the lower triangle of a
/// Cholesky factor: that triangle, and its inverse.
///
/// A product with the inverse serves values of any rank, and leaves them where they lie.
///
/// # Errors
/// If `factor` is not a square matrix of `f32` or `f64`, or has a zero on its diagonal.
pub fn factor_and_inverse(factor: &Array) -> Result<[Array; 2], Error> {
    if !matches!(factor.shape(), [rows, columns] if rows == columns) {
        refuse!(Shape, "MultivariateNormal: {factor} is not a square matrix");
    }
    let (row, column) = (factor.indices_along(0), factor.indices_along(1));
    let identity = row.equal(&column).convert(factor.dtype());
    let inverse = solve_triangular(factor, &identity, Triangular::LOWER)?;
    Ok([row.less(column).select(0, factor), inverse])
}

pub(super) fn log_multivariate_normal(x: &Array, [mean, factor, inverse]: [&Array; 3]) -> Array {
    let is_diagonal = factor.indices_along(0).equal(factor.indices_along(1));
    let diagonal = is_diagonal.select(factor, 0).sum(1);
    let constant = diagonal.abs().log().sum(0) + factor.shape()[0] as f64 * HALF_LOG_TAU;
    times_matrix(&(x - mean), inverse).square().sum(-1) * -0.5 - constant
}

/// The product of `matrix` with each vector of `x`.
pub(super) fn times_matrix(x: &Array, matrix: &Array) -> Array {
    let rank = x.rank();
    let indices: Dims = (0..rank - 1).chain([rank]).collect();
    let operands = [(x, &indices[..]), (matrix, &[rank - 1, rank])];
    or_panic(Array::combine("dot", Form::Fold(Fold::Dot), &operands, rank))
}

/// The elements of each vector of `values` at its `indices`.
fn picked(values: &Array, indices: &Array) -> Array {
    let rank = values.rank().max(indices.rank());
    let [values, indices] = [values, indices].map(|array| {
        let ones = std::iter::repeat_n(1, rank - array.rank());
        let shape: Dims = ones.chain(array.shape().iter().copied()).collect();
        or_panic(array.spread((rank - array.rank()..rank).map(Some).collect(), &shape))
    });
    values.take_along_axis(-1, &indices)
}

fn normalized(weights: &Array) -> Array {
    weights / weights.sum(Keep(-1))
}

/// `a log x`, which is zero if both are.
fn times_log(a: &Array, x: &Array) -> Array {
    a * (a.equal(0) & x.equal(0)).select(1, x).log()
}
