//! The protocol by which a task is released exactly once, after all its predecessors.

use std::sync::PoisonError;

use smallvec::SmallVec;

use super::sync::Mutex;
use super::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A node's edges. `T` is a handle on another node.
#[derive(Debug)]
pub(super) struct Links<T> {
    /// Unfinished predecessors, plus one until submission is complete.
    blockers: AtomicUsize,
    /// It changes only while `successors` is locked.
    is_finished: AtomicBool,
    successors: Mutex<SmallVec<[T; 2]>>,
}

impl<T> Links<T> {
    pub(super) fn new() -> Self {
        Links {
            blockers: AtomicUsize::new(1),
            is_finished: AtomicBool::new(false),
            successors: Mutex::new(SmallVec::new()),
        }
    }

    /// If so, all that the node did is visible.
    pub(super) fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Acquire)
    }

    /// Holds this node, whose `handle` that is, back until `earlier` has finished.
    pub(super) fn follow(&self, earlier: &Self, handle: impl FnOnce() -> T) {
        earlier.with_successors(|successors| {
            if !earlier.is_finished() {
                self.blockers.fetch_add(1, Ordering::Relaxed);
                successors.push(handle());
            }
        });
    }

    /// Lifts one blocker, and tells whether it was the last. Then all that the predecessors did is
    /// visible.
    pub(super) fn unblock(&self) -> bool {
        self.blockers.fetch_sub(1, Ordering::AcqRel) == 1
    }

    /// Returns the successors, each to be unblocked once.
    pub(super) fn finish(&self) -> SmallVec<[T; 2]> {
        self.with_successors(|successors| {
            self.is_finished.store(true, Ordering::Release);
            std::mem::take(successors)
        })
    }

    pub(super) fn with_successors<R>(&self, body: impl FnOnce(&mut SmallVec<[T; 2]>) -> R) -> R {
        body(&mut self.successors.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
