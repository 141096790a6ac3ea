//! The files of a checkpoint that is being written.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::blob::Blob;
use super::files::{OpenFiles, is_inside};
use super::{BlobId, Checksums, FileId};
use crate::error::refuse;
use crate::model::{Entry, Layout, StoredType};
use crate::{Error, Result, quoted};

/// Files that a writer lays out, with holes for the tensors. What no tensor fills stays zero.
#[derive(Debug)]
pub struct Output {
    /// Where the files are made, or `None` in a dry run, which only counts.
    root: Option<PathBuf>,
    files: Vec<(PathBuf, u64)>,
    blobs: Vec<Blob>,
    /// Where in its file each blob's checksum is to be written.
    checksum_fields: Vec<(BlobId, u64)>,
    open: OpenFiles,
    /// What the user should be told: whatever the format could not hold, or had to assume.
    pub notes: Vec<String>,
}

/// A tensor, and a place in an [`Output`] for it. A tensor may have several.
#[derive(Debug)]
pub struct Placed<'a> {
    /// The tensor.
    pub entry: &'a Entry,
    /// The type to write it in.
    pub dtype: StoredType,
    /// Its shards in the output's blobs.
    pub layout: Layout,
}

impl Output {
    /// An output in the folder `root`, or a dry run for `None`.
    pub fn new(root: Option<PathBuf>) -> Self {
        let (files, blobs, checksum_fields, notes) = Default::default();
        Output { root, files, blobs, checksum_fields, open: OpenFiles::default(), notes }
    }

    /// Starts the file `name`, and the folders on the way to it.
    ///
    /// # Errors
    /// If `name` leads out of the output, or the file cannot be made.
    pub fn file(&mut self, name: &str) -> Result<FileWriter<'_>> {
        if !is_inside(Path::new(name)) {
            refuse!(
                Argument,
                "the file name {} leads out of the checkpoint's folder",
                quoted(name)
            );
        }
        let file = FileId(self.files.len() as u32);
        if let Some(path) = self.root.as_ref().map(|root| root.join(name)) {
            let create = || {
                fs::create_dir_all(path.parent().unwrap_or(&path))?;
                File::create_new(&path)
            };
            self.open.get(file, create).map_err(|error| unwritable(name.as_ref(), error))?;
        }
        self.files.push((name.into(), 0));
        Ok(FileWriter { output: self, file })
    }

    /// The checksums of a blob that was made with some, once its tensors have been copied.
    pub fn checksums(&self, blob: BlobId) -> Option<&Checksums> {
        self.blobs[blob.0 as usize].checksums.as_ref()
    }

    fn write_at(&self, file: FileId, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(root) = &self.root else { return Ok(()) };
        let name = &self.files[file.0 as usize].0;
        (self.open.get(file, || File::options().write(true).open(root.join(name))))
            .and_then(|file| file.write_all_at(bytes, offset))
            .map_err(|error| unwritable(name, error))
    }
}

fn unwritable(name: &Path, error: io::Error) -> Error {
    Error::from(error).in_file(name)
}

/// Lays one file out from its start to its end.
#[derive(Debug)]
pub struct FileWriter<'a> {
    output: &'a mut Output,
    file: FileId,
}

impl FileWriter<'_> {
    /// The length of the file so far.
    pub fn position(&self) -> u64 {
        self.output.files[self.file.0 as usize].1
    }

    fn advance(&mut self, len: u64) -> u64 {
        let end = &mut self.output.files[self.file.0 as usize].1;
        std::mem::replace(end, end.saturating_add(len))
    }

    /// Appends bytes, without buffering.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let start = self.advance(bytes.len() as u64);
        self.output.write_at(self.file, start, bytes)
    }

    /// Appends a hole of `len` bytes for tensors. With `block`, it gets a checksum for each block of
    /// that many bytes; `u64::MAX` gives it one.
    pub fn blob(&mut self, len: u64, block: Option<u64>) -> BlobId {
        let start = self.advance(len);
        let zeros = |block| std::iter::repeat_n(0, len.div_ceil(block) as usize).collect();
        let checksums = block.map(|block| Checksums { block, values: zeros(block) });
        self.output.blobs.push(Blob { file: self.file, start, len, checksums });
        BlobId(self.output.blobs.len() as u32 - 1)
    }

    /// Has the one checksum of `blob` written over the four bytes at `position`, once it is known.
    pub fn checksum_at(&mut self, blob: BlobId, position: u64) {
        self.output.checksum_fields.push((blob, position));
    }
}
