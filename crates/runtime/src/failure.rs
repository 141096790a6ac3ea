//! Why a task did not give its result.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A task's failure. It poisons the buffers that the task writes, and so all that follows from them.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The task's place in program order. Of several failures the earliest is kept, so the one
    /// reported is the one that the serial program would meet.
    pub(crate) sequence: u64,
    /// Where the task was submitted.
    pub site: &'static Location<'static>,
    /// What went wrong.
    pub cause: Cause,
}

/// What went wrong in a task.
#[derive(Clone, Debug)]
pub enum Cause {
    /// A buffer could not be allocated.
    OutOfMemory {
        /// The size of the buffer, in bytes.
        wanted: usize,
        /// The bytes that other buffers held.
        in_use: usize,
    },
    /// The thread does not round as IEEE 754 does by default.
    FloatingPointMode,
    /// The body panicked with this message.
    Panic(String),
    /// The body returned this error.
    Error(Arc<dyn Error + Send + Sync>),
}

impl Cause {
    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Cause::Panic(text.or(payload.downcast_ref().copied()).unwrap_or("no message").to_owned())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::OutOfMemory { wanted, in_use } => write!(
                f,
                "out of memory: cannot allocate {wanted} bytes with {in_use} in use, of {}",
                crate::memory_limit()
            ),
            Cause::FloatingPointMode => f.write_str(
                "this thread flushes subnormal numbers or does not round to nearest, which would \
                 change results; a library built with -ffast-math is the usual cause",
            ),
            Cause::Panic(message) => write!(f, "the task from {} panicked: {message}", self.site),
            Cause::Error(error) => write!(f, "the task from {} failed: {error}", self.site),
        }
    }
}

impl Error for Failure {}
