//! The distributions from which weights start.

use std::borrow::Borrow;

use crate::shape::Distinct;
use crate::{IntoLayout, Key, Tensor};

/// The standard deviation of a standard normal variable that is kept within -2..2.
const TRUNCATED_DEVIATION: f64 = 0.879_625_661_034_239_8;

/// A distribution for weights, with mean zero.
///
/// The *fan-in* `i` counts the inputs that reach one output, and the *fan-out* `o` the outputs that
/// one input reaches. The scaled normal ones are cut off at two deviations, as in JAX.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// All zeros.
    Zeros,
    /// Normal, with this standard deviation.
    Normal(f64),
    /// Uniform, with this largest magnitude.
    Uniform(f64),
    /// Normal with the variance `1 / i`.
    LecunNormal,
    /// Uniform with the variance `1 / i`.
    LecunUniform,
    /// Normal with the variance `2 / i`.
    HeNormal,
    /// Uniform with the variance `2 / i`.
    HeUniform,
    /// Normal with the variance `2 / (i + o)`.
    GlorotNormal,
    /// Uniform with the variance `2 / (i + o)`.
    GlorotUniform,
}

impl Init {
    /// Weights that depend on `key` and the sizes, but not on the sharding.
    ///
    /// # Panics
    ///
    /// As [`Tensor::full`].
    #[track_caller]
    pub fn sample<S: Distinct>(
        self,
        key: impl Borrow<Key>,
        layout: impl IntoLayout<Axes = S>,
        (fan_in, fan_out): (usize, usize),
    ) -> Tensor<S> {
        let variance = match self {
            Init::HeNormal | Init::HeUniform => 2.0 / fan_in as f64,
            Init::GlorotNormal | Init::GlorotUniform => 2.0 / (fan_in as f64 + fan_out as f64),
            _ => 1.0 / fan_in as f64,
        };
        let (unit, scale) = match self {
            Init::Zeros => return Tensor::zeros(layout),
            Init::Normal(deviation) => (Tensor::normal(key, layout), deviation),
            Init::Uniform(limit) => (Tensor::uniform(key, layout, -1.0..1.0), limit),
            Init::LecunNormal | Init::HeNormal | Init::GlorotNormal => {
                let scale = variance.sqrt() / TRUNCATED_DEVIATION;
                (Tensor::truncated_normal(key, layout, -2.0..2.0), scale)
            }
            Init::LecunUniform | Init::HeUniform | Init::GlorotUniform => {
                (Tensor::uniform(key, layout, -1.0..1.0), (3.0 * variance).sqrt())
            }
        };
        unit * scale as f32
    }
}
