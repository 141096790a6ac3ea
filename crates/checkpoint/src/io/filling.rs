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
    /// The checksum of each block, by its number.
    checksums: Mutex<Vec<u32>>,
}

impl<'a> Filling<'a> {
    pub(super) fn new(output: &'a Output) -> Self {
        let checksums = Mutex::new(vec![0; output.blobs.checksums.len()]);
        Filling { output, ledger: Ledger::default(), checksums }
    }

    pub(crate) fn blob_len(&self, blob: BlobId) -> u64 {
        self.output.blobs[blob].len
    }

    pub(crate) fn write(&self, id: BlobId, offset: u64, bytes: &[u8]) -> Result<()> {
        let blob = &self.output.blobs[id];
        self.ledger.record(id, blob, offset, bytes, |block, checksum| {
            self.note(block, checksum);
            Ok(())
        })?;
        self.output.write_at(blob.file, blob.start + offset, bytes)
    }

    fn note(&self, block: &Block, checksum: u32) {
        self.checksums.lock()[block.number] = checksum;
    }

    /// The checksum of every block. Padding is read back for it.
    pub(crate) fn finish(self) -> Result<Vec<u32>> {
        let mut buffer = Vec::new();
        for (id, blob) in self.output.blobs.iter() {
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
