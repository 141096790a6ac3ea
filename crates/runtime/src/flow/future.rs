//! What tasks return.

use std::error::Error;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use isoshard_layout::Device;
use parking_lot::{Mutex, MutexGuard};

use super::Value;
use super::part::Brand;
use super::spread::Whereabouts;
use crate::schedule::Task;

/// What a body returns: a [`Value`], or a `Result` of one. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a task cannot return `{Self}`",
    note = "return `()`, a type that implements `Transfer`, any other type inside `Local`, or a `Result` of these"
)]
pub trait Outcome: sealed::Outcome {
    /// The value, if there is no error.
    type Value: Value;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Value, Box<dyn Error + Send + Sync>>;
}

mod sealed {
    pub trait Outcome {}
    impl<V: super::Value> Outcome for V {}
    impl<V, E> Outcome for Result<V, E> {}
}

impl<V: Value> Outcome for V {
    type Value = V;

    #[inline]
    fn into_result(self) -> Result<V, Box<dyn Error + Send + Sync>> {
        Ok(self)
    }
}

impl<V: Value, E: Into<Box<dyn Error + Send + Sync>>> Outcome for Result<V, E> {
    type Value = V;

    #[inline]
    fn into_result(self) -> Result<V, Box<dyn Error + Send + Sync>> {
        self.map_err(E::into)
    }
}

/// The value that a task will return. Other tasks take it with [`read`](super::read)`(&future)`.
#[must_use = "a task whose value is not wanted can be spawned without a future"]
pub struct Future<'f, V> {
    pub(super) promise: Arc<Promise<V>>,
    pub(super) brand: Brand<'f>,
}

pub(super) struct Promise<V> {
    pub(super) value: OnceLock<V>,
    pub(super) is_cancelled: AtomicBool,
    /// What gives this rank the value: the task, unless it ran as it was spawned, or else an errand.
    pub(super) task: OnceLock<Arc<Task>>,
    /// Where the task runs, if that device's memory is private.
    pub(super) device: OnceLock<Device>,
    /// On several ranks: the number of the task's step, and which of them have the value.
    origin: AtomicU64,
    whereabouts: Mutex<Option<Whereabouts>>,
}

/// A [`Promise`] of any type.
pub(super) trait Promised: Send + Sync {
    fn task(&self) -> &OnceLock<Arc<Task>>;

    fn origin(&self) -> u64;

    fn whereabouts(&self) -> MutexGuard<'_, Option<Whereabouts>>;

    fn set_origin(&self, step: u64, place: Whereabouts);

    /// The value's bytes and one more, or none if the task did not give one.
    fn encode(&self) -> io::Result<Vec<u8>>;

    fn decode(&self, bytes: &[u8]) -> io::Result<()>;
}

impl<V> Promise<V> {
    pub(super) fn new() -> Arc<Self> {
        let (value, is_cancelled, task, device, origin, whereabouts) = Default::default();
        Arc::new(Promise { value, is_cancelled, task, device, origin, whereabouts })
    }
}

impl<V: Value + Sync> Promised for Promise<V> {
    fn task(&self) -> &OnceLock<Arc<Task>> {
        &self.task
    }

    fn origin(&self) -> u64 {
        self.origin.load(Ordering::Relaxed)
    }

    fn whereabouts(&self) -> MutexGuard<'_, Option<Whereabouts>> {
        self.whereabouts.lock()
    }

    fn set_origin(&self, step: u64, place: Whereabouts) {
        self.origin.store(step, Ordering::Relaxed);
        *self.whereabouts.lock() = Some(place);
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let Some((value, codec)) = self.value.get().zip(V::CODEC) else { return Ok(Vec::new()) };
        let mut bytes = (codec.encode)(value)?;
        bytes.push(0);
        Ok(bytes)
    }

    fn decode(&self, bytes: &[u8]) -> io::Result<()> {
        if let Some(((_, bytes), codec)) = bytes.split_last().zip(V::CODEC) {
            _ = self.value.set((codec.decode)(bytes)?);
        }
        Ok(())
    }
}

impl fmt::Debug for dyn Promised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.task().fmt(f)
    }
}

impl<V> Future<'_, V> {
    /// Whether the task is over, so that waiting for it would return at once. On several ranks this is
    /// always `true`, since their programs must not take different turns.
    pub fn is_finished(&self) -> bool {
        self.promise.whereabouts.lock().is_some()
            || self.promise.task.get().is_none_or(|task| task.is_finished())
    }

    /// Skips the task unless it has begun. That fails the flow only if the task was to write data, or
    /// if another task takes its value. A task that runs on every rank is not skipped.
    pub fn cancel(&self) {
        self.promise.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub(super) fn share(&self) -> Self {
        Future { promise: Arc::clone(&self.promise), ..*self }
    }
}

impl<V> fmt::Debug for Future<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Future").field("is_finished", &self.is_finished()).finish()
    }
}
