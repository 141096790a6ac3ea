//! Losses, for each example. The caller weighs and averages them.

use crate::shape::{Distinct, Select, Shape, Without};
use crate::{DType, Float, Tensor};

/// The `$loss` of two tensors of `T`, computed in `$Wide`, which has at least 32 bits, and rounded
/// once.
macro_rules! widened {
    ($Wide:ident, |$a:ident, $b:ident| $loss:expr) => {
        if T::DTYPE == DType::F64 {
            widened!($Wide = f64, $a, $b, $loss)
        } else {
            widened!($Wide = f32, $a, $b, $loss)
        }
    };
    ($Wide:ident = $T:ty, $a:ident, $b:ident, $loss:expr) => {{
        type $Wide = $T;
        let ($a, $b) = (&$a.cast::<$Wide>(), &$b.cast::<$Wide>());
        $loss.cast()
    }};
}

/// `(predictions - targets)²`.
///
/// # Panics
///
/// If the [operands do not fit](Tensor#operands-that-do-not-fit).
#[track_caller]
pub fn squared_error<S: Shape, T: Float>(
    predictions: &Tensor<S, T>,
    targets: &Tensor<S, T>,
) -> Tensor<S, T> {
    widened!(Wide, |predictions, targets| (predictions - targets).square())
}

/// Half the squared error up to an error of `delta`, and a straight line beyond.
///
/// # Panics
///
/// Unless `delta` is positive, and if the [operands do not fit](Tensor#operands-that-do-not-fit).
#[track_caller]
pub fn huber<S: Shape, T: Float>(
    predictions: &Tensor<S, T>,
    targets: &Tensor<S, T>,
    delta: f64,
) -> Tensor<S, T> {
    assert!(delta > 0.0, "huber: delta must be positive, not {delta}");
    widened!(Wide, |predictions, targets| {
        let (error, delta) = (predictions - targets, Wide::nearest(delta));
        // The slope, which is the error itself near zero, where `abs` would have a kink.
        let slope = error.abs().less_equal(delta).select(&error, error.sign() * delta);
        &slope * (error - &slope * 0.5)
    })
}

/// The cross-entropy of the probabilities `targets` with the sigmoids of `logits`.
///
/// # Panics
///
/// If the [operands do not fit](Tensor#operands-that-do-not-fit).
#[track_caller]
pub fn binary_cross_entropy<S: Shape, T: Float>(
    logits: &Tensor<S, T>,
    targets: &Tensor<S, T>,
) -> Tensor<S, T> {
    widened!(Wide, |logits, targets| {
        targets * (-logits).softplus() + (targets.ones_like() - targets) * logits.softplus()
    })
}

/// The cross-entropy of the distributions `targets` with the softmax of `logits` along `classes`.
///
/// A class may have a logit of -∞ where its target is zero.
///
/// # Panics
///
/// If the [operands do not fit](Tensor#operands-that-do-not-fit).
#[track_caller]
pub fn soft_cross_entropy<S: Shape + Select<A>, A: Distinct, T: Float>(
    logits: &Tensor<S, T>,
    classes: A,
    targets: &Tensor<S, T>,
) -> Tensor<Without<S, A>, T> {
    widened!(Wide, |logits, targets| {
        let surprise = -logits.log_softmax(classes);
        let is_ruled_out = surprise.equal(Wide::INFINITY) & targets.equal(0.0);
        (targets * is_ruled_out.select(targets.zeros_like(), surprise)).sum(classes)
    })
}
