//! The rules that turn gradients into steps.

/// How an [`Optimizer`](super::Optimizer) finds the direction of a step from the gradient `g`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    /// Gradient descent: `m = momentum m + g`, and the direction is `m`.
    #[non_exhaustive]
    Sgd {
        /// With 0, no state is kept.
        momentum: f64,
    },
    /// Adam: `m` and `v` are running means of `g` and `g²`, corrected for their start at zero, and
    /// the direction is `m / (sqrt(v) + epsilon)`.
    #[non_exhaustive]
    Adam {
        /// How much of `m` is kept at each step.
        beta1: f64,
        /// How much of `v` is kept at each step.
        beta2: f64,
        /// Keeps the division finite.
        epsilon: f64,
    },
    /// Lion: the direction is the sign of `beta1 m + (1 - beta1) g`, with `m` a running mean of the
    /// earlier gradients.
    #[non_exhaustive]
    Lion {
        /// The weight of `m` in the direction.
        beta1: f64,
        /// How much of `m` is kept at each step.
        beta2: f64,
    },
}

impl Rule {
    /// [`Rule::Sgd`].
    pub const fn sgd(momentum: f64) -> Self {
        Rule::Sgd { momentum }
    }

    /// [`Rule::Adam`].
    pub const fn adam(beta1: f64, beta2: f64, epsilon: f64) -> Self {
        Rule::Adam { beta1, beta2, epsilon }
    }

    /// [`Rule::Lion`].
    pub const fn lion(beta1: f64, beta2: f64) -> Self {
        Rule::Lion { beta1, beta2 }
    }
}
