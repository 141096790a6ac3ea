//! Writing files whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use isoshard_checkpoint::io::Staging;
pub use isoshard_checkpoint::{display_path, io::link_target};

use crate::Error;

/// A temporary file that is to take the place of another. Dropping it leaves that one as it was.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions. A pipe or a
/// device is written directly, since there is nothing to replace. A signal that ends the process
/// meanwhile can leave a folder `.isoshard-*` behind.
#[derive(Debug)]
pub struct StagedFile {
    file: File,
    staging: Option<Staging>,
}

impl StagedFile {
    const NAME: &str = "file";

    /// An empty one for `path`.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn new(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Ok(StagedFile { file: File::options().write(true).open(path)?, staging: None });
        }
        let staging = Staging::beside(path)?;
        let file = File::create_new(staging.root().join(Self::NAME))?;
        Ok(StagedFile { file, staging: Some(staging) })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Syncs it, and renames it into place.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn publish(self) -> io::Result<()> {
        let Some(staging) = self.staging else { return Ok(()) };
        self.file.sync_all()?;
        staging.publish_file(Path::new(Self::NAME))
    }
}

/// Lets `write` fill a [`StagedFile`] for `path`, and publishes that.
///
/// # Errors
/// If `write` or the system fails. `path` is then as it was.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let attempt = || {
        let staged = StagedFile::new(path)?;
        let mut buffered = BufWriter::new(staged.file());
        write(&mut buffered).and_then(|()| buffered.flush())?;
        drop(buffered);
        staged.publish()
    };
    attempt().map_err(|error| {
        Error::from(error).about(format_args!("cannot write {}", display_path(path)))
    })
}
