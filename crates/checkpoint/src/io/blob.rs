//! Ranges of files that hold elements.

use std::ops::Range;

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
    pub(crate) checksums: Option<Checksums>,
}

/// A range of a blob that has a checksum of its own.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) blob: BlobId,
    pub(crate) index: usize,
    pub(crate) range: Range<u64>,
}

impl Blob {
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
        let (len, size) = (self.len, self.checksums.as_ref().map(|checksums| checksums.block));
        size.filter(|_| !range.is_empty()).into_iter().flat_map(move |size| {
            (range.start / size..range.end.div_ceil(size)).map(move |index| {
                let start = index * size;
                Block {
                    blob: id,
                    index: index as usize,
                    range: start..len.min(start.saturating_add(size)),
                }
            })
        })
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
