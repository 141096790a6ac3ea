//! Writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use isoshard_checkpoint::io::Staging;
pub use isoshard_checkpoint::{display_path, io::link_target};

use crate::{Error, ErrorKind};

pub(crate) fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error)
}

/// Lets `write` fill a temporary file beside `path`, then renames it into place.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions. A pipe or a
/// device is written directly, since there is nothing to replace. A signal that ends the process
/// meanwhile can leave a folder `.isoshard-*` behind.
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
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return fill(&File::options().write(true).open(path)?);
        }
        let (staging, name) = (Staging::beside(path)?, Path::new("file"));
        let file = File::create_new(staging.root().join(name))?;
        fill(&file)?;
        file.sync_all()?;
        staging.publish_file(name)
    };
    attempt()
        .map_err(|error| io_error(error).about(format_args!("cannot write {}", display_path(path))))
}
