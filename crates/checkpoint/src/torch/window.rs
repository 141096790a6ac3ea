//! A range of a file, read so that neighbouring headers cost one call to the system.

use std::ops::Range;

use crate::Result;
use crate::error::refuse;
use crate::io::{BlobId, Checksums, FileId, Storage};

/// The fewest bytes that are read at a time: enough for either end of an archive of one tensor.
const LEAST_READ: u64 = 2048;

/// Whether empty storages can be told apart. Each rank of ZeRO-3 saves one for each parameter, and a blob
/// for every one of them would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EmptyStorages {
    Distinct,
    Merged,
}

/// A container's bytes. Offsets count from its start.
pub(super) struct Window<'a> {
    storage: &'a mut Storage,
    file: FileId,
    range: Range<u64>,
    /// The last two reads and their offsets, the latest first.
    cache: [(u64, Vec<u8>); 2],
    empties: EmptyStorages,
    /// The blob of the first empty storage.
    empty: Option<BlobId>,
    /// The bytes that no storage has claimed.
    unclaimed: u64,
}

impl<'a> Window<'a> {
    pub(super) fn new(
        storage: &'a mut Storage,
        file: FileId,
        range: Range<u64>,
        empties: EmptyStorages,
    ) -> Result<Self> {
        storage.check(file, &range)?;
        let unclaimed = range.end - range.start;
        Ok(Window {
            storage,
            file,
            range,
            cache: Default::default(),
            empties,
            empty: None,
            unclaimed,
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn check(&self, offset: u64, len: u64) -> Result<()> {
        if offset.saturating_add(len) > self.len() {
            refuse!(Format, "the file is truncated or damaged: its data goes past its end");
        }
        Ok(())
    }

    /// `len` bytes from `offset` on. The caller has bounded `len`.
    pub(super) fn exactly(&mut self, offset: u64, len: u64) -> Result<&[u8]> {
        self.check(offset, len)?;
        let holds = |(start, bytes): &(u64, Vec<u8>)| {
            *start <= offset && offset + len <= start + bytes.len() as u64
        };
        if !holds(&self.cache[0]) {
            self.cache.swap(0, 1);
        }
        if !holds(&self.cache[0]) {
            let end = self.len().min(offset + len.max(LEAST_READ));
            let start = offset.min(end.saturating_sub(LEAST_READ));
            let range = self.range.start + start..self.range.start + end;
            self.cache[0] = (start, self.storage.read(self.file, range)?);
        }
        let (start, bytes) = &self.cache[0];
        Ok(&bytes[(offset - start) as usize..][..len as usize])
    }

    /// As [`Window::exactly`], or fewer where the container ends.
    pub(super) fn at_most(&mut self, offset: u64, len: u64) -> Result<&[u8]> {
        self.exactly(offset, len.min(self.len().saturating_sub(offset)))
    }

    /// Adds a storage's bytes to the checkpoint.
    pub(super) fn blob(&mut self, offset: u64, len: u64, checksum: Option<u32>) -> Result<BlobId> {
        self.check(offset, len)?;
        if let Some(empty) =
            self.empty.filter(|_| len == 0 && self.empties == EmptyStorages::Merged)
        {
            return Ok(empty);
        }
        // Otherwise a check of every storage could read the file as often as it has storages.
        let Some(unclaimed) = self.unclaimed.checked_sub(len) else {
            refuse!(Format, "the file is damaged: its storages overlap");
        };
        self.unclaimed = unclaimed;
        let start = self.range.start + offset;
        let blob =
            self.storage.add_blob(self.file, start..start + len, checksum.map(Checksums::whole))?;
        self.empty = self.empty.or((len == 0).then_some(blob));
        Ok(blob)
    }
}
