//! The protocol by which threads sleep and miss no wake-up, at no cost in locks while none sleeps.

use std::sync::PoisonError;

use super::sync::atomic::{AtomicUsize, Ordering, fence};
use super::sync::{Condvar, Mutex};

/// A sleeper counts itself and then looks at its condition; a waker changes the condition and then
/// looks at the count. With a fence in each, at least one of them sees the other.
#[derive(Debug, Default)]
pub(super) struct Parking {
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    bed: Condvar,
}

impl Parking {
    /// Sleeps until woken, or perhaps less, unless `has_reason` to stay awake.
    pub(super) fn sleep_unless(&self, has_reason: impl FnOnce() -> bool) {
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_add(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        if !has_reason() {
            drop(self.bed.wait(guard));
        }
        self.sleepers.fetch_sub(1, Ordering::Relaxed);
    }

    /// Call this after giving a reason that any one sleeper can deal with.
    pub(super) fn wake_one(&self) {
        if self.has_sleepers() {
            self.bed.notify_one();
        }
    }

    pub(super) fn wake_all(&self) {
        if self.has_sleepers() {
            self.bed.notify_all();
        }
    }

    fn has_sleepers(&self) -> bool {
        fence(Ordering::SeqCst);
        let any = self.sleepers.load(Ordering::Relaxed) > 0;
        if any {
            // Whoever is counted holds the lock until it is in bed.
            drop(self.lock.lock());
        }
        any
    }
}
