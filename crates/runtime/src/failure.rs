//! Why a task did not give its result.

use std::any::Any;
use std::error::Error;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A task's failure. It poisons the buffers that the task writes, and so all that follows from them.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The task's place in program order. Of several failures the earliest is kept, so the one
    /// reported is the one that the serial program would meet.
    pub(crate) order: (Moment, u64),
    /// Where the task was submitted.
    pub site: Arc<str>,
    /// What went wrong.
    pub cause: Cause,
}

/// How far a rank had come in the program that all run. Tasks have numbers only within their rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) step: u64,
    pub(crate) rank: usize,
}

impl Failure {
    #[cold]
    pub(crate) fn new(order: (Moment, u64), site: &Location, cause: Cause) -> Self {
        Failure { order, site: site.to_string().into(), cause }
    }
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
        /// The bytes that all may hold.
        limit: usize,
    },
    /// The task's data alone is more than the budget allows.
    OverBudget {
        /// Its bytes.
        needed: usize,
        /// The budget's.
        budget: usize,
    },
    /// A GPU has no room for a task, though all else has been evicted.
    GpuFull {
        /// Its name.
        gpu: String,
        /// The bytes that could not be allocated.
        wanted: usize,
        /// The bytes that the task held already.
        in_use: usize,
        /// The bytes that it may hold, or that one allocation may have.
        limit: usize,
    },
    /// A GPU cannot be used or has failed, for this reason.
    Gpu(String),
    /// The spill file in this folder could not be read or written.
    Spill(PathBuf, Arc<io::Error>),
    /// Two of the task's parts overlap, and one of them is written.
    Overlap(usize, usize),
    /// The task, or one that it needs the value of, was cancelled before it ran.
    Cancelled,
    /// The thread does not round as IEEE 754 does by default.
    FloatingPointMode,
    /// The body panicked with this message.
    Panic(String),
    /// The body returned this error.
    Error(Arc<dyn Error + Send + Sync>),
    /// The ranks cannot go on together, for this reason.
    Ranks(String),
}

impl Cause {
    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Cause::Panic(text.or(payload.downcast_ref().copied()).unwrap_or("no message").to_owned())
    }

    pub(crate) fn of_io(error: io::Error) -> Self {
        Cause::Error(Arc::new(error))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.describe(f, format_args!("the task from {}", self.site))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, format_args!("a task"))
    }
}

impl Cause {
    fn describe(&self, f: &mut fmt::Formatter<'_>, task: fmt::Arguments) -> fmt::Result {
        match self {
            Cause::OutOfMemory { wanted, in_use, limit } => write!(
                f,
                "out of memory: cannot allocate {wanted} bytes with {in_use} in use, of {limit}"
            ),
            Cause::OverBudget { needed, budget } => write!(
                f,
                "a task needs {needed} bytes at once, and the memory budget is {budget} bytes; \
                 raise the budget, or use smaller tiles"
            ),
            Cause::GpuFull { gpu, wanted, in_use, limit } => write!(
                f,
                "{gpu} is out of memory: a task that holds {in_use} bytes there needs {wanted} more, and \
                 the limit is {limit}"
            ),
            Cause::Spill(folder, error) => write!(f, "cannot spill to {folder:?}: {error}"),
            Cause::Overlap(first, second) => {
                write!(f, "arguments {first} and {second} of {task} overlap, and one is written")
            }
            Cause::Cancelled => write!(f, "cancelled before {task} ran"),
            Cause::FloatingPointMode => f.write_str(
                "this thread flushes subnormal numbers or does not round to nearest, which would \
                 change results; a library built with -ffast-math is the usual cause",
            ),
            Cause::Panic(message) => write!(f, "{task} panicked: {message}"),
            Cause::Error(error) => write!(f, "{task} failed: {error}"),
            Cause::Ranks(reason) | Cause::Gpu(reason) => f.write_str(reason),
        }
    }
}

impl Error for Failure {}
