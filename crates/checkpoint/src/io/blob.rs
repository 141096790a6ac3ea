//! Ranges of files that hold elements.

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
