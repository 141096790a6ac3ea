//! Writing files whole or not at all, and naming them in messages.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind};

/// `path` for a message, with control characters escaped.
pub fn display_path(path: &Path) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    path.to_string_lossy().chars().map(escape).collect()
}

pub(crate) fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error)
}

/// The absolute path at which the symbolic links that start at `path` end. No file need be there.
///
/// # Errors
/// If the links form a loop, or a folder on the way cannot be searched.
pub fn link_target(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        // A loop is another error, so this recursion ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            fs::read_link(&path)
                .map_or(Ok(path.clone()), |to| link_target(&path.with_file_name(to)))
        }
        resolved => resolved,
    }
}

/// Lets `write` fill a temporary file beside `path`, then renames it into place.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions. A pipe or a
/// device is written directly, since there is nothing to replace. A signal that ends the process
/// meanwhile can leave the temporary file, `.isoshard-*`, behind.
///
/// # Errors
/// If `write` or the system fails. `path` is then as it was.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered).and_then(|()| buffered.flush())
    };
    let attempt = || {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fill(&File::options().write(true).open(path)?);
        }
        let target = link_target(path)?;
        // Opened as any new file is, not with the private mode of a temporary one.
        let temporary = tempfile::Builder::new()
            .prefix(".isoshard-")
            .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))?;
        if let Some(existing) = existing {
            temporary.as_file().set_permissions(existing.permissions())?;
        }
        fill(temporary.as_file())?;
        temporary.as_file().sync_all()?;
        temporary.persist(target).map(drop).map_err(|failed| failed.error)
    };
    attempt()
        .map_err(|error| io_error(error).about(format_args!("cannot write {}", display_path(path))))
}
