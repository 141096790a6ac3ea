//! A flow's first failure, and its cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::Failure;

/// What a flow's tasks share. On several ranks, a task's number here is that of its step.
#[derive(Debug)]
pub(super) struct Status {
    /// The number of the earliest task that has failed. Later ones are skipped, and earlier ones still
    /// run, so the failure that stands in the end is the serial program's under any schedule.
    limit: AtomicU64,
    failure: Mutex<Option<Failure>>,
    is_cancelled: AtomicBool,
    /// The unfinished tasks that were not known to be tiny when they were spawned.
    pub(super) long_tasks: AtomicUsize,
}

impl Status {
    pub(super) fn new() -> Self {
        Status {
            limit: u64::MAX.into(),
            failure: Mutex::default(),
            is_cancelled: false.into(),
            long_tasks: 0.into(),
        }
    }

    pub(super) fn fail(&self, number: u64, failure: Failure) {
        let mut first = self.failure.lock();
        if self.limit.fetch_min(number, Ordering::Relaxed) > number {
            *first = Some(failure);
        }
    }

    /// The earliest failure, with its task's number.
    pub(super) fn failure(&self) -> Option<(u64, Failure)> {
        let failure = self.failure.lock();
        Some(self.limit.load(Ordering::Relaxed)).zip(failure.clone())
    }

    /// Whether a task has failed, or the flow is cancelled.
    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.limit.load(Ordering::Relaxed) != u64::MAX || self.is_cancelled.load(Ordering::Relaxed)
    }

    /// Why the task that has this `number` must not run.
    pub(super) fn obstacle(
        &self,
        number: u64,
        cancelled: impl FnOnce() -> Failure,
    ) -> Option<Failure> {
        if self.limit.load(Ordering::Relaxed) < number {
            return self.failure.lock().clone();
        }
        self.is_cancelled.load(Ordering::Relaxed).then(cancelled)
    }
}

/// Cancels a flow, from any thread or from one of its own tasks.
#[derive(Clone, Debug)]
pub struct Canceller(pub(super) Arc<Status>);

impl Canceller {
    /// Skips every task that has not begun. If there is one, the flow ends with an error.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether the flow has been cancelled. A long task can ask, and stop early.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }
}
