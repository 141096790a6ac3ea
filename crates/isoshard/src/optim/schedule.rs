//! Factors on the learning rate that follow the number of steps.

use std::f64::consts::PI;

use crate::Tensor;

/// A factor on an [`Optimizer`](super::Optimizer)'s rate: an optional warm-up to 1, then a decay.
///
/// ```
/// # use isoshard::{optim::Schedule, prelude::*};
/// let schedule = Schedule::linear(4, 0.5).after_warmup(2);
/// let factors = [0, 1, 2, 4, 6, 100].map(|steps| schedule.at(&Tensor::full((), steps)).item().unwrap());
/// assert_eq!(factors, [0.5, 1.0, 1.0, 0.75, 0.5, 0.5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    warmup: u64,
    decay: Option<Decay>,
}

/// A curve that starts at 1 and has reached `to` after `steps`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Decay {
    curve: Curve,
    steps: u64,
    to: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Curve {
    Linear,
    Cosine,
    Exponential,
}

impl Schedule {
    /// Always 1.
    pub const CONSTANT: Schedule = Schedule { warmup: 0, decay: None };

    /// A straight line from 1 to `to` in `steps` steps, and `to` from then on.
    ///
    /// # Panics
    ///
    /// If `steps` is zero, or `to` is negative or not finite.
    #[track_caller]
    pub fn linear(steps: u64, to: f64) -> Self {
        Self::decaying(Curve::Linear, steps, to)
    }

    /// Half a cosine from 1 to `to` in `steps` steps, and `to` from then on.
    ///
    /// # Panics
    ///
    /// As [`linear`](Schedule::linear).
    #[track_caller]
    pub fn cosine(steps: u64, to: f64) -> Self {
        Self::decaying(Curve::Cosine, steps, to)
    }

    /// A smooth decay from 1, by `factor` in every `steps` steps.
    ///
    /// # Panics
    ///
    /// As [`linear`](Schedule::linear).
    #[track_caller]
    pub fn exponential(steps: u64, factor: f64) -> Self {
        Self::decaying(Curve::Exponential, steps, factor)
    }

    #[track_caller]
    fn decaying(curve: Curve, steps: u64, to: f64) -> Self {
        assert!(
            steps > 0 && to >= 0.0 && to.is_finite(),
            "a schedule cannot decay to {to} in {steps} steps"
        );
        Schedule { warmup: 0, decay: Some(Decay { curve, steps, to }) }
    }

    /// The same schedule, after `steps` steps that rise in a line from `1 / steps` to 1.
    #[must_use]
    pub fn after_warmup(self, steps: u64) -> Self {
        Schedule { warmup: steps, ..self }
    }

    /// The factor for the update that follows `steps` others.
    pub fn at(&self, steps: &Tensor<(), u64>) -> Tensor<(), f64> {
        let (steps, warmup) = (steps.cast::<f64>(), self.warmup as f64);
        let rise = match self.warmup {
            0 => steps.ones_like(),
            _ => ((&steps + 1.0) / warmup).minimum(1.0),
        };
        let Some(Decay { curve, steps: length, to }) = self.decay else { return rise };
        let progress = (steps - warmup).maximum(0.0) / length as f64;
        rise * match curve {
            Curve::Linear => (1.0 - progress.minimum(1.0)) * (1.0 - to) + to,
            Curve::Cosine => ((progress.minimum(1.0) * PI).cos() + 1.0) * 0.5 * (1.0 - to) + to,
            Curve::Exponential => progress.full_like(to).pow(&progress),
        }
    }
}
