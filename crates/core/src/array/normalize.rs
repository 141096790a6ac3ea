//! Operations that scale slices of an array by what is reduced from them.
//!
//! Along a sharded dimension, only those reduced values cross devices.

use isoshard_kernels::Dims;

use super::indexed::{check_broadcast, check_meeting};
use super::lookup::checked;
use super::reduce::Over;
use super::statistics::variance;
use super::{Array, Dimension, Dimensions, Domain, Keep};
use crate::array_type::common_mesh;
use crate::dtype::wide;
use crate::error::or_panic;
use crate::primitive::operation::{Fold, Form};
use crate::transform::{custom_vjp, stop_gradient};

impl Array {
    /// `exp(x) / sum(exp(x))` along `dims`, with the largest element subtracted first.
    ///
    /// An element of -∞ gets exactly 0, and so does its gradient. A slice of only -∞ gets NaN.
    ///
    /// # Panics
    /// If a dimension is out of range or listed twice, or the elements are not floats.
    #[track_caller]
    pub fn softmax(&self, dims: impl Dimensions) -> Array {
        let over = &self.over("softmax", Keep(dims));
        let function = |x: &Array| {
            let powers = below_largest(x, over).exp();
            &powers / powers.sum(over)
        };
        self.with_gradient("softmax", function, |y, dy| (dy - (dy * y).sum(over)) * y)
    }

    /// The logarithm of [`softmax`](Array::softmax), accurate where that underflows too.
    ///
    /// # Panics
    /// As [`Array::softmax`].
    #[track_caller]
    pub fn log_softmax(&self, dims: impl Dimensions) -> Array {
        let over = &self.over("log_softmax", Keep(dims));
        let function = |x: &Array| {
            let shifted = below_largest(x, over);
            &shifted - shifted.exp().sum(over).log()
        };
        self.with_gradient("log_softmax", function, |y, dy| dy - y.exp() * dy.sum(over))
    }

    /// The loss of each example whose logits lie along `dim`: the negative
    /// [`log_softmax`](Array::log_softmax) at its label. `labels` has the other dimensions.
    ///
    /// A label out of range poisons the result, as in [`take`](Array::take).
    ///
    /// # Panics
    /// If there is no such dimension, the logits are not floats or the labels not integers, or the
    /// shapes or meshes differ.
    #[track_caller]
    pub fn cross_entropy(&self, dim: impl Dimension, labels: &Array) -> Array {
        const NAME: &str = "cross_entropy";
        let over = &self.over(NAME, dim);
        let dim = over.dims[0];
        let others: Dims = (0..self.rank()).filter(|&other| other != dim).collect();
        assert!(
            others.iter().map(|&other| &self.shape()[other]).eq(labels.shape()),
            "{NAME}: the labels, {labels}, must have the shape of {self} without dimension {dim}"
        );
        let common = or_panic(Domain::Floats.common_type(NAME, [self]));
        or_panic(common_mesh(NAME, &[self.of().clone(), labels.of().clone()]));
        let labels = or_panic(checked(NAME, labels, over.terms, None));
        Array::composed([self, &labels], |[x, labels]| {
            // Unlike a lookup, a mask has a gradient that fuses with that of the exponentials.
            let labels = or_panic(labels.aligned(&others, x.rank()));
            let is_label = x.indices_along(dim).cast(labels.dtype()).equal(labels);
            let shifted = below_largest(&x.convert(wide(common)), &over.kept());
            (shifted.exp().sum(over).log() - is_label.select(shifted, 0).sum(over)).convert(common)
        })
    }

    /// `(x - mean) * rsqrt(var + epsilon) * gain + bias`, with the moments taken along `dims`.
    ///
    /// # Panics
    /// As [`Array::softmax`], and if the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn layer_norm(
        &self,
        dims: impl Dimensions,
        gain: &Array,
        bias: &Array,
        epsilon: f64,
    ) -> Array {
        let (over, operands) = (&self.over("layer_norm", Keep(dims)), [self, gain, bias]);
        or_panic(check_broadcast("layer_norm", operands));
        Array::widened("layer_norm", operands, |[x, gain, bias]| {
            let mean = x.mean(over);
            (x - &mean) * scale(variance(x, &mean, over), epsilon) * gain + bias
        })
    }

    /// `x * rsqrt(mean(x²) + epsilon) * gain`, with the mean taken along `dims`.
    ///
    /// # Panics
    /// As [`Array::layer_norm`].
    #[track_caller]
    pub fn rms_norm(&self, dims: impl Dimensions, gain: &Array, epsilon: f64) -> Array {
        let (over, operands) = (&self.over("rms_norm", Keep(dims)), [self, gain]);
        or_panic(check_broadcast("rms_norm", operands));
        Array::widened("rms_norm", operands, |[x, gain]| {
            x * scale(x.square().mean(over), epsilon) * gain
        })
    }

    /// Scaled dot-product attention in which these queries see no later key.
    ///
    /// `dims` are the dimension of positions and that of features, such as `[-2, -1]`; the others
    /// broadcast. With fewer queries than keys, they stand for the last positions, so decoding with
    /// a cache gives the bits of the whole sequence at once.
    ///
    /// # Panics
    /// Unless the ranks are equal, `dims` are two of their dimensions, there are as many values as
    /// keys and no more queries, and queries and keys have as many features. Also if the elements
    /// are not floats, or the [operands do not fit](Array#operands).
    #[track_caller]
    pub fn causal_attention(&self, keys: &Array, values: &Array, dims: impl Dimensions) -> Array {
        const NAME: &str = "causal_attention";
        let [position, feature] = or_panic(self.resolve(NAME, dims))[..] else {
            panic!("{NAME}: name two dimensions of {self}, that of positions and that of features");
        };
        let rank = self.rank();
        assert!(
            [keys.rank(), values.rank()] == [rank; 2]
                && self.shape()[feature] == keys.shape()[feature]
                && self.shape()[position] <= keys.shape()[position]
                && keys.shape()[position] == values.shape()[position],
            "{NAME}: the queries {self}, the keys {keys} and the values {values} do not fit, \
             with positions along dimension {position} and features along {feature}"
        );
        // The indices of an operand whose positions and features run along these two.
        let along = |of_position: usize, of_feature: usize| {
            let mut indices: Dims = (0..rank).collect();
            (indices[position], indices[feature]) = (of_position, of_feature);
            indices
        };
        let (key, summed) = (feature, rank);
        let (rows, columns) = (along(position, summed), along(key, summed));
        or_panic(check_meeting(
            NAME,
            &[(self, &rows), (keys, &columns), (values, &along(key, summed + 1))],
        ));
        let dot = |a: &Array, b: &Array, b_indices: &[usize]| {
            let operands = [(a, &rows[..]), (b, b_indices)];
            or_panic(Array::combine(NAME, Form::Fold(Fold::Dot), &operands, rank))
        };
        Array::widened(NAME, [self, keys, values], |[queries, keys, values]| {
            // The scores have the keys where the operands have features.
            let scores = dot(queries, keys, &columns) / (queries.shape()[feature] as f64).sqrt();
            let cached = keys.shape()[position] - queries.shape()[position];
            let is_seen = scores
                .indices_along(key)
                .less_equal(scores.indices_along(position) + cached as i64);
            let weights = is_seen.select(scores, f64::NEG_INFINITY).softmax(key);
            dot(&weights, values, &along(summed, feature))
        })
    }

    /// `function` as one operation on floats, whose argument has the cotangent `gradient(y, dy)`.
    #[track_caller]
    fn with_gradient(
        &self,
        name: &str,
        function: impl FnOnce(&Array) -> Array,
        gradient: impl FnOnce(&Array, &Array) -> Array,
    ) -> Array {
        if !self.is_traced() {
            return Array::widened(name, [self], |[x]| function(x));
        }
        Array::widened(name, [self], |[x]| {
            let rule = |_: &[_], y: &[_], dy: &[_]| vec![gradient(&y[0], &dy[0])];
            custom_vjp(std::slice::from_ref(x), |x| vec![function(&x[0])], rule).remove(0)
        })
    }
}

/// `x` less its largest element along `over`, so that no power of it overflows.
fn below_largest(x: &Array, over: &Over) -> Array {
    if over.terms == 0 { x.clone() } else { x - stop_gradient(x).max(over) }
}

/// The factor that makes a mean square one.
fn scale(mean_square: Array, epsilon: f64) -> Array {
    1.0 / (mean_square + epsilon).sqrt()
}
