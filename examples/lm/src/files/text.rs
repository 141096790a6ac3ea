//! Reading the user's text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// The most bytes in a text file.
const MOST_BYTES: u64 = 1 << 30;

/// The text of a UTF-8 file, with no byte-order mark, and with `\n` for Windows' line ends.
///
/// # Errors
/// If it cannot be read, is larger than 1 GiB, or is not UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    read(path).with_context(|| format!("cannot read {path:?}"))
}

pub(super) fn read_json(path: &Path) -> Result<Value> {
    parse_json(&read_text(path)?, path)
}

/// What the `text` of the file `path` says.
pub(super) fn parse_json(text: &str, path: &Path) -> Result<Value> {
    serde_json::from_str(text).with_context(|| format!("{path:?} is not JSON"))
}

fn read(path: &Path) -> Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe does not know its length.
    let fits = file.metadata()?.len() <= MOST_BYTES
        && file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MOST_BYTES;
    ensure!(fits, "it is larger than 1 GiB");
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // UTF-16 without a mark can be valid UTF-8, but is full of zeros.
    let end = valid.find('\0').unwrap_or(valid.len());
    if let Some(byte) = bytes.get(end) {
        let line = valid[..end].matches('\n').count() + 1;
        bail!("it is not UTF-8 text: line {line} has the byte {byte:#04x}; save it as UTF-8");
    }
    Ok(valid.strip_prefix('\u{feff}').unwrap_or(valid).replace("\r\n", "\n"))
}
