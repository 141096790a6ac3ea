//! An output while threads write its tensors.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blob::Block;
use super::{BlobId, FileId, Ledger, Output};
use crate::Result;

/// Takes the bytes of an output's blobs in any order, and works out their checksums.
#[derive(Debug)]
pub(crate) struct Filling<'a> {
    output: &'a Output,
    ledger: Ledger,
    /// The checksum of each block, by its number.
    checksums: Mutex<Vec<u32>>,
    /// The files that have been written to.
    touched: Mutex<BTreeSet<FileId>>,
}

/// The checksum of what one process has written within a block: the blob, the start, the end and the sum.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Summed(u32, u64, u64, u32);

impl<'a> Filling<'a> {
    pub(super) fn new(output: &'a Output) -> Self {
        let checksums = Mutex::new(vec![0; output.blobs.checksums.len()]);
        Filling { output, ledger: Ledger::default(), checksums, touched: Mutex::default() }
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
        self.touched.lock().insert(blob.file);
        self.output.write_at(blob.file, blob.start + offset, bytes)
    }

    /// Waits until this process's part is on the disk, and gives its checksums for the leader.
    pub(crate) fn hand_in(&self) -> Result<Vec<Summed>> {
        self.output.sync(self.touched.lock().iter().copied())?;
        self.output.set_shared(false);
        let checksums = self.checksums.lock();
        let blocks = self.output.blobs.iter().flat_map(|(id, blob)| blob.blocks(id));
        let complete = (blocks.filter(|block| self.ledger.is_complete(block)))
            .map(|block| (block.blob, block.range, checksums[block.number]));
        let all = complete.chain(self.ledger.runs());
        Ok(all.map(|(blob, range, sum)| Summed(blob.0, range.start, range.end, sum)).collect())
    }

    /// Takes in the checksums of what another process has written.
    pub(crate) fn take_in(&self, sums: &[Summed]) {
        for &Summed(id, start, end, sum) in sums {
            for block in self.output.blobs[BlobId(id)].blocks_in(BlobId(id), start..end) {
                let whole = self.ledger.record_sum(&block, start..end, sum);
                whole.inspect(|&checksum| self.note(&block, checksum));
            }
        }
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
