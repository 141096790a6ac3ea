//! What a run cost beside its time: its tasks against their lower bound, and its use of the disk.

use std::fmt;

use isoshard::flow::Timeline;
use isoshard::{MemoryUse, cluster};
use isoshard_core::internal::ByteSize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::options::Compute;
use crate::ranks;
use crate::text::merged;

/// It prints as whole lines, and as none unless a flag asked for one.
#[derive(Debug, Default)]
pub(crate) struct Effort {
    /// This rank's tasks.
    timeline: Option<Timeline>,
    /// The bytes that all ranks have written to their spill files, and read from them.
    spilled: Option<[u64; 2]>,
}

impl Effort {
    pub(crate) fn wants_timeline(options: &Compute) -> bool {
        options.trace.is_some() || options.graph.is_some()
    }

    /// `memory` is the use of the budget before the run and after it.
    pub(crate) fn new(
        timeline: Option<Timeline>,
        memory: Option<(MemoryUse, MemoryUse)>,
    ) -> Result<Self, Failure> {
        let own = memory
            .map(|(before, after)| [after.written - before.written, after.read - before.read]);
        let all = own.map(cluster::all_gather).transpose()?;
        let spilled = all.map(|all| [0, 1].map(|way| all.iter().map(|bytes| bytes[way]).sum()));
        Ok(Effort { timeline, spilled })
    }

    /// Has the leader write the files that `options` ask for.
    pub(crate) fn save(&self, options: &Compute) -> Result<(), Failure> {
        let Some(timeline) = &self.timeline else { return Ok(()) };
        ranks::on_leader(|| {
            options.trace.iter().try_for_each(|path| timeline.save_trace(path))?;
            Ok(options.graph.iter().try_for_each(|path| timeline.save_graph(path))?)
        })
    }

    pub(crate) fn to_json(&self) -> Value {
        let timeline = self.timeline.iter().map(|timeline| {
            json!({ "timeline": {
                "tasks": timeline.tasks(),
                "seconds": timeline.elapsed().as_secs_f64(),
                "work_seconds": timeline.work().as_secs_f64(),
                "critical_path_seconds": timeline.critical_path().as_secs_f64(),
                "lower_bound_seconds": timeline.lower_bound().as_secs_f64(),
            }})
        });
        let spilled = self.spilled.map(
            |[written, read]| json!({ "spill": { "bytes_written": written, "bytes_read": read } }),
        );
        merged(timeline.chain(spilled))
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(timeline) = &self.timeline {
            let whose = if cluster::ranks() > 1 { "of rank 0: " } else { "" };
            writeln!(f, "timeline     {whose}{timeline}")?;
        }
        let Some([written, read]) = self.spilled.map(|bytes| bytes.map(ByteSize)) else {
            return Ok(());
        };
        writeln!(f, "spilled      {written} written, {read} read")
    }
}
