//! The distributions over classes and of vectors.

use std::marker::PhantomData;

use isoshard_core::random::{Law, Odds, factor_and_inverse};

use super::parameters::{Event, Labelled, Parameters};
use super::{Distribution, EventAxis, Value};
use crate::linalg::{Square, cholesky};
use crate::shape::{Broadcast, Join, Select, Without};
use crate::{Array, Axis, Error, Float, Tensor};

fn along(law: Law, parameter: &impl Value, axis: impl EventAxis) -> Parameters {
    Parameters { law, arrays: vec![parameter.labelled()], event: Some(axis.event()) }
}

/// The distribution of one class among those along an axis, as an `i64`. Values lack that axis.
#[derive(Clone, Debug)]
pub struct Categorical<P, K>(Parameters, PhantomData<fn() -> (P, K)>);

impl<P: Value, K: EventAxis> Categorical<P, K> {
    /// The one whose probabilities are `weights` over their sum.
    pub fn new(weights: &P, classes: K) -> Self {
        Categorical(along(Law::Categorical(Odds::Probabilities), weights, classes), PhantomData)
    }

    /// The one whose probabilities are the softmax of `logits`. A logit of -∞ rules its class out.
    pub fn from_logits(logits: &P, classes: K) -> Self {
        Categorical(along(Law::Categorical(Odds::Logits), logits, classes), PhantomData)
    }
}

impl Distribution<Array> for Categorical<Array, i32> {
    type Density = Array;
    has_parameters!();
}

impl<S, P: Select<K>, K: Axis, T: Float> Distribution<Tensor<S, i64>>
    for Categorical<Tensor<P, T>, K>
where
    S: Broadcast<Without<P, K>, Output = S> + Join<K>,
{
    type Density = Tensor<S, T>;
    has_parameters!();
}

/// The distribution of how often each class along an axis is drawn in some trials, as `i64`s.
///
/// A draw makes every trial, so its time and memory grow with their number.
#[derive(Clone, Debug)]
pub struct Multinomial<P, K>(Parameters, PhantomData<fn() -> (P, K)>);

impl<P: Value, K: EventAxis> Multinomial<P, K> {
    /// The one whose probabilities in each trial are `weights` over their sum.
    pub fn new(trials: u32, weights: &P, classes: K) -> Self {
        Multinomial(along(Law::Multinomial(trials), weights, classes), PhantomData)
    }
}

/// The distribution of probabilities along an axis, which sum to 1.
///
/// A vector has a density if its sum is within 10⁻⁵ of 1: 0.002 in `f16`, and 0.02 in `bf16`.
#[derive(Clone, Debug)]
pub struct Dirichlet<P, K>(Parameters, PhantomData<fn() -> (P, K)>);

impl<P: Value, K: EventAxis> Dirichlet<P, K> {
    /// The one with these positive concentrations.
    pub fn new(concentration: &P, classes: K) -> Self {
        Dirichlet(along(Law::Dirichlet, concentration, classes), PhantomData)
    }
}

/// The normal distribution of vectors, with one covariance matrix for all means.
///
/// In tensors the vectors lie along the matrix's first axis, and in arrays along the last dimension.
#[doc(alias = "MVNormal")]
#[derive(Clone, Debug)]
pub struct MultivariateNormal<P, M>(Parameters, PhantomData<fn() -> (P, M)>);

impl<P: Value, M: Square + Value> MultivariateNormal<P, M> {
    /// The one with this mean and covariance, which it factors once.
    ///
    /// # Errors
    ///
    /// Where [`cholesky`] fails: above all, if the matrix is not positive definite.
    pub fn new(mean: &P, covariance: &M) -> Result<Self, Error> {
        Self::from_cholesky(mean, &cholesky(covariance)?)
    }

    /// The one whose covariance is `l lᵀ`, where `l` is the lower triangle of `factor`.
    ///
    /// # Errors
    ///
    /// If `factor` is not a square matrix of `f32` or `f64`, or has a zero on its diagonal.
    pub fn from_cholesky(mean: &P, factor: &M) -> Result<Self, Error> {
        let matrices = factor_and_inverse(&factor.labelled().array)?;
        let matrices = matrices.map(|array| Labelled { array, axes: None });
        let event = Some(M::AXES.map_or(Event::Dimension(-1), |axes| Event::Axis(axes[0])));
        let arrays = [mean.labelled()].into_iter().chain(matrices).collect();
        Ok(Self(Parameters { law: Law::MultivariateNormal, arrays, event }, PhantomData))
    }
}

/// Makes a distribution of vectors along `K`, given its type for arrays and for tensors.
macro_rules! of_vectors {
    ($Arrays:ty, $Tensors:ty, $Element:ty $(, $More:ident)?) => {
        impl Distribution<Array> for $Arrays {
            type Density = Array;
            has_parameters!();
        }

        impl<S, P: Select<K>, K: Axis, T: Float $(, $More)?> Distribution<Tensor<S, $Element>> for $Tensors
        where
            S: Broadcast<P, Output = S> + Select<K>,
        {
            type Density = Tensor<Without<S, K>, T>;
            has_parameters!();
        }
    };
}
of_vectors!(Multinomial<Array, i32>, Multinomial<Tensor<P, T>, K>, i64);
of_vectors!(Dirichlet<Array, i32>, Dirichlet<Tensor<P, T>, K>, T);
of_vectors!(
    MultivariateNormal<Array, Array>,
    MultivariateNormal<Tensor<P, T>, Tensor<(K, C), T>>,
    T,
    C
);
