//! Ranges of files that hold elements.

use std::num::NonZeroU64;
use std::ops::{Index, Range};

use smallvec::SmallVec;

use super::FileId;

/// A range of a file that holds elements, in a [`Storage`](super::Storage) or an
/// [`Output`](super::Output).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlobId(pub(crate) u32);

#[derive(Clone, Debug)]
pub(crate) struct Blob {
    pub(crate) file: FileId,
    pub(crate) start: u64,
    pub(crate) len: u64,
    /// The bytes in each block that has a checksum.
    block: Option<NonZeroU64>,
    /// The number of the first block.
    first: u32,
}

/// A range of a blob that has a checksum of its own.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) blob: BlobId,
    /// Its place among the blocks of all blobs.
    pub(crate) number: usize,
    pub(crate) range: Range<u64>,
}

impl Blob {
    pub(crate) fn has_checksums(&self) -> bool {
        self.block.is_some()
    }

    /// Its blocks, of which there are none without checksums.
    pub(crate) fn blocks(&self, id: BlobId) -> impl Iterator<Item = Block> + use<> {
        self.blocks_in(id, 0..self.len)
    }

    /// The blocks that `range` reaches.
    pub(crate) fn blocks_in(
        &self,
        id: BlobId,
        range: Range<u64>,
    ) -> impl Iterator<Item = Block> + use<> {
        let &Blob { len, block, first, .. } = self;
        block.filter(|_| !range.is_empty()).into_iter().map(u64::from).flat_map(move |size| {
            (range.start / size..range.end.div_ceil(size)).map(move |index| {
                let (number, start) = (first as usize + index as usize, index * size);
                Block { blob: id, number, range: start..len.min(start.saturating_add(size)) }
            })
        })
    }
}

/// Blobs and their checksums, in a few words for each: DCP has one for every tensor on every rank.
#[derive(Clone, Debug, Default)]
pub(crate) struct Blobs {
    blobs: Vec<Blob>,
    /// The checksum of each block, by its number.
    pub(super) checksums: Vec<u32>,
}

impl Blobs {
    /// Adds a blob, whose `checksums` must be one for each block unless it is empty.
    pub(super) fn push(
        &mut self,
        file: FileId,
        start: u64,
        len: u64,
        checksums: Option<Checksums>,
    ) -> BlobId {
        let block = checksums.as_ref().and_then(|checksums| NonZeroU64::new(checksums.block));
        self.blobs.push(Blob { file, start, len, block, first: self.checksums.len() as u32 });
        self.checksums.extend(checksums.into_iter().flat_map(|checksums| checksums.values));
        BlobId(self.blobs.len() as u32 - 1)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (BlobId, &Blob)> {
        self.blobs.iter().enumerate().map(|(index, blob)| (BlobId(index as u32), blob))
    }

    /// The checksum of each block of a blob.
    pub(super) fn checksums_of(&self, id: BlobId) -> &[u32] {
        let Blob { len, block, first, .. } = self[id];
        let count = block.map_or(0, |block| len.div_ceil(block.get()));
        &self.checksums[first as usize..][..count as usize]
    }
}

impl Index<BlobId> for Blobs {
    type Output = Blob;

    fn index(&self, id: BlobId) -> &Blob {
        &self.blobs[id.0 as usize]
    }
}

/// The CRC-32 of each block of a blob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksums {
    /// The bytes in a block. The last may have fewer.
    pub block: u64,
    /// One for each block.
    pub values: SmallVec<[u32; 4]>,
}

impl Checksums {
    /// One checksum for the whole blob, as in a zip file.
    pub fn whole(value: u32) -> Self {
        Checksums { block: u64::MAX, values: SmallVec::from_slice(&[value]) }
    }
}
