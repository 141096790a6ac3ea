//! The limit on the work of intersecting pieces, and why a plan or a composition is refused.

use super::piece::is_scale;

/// The steps that one search structure, plan or composition may take, beyond those that its size
/// earns. A step is one cut of a piece, or one comparison of two.
pub const PLAN_STEPS: usize = 1 << 18;

/// The steps that each piece earns, and each pair of pieces that share elements. Boxes, intervals
/// and regular strides need fewer.
pub const PLAN_STEPS_PER_PIECE: usize = 64;

/// The further steps for a map whose replicas are cut differently, and so cut each other.
const REPLICA_STEPS: usize = 1 << 22;

/// Why maps cannot be searched, composed or planned between.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum PlanError {
    /// Maps of tensors that are not the same.
    #[error("a tensor of shape {from:?} cannot become one of shape {to:?}")]
    #[non_exhaustive]
    Shapes { from: Vec<usize>, to: Vec<usize> },

    /// A composition with too few or too many inner maps.
    #[error("a map of {shards} shards is composed with one map for each, not with {maps}")]
    #[non_exhaustive]
    InnerMaps { shards: usize, maps: usize },

    /// A transposition that loses or repeats an axis.
    #[error("{order:?} is not an order of the axes of the shape {shape:?}")]
    #[non_exhaustive]
    Order { order: Vec<usize>, shape: Vec<usize> },

    /// Scales that combine to zero or to infinity.
    #[error("the scales of two pieces combine to a number that a float cannot hold")]
    #[non_exhaustive]
    Scale {},

    /// Pieces that fall into too many parts.
    #[error(
        "the pieces are too irregular to be intersected in {PLAN_STEPS} steps \
         and {PLAN_STEPS_PER_PIECE} more for each piece"
    )]
    #[non_exhaustive]
    OverBudget {},
}

/// The steps that are left.
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn new() -> Self {
        Budget(PLAN_STEPS)
    }

    /// Runs work that is bounded in another way: by the elements that the caller is about to move.
    pub(super) fn unlimited<T>(work: impl FnOnce(&mut Budget) -> Result<T, PlanError>) -> T {
        work(&mut Budget(usize::MAX)).expect("no work lasts for 2^64 steps")
    }

    /// Adds the allowance of one piece.
    pub(super) fn earn(&mut self) {
        self.0 = self.0.saturating_add(PLAN_STEPS_PER_PIECE);
    }

    /// Adds the allowance for replicas that are cut differently.
    pub(super) fn earn_for_replicas(&mut self) {
        self.0 = self.0.saturating_add(REPLICA_STEPS);
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), PlanError> {
        self.0 = self.0.checked_sub(steps).ok_or(PlanError::OverBudget {})?;
        Ok(())
    }
}

/// A product or a quotient of scales, if it is still a scale.
pub(super) fn checked_scale(scale: f64) -> Result<f64, PlanError> {
    if is_scale(scale) { Ok(scale) } else { Err(PlanError::Scale {}) }
}
