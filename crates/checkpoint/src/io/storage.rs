//! The bytes of a checkpoint that is being read.

use std::fmt;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::blob::{Blob, Blobs, Block};
use super::files::{OpenFiles, is_inside};
use super::{BlobId, Checksums, FileId};
use crate::error::refuse;
use crate::{Error, Result, quoted};

/// Bytes that are in memory, and are read as a file is.
pub trait Memory: Send + Sync {
    /// Fills `bytes` from `offset` on. Both are multiples of the elements' size, and in bounds.
    ///
    /// # Errors
    /// If the bytes could not be made.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()>;
}

impl Memory for Vec<u8> {
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

/// A file's size and the time of its last change, which tell it from one that takes its place. Unlike its
/// inode, they are the same on every machine that mounts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(u64, i64, i64);

impl Stamp {
    /// The stamp of the file that has this `metadata`.
    pub fn of(metadata: &fs::Metadata) -> Self {
        Stamp(metadata.len(), metadata.mtime(), metadata.mtime_nsec())
    }
}

/// A hash of the `len` bytes of a file, which its copies share.
///
/// # Errors
/// That of `read_at`, which fills bytes from an offset.
pub fn digest<E>(
    len: u64,
    read_at: impl Fn(u64, &mut [u8]) -> std::result::Result<(), E>,
) -> std::result::Result<u64, E> {
    const PIECE: usize = 1 << 20;
    let (mut state, mut buffer) = (DefaultHasher::new(), vec![0; PIECE]);
    for start in (0..len).step_by(PIECE) {
        let piece = &mut buffer[..(len - start).min(PIECE as u64) as usize];
        read_at(start, piece)?;
        state.write(piece);
    }
    Ok(state.finish())
}

/// The files of a checkpoint, and the blobs in them. Readers add every file that they look at, so
/// that no output replaces one.
#[derive(Default)]
pub struct Storage {
    files: Vec<Input>,
    /// A clone shares them, since they can be hundreds of thousands.
    blobs: Arc<Blobs>,
    open: OpenFiles,
}

/// A clone opens the files for itself.
impl Clone for Storage {
    fn clone(&self) -> Self {
        let (files, blobs) = (self.files.clone(), Arc::clone(&self.blobs));
        Storage { files, blobs, open: OpenFiles::default() }
    }
}

#[derive(Clone)]
struct Input {
    path: PathBuf,
    len: u64,
    stamp: Option<Stamp>,
    memory: Option<Arc<dyn Memory>>,
}

impl Storage {
    /// Adds the file at `path`.
    ///
    /// # Errors
    /// If it is not a regular file, or a link to one.
    pub fn add_file(&mut self, path: &Path) -> Result<FileId> {
        let metadata = fs::metadata(path).map_err(|error| Error::from(error).in_file(path))?;
        if !metadata.is_file() {
            refuse!(Format, "{}: this is not a regular file", crate::display_path(path));
        }
        let (len, stamp) = (metadata.len(), Some(Stamp::of(&metadata)));
        Ok(self.push(Input { path: path.to_owned(), len, stamp, memory: None }))
    }

    /// Adds a file that another one names.
    ///
    /// # Errors
    /// If `name` leads out of `folder`, and as [`Storage::add_file`].
    pub fn add_file_in(&mut self, folder: &Path, name: &str) -> Result<FileId> {
        if !is_inside(Path::new(name)) {
            refuse!(Format, "the file name {} leads out of the checkpoint's folder", quoted(name));
        }
        self.add_file(&folder.join(name))
    }

    /// Adds `len` bytes of memory, which messages call `name`, as a file and as a blob.
    pub fn add_memory(
        &mut self,
        name: &str,
        len: u64,
        memory: Arc<dyn Memory>,
    ) -> (FileId, BlobId) {
        let file = self.push(Input { path: name.into(), len, stamp: None, memory: Some(memory) });
        (file, Arc::make_mut(&mut self.blobs).push(file, 0, len, None))
    }

    fn push(&mut self, input: Input) -> FileId {
        self.files.push(input);
        FileId(self.files.len() as u32 - 1)
    }

    /// Adds a range of a file that holds elements.
    ///
    /// # Errors
    /// If the file ends before the range, or the checksums are not one for each block.
    pub fn add_blob(
        &mut self,
        file: FileId,
        range: Range<u64>,
        checksums: Option<Checksums>,
    ) -> Result<BlobId> {
        self.check(file, &range)?;
        let len = range.end - range.start;
        if let Some(Checksums { block, values }) = checksums.as_ref().filter(|_| len > 0)
            && (*block == 0 || len.div_ceil(*block) != values.len() as u64)
        {
            let name = self.name(file);
            refuse!(Format, "{name}: {} checksums do not fit {len} bytes", values.len());
        }
        Ok(Arc::make_mut(&mut self.blobs).push(file, range.start, len, checksums))
    }

    pub(crate) fn check(&self, file: FileId, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.file_len(file) {
            let (name, len) = (self.name(file), self.file_len(file));
            refuse!(
                Format,
                "{name}: the file is truncated or damaged: it has {len} bytes, \
                 and should hold data at {range:?}"
            );
        }
        Ok(())
    }

    /// The path of a file.
    pub fn path(&self, file: FileId) -> &Path {
        &self.files[file.0 as usize].path
    }

    /// The path of a file, for a message.
    pub fn name(&self, file: FileId) -> String {
        crate::display_path(self.path(file))
    }

    /// The paths of all files on disk.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(|file| file.memory.is_none()).map(|file| file.path.as_path())
    }

    /// A hash of all the bytes of its files on disk, in any order.
    ///
    /// # Errors
    /// If one cannot be read, or has changed since it was added.
    pub fn digest(&self) -> Result<u64> {
        let on_disk =
            (0..).map(FileId).zip(&self.files).filter(|(_, input)| input.memory.is_none());
        let each = |(file, input): (FileId, &Input)| {
            digest(input.len, |offset, bytes| self.read_at(file, offset, bytes))
        };
        let (mut all, mut state) =
            (on_disk.map(each).collect::<Result<Vec<_>>>()?, DefaultHasher::new());
        all.sort_unstable();
        all.hash(&mut state);
        Ok(state.finish())
    }

    pub(crate) fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.files.iter().filter_map(|file| file.stamp)
    }

    /// The size of a file.
    pub fn file_len(&self, file: FileId) -> u64 {
        self.files[file.0 as usize].len
    }

    /// The size of all the files.
    pub fn total_len(&self) -> u64 {
        self.files.iter().fold(0, |total, file| total.saturating_add(file.len))
    }

    /// The size of a blob.
    pub fn blob_len(&self, blob: BlobId) -> u64 {
        self.blob(blob).len
    }

    /// The file that holds a blob.
    pub fn file_of(&self, blob: BlobId) -> FileId {
        self.blob(blob).file
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = (BlobId, &Blob)> {
        self.blobs.iter()
    }

    pub(crate) fn blob(&self, blob: BlobId) -> &Blob {
        &self.blobs[blob]
    }

    /// The stored checksum of each block of a blob.
    pub(crate) fn checksums(&self, blob: BlobId) -> &[u32] {
        self.blobs.checksums_of(blob)
    }

    pub(crate) fn checksum(&self, block: &Block) -> u32 {
        self.blobs.checksums[block.number]
    }

    /// Fills `bytes` from `offset` in a file.
    ///
    /// # Errors
    /// If the file is too short or cannot be read. The message names it.
    pub fn read_at(&self, file: FileId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check(file, &(offset..offset.saturating_add(bytes.len() as u64)))?;
        let Input { path, memory, stamp, .. } = &self.files[file.0 as usize];
        if let Some(memory) = memory {
            return memory.read_at(offset, bytes);
        }
        // Few files stay open, and the path may lead to another checkpoint's by now.
        let open = || match File::open(path)? {
            file if Some(Stamp::of(&file.metadata()?)) == *stamp => Ok(file),
            _ => Err(io::Error::other("the file has changed since the checkpoint was opened")),
        };
        (self.open.get(file, open))
            .and_then(|file| file.read_exact_at(bytes, offset))
            .map_err(|error| Error::from(error).in_file(path))
    }

    /// A range of a file. The caller has bounded its length.
    ///
    /// # Errors
    /// As [`Storage::read_at`].
    pub fn read(&self, file: FileId, range: Range<u64>) -> Result<Vec<u8>> {
        self.check(file, &range)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(file, range.start, &mut bytes)?;
        Ok(bytes)
    }

    /// The text of a file of at most `limit` bytes, without a byte-order mark.
    ///
    /// # Errors
    /// If it is longer, or neither UTF-8 nor marked as UTF-16, and as [`Storage::read_at`].
    pub fn read_text(&self, file: FileId, limit: u64) -> Result<String> {
        let (name, len) = (self.name(file), self.file_len(file));
        if len > limit {
            refuse!(Format, "{name}: the file has {len} bytes, and the limit is {limit}");
        }
        let bytes = self.read(file, 0..len)?;
        let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
            let units: Vec<_> = units.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16(&units).ok()
        };
        let text = match &bytes[..] {
            [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
            [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8(text.to_vec()).ok(),
        };
        let Some(text) = text else { refuse!(Format, "{name}: the file is not text in UTF-8") };
        Ok(text)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} files, {} blobs)", self.files.len(), self.blobs.iter().len())
    }
}
