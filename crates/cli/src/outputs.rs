//! Making sure of an output's path before there is work to lose.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use isoshard_core::internal::{display_path, link_target};

use crate::failure::{Failure, refuse};

/// Checks that each of the `outputs` can be written, and is none of the `inputs` or the others.
pub(crate) fn check(outputs: &[PathBuf], inputs: &[PathBuf]) -> Result<(), Failure> {
    // They may not exist yet, so they are told apart by their real folder and their name.
    let place = |path: &PathBuf| {
        let target = link_target(path).ok().filter(|_| path.is_file() || !path.exists())?;
        Some(fs::canonicalize(target.parent()?).ok()?.join(target.file_name()?))
    };
    outputs.iter().enumerate().try_for_each(|(number, output)| {
        let check = || {
            if place(output).is_some()
                && outputs[..number].iter().any(|other| place(other) == place(output))
            {
                refuse!("it is named for two outputs");
            }
            check_writable(output, inputs)
        };
        check()
            .map_err(|failure| failure.about(format_args!("cannot write {}", display_path(output))))
    })
}

fn check_writable(output: &Path, inputs: &[PathBuf]) -> Result<(), Failure> {
    let own = identity(output);
    if let Some(input) = inputs.iter().find(|input| own.is_some() && identity(input) == own) {
        refuse!("it is the input {}; choose another name", display_path(input));
    }
    if output.is_dir() || output.to_string_lossy().ends_with(path::is_separator) {
        refuse!("it names a folder, not a file");
    }
    // A pipe or a device is written in place, and needs nothing of its folder.
    if fs::metadata(output).is_ok_and(|existing| !existing.is_file()) {
        return Ok(());
    }
    let target = link_target(output)?;
    let folder = target.parent().unwrap_or(&target);
    if !folder.exists() {
        refuse!("the folder {} does not exist", display_path(folder));
    }
    // Only an attempt accounts for permissions and read-only mounts. This file has no name.
    tempfile::tempfile_in(folder).map(drop).map_err(|error| Failure::new(error.kind()))
}

/// What all names of one file have in common, found without opening it, which could block on a pipe.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
