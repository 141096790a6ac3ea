//! Making [`Error`]s of those of other crates and of users' functions.

use std::fmt::Display;

use isoshard::{Error, ErrorKind};

/// What a function that is given to a table or a stream may fail with, so that `?` works on any error there.
///
/// The caller gets an [`Error`] as it is, and any other through [`Error::task_error`].
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn from_user(failure: impl Into<Failure>) -> Error {
    failure.into().downcast::<Error>().map_or_else(Error::other, |error| *error)
}

pub(crate) trait OrKind<T> {
    /// The value, or an [`Error`] of this `kind` with the same message.
    fn or_kind(self, kind: ErrorKind) -> Result<T>;
}

impl<T, E: Display> OrKind<T> for std::result::Result<T, E> {
    fn or_kind(self, kind: ErrorKind) -> Result<T> {
        self.map_err(|error| Error::new(kind, error))
    }
}

/// Returns an [`Error`] of the given kind, with a message as for `format!`.
macro_rules! refuse {
    ($kind:ident, $($message:tt)*) => {
        return Err(isoshard::Error::new(isoshard::ErrorKind::$kind, format_args!($($message)*)))
    };
}
pub(crate) use refuse;
