//! The memory that a running task is lent.
//!
//! A part within one tile is used where it lies. One that spans tiles, or lies in another device's
//! private memory, is *staged*: copied together before the body runs and, if written, back after it.

use std::sync::Arc;
use std::time::Instant;

use isoshard_kernels::{Dims, Memory, strides};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::data::{Mode, Storage, copy_piece, resident, use_of, visit_piece};
use crate::memory::{Block, Key, Stall, Store};
use crate::{Access, Cause, Link, Monitor, Part, gpu};

/// Where the elements of a part are. The strides are in the order of its buffer's axes.
#[derive(Debug)]
pub(crate) struct Loan {
    pub(crate) first: *mut u8,
    pub(crate) strides: Dims,
}

impl Loan {
    /// The place of `part` in the memory from `start` on, which holds all of its buffer.
    pub(crate) fn within(start: *mut u8, part: &Part) -> Self {
        let (mut strides, mut offset, mut elements) = (Dims::from_slice(&part.buffer.shape), 0, 1);
        for (stride, steps) in strides.iter_mut().zip(&part.extent.axes).rev() {
            offset += steps.start * elements;
            (*stride, elements) = (steps.step * elements, elements * *stride);
        }
        Loan { first: start.wrapping_add(offset * part.buffer.element_size), strides }
    }
}

/// The loans of one task, and what keeps them valid.
pub(crate) struct Lease<'a> {
    access: &'a Access,
    monitor: Option<&'a Monitor>,
    pub(crate) loans: SmallVec<[Loan; 3]>,
    pooled: Vec<Block>,
    budgeted: Vec<(&'a Store, Memory)>,
    pins: Vec<(&'a Store, Key)>,
    admissions: Vec<(&'a Arc<Store>, usize)>,
    /// Any task that this one runs inside is waiting for it.
    _stall: Stall,
}

impl<'a> Lease<'a> {
    /// Lends the task numbered `sequence` its parts. All that it must follow has finished.
    pub(crate) fn new(
        access: &'a Access,
        sequence: u64,
        monitor: Option<&'a Monitor>,
    ) -> Result<Self, Cause> {
        let (loans, pooled, budgeted, pins) = Default::default();
        let (admissions, _stall) = (needs(access)?, Stall::begin());
        access
            .parts
            .iter()
            .try_for_each(|(part, mode)| gpu::claim((part, *mode), sequence, monitor))?;
        let mut lease =
            Lease { access, monitor, loans, pooled, budgeted, pins, admissions, _stall };
        lease.admissions.iter().for_each(|(store, bytes)| store.admit(*bytes, sequence));
        for (part, mode) in lent(access) {
            let loan = match part.size() {
                _ if part.buffer.size == usize::MAX => return Err(Block::refusal(usize::MAX)),
                0 => Loan { first: std::ptr::without_provenance_mut(64), strides: row_major(part) },
                _ if is_staged(access, part) => lease.stage(part, *mode)?,
                _ => lease.lend(part, *mode)?,
            };
            lease.loans.push(loan);
        }
        Ok(lease)
    }

    /// Copies back what was staged and written.
    pub(crate) fn end(&self) -> Result<(), Cause> {
        for ((part, mode), loan) in lent(self.access).zip(&self.loans) {
            if *mode != Mode::Read && part.size() > 0 && is_staged(self.access, part) {
                self.exchange(part, loan, true)?;
            }
        }
        Ok(())
    }

    fn lend(&mut self, part: &'a Part, mode: Mode) -> Result<Loan, Cause> {
        let (buffer, piece) = (&*part.buffer, part.buffer.first_piece(part.outline()));
        let tile = match buffer.store() {
            Some((store, _)) => {
                let tile = use_of(buffer, &piece, mode);
                store.pin(tile).inspect(|_| self.pins.push((store, tile.key)))?
            }
            None => resident(buffer, &piece, mode)?,
        };
        Ok(Loan {
            first: tile.wrapping_add(piece.offset * buffer.element_size),
            strides: piece.strides,
        })
    }

    fn stage(&mut self, part: &'a Part, mode: Mode) -> Result<Loan, Cause> {
        let first = match part.buffer.store() {
            Some((store, _)) => {
                let memory = store.take(part.size())?;
                let first = memory.pointer();
                self.budgeted.push((store, memory));
                first
            }
            None => {
                let block = Block::new(part.size())?;
                let first = block.pointer();
                self.pooled.push(block);
                first
            }
        };
        let loan = Loan { first, strides: row_major(part) };
        if mode != Mode::Overwrite {
            self.exchange(part, &loan, false)?;
        }
        Ok(loan)
    }

    /// Copies the elements of `part` from its tiles to `staged`, or `is_back`.
    fn exchange(&self, part: &Part, staged: &Loan, is_back: bool) -> Result<(), Cause> {
        let (buffer, start, mut bytes) = (&*part.buffer, Instant::now(), 0);
        let (size, mode) =
            (buffer.element_size, if is_back { Mode::Overwrite } else { Mode::Read });
        buffer.for_each_piece(part.outline(), |piece| {
            let corner =
                piece.positions.iter().zip(&staged.strides).map(|(r, stride)| r.start * stride);
            let copy =
                (staged.first.wrapping_add(corner.sum::<usize>() * size), &staged.strides[..]);
            visit_piece(buffer, &piece, mode, |first| {
                let tile = (first, &piece.strides[..]);
                let (from, to) = if is_back { (copy, tile) } else { (tile, copy) };
                // SAFETY: the piece lies in its tile and in the copy, which are apart. The task runs
                // after every writer of these elements, and if it writes them after every reader.
                bytes += unsafe { copy_piece(&piece, size, from, to) };
            })
        })?;
        if let Some(monitor) = self.monitor.filter(|_| is_foreign(self.access, part)) {
            monitor.moved(Link::Devices, bytes, start);
        }
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pins.iter().for_each(|(store, key)| store.unpin(*key));
        self.budgeted.drain(..).for_each(|(store, memory)| store.give_back(memory));
        self.admissions.iter().for_each(|(store, bytes)| store.dismiss(*bytes));
    }
}

/// The most bytes that the task holds at once of each budget. They are in one order for all tasks, so
/// that no two wait for each other.
pub(crate) fn needs(access: &Access) -> Result<Vec<(&Arc<Store>, usize)>, Cause> {
    // With the largest tile that staging passes through.
    let mut needs: Vec<(&Arc<Store>, usize, usize)> = Vec::new();
    let mut counted = FxHashSet::default();
    for (part, _) in &access.parts {
        let Some((store, _)) = part.buffer.store().filter(|_| part.size() > 0) else { continue };
        let known = needs.iter().position(|(other, ..)| Arc::ptr_eq(other, store));
        let index = known.unwrap_or_else(|| {
            needs.push((store, 0, 0));
            needs.len() - 1
        });
        let (_, held, passing) = &mut needs[index];
        if is_staged(access, part) {
            (*held, *passing) =
                (held.saturating_add(part.size()), part.buffer.tile_size().max(*passing));
        } else {
            let piece = part.buffer.first_piece(part.outline());
            if counted.insert((Arc::as_ptr(&part.buffer), piece.tile)) {
                *held = held.saturating_add(piece.tile_size);
            }
        }
    }
    needs.sort_by_key(|(store, ..)| Arc::as_ptr(store));
    let check =
        |(store, held, passing): (&Arc<Store>, usize, usize)| match held.saturating_add(passing) {
            needed if needed > store.budget() => {
                Err(Cause::OverBudget { needed, budget: store.budget() })
            }
            needed => Ok(needed),
        };
    needs.into_iter().map(|need| Ok((need.0, check(need)?))).collect()
}

/// The parts that get a loan.
fn lent(access: &Access) -> impl Iterator<Item = &(Part, Mode)> {
    access.parts.iter().filter(|(part, _)| !matches!(part.buffer.storage, Storage::Borrowed(_)))
}

/// Under a budget, a sliver is staged too, rather than pinning the whole of its tile.
fn is_staged(access: &Access, part: &Part) -> bool {
    let buffer = &part.buffer;
    let is_sliver = || part.size() < buffer.first_piece(part.outline()).tile_size / 4;
    is_foreign(access, part)
        || !buffer.is_in_one_tile(part.outline())
        || (buffer.store().is_some() && is_sliver())
}

fn is_foreign(access: &Access, part: &Part) -> bool {
    access.device.zip(part.owner()).is_some_and(|(device, owner)| device != owner)
}

fn row_major(part: &Part) -> Dims {
    strides::row_major(&part.extent.axes.iter().map(|axis| axis.len).collect::<Dims>())
}
