//! Writing files whole or not at all, and reading small ones of JSON.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use isoshard_checkpoint::io::Staging;
pub use isoshard_checkpoint::{display_path, io::link_target};
use serde_json::Value;

use crate::error::refuse;
use crate::{Error, ErrorKind};

const MOST_DOCUMENT_BYTES: u64 = 16 << 20;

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

/// Reads a JSON file that says it has this format and version. Messages call it a `noun`.
pub(crate) fn read_document(
    path: &Path,
    noun: &str,
    (format, version): (&str, u64),
) -> Result<Value, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_DOCUMENT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(io_error)?;
    if bytes.len() as u64 > MOST_DOCUMENT_BYTES {
        refuse!(Format, "a {noun} takes at most {MOST_DOCUMENT_BYTES} bytes");
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let document: Value = serde_json::from_slice(text).map_err(|error| {
        Error::new(ErrorKind::Format, error).about(format_args!("not a {noun}"))
    })?;
    if document["format"] != format {
        refuse!(Format, "not a {noun}: it lacks \"format\": \"{format}\"");
    } else if document["version"] != version {
        refuse!(
            Format,
            "its version is {}, and this release reads version {version}",
            document["version"]
        );
    }
    Ok(document)
}
