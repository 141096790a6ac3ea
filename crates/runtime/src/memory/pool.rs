//! Memory for buffers. Large blocks are kept for reuse, since fresh pages cost a fault each.

use std::collections::VecDeque;
use std::sync::LazyLock;

use isoshard_kernels::Memory;
use parking_lot::Mutex;

use crate::Cause;

/// Smaller blocks are left to the global allocator, and not counted.
const SMALLEST_KEPT: usize = 64 << 10;
/// Idle blocks may take this much beyond the most that buffers have ever held at once...
const SLACK: usize = 64 << 20;
/// ...and never more than this, in bytes and in number.
const MOST_IDLE: (usize, usize) = (1 << 30, 1024);

static POOL: Mutex<Pool> =
    Mutex::new(Pool { idle: VecDeque::new(), idle_bytes: 0, in_use: 0, most_in_use: 0 });

struct Pool {
    /// Oldest first.
    idle: VecDeque<Memory>,
    idle_bytes: usize,
    in_use: usize,
    most_in_use: usize,
}

/// Memory on loan from the pool. It holds zeros or whatever its last user left.
#[derive(Debug)]
pub(crate) struct Block(Option<Memory>);

impl Block {
    pub(crate) fn new(size: usize) -> Result<Self, Cause> {
        let memory = if size < SMALLEST_KEPT { Memory::new(size) } else { POOL.lock().take(size) };
        let mut memory = memory.ok_or_else(|| Block::refusal(size))?;
        if cfg!(debug_assertions) {
            // A recycled block may hold the right answer, and so hide an element left unwritten.
            memory.bytes().fill(0x7b);
        }
        Ok(Block(Some(memory)))
    }

    pub(crate) fn refusal(size: usize) -> Cause {
        Cause::OutOfMemory { wanted: size, in_use: POOL.lock().in_use, limit: memory_limit() }
    }

    pub(crate) fn zeroed(size: usize) -> Result<Self, Cause> {
        let mut block = Block::new(size)?;
        block.bytes().fill(0);
        Ok(block)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        self.0.as_mut().expect("only `drop` takes the memory").bytes()
    }

    pub(crate) fn size(&self) -> usize {
        self.0.as_ref().map_or(0, Memory::size)
    }

    pub(crate) fn pointer(&self) -> *mut u8 {
        self.0.as_ref().expect("only `drop` takes the memory").pointer()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(memory) = self.0.take().filter(|memory| memory.size() >= SMALLEST_KEPT) {
            POOL.lock().give(memory);
        }
    }
}

impl Pool {
    fn take(&mut self, size: usize) -> Option<Memory> {
        // The system would promise more than it has, and kill the process when it is touched.
        if self.in_use.saturating_add(size) > memory_limit() {
            return None;
        }
        let memory = match self.idle.iter().rposition(|memory| memory.size() == size) {
            Some(index) => self.remove(index),
            None => {
                let needed = self.in_use + size;
                self.trim(
                    (self.most_in_use.saturating_sub(needed) + SLACK).min(memory_limit() - needed),
                );
                Memory::new(size)?
            }
        };
        self.in_use += size;
        self.most_in_use = self.most_in_use.max(self.in_use);
        Some(memory)
    }

    fn give(&mut self, memory: Memory) {
        self.in_use -= memory.size();
        self.idle_bytes += memory.size();
        self.idle.push_back(memory);
        self.trim(MOST_IDLE.0);
    }

    fn trim(&mut self, bytes: usize) {
        while self.idle_bytes > bytes || self.idle.len() > MOST_IDLE.1 {
            self.remove(0);
        }
    }

    fn remove(&mut self, index: usize) -> Memory {
        let memory = self.idle.remove(index).expect("the block is there");
        self.idle_bytes -= memory.size();
        memory
    }
}

/// The most bytes that buffers may hold at once: the machine's memory, or its container's.
pub fn memory_limit() -> usize {
    static LIMIT: LazyLock<usize> = LazyLock::new(|| {
        let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max");
        let container = container.ok().and_then(|text| text.trim().parse().ok());
        [physical_memory(), container].into_iter().flatten().min().unwrap_or(isize::MAX as usize)
    });
    *LIMIT
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` takes any name, and touches no memory of ours.
    let query = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    query(libc::_SC_PHYS_PAGES)?.checked_mul(query(libc::_SC_PAGESIZE)?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<usize> {
    None
}
