//! Reading the small files of JSON that the library itself saves.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::error::refuse;
use crate::{Error, ErrorKind};

const MOST_DOCUMENT_BYTES: u64 = 16 << 20;

/// Reads a JSON file that says it has this format and version. Messages call it a `noun`.
pub(crate) fn read_document(
    path: &Path,
    noun: &str,
    (format, version): (&str, u64),
) -> Result<Value, Error> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MOST_DOCUMENT_BYTES + 1).read_to_end(&mut bytes))?;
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
