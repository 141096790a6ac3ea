//! The state of an optimizer, and its updates.

use isoshard_core::internal::is_poisoned;

use super::{Rule, Schedule, wide, widened};
use crate::{Array, DType, Tensor, Tree};

/// An optimizer for the parameters `P`, with its state.
///
/// It is a [`Tree`], so it goes through [`jit`](crate::jit) and can be sharded with its parameters.
/// Its moments have the element types and the shardings of those, and an update moves none of them.
/// Moments of 16 bits lose small gradients, so keep parameters in `f32` and cast them in the loss.
#[derive(Clone, Debug, Tree)]
#[must_use]
pub struct Optimizer<P> {
    /// The learning rate, before the schedule. Changing it needs no new trace.
    pub rate: Tensor<(), f64>,
    /// How many updates have been made.
    pub steps: Tensor<(), u64>,
    // Checkpoints name tensors by the path of this field, so it can never be renamed.
    moments: Vec<P>,
    #[tree(constant)]
    settings: Settings,
}

/// All that is not state. Checkpoints also know an optimizer in a tree by this constant.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    rule: Rule,
    schedule: Schedule,
    /// The weight decay of each leaf, or of none.
    decays: Vec<f64>,
    /// Whether each leaf is frozen, or nothing if none is.
    frozen: Vec<bool>,
}

impl Settings {
    /// What the moments mean. Checkpoints store it.
    pub(crate) fn rule_name(&self) -> &'static str {
        match self.rule {
            Rule::Sgd { .. } => "sgd",
            Rule::Adam { .. } => "adam",
            Rule::Lion { .. } => "lion",
        }
    }

    /// `left`, with `f` of each of its leaves that is trained and that leaf's partner in `right`.
    #[track_caller]
    fn combine<P: Tree>(
        &self,
        left: &P,
        right: &P,
        mut f: impl FnMut(usize, Array, Array) -> Array,
    ) -> P {
        let mut numbers = 0..;
        left.zip_map(right, |left, right| match numbers.next() {
            Some(leaf) if self.frozen.get(leaf) != Some(&true) => {
                widened(left, |left| f(leaf, left, wide(right)))
            }
            _ => left.clone(),
        })
    }
}

impl<P: Tree> Optimizer<P> {
    /// An optimizer that has made no update yet.
    ///
    /// # Panics
    ///
    /// If `rate` or `epsilon` is negative or not finite, or a momentum or a beta is not in `0..1`.
    /// Adam refuses `f16` parameters: its `v` would round to zero, and a step be infinite.
    #[track_caller]
    pub fn new(parameters: &P, rate: f64, rule: Rule) -> Self {
        let narrow = parameters.leaves().into_iter().find(|(_, leaf)| leaf.dtype() == DType::F16);
        if let (Rule::Adam { .. }, Some((path, _))) = (rule, narrow) {
            panic!("Adam's moments underflow in float16, the type of {path:?}; keep it in float32");
        }
        let (moments, fractions, epsilon) = match rule {
            Rule::Sgd { momentum } => (usize::from(momentum != 0.0), [momentum; 2], 0.0),
            Rule::Adam { beta1, beta2, epsilon } => (2, [beta1, beta2], epsilon),
            Rule::Lion { beta1, beta2 } => (1, [beta1, beta2], 0.0),
        };
        assert!(is_size(rate), "an optimizer cannot have the rate {rate}");
        let is_sound = fractions.iter().all(|each| (0.0..1.0).contains(each)) && is_size(epsilon);
        assert!(is_sound, "an optimizer cannot follow {rule:?}: a number is out of range");
        // The moments of a checkpoint's placeholder are to take no memory either.
        let start = |leaf: &Array| if is_poisoned(leaf) { leaf.clone() } else { leaf.zeros_like() };
        Optimizer {
            rate: Tensor::full((), rate),
            steps: Tensor::full((), 0),
            moments: (0..moments).map(|_| parameters.map_leaves(start)).collect(),
            settings: Settings {
                rule,
                schedule: Schedule::CONSTANT,
                decays: Vec::new(),
                frozen: Vec::new(),
            },
        }
    }

    /// [`Rule::Sgd`]. It panics as [`new`](Optimizer::new) does, and so do the others.
    #[track_caller]
    pub fn sgd(parameters: &P, rate: f64, momentum: f64) -> Self {
        Self::new(parameters, rate, Rule::sgd(momentum))
    }

    /// [`Rule::Adam`] with the betas 0.9 and 0.999, and an epsilon of 1e-8.
    #[track_caller]
    pub fn adam(parameters: &P, rate: f64) -> Self {
        Self::new(parameters, rate, Rule::adam(0.9, 0.999, 1e-8))
    }

    /// [`adam`](Optimizer::adam) with the same [weight decay](Optimizer::with_weight_decay) for
    /// every leaf.
    #[track_caller]
    pub fn adamw(parameters: &P, rate: f64, decay: f64) -> Self {
        Self::adam(parameters, rate).with_weight_decay(parameters, |_, _| decay)
    }

    /// [`Rule::Lion`] with the betas 0.9 and 0.99.
    #[track_caller]
    pub fn lion(parameters: &P, rate: f64) -> Self {
        Self::new(parameters, rate, Rule::lion(0.9, 0.99))
    }

    /// Multiplies the rate by `schedule`.
    pub fn with_schedule(mut self, schedule: Schedule) -> Self {
        self.settings.schedule = schedule;
        self
    }

    /// Adds `decay(path, leaf)` times each leaf to its direction, past the moments, as AdamW does.
    ///
    /// # Panics
    ///
    /// If a decay is negative or not finite.
    #[track_caller]
    pub fn with_weight_decay(
        mut self,
        parameters: &P,
        mut decay: impl FnMut(&str, &Array) -> f64,
    ) -> Self {
        self.settings.decays =
            parameters.leaves().iter().map(|(path, leaf)| decay(path, leaf)).collect();
        if let Some(decay) = self.settings.decays.iter().find(|&&decay| !is_size(decay)) {
            panic!("an optimizer cannot have the weight decay {decay}");
        }
        self
    }

    /// Leaves alone each leaf for which `is_frozen(path, leaf)`, whatever its gradient and its decay. Use it
    /// through [`stop_gradient`](crate::stop_gradient) too, or its gradient is computed, and counts in a global norm.
    ///
    /// Its moments stay zero, but still take memory. To save that too, keep the frozen part of a model in
    /// a tree of its own, and give the optimizer only the rest.
    pub fn with_frozen(
        mut self,
        parameters: &P,
        mut is_frozen: impl FnMut(&str, &Array) -> bool,
    ) -> Self {
        self.settings.frozen =
            parameters.leaves().iter().map(|(path, leaf)| is_frozen(path, leaf)).collect();
        self
    }

    /// The running means that the [`Rule`] keeps, in the order that it names them.
    pub fn moments(&self) -> &[P] {
        &self.moments
    }

    /// Moves each float leaf of `parameters` against its direction, by the scheduled rate.
    ///
    /// # Panics
    ///
    /// Where [`zip_map`](Tree::zip_map) of the parameters, the gradients and the moments does.
    #[track_caller]
    pub fn update(&mut self, parameters: &mut P, gradients: &P) {
        let rate = (&self.rate * self.settings.schedule.at(&self.steps)).into_array();
        self.steps += 1;
        let (directions, settings) = (self.directions(gradients), &self.settings);
        *parameters = settings.combine(parameters, &directions, |leaf, parameter, direction| {
            let direction = match settings.decays.get(leaf).filter(|&&decay| decay != 0.0) {
                Some(&decay) => direction + &parameter * decay,
                None => direction,
            };
            &parameter - rate.cast(parameter.dtype()) * direction
        });
    }

    /// Takes `gradients` into the moments.
    #[track_caller]
    fn directions(&mut self, gradients: &P) -> P {
        let blend =
            |beta: f64| move |_: usize, old: Array, new: Array| old * beta + new * (1.0 - beta);
        let settings = &self.settings;
        match (settings.rule, &mut self.moments[..]) {
            (Rule::Sgd { momentum }, [m]) => {
                *m = settings.combine(m, gradients, |_, m, g| m * momentum + g);
                m.map_leaves(Array::clone)
            }
            (Rule::Adam { beta1, beta2, epsilon }, [m, v]) => {
                *m = settings.combine(m, gradients, blend(beta1));
                *v = settings.combine(v, gradients, |leaf, v, g| blend(beta2)(leaf, v, g.square()));
                let steps = self.steps.cast::<f64>();
                let [first, second] = [beta1, beta2]
                    .map(|beta| (1.0 - steps.full_like(beta).pow(&steps)).into_array());
                settings.combine(m, v, |_, m, v| {
                    let (m, v) = (&m / first.cast(m.dtype()), &v / second.cast(v.dtype()));
                    m / (v.sqrt() + epsilon)
                })
            }
            (Rule::Lion { beta1, beta2 }, [m]) => {
                let directions =
                    settings.combine(m, gradients, |leaf, m, g| blend(beta1)(leaf, m, g).sign());
                *m = settings.combine(m, gradients, blend(beta2));
                directions
            }
            _ => gradients.map_leaves(Array::clone),
        }
    }
}

fn is_size(number: f64) -> bool {
    number >= 0.0 && number.is_finite()
}
