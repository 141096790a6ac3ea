//! The files of a tag folder, and what reading them has gathered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::super::rank_file::RankFile;
use crate::error::refuse;
use crate::formats::listing;
use crate::io::Storage;
use crate::model::Value;
use crate::{Result, display_path, torch};

/// A tag folder that is being read.
pub(super) struct Folder<'a> {
    pub(super) path: &'a Path,
    pub(super) storage: Storage,
    pub(super) notes: Vec<String>,
    /// The names of the files that have not been read.
    unread: BTreeMap<RankFile, String>,
    is_bf16: bool,
}

impl<'a> Folder<'a> {
    pub(super) fn list(path: &'a Path) -> Result<Self> {
        let (mut unread, mut is_bf16) = (BTreeMap::new(), false);
        for name in listing::names(path)? {
            let shown = || display_path(&path.join(&name));
            if name == "offloaded_tensors" {
                refuse!(Unsupported, "{}: checkpoints with NVMe offload are not read", shown());
            }
            let Some(file) = name.strip_suffix(".pt").and_then(RankFile::from_stem) else {
                continue;
            };
            is_bf16 |= name.starts_with("bf16_");
            if let Some(other) = unread.insert(file, name.clone()) {
                refuse!(Format, "{}: this and {other} are the same rank's, from two jobs", shown());
            }
        }
        Ok(Folder { path, storage: Storage::default(), notes: Vec::new(), unread, is_bf16 })
    }

    /// Whether a file of some kind is there and unread.
    pub(super) fn has(&self, is_of_kind: impl Fn(&RankFile) -> bool) -> bool {
        self.unread.keys().any(is_of_kind)
    }

    /// What `file` holds, and its path.
    pub(super) fn load(&mut self, file: RankFile) -> Result<(Value, PathBuf)> {
        let Some(name) = self.unread.remove(&file) else {
            let missing = display_path(&self.path.join(file.name(self.is_bf16)));
            refuse!(Format, "{missing}: this part of the checkpoint is missing");
        };
        let path = self.path.join(name);
        let id = self.storage.add_file(&path)?;
        // Nothing in a pickle says whose it is, but the archive keeps the name it was saved under.
        let saved = torch::saved_name(&self.storage, id)?;
        if let Some(saved) = saved.as_deref().and_then(RankFile::from_stem).filter(|it| *it != file)
        {
            let (path, saved) = (display_path(&path), saved.name(self.is_bf16));
            refuse!(Format, "{path}: the file was saved as {saved}, and is not this rank's");
        }
        let len = self.storage.file_len(id);
        let empties = match file {
            // Its placeholders show which names are one parameter's.
            RankFile::ShardedModel { slice: 0, rank: 0 } => torch::EmptyStorages::Distinct,
            _ => torch::EmptyStorages::Merged,
        };
        Ok((torch::read_with(&mut self.storage, id, 0..len, empties)?, path))
    }

    /// Refuses a rank's file that is left over.
    pub(super) fn refuse_unread(&self, ranks: usize, slices: usize) -> Result<()> {
        let Some(name) = self.unread.values().next() else { return Ok(()) };
        refuse!(
            Format,
            "{}: the file is from another checkpoint: the others are complete for {ranks} \
             data-parallel and {slices} tensor-parallel ranks",
            display_path(&self.path.join(name))
        );
    }

    /// Counts an unread file among the checkpoint's, if it is there.
    pub(super) fn claim(&mut self, file: RankFile) -> Result<()> {
        let name = self.unread.remove(&file);
        name.map_or(Ok(()), |name| self.storage.add_file(&self.path.join(name)).map(drop))
    }

    /// Adds a note, unless another rank has given it.
    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether two ranks saved the same value. Tensors are compared by their stored checksums.
    pub(super) fn is_same(&self, a: &Value, b: &Value) -> bool {
        let summary = |value: &Value| {
            value.map_tensors(&mut |_, tensor| {
                Ok(tensor.as_view().map(|tensor| {
                    let checksums = self.storage.checksums(tensor.view.blob).iter();
                    let checksums = checksums.map(|&checksum| u64::from(checksum));
                    Value::tuple([Value::size(&tensor.shape), Value::list(checksums)])
                }))
            })
        };
        summary(a).ok() == summary(b).ok()
    }
}
