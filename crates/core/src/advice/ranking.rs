//! Putting layouts in order, and refusing when none fits.

use std::cmp::Ordering;

use super::{Calibration, Estimate};
use crate::byte_size::ByteSize;
use crate::error::refuse;
use crate::{Error, Explanation};

/// What a ranking must stay within.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The bytes of each device.
    pub memory: Option<u64>,
    /// The layouts to estimate.
    pub layouts: Option<usize>,
}

impl Limits {
    /// Layouts that fit come first, by time. The others follow by how much they lack.
    pub(super) fn compare(self, a: &Estimate, b: &Estimate) -> Ordering {
        let lack = |of: &Estimate| of.peak_memory.saturating_sub(self.memory.unwrap_or(u64::MAX));
        (lack(a).cmp(&lack(b)))
            .then(a.seconds.total_cmp(&b.seconds))
            .then((a.bytes_moved, a.peak_memory).cmp(&(b.bytes_moved, b.peak_memory)))
    }
}

/// The outcome of a search.
#[derive(Debug)]
pub struct Ranked<L> {
    /// Those that fit, best first. There is one.
    pub layouts: Vec<(L, Estimate)>,
    /// The number that were estimated and do not fit.
    pub over_budget: usize,
    /// Whether no layout was passed over.
    pub is_exhaustive: bool,
}

impl<L> Ranked<L> {
    /// Ranks the layouts that were `tried`, of which there is one.
    pub(super) fn new(
        tried: impl IntoIterator<Item = (L, Result<Estimate, Error>)>,
        limits: Limits,
        is_exhaustive: bool,
    ) -> Result<Self, Error> {
        let (mut layouts, mut failure) = (Vec::new(), None);
        for (layout, estimate) in tried {
            match estimate {
                Ok(estimate) => layouts.push((layout, estimate)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        layouts.sort_by(|a, b| limits.compare(&a.1, &b.1));
        let Some((_, best)) = layouts.first() else { return Err(failure.expect("one was tried")) };
        let (budget, least) = (limits.memory.unwrap_or(u64::MAX), best.peak_memory);
        if least > budget {
            refuse!(
                OutOfMemory,
                "no layout{} fits in {} for each device; the least that would do is {} ({least} bytes)",
                if is_exhaustive { "" } else { " that was tried" },
                ByteSize(budget),
                ByteSize(least),
            );
        }
        let fitting = layouts.partition_point(|(_, estimate)| estimate.peak_memory <= budget);
        let over_budget = layouts.drain(fitting..).len();
        Ok(Ranked { layouts, over_budget, is_exhaustive })
    }
}

/// Ranks `layouts`, of which there is one, and leaves out those that `explain` refuses.
///
/// # Errors
/// If it refuses all, or none fits.
pub fn rank_all<L>(
    layouts: Vec<L>,
    (calibration, limits): (&Calibration, Limits),
    mut explain: impl FnMut(&L) -> Result<Explanation, Error>,
) -> Result<Ranked<L>, Error> {
    let estimated = |layout| {
        let estimate = explain(&layout).map(|explanation| calibration.estimate(&explanation));
        (layout, estimate)
    };
    Ranked::new(layouts.into_iter().map(estimated), limits, true)
}
