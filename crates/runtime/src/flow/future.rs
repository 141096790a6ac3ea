//! What tasks return.

use std::error::Error;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use isoshard_layout::Device;

use super::Value;
use super::part::Brand;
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
    /// `None` if it ran as it was spawned.
    pub(super) task: Option<Arc<Task>>,
    /// Where it runs, if that device's memory is private.
    pub(super) device: Option<Device>,
    pub(super) brand: Brand<'f>,
}

pub(super) struct Promise<V> {
    pub(super) value: OnceLock<V>,
    pub(super) is_cancelled: AtomicBool,
}

impl<V> Future<'_, V> {
    /// Whether the task is over, so that waiting for it would return at once.
    pub fn is_finished(&self) -> bool {
        self.task.as_ref().is_none_or(|task| task.is_finished())
    }

    /// Skips the task unless it has begun. That fails the flow only if the task was to write data, or
    /// if another task takes its value.
    pub fn cancel(&self) {
        self.promise.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub(super) fn share(&self) -> Self {
        Future { promise: Arc::clone(&self.promise), task: self.task.clone(), ..*self }
    }
}

impl<V> fmt::Debug for Future<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Future").field("is_finished", &self.is_finished()).finish()
    }
}
