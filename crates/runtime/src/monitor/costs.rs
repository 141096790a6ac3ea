//! The learned duration of each kind of task.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{LinkCost, Name};

/// Shorter tasks are not worth ranking.
const SHORT: f32 = 20e-6;
/// Shorter tasks are not worth handing to another thread, nor timing every time.
const TINY: f32 = 2e-6;
/// So many first runs are all timed, and the mean moves by one part in this many thereafter.
const MEMORY: u32 = 8;
/// Of later tiny runs, one in this many is timed. A prime does not fall in step with a loop.
const SAMPLING: u64 = 61;

/// A cost model, as plain data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Costs {
    /// In order of device, name and size.
    pub tasks: Vec<TaskCost>,
    /// Those that have been used.
    pub links: Vec<LinkCost>,
}

/// What one kind of task costs.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskCost {
    /// The kind of device.
    pub device: String,
    /// The task's name or spawn site.
    pub name: String,
    /// The bits that it takes to write the number of bytes that the task touches.
    pub size: u8,
    /// A moving mean.
    pub seconds: f32,
    /// The runs that were timed.
    pub runs: u32,
}

impl TaskCost {
    /// The `size` of a task that touches so many `bytes`.
    #[inline]
    pub fn size_of(bytes: usize) -> u8 {
        (usize::BITS - bytes.leading_zeros()) as u8
    }
}

/// A name and a size class. Names compare by address, which is quick; equal names at two addresses
/// still share an estimate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    name: Name,
    size: u8,
}

impl Kind {
    #[inline]
    pub(crate) fn new(name: Name, bytes: usize) -> Self {
        Kind { name, size: TaskCost::size_of(bytes) }
    }

    /// What tells it from other kinds.
    #[inline]
    pub(crate) fn key(self) -> KindKey {
        let (address, len) = match self.name {
            Name::Site(site) => (std::ptr::from_ref(site).addr(), 0),
            Name::Given(name) => (name.as_ptr().addr(), name.len() + 1),
        };
        (address, len << 8 | usize::from(self.size))
    }
}

pub(crate) type KindKey = (usize, usize);

/// A moving mean. Threads that update it at once may lose a sample, which does no harm.
#[derive(Debug, Default)]
pub(crate) struct Estimate {
    seconds: AtomicU32,
    runs: AtomicU32,
}

impl Estimate {
    #[inline]
    pub(crate) fn seconds(&self) -> Option<f32> {
        (self.runs.load(Relaxed) > 0).then(|| self.mean())
    }

    pub(crate) fn is_short(&self) -> bool {
        self.seconds().is_some_and(|seconds| seconds < SHORT)
    }

    #[inline]
    pub(crate) fn is_tiny(&self) -> bool {
        self.runs.load(Relaxed) >= MEMORY && self.mean() < TINY
    }

    /// Whether to time the run that has this `number`.
    #[inline]
    pub(crate) fn wants_sample(&self, number: u64) -> bool {
        self.is_due_a_sample(number) || self.mean() >= TINY
    }

    /// The same, where timing a run is dear whatever its length.
    #[inline]
    pub(crate) fn is_due_a_sample(&self, number: u64) -> bool {
        number.is_multiple_of(SAMPLING) || self.runs.load(Relaxed) < MEMORY
    }

    pub(crate) fn observe(&self, duration: Duration) {
        let (runs, mean) = (self.runs.load(Relaxed).saturating_add(1), self.mean());
        self.set(mean + (duration.as_secs_f32() - mean) / runs.min(MEMORY) as f32, runs);
    }

    /// Takes `seconds` as a first sample, if there has been none.
    pub(crate) fn guess(&self, seconds: impl FnOnce() -> Option<f64>) {
        if let Some(seconds) = self.seconds().is_none().then(seconds).flatten() {
            self.set(seconds as f32, 1);
        }
    }

    #[inline]
    fn mean(&self) -> f32 {
        f32::from_bits(self.seconds.load(Relaxed))
    }

    fn set(&self, seconds: f32, runs: u32) {
        self.seconds.store(seconds.to_bits(), Relaxed);
        self.runs.store(runs, Relaxed);
    }
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) device: String,
    /// By device, name and size. Other devices' entries are kept, to be saved again.
    estimates: BTreeMap<(String, String, u8), Arc<Estimate>>,
    by_kind: FxHashMap<KindKey, Arc<Estimate>>,
}

impl Table {
    pub(super) fn new(device: &str, known: &[TaskCost]) -> Self {
        let entry = |cost: &TaskCost| {
            let estimate = Estimate::default();
            estimate.set(cost.seconds, cost.runs);
            ((cost.device.clone(), cost.name.clone(), cost.size), Arc::new(estimate))
        };
        let estimates = known.iter().map(entry).collect();
        Table { device: device.to_owned(), estimates, by_kind: FxHashMap::default() }
    }

    pub(super) fn estimate(&mut self, kind: Kind) -> Arc<Estimate> {
        if let Some(estimate) = self.by_kind.get(&kind.key()) {
            return Arc::clone(estimate);
        }
        let estimate = self.estimate_on(&self.device.clone(), kind);
        self.by_kind.insert(kind.key(), Arc::clone(&estimate));
        estimate
    }

    pub(super) fn estimate_on(&mut self, device: &str, kind: Kind) -> Arc<Estimate> {
        let key = (device.to_owned(), kind.name.to_string(), kind.size);
        Arc::clone(self.estimates.entry(key).or_default())
    }

    pub(super) fn costs(&self) -> Vec<TaskCost> {
        let cost = |((device, name, size), estimate): (&(String, String, u8), &Arc<Estimate>)| {
            let (seconds, runs) = (estimate.seconds()?, estimate.runs.load(Relaxed));
            Some(TaskCost {
                device: device.clone(),
                name: name.clone(),
                size: *size,
                seconds,
                runs,
            })
        };
        self.estimates.iter().filter_map(cost).collect()
    }
}
