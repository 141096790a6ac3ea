//! Why a checkpoint cannot be read or written, and how messages show what files hold.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A result with a checkpoint's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a checkpoint cannot be read or written. It prints as one line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The operating system refused.
    Io,
    /// A file is damaged, or is not what it should be.
    Format,
    /// A file is sound, but of a kind that is not read.
    Unsupported,
    /// What was asked cannot be done with this checkpoint.
    Argument,
}

impl Error {
    /// An error with a message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Error { kind, message: message.to_string() }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, said of `subject`: a file or a tensor.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Error { message: format!("{subject}: {self}"), ..self }
    }

    /// The same error, said of the file at `path`.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        self.about(display_path(path))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Error::new(ErrorKind::Io, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the given kind, with a message as for `format!`.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*))
    };
}
pub(crate) use error;

/// Returns an [`error!`].
macro_rules! refuse {
    ($($error:tt)*) => { return Err($crate::error::error!($($error)*)) };
}
pub(crate) use refuse;

fn escaped(character: char) -> String {
    if character.is_control() { character.escape_debug().collect() } else { character.into() }
}

/// `path` for a message, with control characters escaped.
pub fn display_path(path: &Path) -> String {
    path.to_string_lossy().chars().map(escaped).collect()
}

/// A name from a file, for a message: in quotes, cut short, and with control characters escaped.
pub fn quoted(name: &str) -> String {
    const LONGEST: usize = 200;
    let shown: String = name.chars().take(LONGEST).map(escaped).collect();
    format!("'{shown}{}'", if name.chars().nth(LONGEST).is_some() { "..." } else { "" })
}

/// The first few of `names`, for a message.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
