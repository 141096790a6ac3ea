//! The files of a checkpoint that is being written.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Resource, getrlimit};

use super::blob::{Blob, Blobs};
use super::files::{OpenFiles, is_inside};
use super::{BlobId, Checksums, FileId, Filling};
use crate::error::refuse;
use crate::{Error, Result, display_path, quoted};

/// Files that a writer lays out, with holes for the tensors. What no tensor fills stays zero.
#[derive(Debug)]
pub struct Output {
    /// Where the files are made, or `None` in a dry run, which only counts.
    root: Option<PathBuf>,
    files: Vec<(PathBuf, u64)>,
    pub(super) blobs: Blobs,
    /// Where a blob's checksum is to be written: so many bytes before it, and at a place in its file.
    checksum_fields: Vec<(BlobId, u32, u64)>,
    open: OpenFiles,
    /// Whether another process makes the files, and this one only fills holes.
    is_follower: bool,
    /// Whether other processes are writing to the files. A network file system may read a page, change a
    /// part and write all of it back over their bytes, unless the file is open for writing only.
    is_shared: AtomicBool,
    /// The process's limit on the size of a file. To pass it would raise a signal that ends the process.
    longest: u64,
    /// What the user should be told: whatever the format could not hold, or had to assume.
    pub notes: Vec<String>,
}

/// What was written, or in a dry run would be.
#[derive(Clone, Debug)]
pub struct Written {
    /// The files within the destination, with their sizes. A single file has the destination's name.
    pub files: Vec<(PathBuf, u64)>,
    /// What the user should be told.
    pub notes: Vec<String>,
}

impl Output {
    /// An output in the folder `root`, or a dry run for `None`.
    pub fn new(root: Option<PathBuf>) -> Self {
        let (files, blobs, checksum_fields, notes) = Default::default();
        let longest = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let (open, is_follower, is_shared) = Default::default();
        Output { root, files, blobs, checksum_fields, open, is_follower, is_shared, longest, notes }
    }

    /// The output that another process makes in the folder `root`.
    pub(super) fn following(root: PathBuf) -> Self {
        Output { is_follower: true, ..Output::new(Some(root)) }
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
        if let Some(path) = self.own_root().map(|root| root.join(name)) {
            let create = || {
                fs::create_dir_all(path.parent().unwrap_or(&path))?;
                File::create_new(&path)
            };
            self.open.get(file, create).map_err(|error| unwritable(name.as_ref(), error))?;
        }
        self.files.push((name.into(), 0));
        Ok(FileWriter { output: self, file })
    }

    /// The checksum of each block of a blob, once its tensors have been copied.
    pub fn checksums(&self, blob: BlobId) -> &[u32] {
        self.blobs.checksums_of(blob)
    }

    /// Whether the file `name` has been started.
    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        self.files.iter().any(|(path, _)| path == name.as_ref())
    }

    /// The folder, if this process makes the files.
    fn own_root(&self) -> Option<&PathBuf> {
        self.root.as_ref().filter(|_| !self.is_follower)
    }

    /// The files that this process makes.
    fn own_files(&self) -> impl Iterator<Item = FileId> + Clone + use<> {
        (0..self.own_root().map_or(0, |_| self.files.len() as u32)).map(FileId)
    }

    /// Feeds `state` with where the holes are.
    pub(crate) fn hash_holes(&self, state: &mut impl Hasher) {
        self.files.hash(state);
        self.blobs.iter().for_each(|(_, blob)| (blob.file, blob.start, blob.len).hash(state));
    }

    /// Readies the files for other processes to write in: this one keeps nothing of them in memory.
    pub(crate) fn share(&self) -> Result<()> {
        self.sync(self.own_files())?;
        self.start_writing(self.own_files())?;
        self.set_shared(true);
        Ok(())
    }

    pub(super) fn set_shared(&self, is_shared: bool) {
        self.is_shared.store(is_shared, Ordering::Relaxed);
        self.open.close_all();
    }

    /// Gives each file its full length, so that its holes can be written in any order. A dry run has
    /// nothing to fill.
    pub(crate) fn fill(&self) -> Result<Option<Filling<'_>>> {
        let Some(root) = self.own_root() else {
            return Ok(self.is_follower.then(|| Filling::new(self)));
        };
        let needed = self.blobs.iter().fold(0, |sum: u64, (_, blob)| sum.saturating_add(blob.len));
        // Some network file systems report no size at all.
        if let Some(disk) = rustix::fs::statvfs(root).ok().filter(|disk| disk.f_blocks > 0)
            && let free = disk.f_bfree.saturating_mul(disk.f_frsize)
            && needed > free
        {
            refuse!(Io, "the tensors take {needed} bytes, but the disk has only {free} free");
        }
        for (file, &(_, len)) in (0..).map(FileId).zip(&self.files) {
            self.with_file(file, len, |file| file.set_len(len))?;
        }
        Ok(Some(Filling::new(self)))
    }

    /// Takes the checksums of a [`Filling`], and writes them where they were asked for.
    pub(crate) fn seal(&mut self, checksums: Vec<u32>) -> Result<()> {
        self.blobs.checksums = checksums;
        self.checksum_fields.iter().try_for_each(|&(blob, before, position)| {
            // An empty blob has no block, and the checksum of nothing is zero.
            let checksum = self.checksums(blob).first().unwrap_or(&0);
            let Blob { file, start, .. } = self.blobs[blob];
            [start - u64::from(before), position]
                .into_iter()
                .try_for_each(|at| self.write_at(file, at, &checksum.to_le_bytes()))
        })
    }

    /// Waits until every file is on the disk.
    pub(crate) fn finish(self) -> Result<Written> {
        self.sync(self.own_files())?;
        Ok(Written { files: self.files, notes: self.notes })
    }

    pub(super) fn sync(&self, mut files: impl Iterator<Item = FileId> + Clone) -> Result<()> {
        // Once all are on their way, the file system commits them together.
        self.start_writing(files.clone())?;
        files.try_for_each(|file| self.with_file(file, 0, File::sync_all))
    }

    /// Sends files on to the disk, and drops from the cache what is already there.
    fn start_writing(&self, mut files: impl Iterator<Item = FileId>) -> Result<()> {
        files.try_for_each(|file| {
            self.with_file(file, 0, |file| {
                write_back(file, 0, 0);
                Ok(())
            })
        })
    }

    pub(super) fn write_at(&self, file: FileId, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with_file(file, offset.saturating_add(bytes.len() as u64), |file| {
            file.write_all_at(bytes, offset)?;
            if bytes.len() >= LONG_WRITE {
                write_back(file, offset, bytes.len() as u64);
            }
            Ok(())
        })
    }

    pub(super) fn read_at(&self, file: FileId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.with_file(file, 0, |file| file.read_exact_at(bytes, offset))
    }

    /// Does what makes a file `len` bytes long at most, or nothing in a dry run.
    fn with_file(
        &self,
        file: FileId,
        len: u64,
        act: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<()> {
        let Some(root) = &self.root else { return Ok(()) };
        let name = &self.files[file.0 as usize].0;
        if len > self.longest {
            refuse!(
                Io,
                "a file would be longer than the limit of {} bytes on this process",
                self.longest
            );
        }
        let may_read = !self.is_shared.load(Ordering::Relaxed);
        (self.open.get(file, || File::options().read(may_read).write(true).open(root.join(name))))
            .and_then(|file| act(&file))
            .map_err(|error| unwritable(name, error))
    }
}

/// A write of this many bytes is sent on to the disk at once, so that the disk works while we do.
const LONG_WRITE: usize = 128 << 10;

/// Starts writing a range to the disk, without waiting. A length of 0 reaches the end of the file.
fn write_back(file: &File, offset: u64, len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, offset, len.try_into().ok(), rustix::fs::Advice::DontNeed);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, len);
}

fn unwritable(name: &Path, error: io::Error) -> Error {
    Error::from(error).about(format_args!("cannot write {}", display_path(name)))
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
        if self.output.is_follower { Ok(()) } else { self.output.write_at(self.file, start, bytes) }
    }

    /// Appends a hole of `len` bytes for tensors. With `block`, it gets a checksum for each block of
    /// that many bytes; `u64::MAX` gives it one.
    pub fn blob(&mut self, len: u64, block: Option<u64>) -> BlobId {
        let start = self.advance(len);
        let zeros = |block| std::iter::repeat_n(0, len.div_ceil(block) as usize).collect();
        let checksums = block.map(|block| Checksums { block, values: zeros(block) });
        self.output.blobs.push(self.file, start, len, checksums)
    }

    /// Tells the user something, once however many files it is true of.
    pub fn note(&mut self, note: &str) {
        if !self.output.notes.iter().any(|known| known == note) {
            self.output.notes.push(note.into());
        }
    }

    /// Has the one checksum of `blob` written in a zip file's two places, once it is known: `before`
    /// bytes ahead of the blob, and at `position`.
    pub fn checksum_at(&mut self, blob: BlobId, before: u32, position: u64) {
        self.output.checksum_fields.push((blob, before, position));
    }
}
