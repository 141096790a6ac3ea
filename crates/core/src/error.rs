//! The one error type.

use std::fmt;
use std::sync::Arc;

use isoshard_layout::LayoutError;
use isoshard_layout::affine::{MapError, PlanError};
use isoshard_runtime::flow::Conclusion;
use isoshard_runtime::ranks::ErrorCodec;
use isoshard_runtime::{Cause, Failure};

/// Why something that depends on data or on the machine failed. It prints as one line.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    task_error: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// Declares the kinds, and lists them by the codes that other ranks know them by.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// The broad cause of an [`Error`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        const KINDS: &[ErrorKind] = &[$(ErrorKind::$kind),*];
    };
}

kinds! {
    /// A mesh, a partition spec, the two together, or an affine map.
    Layout,
    /// Sizes or dimensions that do not fit.
    Shape,
    /// An element type that does not fit.
    DType,
    /// Another argument, such as the subscripts of `einsum`.
    Argument,
    /// An index or an offset in an array is out of range.
    Index,
    /// An operation would gather an operand, and the runtime forbids that.
    Gather,
    /// A file whose contents cannot be read.
    Format,
    /// The operating system refused to read, write or start something.
    Io,
    /// There is not enough memory.
    OutOfMemory,
    /// A traced array was used where it has no value.
    Traced,
    /// A matrix that was to have a Cholesky factor has none.
    NotPositiveDefinite,
    /// A matrix that was to be solved with has a pivot of exactly zero.
    Singular,
    /// A matrix holds NaN or infinity where that leaves no answer.
    NotFinite,
    /// An iteration gave up.
    NotConverged,
    /// A task could not run, panicked, or returned an error of its own.
    Task,
    /// A flow or a task was cancelled.
    Cancelled,
    /// The ranks cannot work together: they run different programs, one has panicked, or MPI is missing.
    Ranks,
    /// A GPU is missing, cannot keep the numerics contract, or has failed.
    Device,
}

/// A body's error reaches other ranks as its message, and with its kind if it is one of these.
pub(crate) const ERRORS: ErrorCodec = ErrorCodec {
    encode: |error| {
        error.downcast_ref().map_or_else(|| (usize::MAX, error.to_string()), Error::to_parts)
    },
    decode: |code, message| match code {
        usize::MAX => Box::<dyn std::error::Error + Send + Sync>::from(message).into(),
        _ => Arc::new(Error::from_parts(code, message)),
    },
};

impl Error {
    /// An error of this `kind`, for libraries that build on this one. The `message` should be one line.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Error { kind, message: message.to_string().into(), task_error: None }
    }

    /// Wraps an error of the caller's own, as for a flow's program to return. It has the kind
    /// [`ErrorKind::Task`], and [`task_error`](Error::task_error) gives it back.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let error: Arc<dyn std::error::Error + Send + Sync> = error.into().into();
        Error { task_error: Some(Arc::clone(&error)), ..Error::new(ErrorKind::Task, error) }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error that a task's body returned, if that is the cause and it is an `E`. On several ranks, all
    /// get its message alone.
    pub fn task_error<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.task_error.as_deref()?.downcast_ref()
    }

    pub(crate) fn to_parts(&self) -> (usize, String) {
        (self.kind as usize, self.to_string())
    }

    pub(crate) fn from_parts(code: usize, message: String) -> Self {
        Error::new(KINDS[code], message)
    }

    /// The same error, said of `subject`: an operation or a file.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Error { message: format!("{subject}: {self}").into(), ..self }
    }
}

/// Returns an [`Error`] of the given kind, with a message as for `format!`.
macro_rules! refuse {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*)))
    };
}
pub(crate) use refuse;

/// The value, or a panic at the caller's line: for faults in the caller's program.
#[track_caller]
pub fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Error::new(ErrorKind::Io, error)
    }
}

macro_rules! of_layouts {
    ($($Cause:ty),*) => {$(
        impl From<$Cause> for Error {
            fn from(error: $Cause) -> Self {
                Error::new(ErrorKind::Layout, error)
            }
        }
    )*};
}
of_layouts!(LayoutError, MapError, PlanError);

/// The error of an operation. Not a `From`, which would make the runtime's type public.
pub(crate) fn task_error(failure: Failure) -> Error {
    // The library's own errors say all that is needed, and their site means nothing to a user.
    let error = from_failure(&failure);
    error.task_error::<Error>().cloned().unwrap_or(error)
}

/// The error of a checkpoint. Not a `From`, which would make the other type public.
pub fn checkpoint_error(error: isoshard_checkpoint::Error) -> Error {
    use isoshard_checkpoint::ErrorKind as Inner;
    let kind = match error.kind() {
        Inner::Io => ErrorKind::Io,
        Inner::Format | Inner::Unsupported => ErrorKind::Format,
        Inner::Argument => ErrorKind::Argument,
    };
    Error::new(kind, error)
}

/// The error of a flow, which names the failed task's spawn site.
pub fn flow_error(failure: Failure) -> Error {
    match failure.cause {
        Cause::OverBudget { .. } | Cause::GpuFull { .. } => {
            from_failure(&failure).about(&failure.site)
        }
        _ => from_failure(&failure),
    }
}

/// The error that takes the place of what a flow's program returned.
pub fn conclusion_error(conclusion: Conclusion) -> Error {
    match conclusion {
        Conclusion::Failure(failure) => flow_error(failure),
        Conclusion::Error(error) => {
            error.downcast_ref::<Error>().expect("programs return these").clone()
        }
    }
}

/// The error of finding or opening a GPU.
pub fn gpu_error(cause: Cause) -> Error {
    Error::new(ErrorKind::Device, cause)
}

pub(crate) fn ranks_error(reason: String) -> Error {
    Error::new(ErrorKind::Ranks, reason)
}

fn from_failure(failure: &Failure) -> Error {
    let (kind, task_error) = match &failure.cause {
        Cause::OutOfMemory { .. } | Cause::OverBudget { .. } | Cause::GpuFull { .. } => {
            (ErrorKind::OutOfMemory, None)
        }
        Cause::Gpu(_) => (ErrorKind::Device, None),
        Cause::Spill(..) => (ErrorKind::Io, None),
        Cause::Overlap(..) => (ErrorKind::Argument, None),
        Cause::Cancelled => (ErrorKind::Cancelled, None),
        Cause::Ranks(_) => (ErrorKind::Ranks, None),
        Cause::FloatingPointMode | Cause::Panic(_) => (ErrorKind::Task, None),
        Cause::Error(error) => {
            (error.downcast_ref().map_or(ErrorKind::Task, Error::kind), Some(Arc::clone(error)))
        }
    };
    Error { task_error, ..Error::new(kind, failure) }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Shows the message too, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

impl std::error::Error for Error {}
