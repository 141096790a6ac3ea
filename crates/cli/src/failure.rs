//! Why a subcommand stopped.

use std::fmt;

/// A message of one line for the user. Every error converts to it.
#[derive(Debug)]
pub(crate) struct Failure(String);

impl Failure {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Failure(message.to_string())
    }

    /// The same failure, said of `subject`: a file or a flag.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Failure(format!("{subject}: {self}"))
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::new(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Returns a [`Failure`] with a message as for `format!`.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::failure::Failure::new(format_args!($($message)*)))
    };
}
pub(crate) use refuse;
