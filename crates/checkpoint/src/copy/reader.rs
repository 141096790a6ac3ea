//! Gathering any box of a tensor from its shards.

use std::sync::atomic::{AtomicU64, Ordering};

use isoshard_layout::Region;
use rustc_hash::FxHashSet;

use super::elements::{negate, rescale};
use super::options::LARGEST_SLAB;
use super::parallel::room;
use super::parts::{Located, Part, Share};
use super::strided::{SLAB, Strided};
use super::windows::Windows;
use super::{Replicas, Slabs, index_in};
use crate::error::{error, refuse};
use crate::io::{BlobId, Block, Ledger, Storage};
use crate::model::{Entry, Stored};
use crate::{Error, Result, quoted};

/// Reading this many bytes too many costs about as much as another system call.
const GAP: usize = 4096;

/// Reads tensors, and checks the checksums of all that it reads. Threads can share it.
///
/// Each block is checked once, so a reader that has failed must not be used again.
#[derive(Debug)]
pub struct Reader<'a> {
    storage: &'a Storage,
    replicas: Replicas,
    ledger: Ledger,
    bytes_read: AtomicU64,
    bytes_checked: AtomicU64,
}

/// Reads boxes of one tensor.
#[derive(Debug)]
pub struct TensorReader<'a> {
    reader: &'a Reader<'a>,
    entry: &'a Entry,
    located: Located,
}

/// One thread's memory for reading. It grows to twice the largest box that is read, at most.
#[derive(Debug, Default)]
pub struct Scratch {
    pub(super) window: Vec<u8>,
    pub(super) spare: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// A reader of the tensors that lie in `storage`.
    pub fn new(storage: &'a Storage, replicas: Replicas) -> Self {
        let (ledger, bytes_read, bytes_checked) = Default::default();
        Reader { storage, replicas, ledger, bytes_read, bytes_checked }
    }

    /// Prepares to read a tensor.
    ///
    /// # Errors
    /// If its layout does not fit the files.
    pub fn tensor(&'a self, entry: &'a Entry) -> Result<TensorReader<'a>> {
        (self.checked(entry).and_then(|stored| self.located(entry, stored)))
            .map_err(|error| error.about(quoted(&entry.name)))
    }

    /// The layout of a tensor, if it fits the files.
    pub(super) fn checked(&self, entry: &Entry) -> Result<Stored> {
        let stored = entry.layout.stored()?;
        stored.check(self.storage, entry.dtype).map(|()| stored)
    }

    /// Prepares to read the elements of `entry` in the shape and the order that `stored` gives them.
    pub(super) fn located(&'a self, entry: &'a Entry, stored: Stored) -> Result<TensorReader<'a>> {
        Ok(TensorReader { reader: self, entry, located: Located::new(stored)? })
    }

    /// The bytes that have been read from blobs so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Reads the rest of each block that has a checksum and was read in part. Until this has succeeded,
    /// what was read may be damaged. Gives the bytes that have been checked.
    ///
    /// # Errors
    /// If a checksum differs, or a file cannot be read.
    pub fn finish(&self) -> Result<u64> {
        self.complete(self.ledger.begun())
    }

    /// As [`Reader::finish`], but for every block that has a checksum.
    ///
    /// # Errors
    /// The same.
    pub fn finish_all(&self) -> Result<u64> {
        self.complete(self.storage.blobs().flat_map(|(id, blob)| blob.blocks(id)))
    }

    fn complete(&self, blocks: impl IntoIterator<Item = Block>) -> Result<u64> {
        let mut buffer = Vec::new();
        for block in blocks {
            let read = |offset, bytes: &mut [u8]| self.read_unchecked(block.blob, offset, bytes);
            if let Some(checksum) = self.ledger.complete(&block, &mut buffer, read)? {
                self.check(&block, checksum)?;
            }
        }
        Ok(self.bytes_checked.load(Ordering::Relaxed))
    }

    fn read_unchecked(&self, blob: BlobId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let blob = self.storage.blob(blob);
        self.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.storage.read_at(blob.file, blob.start + offset, bytes)
    }

    fn read(&self, blob: BlobId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.read_unchecked(blob, offset, bytes)?;
        let check = |block: &Block, checksum| self.check(block, checksum);
        self.ledger.record(blob, self.storage.blob(blob), offset, bytes, check)
    }

    fn check(&self, block: &Block, checksum: u32) -> Result<()> {
        let blob = self.storage.blob(block.blob);
        if self.storage.checksum(block) != checksum {
            let (start, end) = (blob.start + block.range.start, blob.start + block.range.end);
            let name = self.storage.name(blob.file);
            refuse!(
                Format,
                "{name}: the file is damaged: bytes {start}..{end} fail their CRC-32 checksum"
            );
        }
        self.bytes_checked.fetch_add(block.range.end - block.range.start, Ordering::Relaxed);
        Ok(())
    }
}

impl TensorReader<'_> {
    fn shape(&self) -> &[usize] {
        self.located.stored.map.shape()
    }

    /// Slabs of at most `most` elements, shaped to suit how the tensor is stored.
    pub fn slabs(&self, most: usize) -> Slabs {
        self.slabs_in(&[Region::whole(self.shape())], most)
    }

    /// The same for some `parts` of the tensor only.
    pub fn slabs_in(&self, parts: &[Region], most: usize) -> Slabs {
        let transposed = self.located.transposed_axis();
        Slabs::in_parts(parts, |shape| match transposed {
            Some(axis) => Slabs::squares(shape, axis, most),
            None => Slabs::rows(shape, most),
        })
    }

    /// Fills `slab` with the elements of `region`, in row-major order.
    ///
    /// # Errors
    /// If a file cannot be read, a checksum differs, or replicas do.
    ///
    /// # Panics
    /// Unless the region lies in the tensor, and `slab` has its size.
    pub fn read(&self, region: &Region, slab: &mut [u8], scratch: &mut Scratch) -> Result<()> {
        assert!(Region::whole(self.shape()).contains(region), "{region} is out of bounds");
        assert_eq!(slab.len(), region.len() * self.entry.dtype.size(), "the slab has another size");
        let (firsts, replicas) = split_replicas(self.located.parts(region), region.len());
        self.gather(&firsts, slab, &mut scratch.window)?;

        if self.reader.replicas == Replicas::First {
            return Ok(());
        }
        // Parts of one shard can be replicas too, so each is compared alone.
        for part in &replicas {
            let replica = room(&mut scratch.spare, slab.len());
            self.gather(std::slice::from_ref(part), replica, &mut scratch.window)?;
            if let Some(address) = self.first_difference(part, slab, replica) {
                // Damage would explain the difference, and is the more useful thing to report.
                self.reader.finish()?;
                return Err(self.disagreement(region, &firsts, part, address));
            }
        }
        Ok(())
    }

    /// Reads parts that do not overlap.
    fn gather(&self, parts: &[Part], slab: &mut [u8], window: &mut Vec<u8>) -> Result<()> {
        self.located.shares(parts).try_for_each(|share| self.gather_share(&share, slab, window))
    }

    fn gather_share(&self, share: &Share, slab: &mut [u8], window: &mut Vec<u8>) -> Result<()> {
        let (dtype, size, blob) = (self.entry.dtype, self.entry.dtype.size(), share.view.blob);
        let longest = slab.len().clamp(GAP, LARGEST_SLAB) / size;
        let windows = Windows { longest: longest as u64, gap: (GAP / size) as u64 };
        windows.for_each(&share.elements, &mut |span, parts| {
            let offset = span.start * size as u64;
            if let [part] = parts
                && let Some(run) = part.as_run()
            {
                self.reader.read(blob, offset, &mut slab[run.start * size..run.end * size])?;
            } else {
                let window = room(window, (span.end - span.start) as usize * size);
                self.reader.read(blob, offset, window)?;
                parts.iter().for_each(|part| part.copy::<SLAB>(size, span.start, window, slab));
            }
            Ok(())
        })?;
        for part in &share.elements {
            if share.view.is_negated {
                part.for_each_run(size, |run| negate(dtype, &mut slab[run]));
            }
            if share.scale != 1.0 {
                part.for_each_run(size, |run| {
                    rescale(dtype, &mut slab[run], share.scale, |x, s| x / s)
                });
            }
        }
        Ok(())
    }

    /// The lowest address of `part` at which two slabs differ.
    fn first_difference(&self, part: &Part, slab: &[u8], other: &[u8]) -> Option<usize> {
        let (size, mut first) = (self.entry.dtype.size(), None);
        Strided::new(&part.piece).for_each_run(size, |mut run| {
            if slab[run.clone()] != other[run.clone()] {
                first = first.into_iter().chain(run.find(|&at| slab[at] != other[at])).min();
            }
        });
        first.map(|byte| byte / size)
    }

    fn disagreement(
        &self,
        region: &Region,
        firsts: &[Part],
        other: &Part,
        address: usize,
    ) -> Error {
        let holds = |part: &&Part| {
            let mut holds = false;
            Strided::new(&part.piece).for_each_run(1, |run| holds |= run.contains(&address));
            holds
        };
        let first = firsts.iter().find(holds).expect("the first parts cover the slab");
        let [first, other] = [first, other].map(|part| {
            let storage = self.reader.storage;
            storage.name(storage.file_of(self.located.view(part.shard).blob))
        });
        let index = index_in(region, address);
        error!(
            Format,
            "the replicas of {} differ at index {index:?}, in {first} and {other}; \
             --replicas first takes the lowest rank's",
            quoted(&self.entry.name)
        )
    }
}

/// The lowest rank's parts, which cover a slab of `len` elements, and those that repeat one of them.
fn split_replicas(parts: Vec<Part>, len: usize) -> (Vec<Part>, Vec<Part>) {
    if parts.iter().map(|part| part.piece.len()).sum::<usize>() == len {
        return (parts, Vec::new());
    }
    let mut seen = FxHashSet::default();
    parts
        .into_iter()
        .partition(|part| seen.insert((part.piece.shape.clone(), part.piece.full.clone())))
}

/// All of a tensor that the caller knows to be small, with its checksums checked.
///
/// # Errors
/// As [`TensorReader::read`].
pub fn read_whole(storage: &Storage, entry: &Entry) -> Result<Vec<u8>> {
    let reader = Reader::new(storage, Replicas::Compare);
    let tensor = reader.tensor(entry)?;
    let mut bytes = vec![0; entry.bytes() as usize];
    tensor.read(&Region::whole(&entry.shape), &mut bytes, &mut Scratch::default())?;
    reader.finish()?;
    Ok(bytes)
}
