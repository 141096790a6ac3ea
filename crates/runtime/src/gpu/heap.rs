//! A GPU's memory: blocks that are kept for reuse, and who has the others.
//!
//! A block can change hands at once, since the commands of its next tenant follow those of its last.

use std::collections::BTreeMap;
use std::sync::Weak;

use super::{Allocation, Driver};
use crate::Cause;
use crate::data::Buffer;

/// The number of a block's last use. No two blocks have the same.
pub(super) type Stamp = u64;

#[derive(Debug, Default)]
pub(super) struct Heap {
    /// The blocks in use, least recently used first, each with the buffer that it mirrors, if any.
    tenants: BTreeMap<Stamp, (Allocation, Weak<Buffer>)>,
    clock: Stamp,
    /// By size.
    idle: BTreeMap<usize, Vec<Allocation>>,
    idle_bytes: usize,
    /// The bytes of all blocks, and the most that they have been.
    held: usize,
    peak: usize,
}

/// The size of the block for so many bytes. With eight sizes for each power of two, blocks are soon reused.
pub(super) fn block_size(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(256))
}

impl Heap {
    /// The bytes in use, and the most that were ever held.
    pub(super) fn usage(&self) -> (usize, usize) {
        (self.held - self.idle_bytes, self.peak)
    }

    /// A stamp that is later than all so far.
    pub(super) fn tick(&mut self) -> Stamp {
        self.clock += 1;
        self.clock
    }

    /// A block of this [size](block_size) for `buffer`, unless that takes an eviction.
    pub(super) fn take(
        &mut self,
        (driver, budget): (&dyn Driver, usize),
        size: usize,
        buffer: &Weak<Buffer>,
    ) -> Result<Option<(Stamp, Allocation)>, Cause> {
        let block = loop {
            if let Some(block) = self.take_idle(size) {
                break block;
            } else if self.held + size <= budget
                && let Some(block) = driver.allocate(size)?
            {
                self.held += size;
                self.peak = self.peak.max(self.held);
                break block;
            }
            let Some(&largest) = self.idle.keys().next_back() else { return Ok(None) };
            self.take_idle(largest);
            self.held -= largest;
        };
        let stamp = self.tick();
        self.tenants.insert(stamp, (block.clone(), buffer.clone()));
        Ok(Some((stamp, block)))
    }

    /// Notes a use of a block, and returns its new stamp.
    pub(super) fn touch(&mut self, stamp: Stamp) -> Stamp {
        let (tenant, now) =
            (self.tenants.remove(&stamp).expect("the block is in use"), self.tick());
        self.tenants.insert(now, tenant);
        now
    }

    /// Makes a block idle, unless it is already.
    pub(super) fn release(&mut self, driver: &dyn Driver, stamp: Stamp) {
        if let Some((block, _)) = self.tenants.remove(&stamp) {
            driver.recycle(&block);
            self.idle_bytes += block.size();
            self.idle.entry(block.size()).or_default().push(block);
        }
    }

    /// The block that was used longest ago, if that was `before`.
    pub(super) fn victim(&self, before: Stamp) -> Option<(Stamp, Weak<Buffer>)> {
        self.tenants.range(..before).next().map(|(stamp, (_, buffer))| (*stamp, buffer.clone()))
    }

    fn take_idle(&mut self, size: usize) -> Option<Allocation> {
        let alike = self.idle.get_mut(&size)?;
        let block = alike.pop();
        if alike.is_empty() {
            self.idle.remove(&size);
        }
        self.idle_bytes -= size;
        block
    }
}
