//! How long an explained function would take.

use super::{Explanation, bytes_of};
use crate::Runtime;
use crate::lower::forecast::{Rates, Times, Unit};
use crate::primitive::Work;

/// What a function would cost on devices with private memory, from
/// [`Calibration::estimate`](crate::advice::Calibration::estimate).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// From complete arguments to complete results. It is the sum of the next three.
    pub seconds: f64,
    /// Of arithmetic, with the packing of operands and the merging of partial results.
    pub computing_seconds: f64,
    /// Of transfers, and of copying what arrives together.
    pub copying_seconds: f64,
    /// Of making tasks.
    pub scheduling_seconds: f64,
    /// As [`Explanation::bytes_moved`].
    pub bytes_moved: u64,
    /// As [`Explanation::peak_memory`]: the most that any one device holds.
    pub peak_memory: u64,
}

impl Explanation {
    pub(crate) fn estimate(&self, rates: &Rates, runtime: &Runtime) -> Estimate {
        let times = self.times(rates, runtime);
        // Layouts that mirror each other should tie, whatever the order of their sums.
        let [seconds, computing_seconds, copying_seconds, scheduling_seconds] =
            [times.total(), times.computing, times.copying, times.scheduling]
                .map(|seconds| (seconds * 1e9).round() / 1e9);
        Estimate {
            seconds,
            computing_seconds,
            copying_seconds,
            scheduling_seconds,
            bytes_moved: self.bytes_moved(),
            peak_memory: self.peak_memory(),
        }
    }

    pub(crate) fn times(&self, rates: &Rates, runtime: &Runtime) -> Times {
        let (mut times, threads) = (Times::default(), runtime.threads() as f64);
        for (node, (plans, movements)) in self.program.graph.nodes.iter().zip(self.nodes()) {
            plans.iter().for_each(|plan| times.add(plan, rates, runtime));
            if let Ok(Work::Routine(routine)) = node.call.work(self.forbids_gathers) {
                let words = node.call.operands[0].dtype.size() as f64 / 4.0;
                let multiply_adds = routine.flops(&node.call.operands) as f64 / 2.0;
                times.computing += multiply_adds * words * rates[Unit::MultiplyAdd] / threads;
                times.copying += bytes_of(movements) as f64 * rates[Unit::CopiedByte] / threads;
                times.scheduling += movements.len() as f64 * rates[Unit::Task];
            }
        }
        times
    }
}
