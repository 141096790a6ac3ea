//! Planning an operation, timing it, and describing the outcome: what the subcommands that compute
//! have in common.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use isoshard::layout::{Mesh, NamedSharding};
use isoshard::{
    Array, DType, Error, Explanation, Fingerprint, PlannedTransfer, Runtime, cluster, gpu,
};
use serde_json::{Value, json};

use crate::effort::Effort;
use crate::failure::Failure;
use crate::options::Compute;
use crate::progress::Progress;
use crate::text::{counted, merged, ranges_json};
use crate::{memory, ranks};

/// An operation that is known to fit its operands, and has not run yet.
pub(crate) struct Job<'a, F> {
    operands: &'a [Array],
    operation: F,
    explanation: Explanation,
    /// Has the result's type, and no values.
    stand_in: Array,
}

impl<'a, F: Fn(&[Array]) -> Result<Array, Error>> Job<'a, F> {
    /// Plans `operation`, without waiting for the values of the operands.
    pub(crate) fn plan(operands: &'a [Array], operation: F) -> Result<Self, Error> {
        let mut outcome = None;
        let explanation = isoshard::explain(operands.to_vec(), |stand_ins| {
            outcome.insert(operation(&stand_ins)).clone().ok()
        })?;
        let stand_in = outcome.expect("explain calls the function")?;
        Ok(Job { operands, operation, explanation, stand_in })
    }

    /// Runs the job as often as asked, and gives the last result.
    pub(crate) fn run(
        self,
        options: &Compute,
        progress: &Progress,
        label: &str,
    ) -> Result<(Array, Measurement), Failure> {
        self.check_memory(options.isolated)?;
        progress.step(format!("{label}: preparing the operands"));
        self.operands.iter().try_for_each(Array::wait)?;

        let runtime = Runtime::current();
        let once =
            || (self.operation)(self.operands).and_then(|result| result.wait().map(|()| result));
        let (mut last, mut best, mut effort) = (None, Duration::MAX, Effort::default());
        for repeat in 1..=options.repeat.get() {
            progress.step(format!("{label}: run {repeat} of {}", options.repeat));
            // There may be no room for two results.
            drop(last.take());
            let before = runtime.memory_use();
            ranks::meet()?;
            let start = Instant::now();
            let is_recorded = repeat == options.repeat.get() && Effort::wants_timeline(options);
            let (result, timeline) = if is_recorded {
                let (result, timeline) = runtime.record(once);
                (result, Some(timeline))
            } else {
                (once(), None)
            };
            let time = start.elapsed();
            last = Some(result?);
            best = best.min(ranks::slowest(time)?);
            effort = Effort::new(timeline, before.zip(runtime.memory_use()))?;
        }
        let result = last.expect("there is at least one repeat");
        effort.save(options)?;

        progress.step(format!("{label}: taking the fingerprint"));
        let measurement = Measurement {
            result: ArrayType::of(&result),
            time: best,
            effort,
            bytes_moved: self.explanation.bytes_moved(),
            fingerprint: result.fingerprint()?,
            explanation: options.explain.then_some(self.explanation),
        };
        Ok((result, measurement))
    }

    pub(crate) fn check_memory(&self, is_isolated: bool) -> Result<(), Failure> {
        let widest = self.stand_in.dtype();
        let bytes = |array: &Array| {
            let as_type =
                |dtype| memory::footprint(dtype, array.shape(), array.sharding(), is_isolated);
            // An operand of a narrower type is there twice: as it came, and promoted.
            as_type(widest) + if array.dtype() == widest { 0 } else { as_type(array.dtype()) }
        };
        let arrays = self.operands.iter().chain([&self.stand_in]);
        memory::check("the operands and the result", arrays.map(bytes).sum())
    }
}

/// Saves `result`, if there is a path for it.
pub(crate) fn save(
    result: &Array,
    path: Option<&Path>,
    progress: &Progress,
) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    progress.step("saving the result");
    Ok(result.save_npy(path)?)
}

/// What running a [`Job`] showed. It keeps no array alive.
#[derive(Debug)]
pub(crate) struct Measurement {
    pub(crate) result: ArrayType,
    /// Of the best repeat, from complete operands to a complete result on the slowest rank.
    pub(crate) time: Duration,
    pub(crate) effort: Effort,
    pub(crate) bytes_moved: u64,
    pub(crate) fingerprint: Fingerprint,
    /// Kept only for `--explain`.
    pub(crate) explanation: Option<Explanation>,
}

impl Measurement {
    pub(crate) fn to_json(&self) -> Value {
        let figures = json!({
            "result": self.result.sharding.spec().to_string(),
            "seconds": self.time.as_secs_f64(),
            "bytes_moved": self.bytes_moved,
            "fingerprint": self.fingerprint.to_string(),
        });
        let figures = merged([figures, self.effort.to_json()]);
        let Some(explanation) = &self.explanation else { return figures };
        let transfers: Value = explanation.transfers().map(transfer_json).collect();
        merged([figures, json!({ "transfers": transfers })])
    }
}

fn transfer_json(transfer: PlannedTransfer) -> Value {
    json!({
        "from": transfer.from.to_string(),
        "to": transfer.to.to_string(),
        "ranges": ranges_json(&transfer.region),
        "bytes": transfer.bytes,
    })
}

/// All that is known of an array but its values.
#[derive(Debug)]
pub(crate) struct ArrayType {
    dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) sharding: NamedSharding,
}

impl ArrayType {
    pub(crate) fn of(array: &Array) -> Self {
        let (shape, sharding) = (array.shape().to_vec(), array.sharding().clone());
        ArrayType { dtype: array.dtype(), shape, sharding }
    }

    /// The part that no layout changes.
    pub(crate) fn to_json(&self) -> Value {
        json!({ "dtype": self.dtype.name(), "shape": self.shape })
    }
}

/// Shows the part that no layout changes: `float32[8, 4]`.
impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// What the times depend on, and the bits do not.
#[derive(Debug)]
pub(crate) struct Machine {
    instruction_set: &'static str,
    threads: usize,
    /// Only for work that ranks would share.
    ranks: Option<usize>,
    /// The makes of the GPUs.
    gpus: Vec<String>,
}

impl Machine {
    /// What works on `mesh`.
    pub(crate) fn of(mesh: &Mesh) -> Self {
        let kinds: BTreeSet<_> = mesh.devices().iter().map(|device| device.kind()).collect();
        let all = kinds.into_iter().flat_map(|kind| gpu::list(kind).unwrap_or_default());
        let used = all.filter(|info| cluster::ranks() > 1 || mesh.position(info.device).is_some());
        let gpus = BTreeSet::from_iter(used.map(|info| info.name)).into_iter().collect();
        Machine { ranks: Some(cluster::ranks()), gpus, ..Machine::own() }
    }

    /// This process alone.
    pub(crate) fn own() -> Self {
        let runtime = Runtime::current();
        Machine {
            instruction_set: runtime.instruction_set(),
            threads: runtime.threads(),
            ranks: None,
            gpus: Vec::new(),
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let own = json!({ "instruction_set": self.instruction_set, "threads": self.threads });
        let gpus = (!self.gpus.is_empty()).then(|| json!({ "gpus": self.gpus }));
        merged(
            self.ranks.map(|ranks| json!({ "ranks": ranks })).into_iter().chain([own]).chain(gpus),
        )
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} kernels on ", self.instruction_set)?;
        if let Some(ranks @ 2..) = self.ranks {
            write!(f, "{ranks} ranks of ")?;
        }
        f.write_str(&counted(self.threads, "thread"))?;
        self.gpus.iter().try_for_each(|name| write!(f, ", and {}", name.escape_debug()))
    }
}
