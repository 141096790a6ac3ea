//! The tasks that are ready, and the threads that wait for one.
//!
//! The oldest ready task runs first. That keeps execution near program order, and so keeps few
//! buffers alive at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::task::Task;

/// How long an idle thread looks for work before it sleeps. Waking one takes about as long, which
/// would be a good part of a small product's time.
const PATIENCE: Duration = Duration::from_micros(200);

#[derive(Debug, Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    /// Counts the changes of `state`, so that a thread can watch for one without the lock.
    changes: AtomicU64,
    /// Workers sleep here until there is a task.
    work: Condvar,
    /// Other threads sleep here until anything changes.
    progress: Condvar,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    ready: BTreeMap<u64, Arc<Task>>,
    /// Tasks that were admitted and have not finished, and the bytes that they write.
    pub(crate) unfinished: usize,
    pub(crate) unfinished_bytes: u128,
    is_closed: bool,
}

impl Queue {
    /// Counts a new task as unfinished.
    pub(crate) fn admit(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.unfinished += 1;
        state.unfinished_bytes += bytes as u128;
    }

    pub(crate) fn push(&self, task: Arc<Task>) {
        self.change(|state| drop(state.ready.insert(task.sequence, task)));
        self.work.notify_one();
    }

    /// Undoes [`Queue::admit`].
    pub(crate) fn retire(&self, bytes: usize) {
        self.change(|state| {
            state.unfinished -= 1;
            state.unfinished_bytes -= bytes as u128;
        });
    }

    /// Makes the workers return.
    pub(crate) fn close(&self) {
        self.change(|state| state.is_closed = true);
        self.work.notify_all();
    }

    /// The life of a worker.
    pub(crate) fn work(&self) {
        self.run_until(&self.work, |state| state.is_closed);
    }

    /// Runs tasks until `is_done`, which may turn true only as one of this queue's tasks finishes.
    pub(crate) fn help_until(&self, is_done: impl Fn(&State) -> bool) {
        self.run_until(&self.progress, is_done);
    }

    fn run_until(&self, bed: &Condvar, is_done: impl Fn(&State) -> bool) {
        let mut state = self.state.lock();
        while !is_done(&state) {
            if let Some((_, task)) = state.ready.pop_first() {
                MutexGuard::unlocked(&mut state, move || task.run());
                continue;
            }
            let seen = self.changes.load(Ordering::Relaxed);
            let is_quiet = || self.changes.load(Ordering::Relaxed) == seen;
            MutexGuard::unlocked(&mut state, || {
                let start = Instant::now();
                while is_quiet() && start.elapsed() < PATIENCE {
                    std::thread::yield_now();
                }
            });
            // Changes are counted under the lock, so none can slip in between this and the sleep.
            if is_quiet() {
                bed.wait(&mut state);
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.changes.fetch_add(1, Ordering::Relaxed);
        drop(state);
        self.progress.notify_all();
    }
}
