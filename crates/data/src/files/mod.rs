//! Tables in files.

mod csv;
mod output;
mod parquet;

use std::fs;
use std::path::{Path, PathBuf};

use isoshard::Error;

pub use self::csv::Csv;
use crate::error::{Result, refuse};

/// The file `path`, or else those in that folder that have one of these `extensions`.
///
/// They are in the order of their names, in which numbers count as numbers, so `part.10` follows `part.9`.
fn list(path: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let attempt = || {
        if !fs::metadata(path)?.is_dir() {
            return Ok(vec![path.to_owned()]);
        }
        let mut files = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let (name, file) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
            let has = |wanted: &&str| {
                file.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted))
            };
            if name.starts_with(['.', '_']) {
                continue;
            } else if file.is_dir() {
                refuse!(
                    Format,
                    "it has the folder {name:?}, whose name may stand for a column; read such folders one by one"
                );
            } else if extensions.iter().any(has) {
                files.push((natural(&name), file));
            }
        }
        if files.is_empty() {
            refuse!(Io, "the folder has no .{} file", extensions[0]);
        }
        files.sort();
        Ok(files.into_iter().map(|(_, file)| file).collect())
    };
    attempt().map_err(|error| reading(path, error))
}

/// What orders `name` as a person would.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| match run[0].is_ascii_digit() {
        true => {
            let digits: Vec<_> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
            (digits.len(), digits)
        }
        false => (usize::MAX, run.to_vec()),
    };
    runs.map(key).collect()
}

/// `error`, said of the file `path`.
fn reading(path: &Path, error: Error) -> Error {
    error.about(format_args!("cannot read {}", path.display()))
}
