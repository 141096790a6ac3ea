//! What an output may replace.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashSet;

use super::{ReadOptions, open};
use crate::error::refuse;
use crate::io::{Staging, Written, is_staging, link_target, sweep};
use crate::model::{Checkpoint, Format};
use crate::{Result, display_path};

/// Files with these endings would be taken for a part of the new checkpoint, or for another.
const WEIGHTS: [&str; 5] = [".safetensors", ".pt", ".pth", ".distcp", ".index.json"];

/// A path at which an output can appear without harm.
#[derive(Debug)]
pub(super) struct Destination {
    /// Where the user's path leads.
    pub(super) path: PathBuf,
    /// The files in the folder that is there which are no part of a checkpoint, and are to stay.
    bystanders: Vec<OsString>,
}

impl Destination {
    /// Refuses a path that is an input or holds one, and a folder whose replacement would lose more than
    /// a checkpoint of the same format.
    pub(super) fn new(path: &Path, format: Format, inputs: &[&Path]) -> Result<Self> {
        let mut destination = Destination { path: link_target(path)?, bystanders: Vec::new() };
        // Making the missing folders would let such a path lead somewhere that has not been checked.
        if destination.path.components().any(|part| part == Component::ParentDir) {
            refuse!(Argument, "the path goes through a folder that does not exist");
        }
        if !format.is_folder() && path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            refuse!(Argument, "this names a folder, and the format {format} is one file");
        }
        // A link to a pipe, such as `/dev/stdout`, has no target that a path could name.
        let Ok(existing) = fs::metadata(path) else { return Ok(destination) };
        if let Some(input) = input_within(&existing, inputs) {
            refuse!(Argument, "this would replace the input {}", display_path(input));
        }
        // Otherwise the output would be made on the disk around it, and only the renaming would fail.
        if is_mount_point(&destination.path) {
            refuse!(
                Argument,
                "a mount point cannot be replaced; name a path inside a mounted folder"
            );
        }
        match (format.is_folder(), existing.is_dir()) {
            (true, true) => destination.bystanders = bystanders(&destination.path, format)?,
            (true, false) => {
                refuse!(Argument, "this is a file, and the format {format} is a folder")
            }
            (false, true) => {
                refuse!(Argument, "this is a folder, and the format {format} is one file")
            }
            (false, false) if existing.is_file() => {}
            (false, false) => refuse!(Argument, "this is not a regular file"),
        }
        Ok(destination)
    }

    /// The folders on the way that do not exist yet.
    pub(super) fn missing_folders(&self) -> MissingFolders {
        let missing = self.path.ancestors().skip(1).take_while(|it| !it.exists());
        MissingFolders(missing.map(Path::to_owned).collect())
    }

    /// Makes the folders on the way and one to write in, and clears what killed processes left.
    pub(super) fn stage(&self) -> std::io::Result<Staging> {
        let parent = self.path.parent().unwrap_or(&self.path);
        fs::create_dir_all(parent)?;
        sweep(parent);
        Staging::beside(&self.path)
    }

    /// The bystanders that `written` does not replace.
    pub(super) fn kept(&self, written: &Written) -> Result<Vec<&OsString>> {
        let tops: FxHashSet<_> =
            written.files.iter().filter_map(|file| file.0.iter().next()).collect();
        let kept: Vec<_> =
            self.bystanders.iter().filter(|name| !tops.contains(name.as_os_str())).collect();
        let has_weights = |name: &&&OsString| {
            WEIGHTS.iter().any(|ending| name.as_encoded_bytes().ends_with(ending.as_bytes()))
        };
        if let Some(name) = kept.iter().find(has_weights) {
            refuse!(Argument, "the folder holds {}; {ELSEWHERE}", display_path(name.as_ref()));
        }
        Ok(kept)
    }
}

/// Folders that a write is to make, the deepest first. If they are empty when this is dropped, the write
/// failed, and they are removed.
#[derive(Debug)]
pub(super) struct MissingFolders(Vec<PathBuf>);

impl Drop for MissingFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}

const ELSEWHERE: &str = "remove that, or name a new folder";

/// One format for all that have the same files.
fn family(format: Format) -> Format {
    match format {
        Format::Zero1 | Format::Zero3 => Format::Zero2,
        Format::Safetensors => Format::HuggingFace,
        format => format,
    }
}

#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
fn is_mount_point(_: &Path) -> bool {
    false
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// An input that is the file or folder `existing`, or lies in it, by its own path or through links.
fn input_within<'a>(existing: &Metadata, inputs: &[&'a Path]) -> Option<&'a Path> {
    let is_existing =
        |path: &Path| fs::metadata(path).is_ok_and(|it| identity(&it) == identity(existing));
    inputs.iter().copied().find(|input| {
        let folder =
            std::path::absolute(input).and_then(|path| fs::canonicalize(path.with_file_name("")));
        [fs::canonicalize(input), folder]
            .iter()
            .flatten()
            .any(|path| path.ancestors().any(is_existing))
    })
}

/// Whether `folder` is the checkpoint, and not just a place where a reader finds one: in a folder further
/// down, or in a file with a name of the user's own.
fn is_named_by(folder: &Path, checkpoint: &Checkpoint) -> bool {
    let is_companion = |path: &Path| checkpoint.companions.iter().any(|other| other == path);
    let is_usual = |path: &Path| {
        checkpoint.format != Format::Safetensors || path.ends_with("model.safetensors")
    };
    let mut paths = checkpoint.storage.paths();
    paths.any(|path| path.parent() == Some(folder) && !is_companion(path) && is_usual(path))
}

/// The files in `folder` that do not belong to a checkpoint in it.
fn bystanders(folder: &Path, format: Format) -> Result<Vec<OsString>> {
    if std::env::current_dir().is_ok_and(|current| current.starts_with(folder)) {
        refuse!(Argument, "the current folder cannot be replaced; name a new folder");
    }
    let old = open(folder, &ReadOptions::default()).ok().filter(|old| is_named_by(folder, old));
    if let Some(Checkpoint { format: other, .. }) = old
        && family(other) != family(format)
    {
        refuse!(Argument, "the folder holds a checkpoint in the format {other}; {ELSEWHERE}");
    }
    let replaced: FxHashSet<_> = old.iter().flat_map(|old| old.storage.paths()).collect();
    let companions: FxHashSet<_> = old.iter().flat_map(|old| &old.companions).collect();
    let mut bystanders = Vec::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(current) = folders.pop() {
        for entry in fs::read_dir(&current)? {
            let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
            let name = path.strip_prefix(folder).unwrap_or(&path);
            if kind.is_dir() {
                folders
                    .extend(path.file_name().is_some_and(|name| !is_staging(name)).then_some(path));
            } else if !replaced.contains(path.as_path()) || companions.contains(&path) {
                if current != folder {
                    refuse!(Argument, "the folder holds {}; {ELSEWHERE}", display_path(name));
                }
                bystanders.push(name.into());
            }
        }
    }
    Ok(bystanders)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_is_refused_before_anything_is_written() {
        let error = Destination::new(Path::new("/"), Format::Dcp, &[]).unwrap_err();
        assert!(error.to_string().starts_with("a mount point cannot be replaced"), "{error}");
        let plain = tempfile::tempdir().unwrap();
        assert!(Destination::new(plain.path(), Format::Dcp, &[]).is_ok());
    }
}
