//! Tasks that belong together: a flow, or one factorisation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::next_sequence;

/// Tasks that are ranked among themselves by critical path, and before all that begin later.
#[derive(Clone, Debug)]
pub struct Group(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    sequence: u64,
    is_flow: bool,
    /// It counts a task until nothing is left of its job.
    unfinished: AtomicUsize,
}

impl Group {
    /// A group that begins now.
    pub fn begin() -> Self {
        Group::new(false)
    }

    pub(crate) fn new(is_flow: bool) -> Self {
        Group(Arc::new(Shared { sequence: next_sequence(), is_flow, unfinished: 0.into() }))
    }

    /// Its place in program order. Older groups go first, which keeps few buffers alive at once.
    pub(super) fn sequence(&self) -> u64 {
        self.0.sequence
    }

    /// Whether the bodies are a user's, which may use the runtime themselves.
    pub(crate) fn is_flow(&self) -> bool {
        self.0.is_flow
    }

    /// Whether no task of it is unfinished. If so, all that they did is visible.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.0.unfinished.load(Ordering::Acquire) == 0
    }

    pub(super) fn admit(&self) {
        self.0.unfinished.fetch_add(1, Ordering::Relaxed);
    }

    /// Undoes [`Group::admit`].
    pub(super) fn retire(&self) {
        self.0.unfinished.fetch_sub(1, Ordering::Release);
    }
}
