//! A stand-in for a GPU that does all that one may do to expose a missing copy or a missing wait.
//!
//! Its memory is its own, and is full of poison whenever it is new or recycled. A command is done as late as
//! possible: when something waits for it, or the queue is full. Operations are done by their `twin`.

mod twin;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use isoshard_kernels::Memory;
use isoshard_layout::{Device, DeviceKind};
use isoshard_runtime::Cause;
use isoshard_runtime::flow::offload::Lent;
use isoshard_runtime::gpu::{Allocation, Driver, Operand, Rows, Session};
use parking_lot::Mutex;

use crate::backend::Backend;
use crate::identity::Identity;
use crate::{GpuInfo, Kernel, Operation};

const DEVICES: u32 = 16;
const MEMORY: usize = 1 << 30;
/// The last device has only this much, whatever it says, like a card that another program has filled.
const CROWDED: usize = 1 << 20;
const QUEUE: usize = 256;
const POISON: u8 = 0x7b;

type Command = Box<dyn FnOnce() + Send>;

pub(crate) struct Mock {
    identity: Identity,
    /// Its lock is held while any of the memory is touched.
    queue: Mutex<VecDeque<Command>>,
    free: Arc<AtomicUsize>,
}

/// An allocation, and the count to which it returns.
struct Block(Memory, Arc<AtomicUsize>);

pub(crate) fn list() -> Vec<GpuInfo> {
    let info = |id| GpuInfo {
        device: Device::new(DeviceKind::Mock, id),
        name: "the CPU's kernels".to_owned(),
        driver: "none".to_owned(),
        memory: MEMORY,
        units: 1,
        flaw: None,
    };
    (0..DEVICES).map(info).collect()
}

impl Mock {
    pub(crate) fn new(info: GpuInfo) -> Self {
        let free =
            AtomicUsize::new(if info.device.id() + 1 == DEVICES { CROWDED } else { MEMORY }).into();
        Mock { identity: Identity::new(info, MEMORY), queue: Mutex::default(), free }
    }

    fn enqueue(&self, command: impl FnOnce() + Send + 'static) {
        let mut queue = self.queue.lock();
        queue.push_back(Box::new(command));
        if queue.len() > QUEUE {
            queue.pop_front().into_iter().for_each(|command| command());
        }
    }
}

impl Driver for Mock {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn model(&self) -> &str {
        &self.identity.model
    }

    fn largest_allocation(&self) -> usize {
        MEMORY
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Allocation>, Cause> {
        let take =
            || self.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok();
        // Queued commands may hold memory that has been freed.
        let has_room = take() || self.synchronize().is_ok_and(|()| take());
        Ok(has_room.then(|| Memory::new(bytes)).flatten().map(|mut memory| {
            memory.bytes().fill(POISON);
            Allocation::new(Block(memory, Arc::clone(&self.free)), bytes)
        }))
    }

    fn recycle(&self, memory: &Allocation) {
        let memory = memory.clone();
        // SAFETY: these are its bytes, and a command runs under the lock.
        self.enqueue(move || unsafe {
            memory.handle::<Block>().0.pointer().write_bytes(POISON, memory.size())
        });
    }

    fn write(
        &self,
        to: &Allocation,
        rows: Rows,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (to, mut bytes) = (to.clone(), vec![POISON; rows.size()]);
        fill(&mut bytes)?;
        self.enqueue(move || {
            for (row, bytes) in starts(&to, rows).zip(bytes.chunks(rows.width)) {
                // SAFETY: the row lies in the block, and a command runs under the lock.
                unsafe { row.copy_from_nonoverlapping(bytes.as_ptr(), rows.width) };
            }
        });
        Ok(())
    }

    fn read(
        &self,
        from: &Allocation,
        rows: Rows,
        take: &mut dyn FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (mut queue, mut bytes) = (self.queue.lock(), vec![POISON; rows.size()]);
        queue.drain(..).for_each(|command| command());
        for (row, bytes) in starts(from, rows).zip(bytes.chunks_mut(rows.width)) {
            // SAFETY: the row lies in the block, and the lock is held.
            unsafe { row.copy_to_nonoverlapping(bytes.as_mut_ptr(), rows.width) };
        }
        drop(queue);
        take(&bytes)
    }

    fn synchronize(&self) -> Result<(), Cause> {
        self.queue.lock().drain(..).for_each(|command| command());
        Ok(())
    }
}

impl Backend for Mock {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn run(&self, _: &mut Session, operation: Operation, out: Operand) -> Result<(), Cause> {
        // SAFETY: a command runs under the lock, and a task's output overlaps no input but itself.
        self.enqueue(move || unsafe { twin::run(&operation, &out) });
        Ok(())
    }

    unsafe fn run_users(&self, _: &mut Session, _: &Kernel, _: &[Lent]) -> Result<(), Cause> {
        Err(self.identity.fault("cannot run kernel text"))
    }

    fn texts(&self) -> Vec<String> {
        Vec::new()
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.1.fetch_add(self.0.size(), Relaxed);
    }
}

/// Where each of `rows` starts.
fn starts(memory: &Allocation, rows: Rows) -> impl Iterator<Item = *mut u8> {
    let first = memory.handle_for::<Block>(rows).0.pointer().wrapping_add(rows.offset);
    (0..rows.count).map(move |row| first.wrapping_add(row * rows.pitch))
}
