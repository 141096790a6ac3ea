//! Softmax, and the losses, norms and attention that are like it.

use super::Tensor;
use super::operand::Operand;
use crate::shape::{Axes, Broadcast, Distinct, Select, Without};
use crate::{Axis, Float, Integer};

impl<S: Axes, T: Float> Tensor<S, T> {
    /// `exp(x) / sum(exp(x))` along one axis or a tuple of axes, with the largest element
    /// subtracted first.
    ///
    /// An element of -∞ gets exactly 0, and so does its gradient. A slice of only -∞ gets NaN.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Class);
    /// let logits = Tensor::from_vec(Class.of(3), vec![1000.0, f32::NEG_INFINITY, 1000.0])?;
    /// assert_eq!(logits.softmax(Class).to_vec()?, [0.5, 0.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn softmax<A: Distinct>(&self, _axes: A) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.softmax(&Self::dimensions::<A>()[..]))
    }

    /// The logarithm of [`softmax`](Tensor::softmax), accurate where that underflows too.
    pub fn log_softmax<A: Distinct>(&self, _axes: A) -> Self
    where
        S: Select<A>,
    {
        Tensor::unchecked(self.array.log_softmax(&Self::dimensions::<A>()[..]))
    }

    /// The loss of each example whose logits lie along `axis`: the negative
    /// [`log_softmax`](Tensor::log_softmax) at its label.
    ///
    /// A label out of range poisons the result, as in [`take`](Tensor::take).
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn cross_entropy<A: Axis, I: Integer>(
        &self,
        _axis: A,
        labels: &Tensor<Without<S, A>, I>,
    ) -> Tensor<Without<S, A>, T>
    where
        S: Select<A>,
    {
        self.operand().assert_meets(&labels.operand(), "cross_entropy");
        Tensor::unchecked(self.array.cross_entropy(Self::dimension::<A>(), &labels.array))
    }

    /// `(x - mean) * rsqrt(var + epsilon) * gain + bias`, with the moments taken along `axes`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn layer_norm<A: Distinct, R>(
        &self,
        _axes: A,
        gain: &Tensor<R, T>,
        bias: &Tensor<R, T>,
        epsilon: f64,
    ) -> Self
    where
        S: Select<A> + Broadcast<R, Output = S>,
    {
        let others = [gain, bias].map(|other| (other.array.clone(), S::RIGHT));
        let (x, [gain, bias]) = self.lined_up("layer_norm", others, S::INFO);
        Tensor::unchecked(x.layer_norm(&Self::dimensions::<A>()[..], &gain, &bias, epsilon))
    }

    /// `x * rsqrt(mean(x²) + epsilon) * gain`, with the mean taken along `axes`.
    ///
    /// # Panics
    ///
    /// If the [operands do not fit](Tensor#operands-that-do-not-fit).
    #[track_caller]
    pub fn rms_norm<A: Distinct, R>(&self, _axes: A, gain: &Tensor<R, T>, epsilon: f64) -> Self
    where
        S: Select<A> + Broadcast<R, Output = S>,
    {
        let (x, [gain]) = self.lined_up("rms_norm", [(gain.array.clone(), S::RIGHT)], S::INFO);
        Tensor::unchecked(x.rms_norm(&Self::dimensions::<A>()[..], &gain, epsilon))
    }

    /// Scaled dot-product attention in which these queries see no later key. The axes are that of
    /// positions and that of features, such as `(Seq, Dim)`; the others are batch axes.
    ///
    /// With fewer queries than keys, they stand for the last positions, so decoding with a cache
    /// gives the bits of the whole sequence at once. Along sharded positions, keys and values are
    /// gathered.
    ///
    /// # Panics
    ///
    /// If there are more queries than keys, or the [operands do not
    /// fit](Tensor#operands-that-do-not-fit) otherwise.
    #[track_caller]
    pub fn causal_attention<P: Axis, F: Axis>(
        &self,
        keys: &Self,
        values: &Self,
        _axes: (P, F),
    ) -> Self
    where
        S: Select<(P, F)>,
        (P, F): Distinct,
    {
        let dimensions = Self::dimensions::<(P, F)>();
        let mut sizes = self.array.shape().to_vec();
        sizes[dimensions[0]] = sizes[dimensions[0]].max(keys.array.shape()[dimensions[0]]);
        Operand { sizes: &sizes, ..self.operand() }
            .assert_meets(&keys.operand(), "causal_attention");
        keys.operand().assert_meets(&values.operand(), "causal_attention");
        Tensor::unchecked(self.array.causal_attention(&keys.array, &values.array, &dimensions[..]))
    }
}
