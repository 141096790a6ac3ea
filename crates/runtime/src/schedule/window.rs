//! The bound on unfinished work. Past it, a submitter runs tasks instead of adding more.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The most unfinished tasks.
const MOST_TASKS: usize = 4096;
/// The window also closes when unfinished tasks write this many bytes for the first time, so that
/// cheap producers cannot run far ahead of a slow consumer, but only once each thread has a few tasks.
const MOST_BYTES: usize = 256 << 20;
const TASKS_PER_THREAD: usize = 16;

/// Tasks that have not finished, and the bytes charged for them.
#[derive(Debug, Default)]
pub(super) struct Window {
    tasks: AtomicUsize,
    bytes: AtomicUsize,
}

impl Window {
    /// Counts a task that is the first to write `fresh` bytes. Its charge is capped, so that the sum
    /// cannot overflow.
    pub(super) fn admit(&self, fresh: usize) {
        self.tasks.fetch_add(1, Relaxed);
        self.bytes.fetch_add(fresh.min(MOST_BYTES), Relaxed);
    }

    /// Undoes [`Window::admit`].
    pub(super) fn retire(&self, fresh: usize) {
        self.bytes.fetch_sub(fresh.min(MOST_BYTES), Relaxed);
        self.tasks.fetch_sub(1, Release);
    }

    /// If so, all that its tasks did is visible.
    pub(super) fn is_empty(&self) -> bool {
        self.tasks.load(Acquire) == 0
    }

    pub(super) fn has_room(&self, threads: usize) -> bool {
        let (tasks, bytes) = (self.tasks.load(Acquire), self.bytes.load(Acquire));
        tasks < TASKS_PER_THREAD * threads || (tasks < MOST_TASKS && bytes < MOST_BYTES)
    }
}
