//! Writing files whole or not at all, reading small ones of JSON, and opening one on all ranks.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use isoshard_checkpoint::io::Staging;
pub use isoshard_checkpoint::{display_path, io::link_target};
use serde_json::Value;

use crate::error::refuse;
use crate::{Error, ErrorKind, cluster};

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

/// Has every rank call `open`, which gives a file or a checkpoint, and a number that identifies it. It is
/// collective, and starts no runtime in a process that is alone.
///
/// # Errors
/// That of the first rank that has one, and as [`check_same`].
pub fn open_together<T>(
    open: impl FnOnce() -> Result<(T, u64), Error>,
    digest: impl FnOnce(&T) -> Result<u64, Error>,
) -> Result<(T, u64), Error> {
    if cluster::ranks() == 1 {
        return open();
    }
    // A rank that is behind may still be writing what is to be opened.
    cluster::agree(Ok(()))?;
    let opened = open();
    let have_opened = cluster::all_gather(opened.is_ok())?;
    let opened = cluster::agree(opened).map_err(|error| {
        let rank_that = |has| have_opened.iter().position(|&other| other == has);
        let Some((can, cannot)) = rank_that(true).zip(rank_that(false)) else { return error };
        let advice = "the ranks must share the file system that they read from";
        let message =
            format!("{error} (on rank {cannot}, though rank {can} has opened it; {advice})");
        Error::new(error.kind(), message)
    })?;
    check_same(opened.1, || digest(&opened.0)).map(|()| opened)
}

/// Checks that all ranks have opened what has this `identity`, or else copies of one thing, which have
/// one `digest`. It is collective.
///
/// # Errors
/// If not.
pub fn check_same(identity: u64, digest: impl FnOnce() -> Result<u64, Error>) -> Result<(), Error> {
    let odd_one = |own: u64| {
        cluster::all_gather(own).map(|all| all.iter().position(|other| *other != all[0]))
    };
    if odd_one(identity)?.is_some()
        && let Some(rank) = odd_one(cluster::agree(digest())?)?
    {
        refuse!(
            Io,
            "ranks 0 and {rank} have opened different files: they were replaced meanwhile, or the \
             ranks name neither one file nor copies of one"
        );
    }
    Ok(())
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
