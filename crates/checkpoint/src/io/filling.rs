//! An output while threads write its tensors.

use parking_lot::Mutex;

use super::blob::Block;
use super::{BlobId, Ledger, Output};
use crate::Result;

/// Takes the bytes of an output's blobs in any order, and works out their checksums.
#[derive(Debug)]
pub(crate) struct Filling<'a> {
    output: &'a Output,
    ledger: Ledger,
    checksums: Mutex<Vec<Summed>>,
}

/// A blob, the index of a block in it, and that block's checksum.
pub(crate) type Summed = (BlobId, usize, u32);

impl<'a> Filling<'a> {
    pub(super) fn new(output: &'a Output) -> Self {
        Filling { output, ledger: Ledger::default(), checksums: Mutex::default() }
    }

    pub(crate) fn blob_len(&self, blob: BlobId) -> u64 {
        self.output.blobs[blob.0 as usize].len
    }

    pub(crate) fn write(&self, id: BlobId, offset: u64, bytes: &[u8]) -> Result<()> {
        let blob = &self.output.blobs[id.0 as usize];
        self.ledger.record(id, blob, offset, bytes, |block, checksum| {
            self.note(block, checksum);
            Ok(())
        })?;
        self.output.write_at(blob.file, blob.start + offset, bytes)
    }

    fn note(&self, block: &Block, checksum: u32) {
        self.checksums.lock().push((block.blob, block.index, checksum));
    }

    /// The checksum of every block. Padding is read back for it.
    pub(crate) fn finish(self) -> Result<Vec<Summed>> {
        let mut buffer = Vec::new();
        for (id, blob) in (0..).map(BlobId).zip(&self.output.blobs) {
            let read =
                |at, bytes: &mut [u8]| self.output.read_at(blob.file, blob.start + at, bytes);
            for block in blob.blocks(id) {
                if let Some(checksum) = self.ledger.complete(&block, &mut buffer, read)? {
                    self.note(&block, checksum);
                }
            }
        }
        Ok(self.checksums.into_inner())
    }
}
