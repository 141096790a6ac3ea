//! Keeping tiles within a budget.
//!
//! A task is *admitted* for all its bytes at once, and the admitted never exceed the budget together.
//! So whatever an admitted task still lacks can be made free by evicting, and nobody waits in a
//! circle. The file is read and written with the lock released and the tile marked busy.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use isoshard_kernels::Memory;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::disk::Disk;
use super::ledger::{Key, Ledger, Tile};
use super::stall::HELD;
use crate::Cause;

/// One part in this many of the budget may hold tiles that were fetched ahead.
const AHEAD: usize = 12;
/// The most blocks that are kept for reuse.
const MOST_IDLE: usize = 64;

#[derive(Debug)]
pub(crate) struct Store {
    budget: usize,
    disk: Disk,
    buffers: AtomicU64,
    state: Mutex<State>,
    /// Tasks wait here for admission, for room, or for a busy tile.
    changed: Condvar,
    /// The prefetcher waits here.
    demand: Condvar,
}

#[derive(Debug, Default)]
struct State {
    ledger: Ledger,
    idle: Vec<Memory>,
    /// The bytes of all memory: tiles, copies and idle blocks. And the most that they have been.
    held: usize,
    peak: usize,
    admitted: usize,
    /// The tasks that wait to be admitted, and the number of admitted ones that wait for others.
    applicants: BTreeSet<u64>,
    stalls: isize,
    /// Reads and writes of the file that are under way.
    transfers: usize,
    /// The number of the task that was admitted last.
    now: u64,
    stops_prefetching: bool,
}

type Locked<'a> = MutexGuard<'a, State>;

/// A tile, and what a task does with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub(crate) key: Key,
    pub(crate) size: usize,
    pub(crate) reads: bool,
    pub(crate) writes: bool,
}

impl Store {
    pub(super) fn new(budget: usize, disk: Disk) -> Self {
        let (buffers, state, changed, demand) = Default::default();
        Store { budget, disk, buffers, state, changed, demand }
    }

    pub(crate) fn budget(&self) -> usize {
        self.budget
    }

    pub(super) fn resident(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.ledger.resident, state.peak)
    }

    pub(crate) fn new_number(&self) -> u64 {
        self.buffers.fetch_add(1, Ordering::Relaxed)
    }

    /// Notes that the task numbered `sequence`, the latest so far, will use a tile.
    pub(crate) fn expect(&self, tile: Use, sequence: u64) {
        let ledger = &mut self.state.lock().ledger;
        let is_spilled = ledger.tile(tile.key, tile.size).offset.is_some();
        ledger.update(tile.key, |entry| entry.uses.push_back((sequence, tile.reads)));
        if is_spilled {
            self.demand.notify_one();
        }
    }

    /// Undoes [`Store::expect`].
    pub(crate) fn served(&self, key: Key, sequence: u64) {
        self.state.lock().ledger.update(key, |tile| {
            tile.uses.remove(tile.uses.partition_point(|&(other, _)| other < sequence));
        });
        self.demand.notify_one();
    }

    /// Waits until a task may take `bytes`, which are within the budget. The oldest goes first.
    pub(crate) fn admit(self: &Arc<Self>, bytes: usize, sequence: u64) {
        let mut state = self.state.lock();
        state.applicants.insert(sequence);
        self.changed.wait_while(&mut state, |state| {
            let is_due = state.applicants.first() == Some(&sequence);
            state.stalls == 0 && !(is_due && state.admitted + bytes <= self.budget)
        });
        state.applicants.remove(&sequence);
        (state.admitted, state.now) = (state.admitted + bytes, sequence);
        if !state.applicants.is_empty() {
            self.changed.notify_all();
        }
        HELD.with_borrow_mut(|held| held.push(Arc::clone(self)));
    }

    /// [`Store::admit`] for as long as the result is kept.
    pub(crate) fn enter(
        self: &Arc<Self>,
        bytes: usize,
        sequence: u64,
    ) -> Result<impl Sized, Cause> {
        struct Admission<'a>(&'a Store, usize);
        impl Drop for Admission<'_> {
            fn drop(&mut self) {
                self.0.dismiss(self.1);
            }
        }
        if bytes > self.budget {
            return Err(Cause::OverBudget { needed: bytes, budget: self.budget });
        }
        self.admit(bytes, sequence);
        Ok(Admission(self, bytes))
    }

    /// Undoes this thread's last [`Store::admit`].
    pub(crate) fn dismiss(&self, bytes: usize) {
        HELD.with_borrow_mut(Vec::pop);
        self.state.lock().admitted -= bytes;
        self.changed.notify_all();
    }

    pub(super) fn count_stall(&self, change: isize) {
        self.state.lock().stalls += change;
        self.changed.notify_all();
    }

    /// Brings a tile into memory, where it stays until [`Store::unpin`].
    pub(crate) fn pin(&self, tile: Use) -> Result<*mut u8, Cause> {
        self.pin_locked(&mut self.settled(tile), tile)
    }

    pub(crate) fn unpin(&self, key: Key) {
        self.state.lock().ledger.update(key, |tile| tile.pins -= 1);
        self.changed.notify_all();
    }

    /// Calls `body` with the address of the `len` bytes from `start` of a tile. Where they are few and
    /// the tile is not in memory, it stays out, so that a pass along rows reads each tile only once.
    /// Unless `tile.reads`, the body stores all of them.
    pub(crate) fn visit(
        &self,
        tile: Use,
        (start, len): (usize, usize),
        body: impl FnOnce(*mut u8),
    ) -> Result<(), Cause> {
        let mut state = self.settled(tile);
        let entry = state.ledger.tile(tile.key, tile.size);
        let (is_out, offset) = (entry.memory.is_none(), entry.offset.map(|at| at + start as u64));
        if !is_out || if offset.is_some() { 4 * len > tile.size } else { tile.writes } {
            let first =
                self.pin_locked(&mut state, Use { reads: tile.reads || len < tile.size, ..tile })?;
            drop(state);
            body(first.wrapping_add(start));
            self.unpin(tile.key);
            return Ok(());
        }
        state.ledger.update(tile.key, |tile| tile.is_busy = true);
        let result = self.unlocked(&mut state, || {
            let mut bytes = vec![0; len];
            offset.filter(|_| tile.reads).map_or(Ok(()), |at| self.disk.read(at, &mut bytes))?;
            body(bytes.as_mut_ptr());
            offset.filter(|_| tile.writes).map_or(Ok(()), |at| self.disk.write(at, &bytes))
        });
        state.ledger.update(tile.key, |tile| tile.is_busy = false);
        result
    }

    /// Memory for a copy, to be handed back to [`Store::give_back`].
    pub(crate) fn take(&self, size: usize) -> Result<Memory, Cause> {
        self.room(&mut self.state.lock(), size, None)
    }

    pub(crate) fn give_back(&self, memory: Memory) {
        self.state.lock().keep(memory);
        self.changed.notify_all();
    }

    /// Frees the tiles of a buffer that no task names any more.
    pub(crate) fn forget(&self, buffer: u64) {
        let mut state = self.state.lock();
        while let Some((key, tile)) = state.ledger.any_of(buffer) {
            if tile.is_busy {
                self.changed.wait(&mut state);
            } else if let Some(memory) = state.ledger.remove(key) {
                state.keep(memory);
            }
        }
        self.changed.notify_all();
    }

    /// The life of the prefetcher. It gives up only what is needed later than what it fetches. If it
    /// fails, the task that needs the tile will try again, and report why.
    pub(super) fn prefetch(&self) {
        let mut state = self.state.lock();
        while !state.stops_prefetching {
            let early = state.ledger.early;
            let next = (state.ledger.most_wanted())
                .filter(|(_, tile)| early == 0 || early + tile.size <= self.budget / AHEAD)
                .map(|(key, tile)| {
                    (Use { key, size: tile.size, reads: true, writes: false }, tile.next_use())
                });
            match next {
                Some((tile, next_use)) if self.load(&mut state, tile, Some(next_use)).is_ok() => {
                    state.ledger.update(tile.key, |tile| tile.is_early = true);
                }
                _ if state.stops_prefetching => {}
                _ => self.demand.wait(&mut state),
            }
        }
    }

    pub(super) fn stop_prefetching(&self) {
        self.state.lock().stops_prefetching = true;
        self.demand.notify_one();
    }

    /// Takes the lock at a moment when the tile is not busy.
    fn settled(&self, tile: Use) -> Locked<'_> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.ledger.tile(tile.key, tile.size).is_busy);
        state
    }

    fn pin_locked(&self, state: &mut Locked, tile: Use) -> Result<*mut u8, Cause> {
        if state.ledger.tile(tile.key, tile.size).memory.is_none() {
            self.load(state, tile, None)?;
        }
        let now = state.now;
        self.demand.notify_one();
        Ok(state.ledger.update(tile.key, |entry| {
            (entry.pins, entry.last_use, entry.is_early) = (entry.pins + 1, now, false);
            entry.is_dirty |= tile.writes;
            entry.memory.as_ref().expect("it was just loaded").pointer()
        }))
    }

    /// Gives memory to a tile that has none. `before` is as for [`Store::room`].
    fn load(&self, state: &mut Locked, tile: Use, before: Option<u64>) -> Result<(), Cause> {
        let offset = state.ledger.update(tile.key, |tile| {
            tile.is_busy = true;
            tile.offset
        });
        let result = self.room(state, tile.size, before).and_then(|mut memory| {
            let filled = self.unlocked(state, || match offset {
                _ if !tile.reads => Ok(()),
                Some(offset) => self.disk.read(offset, memory.bytes()),
                None => {
                    memory.bytes().fill(0);
                    Ok(())
                }
            });
            match filled {
                Ok(()) => state.ledger.update(tile.key, |tile| tile.memory = Some(memory)),
                Err(_) => state.keep(memory),
            }
            filled
        });
        state.ledger.update(tile.key, |tile| tile.is_busy = false);
        self.changed.notify_all();
        result
    }

    /// Finds `size` bytes. With `before`, it never waits, nor evicts what is needed by that task.
    fn room(&self, state: &mut Locked, size: usize, before: Option<u64>) -> Result<Memory, Cause> {
        loop {
            if let Some(index) = state.idle.iter().rposition(|memory| memory.size() == size) {
                return Ok(state.idle.remove(index));
            } else if state.held + size <= self.budget {
                break;
            }
            // Idle blocks of other sizes are worth keeping if a tile has to go anyway.
            let idle: usize = state.idle.iter().map(Memory::size).sum();
            let victim = state.ledger.victim(state.now, |size| self.disk.penalty(size));
            let is_due = |tile: &Tile| before.is_none_or(|sequence| tile.next_use() > sequence);
            match victim.filter(|(_, tile)| is_due(tile)) {
                _ if state.held - idle + size <= self.budget => {
                    state.held -= state.idle.remove(0).size()
                }
                Some((key, _)) => self.evict(state, key)?,
                _ if before.is_some() => return Err(self.refusal(state, size)),
                _ if state.stalls > 0 && state.transfers == 0 => break,
                _ => self.changed.wait(state),
            }
        }
        let memory = Memory::returnable(size).ok_or_else(|| self.refusal(state, size))?;
        state.held += size;
        state.peak = state.peak.max(state.held);
        Ok(memory)
    }

    fn refusal(&self, state: &State, size: usize) -> Cause {
        Cause::OutOfMemory { wanted: size, in_use: state.held, limit: self.budget }
    }

    /// Makes a tile's memory idle. If it cannot be saved first, it stays as it was.
    fn evict(&self, state: &mut Locked, key: Key) -> Result<(), Cause> {
        let (memory, is_dirty, old) = state.ledger.update(key, |tile| {
            (tile.is_busy, tile.is_early) = (true, false);
            (tile.memory.take(), tile.is_dirty, tile.offset)
        });
        let mut memory = memory.expect("a victim is in memory");
        let (mut offset, mut result) = (old, Ok(()));
        if is_dirty {
            let at = *offset.get_or_insert_with(|| state.ledger.take_room(memory.size()));
            result = self.unlocked(state, || self.disk.write(at, memory.bytes()));
        }
        state.ledger.update(key, |tile| (tile.is_busy, tile.offset) = (false, offset));
        if result.is_ok() {
            state.ledger.update(key, |tile| tile.is_dirty = false);
            state.keep(memory);
        } else {
            state.ledger.update(key, |tile| tile.memory = Some(memory));
        }
        result
    }

    fn unlocked<R>(&self, state: &mut Locked, transfer: impl FnOnce() -> R) -> R {
        state.transfers += 1;
        let result = MutexGuard::unlocked(state, transfer);
        state.transfers -= 1;
        self.changed.notify_all();
        result
    }
}

impl State {
    fn keep(&mut self, memory: Memory) {
        self.idle.push(memory);
        if self.idle.len() > MOST_IDLE {
            self.held -= self.idle.remove(0).size();
        }
    }
}
