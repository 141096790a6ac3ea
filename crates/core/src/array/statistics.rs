//! Reductions of floats that are composed of sums.

use super::reduce::Over;
use super::{Array, Reduced};
use crate::DType;
use crate::transform::{custom_jvp, stop_gradient};

impl Array {
    /// The [`sum`](Array::sum) divided by the number of its terms. An empty mean is NaN.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or the elements are not floats.
    #[track_caller]
    pub fn mean(&self, dims: impl Reduced) -> Array {
        let over = self.over("mean", dims);
        Array::widened("mean", [self], |[x]| x.sum(&over) / over.terms as f64)
    }

    /// The [`mean`](Array::mean) of the elements that are not NaN. It is NaN if all are.
    ///
    /// # Panics
    /// As [`Array::mean`].
    #[track_caller]
    pub fn nanmean(&self, dims: impl Reduced) -> Array {
        let over = self.over("nanmean", dims);
        Array::widened("nanmean", [self], |[x]| {
            let is_number = x.equal(x);
            let count = is_number.sum_as(&over, DType::I64).cast(x.dtype());
            is_number.select(x, 0).sum(&over) / count
        })
    }

    /// The mean square of the distance from the mean, in two passes. It divides by the number of
    /// terms, not by one less.
    ///
    /// # Panics
    /// As [`Array::mean`].
    #[track_caller]
    pub fn var(&self, dims: impl Reduced) -> Array {
        let over = self.over("var", dims);
        Array::widened("var", [self], |[x]| variance(x, &x.mean(&over.kept()), &over))
    }

    /// The square root of [`var`](Array::var).
    ///
    /// # Panics
    /// As [`Array::mean`].
    #[track_caller]
    pub fn std(&self, dims: impl Reduced) -> Array {
        let over = self.over("std", dims);
        Array::widened("std", [self], |[x]| variance(x, &x.mean(&over.kept()), &over).sqrt())
    }

    /// `log(sum(exp(x)))`, without overflow. It is -∞ for no terms.
    ///
    /// # Panics
    /// As [`Array::mean`].
    #[track_caller]
    pub fn logsumexp(&self, dims: impl Reduced) -> Array {
        let over = self.over("logsumexp", dims);
        Array::widened("logsumexp", [self], |[x]| {
            if over.terms == 0 {
                return x.sum(&over).log();
            }
            let largest = stop_gradient(x).max(&over.kept());
            let shift = largest.is_finite().select(&largest, 0);
            // The maximum of one term only drops dimensions.
            (x - &shift).exp().sum(&over).log() + shift.max(&over)
        })
    }
}

/// The variance of `x`, whose `mean` is given with its dimensions kept.
///
/// Deviations sum to zero, so a change of the mean changes nothing. Saying so spares a backward pass
/// a sum of terms that cancel, and the array that would hold them.
pub(super) fn variance(x: &Array, mean: &Array, over: &Over) -> Array {
    let function = |x: Vec<Array>| vec![(&x[0] - &x[1]).square().mean(over)];
    // An infinite element makes the variance NaN, and must do the same to all of its gradient.
    let derivative = |x: &[Array], y: &[Array], dx: &[Array]| {
        vec![((&x[0] - &x[1]) * &dx[0]).mean(over) * y[0].is_nan().select(&y[0], 2)]
    };
    custom_jvp(&[x.clone(), mean.clone()], function, derivative).remove(0)
}
