//! The one error type.

use std::fmt;
use std::sync::Arc;

use isoshard_layout::LayoutError;
use isoshard_runtime::{Cause, Failure};

/// Why something that depends on data or on the machine failed. It prints as one line.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A mesh, a partition spec, or the two together.
    Layout,
    /// Sizes or dimensions that do not fit.
    Shape,
    /// An element type that does not fit.
    DType,
    /// Another argument, such as the subscripts of `einsum`.
    Argument,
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
    /// A task could not run, or panicked.
    Task,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Error { kind, message: message.to_string().into() }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, said of `subject`: an operation or a file.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Error::new(self.kind, format_args!("{subject}: {self}"))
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
pub(crate) fn or_panic<T>(result: Result<T, Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl From<LayoutError> for Error {
    fn from(error: LayoutError) -> Self {
        Error::new(ErrorKind::Layout, error)
    }
}

/// Not a `From`, which would make the runtime's type part of the public interface.
pub(crate) fn task_error(failure: Failure) -> Error {
    if let Cause::Error(error) = &failure.cause
        && let Some(error) = error.downcast_ref::<Error>()
    {
        return error.clone();
    }
    let is_memory = matches!(failure.cause, Cause::OutOfMemory { .. });
    Error::new(if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Task }, failure)
}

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
