//! Checksums of bytes that pass in any order.
//!
//! A flat buffer holds parts of many tensors, and threads copy those at different times. But the CRC of
//! two adjacent runs follows from their own CRCs and lengths. So each run is summed while it is in the
//! cache and joined to its neighbours, and only what no tensor covers is read for the checksum alone.

use std::collections::BTreeMap;
use std::ops::Range;

use crc32fast::Hasher;
use parking_lot::Mutex;

use super::BlobId;
use super::blob::{Blob, Block};
use crate::Result;

/// The runs that wait for their neighbours. Beyond this, a lone run is forgotten and read again later.
const MOST_RUNS: usize = 1 << 16;
/// The bytes that are read at a time to fill a gap.
const BUFFER: u64 = 256 << 10;

/// The checksums of the parts of blocks that have passed.
#[derive(Debug, Default)]
pub(crate) struct Ledger(Mutex<Books>);

#[derive(Debug, Default)]
struct Books {
    /// The blocks of which a part has passed, by number, with their disjoint runs by their starts.
    begun: BTreeMap<usize, (Block, BTreeMap<u64, Run>)>,
    /// Whether each block's checksum has been given, by number.
    is_complete: Vec<bool>,
    runs: usize,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    len: u64,
    checksum: u32,
}

impl Run {
    fn of(bytes: &[u8]) -> Self {
        Run { len: bytes.len() as u64, checksum: crc32fast::hash(bytes) }
    }

    fn then(self, next: Run) -> Self {
        let mut hasher = Hasher::new_with_initial_len(self.checksum, self.len);
        hasher.combine(&Hasher::new_with_initial_len(next.checksum, next.len));
        Run { len: self.len + next.len, checksum: hasher.finalize() }
    }
}

impl Books {
    fn is_complete(&self, block: &Block) -> bool {
        self.is_complete.get(block.number) == Some(&true)
    }

    /// Marks a block as complete, and takes its runs.
    fn close(&mut self, block: &Block) -> BTreeMap<u64, Run> {
        self.is_complete.resize(self.is_complete.len().max(block.number + 1), false);
        self.is_complete[block.number] = true;
        self.begun.remove(&block.number).map(|(_, runs)| runs).unwrap_or_default()
    }

    /// Whether none of `range` has passed.
    fn is_new(&mut self, block: &Block, range: &Range<u64>) -> bool {
        if self.is_complete(block) {
            return false;
        }
        let begin = || (block.clone(), BTreeMap::new());
        let (_, runs) = self.begun.entry(block.number).or_insert_with(begin);
        runs.range(..range.end)
            .next_back()
            .is_none_or(|(start, run)| start + run.len <= range.start)
    }

    /// Adds a run, and gives the block's checksum if that completes it.
    fn add(&mut self, block: &Block, mut start: u64, mut run: Run) -> Option<u32> {
        // Another thread may have read the same bytes meanwhile.
        if !self.is_new(block, &(start..start + run.len)) {
            return None;
        }
        let (_, runs) = self.begun.get_mut(&block.number)?;
        self.runs -= runs.len();
        if let Some(next) = runs.remove(&(start + run.len)) {
            run = run.then(next);
        }
        if let Some((&before, &previous)) = runs.range(..start).next_back()
            && before + previous.len == start
        {
            runs.remove(&before);
            (start, run) = (before, previous.then(run));
        }
        if run.len == block.range.end - block.range.start {
            self.close(block);
            return Some(run.checksum);
        }
        if self.runs + runs.len() < MOST_RUNS {
            runs.insert(start, run);
        }
        self.runs += runs.len();
        None
    }
}

impl Ledger {
    /// Notes that `bytes` lie at `offset` in a blob, and tells `completed` each checksum that is now known.
    pub(crate) fn record(
        &self,
        id: BlobId,
        blob: &Blob,
        offset: u64,
        bytes: &[u8],
        mut completed: impl FnMut(&Block, u32) -> Result<()>,
    ) -> Result<()> {
        let end = offset + bytes.len() as u64;
        for block in blob.blocks_in(id, offset..end) {
            let range = offset.max(block.range.start)..end.min(block.range.end);
            if !self.0.lock().is_new(&block, &range) {
                continue;
            }
            let run =
                Run::of(&bytes[(range.start - offset) as usize..(range.end - offset) as usize]);
            let checksum = self.0.lock().add(&block, range.start, run);
            checksum.map_or(Ok(()), |checksum| completed(&block, checksum))?;
        }
        Ok(())
    }

    /// As [`Ledger::record`], for a `range` within one block whose bytes another process has summed. Gives
    /// the block's checksum if it is now known.
    pub(crate) fn record_sum(
        &self,
        block: &Block,
        range: Range<u64>,
        checksum: u32,
    ) -> Option<u32> {
        self.0.lock().add(block, range.start, Run { len: range.end - range.start, checksum })
    }

    pub(crate) fn is_complete(&self, block: &Block) -> bool {
        self.0.lock().is_complete(block)
    }

    /// What has passed of the blocks that are not complete, with its checksums.
    pub(crate) fn runs(&self) -> Vec<(BlobId, Range<u64>, u32)> {
        let books = self.0.lock();
        let runs = books.begun.values().flat_map(|(block, runs)| {
            runs.iter().map(|(&start, run)| (block.blob, start..start + run.len, run.checksum))
        });
        runs.collect()
    }

    /// The blocks of which only a part has passed.
    pub(crate) fn begun(&self) -> Vec<Block> {
        self.0.lock().begun.values().map(|(block, _)| block.clone()).collect()
    }

    /// The checksum of a block, with `read` to fill its gaps, or `None` if it has been given before.
    pub(crate) fn complete(
        &self,
        block: &Block,
        buffer: &mut Vec<u8>,
        mut read: impl FnMut(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Option<u32>> {
        let runs = {
            let mut books = self.0.lock();
            if books.is_complete(block) {
                return Ok(None);
            }
            let runs = books.close(block);
            books.runs -= runs.len();
            runs
        };
        let mut whole = Run::of(&[]);
        for (start, run) in runs.into_iter().chain([(block.range.end, whole)]) {
            while let gap @ 1.. = start - block.range.start - whole.len {
                buffer.resize(gap.min(BUFFER) as usize, 0);
                read(block.range.start + whole.len, buffer)?;
                whole = whole.then(Run::of(buffer));
            }
            whole = whole.then(run);
        }
        Ok(Some(whole.checksum))
    }
}
