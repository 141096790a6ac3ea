//! The distributions of single numbers.

use std::marker::PhantomData;

use isoshard_core::random::{Law, Odds};

use super::parameters::Parameters;
use super::{Distribution, Value};
use crate::shape::Broadcast;
use crate::{Array, Float, Tensor};

/// Declares distributions of floats. Each parameter has a name, a type, and the axes of that type.
macro_rules! of_floats {
    ($($(#[$doc:meta])* $Name:ident($($parameter:ident: $P:ident of $A:ident),*);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Name<$($P),*>(Parameters, PhantomData<fn() -> ($($P),*)>);

        impl<$($P: Value),*> $Name<$($P),*> {
            /// The distribution with these parameters.
            pub fn new($($parameter: &$P),*) -> Self {
                let arrays = vec![$($parameter.labelled()),*];
                $Name(Parameters { law: Law::$Name, arrays, event: None }, PhantomData)
            }
        }

        impl Distribution<Array> for $Name<$(array!($P)),*> {
            type Density = Array;
            has_parameters!();
        }

        impl<S, $($A,)* T: Float> Distribution<Tensor<S, T>> for $Name<$(Tensor<$A, T>),*>
        where
            $(S: Broadcast<$A, Output = S>,)*
        {
            type Density = Tensor<S, T>;
            has_parameters!();
        }
    )*};
}

macro_rules! array {
    ($P:ident) => {
        Array
    };
}

of_floats! {
    /// The normal distribution with the mean `loc` and the standard deviation `scale`.
    Normal(loc: Loc of A, scale: Scale of B);
    /// The uniform distribution from `low` to `high`. Both ends have its density.
    Uniform(low: Low of A, high: High of B);
    /// The Cauchy distribution with the median `loc`, and quartiles `scale` away from that.
    Cauchy(loc: Loc of A, scale: Scale of B);
    /// The distribution of `loc + scale * |z|`, for a standard normal `z`.
    HalfNormal(loc: Loc of A, scale: Scale of B);
    /// Student's t distribution, with a positive finite number of degrees of `freedom`, stretched by
    /// `scale` and moved to `loc`.
    StudentT(freedom: Freedom of A, loc: Loc of B, scale: Scale of C);
}

/// The distribution of a `bool`.
#[derive(Clone, Debug)]
pub struct Bernoulli<P>(Parameters, PhantomData<fn() -> P>);

impl<P: Value> Bernoulli<P> {
    /// The one that is true with the given probability.
    pub fn new(probability: &P) -> Self {
        Self::of(Odds::Probabilities, probability)
    }

    /// The one that is true with the probability `sigmoid(logit)`. Its `log_prob` stays accurate
    /// where that rounds to 0 or 1.
    pub fn from_logits(logit: &P) -> Self {
        Self::of(Odds::Logits, logit)
    }

    fn of(odds: Odds, chance: &P) -> Self {
        let arrays = vec![chance.labelled()];
        Bernoulli(Parameters { law: Law::Bernoulli(odds), arrays, event: None }, PhantomData)
    }
}

impl Distribution<Array> for Bernoulli<Array> {
    type Density = Array;
    has_parameters!();
}

impl<S, A, T: Float> Distribution<Tensor<S, bool>> for Bernoulli<Tensor<A, T>>
where
    S: Broadcast<A, Output = S>,
{
    type Density = Tensor<S, T>;
    has_parameters!();
}
