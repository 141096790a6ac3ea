//! Probability distributions, whose draws and densities have the same bits on any mesh.
//!
//! Parameters are all [`Tensor`](crate::Tensor)s or all [`Array`](crate::Array)s. They broadcast to
//! the draws, so one value stands for a whole batch of distributions.
//!
//! ```
//! use isoshard::random::{Categorical, Distribution, Normal};
//! use isoshard::{Key, prelude::*};
//! axes!(Batch, Class);
//!
//! let (mean, scale) = (Tensor::full((), 3.0), Tensor::full((), 0.5));
//! let data = Normal::new(&mean, &scale).sample(Key::new(0), Batch.of(1000));
//! let score = grad(&mean, |mean| Normal::new(mean, &scale).log_prob(&data).mean(Batch));
//! assert!(f64::abs(score.item()?) < 0.2);
//!
//! let weights = Tensor::from_vec(Class.of(3), vec![0.0, 1.0, 0.0])?;
//! let classes = Categorical::new(&weights, Class).sample(Key::new(1), Batch.of(2));
//! assert_eq!(classes.to_vec()?, [1, 1]);
//! # Ok::<(), Error>(())
//! ```
//!
//! For fixed parameters there are constructors, such as [`Tensor::uniform`](crate::Tensor::uniform).

/// The rest of an impl of [`Distribution`], for a struct that starts with its parameters.
macro_rules! has_parameters {
    () => {
        fn parameters(&self) -> &Parameters {
            &self.0
        }

        crate::type_level::seal!();
    };
}

mod distribution;
mod parameters;
mod scalar;
mod vector;

pub use self::distribution::{Distribution, DrawLayout, EventAxis, Value};
pub use self::scalar::{Bernoulli, Cauchy, HalfNormal, Normal, StudentT, Uniform};
pub use self::vector::{Categorical, Dirichlet, Multinomial, MultivariateNormal};
