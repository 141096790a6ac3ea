//! Buffers: arrays of plain elements, stored as a grid of row-major tiles. Most have one tile.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use isoshard_kernels::{Dims, for_each_index};
use isoshard_layout::Device;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Part, Piece};
use crate::extent::{Band, Extent, Outline, Steps};
use crate::gpu::Mirrors;
use crate::memory::{Block, Store};
use crate::order::History;
use crate::poison::Poison;
use crate::{Cause, Failure};

#[derive(Debug)]
pub(crate) struct Buffer {
    pub(crate) shape: Dims,
    /// The shape of a tile that no edge cuts short.
    pub(crate) tile: Dims,
    pub(crate) element_size: usize,
    pub(crate) size: usize,
    pub(crate) owner: Option<Device>,
    pub(crate) storage: Storage,
    pub(crate) claims: AtomicUsize,
    pub(crate) history: Mutex<History>,
    pub(crate) mirrors: Mirrors,
    /// For each tile that is a copy of another rank's, the bindings in flows that count on it.
    pub(crate) copies: Mutex<FxHashMap<usize, usize>>,
    poison: Mutex<Poison>,
    /// Whether there is any, which spares a sound buffer the lock.
    is_poisoned: AtomicBool,
}

/// Where the tiles are. They get memory when a task first needs it, so queued work holds none.
#[derive(Debug)]
pub(crate) enum Storage {
    /// One tile, of unspecified contents.
    Whole(OnceLock<Result<Block, Cause>>),
    /// Tiles, which start as zeros or else with unspecified contents.
    Tiles { blocks: Box<[Mutex<Option<Block>>]>, are_zeroed: bool },
    /// Tiles that start as zeros and share a budget, with this buffer's number in the store.
    Spilling(Arc<Store>, u64),
    /// Memory that a flow has borrowed, at this exposed address. Its tasks find it by themselves.
    Borrowed(usize),
    /// The elements of a part of a `Whole` buffer, which lie in a row from this byte on. A task that
    /// declares any of them is ordered as if it had declared all of that part.
    Alias(Box<Part>, usize),
}

impl Buffer {
    pub(crate) fn new(
        (shape, tile): (&[usize], &[usize]),
        element_size: usize,
        owner: Option<Device>,
        storage: Storage,
    ) -> Self {
        Buffer {
            shape: Dims::from_slice(shape),
            tile: tile.iter().zip(shape).map(|(&tile, &len)| tile.min(len).max(1)).collect(),
            element_size,
            // A size that saturates makes the allocation fail.
            size: shape.iter().fold(element_size, |size, &len| size.saturating_mul(len)),
            owner,
            storage,
            claims: AtomicUsize::new(0),
            history: Mutex::new(History::new(shape)),
            mirrors: Mirrors::default(),
            copies: Mutex::default(),
            poison: Mutex::default(),
            is_poisoned: AtomicBool::default(),
        }
    }

    pub(crate) fn store(&self) -> Option<(&Arc<Store>, u64)> {
        match &self.storage {
            Storage::Spilling(store, number) => Some((store, *number)),
            _ => None,
        }
    }

    /// The memory of a buffer that is [whole](Storage::Whole), which gets it now if it has none.
    pub(crate) fn start(&self) -> Result<*mut u8, Cause> {
        let Storage::Whole(block) = &self.storage else { unreachable!("the buffer is not whole") };
        block
            .get_or_init(|| Block::new(self.size))
            .as_ref()
            .map(Block::pointer)
            .map_err(Cause::clone)
    }

    /// Whether writing it for the first time takes memory that no budget limits.
    pub(crate) fn takes_memory(&self) -> bool {
        matches!(self.storage, Storage::Whole(_) | Storage::Tiles { .. })
    }

    /// The bytes of the largest tile.
    pub(crate) fn tile_size(&self) -> usize {
        self.tile.iter().fold(self.element_size, |size, &len| size.saturating_mul(len))
    }

    /// All of the tile that has this number.
    pub(crate) fn tile_extent(&self, mut tile: usize) -> Extent {
        let mut axes = SmallVec::from_elem(Steps::whole(0), self.shape.len());
        for ((axis, &len), &side) in axes.iter_mut().zip(&self.shape).zip(&self.tile).rev() {
            let (count, steps): (_, &mut Steps) = (len.div_ceil(side), axis);
            steps.start = tile % count * side;
            (steps.len, tile) = (side.min(len - steps.start), tile / count);
        }
        Extent { axes, band: Band::ALL }
    }

    /// Whether `outline`, which is not empty, lies in one tile.
    pub(crate) fn is_in_one_tile(&self, outline: Outline) -> bool {
        let fits = |(axis, tile): (&Steps, &usize)| axis.start / tile == (axis.end() - 1) / tile;
        self.tile == self.shape || outline.axes.iter().zip(&self.tile).all(fits)
    }

    /// The piece of `outline` that starts at its corner.
    pub(crate) fn first_piece(&self, outline: Outline) -> Piece {
        self.piece(outline, |axis| outline.axes[axis].start / self.tile[axis])
    }

    /// Calls `visit` with the pieces of `outline` that have elements, until it fails.
    pub(crate) fn for_each_piece<E>(
        &self,
        outline: Outline,
        mut visit: impl FnMut(Piece) -> Result<(), E>,
    ) -> Result<(), E> {
        if outline.len() == 0 {
            return Ok(());
        }
        // A step longer than a tile skips tiles, and meets a new one at each position.
        let axes = || outline.axes.iter().zip(&self.tile);
        let count = |(axis, &tile): (&Steps, &usize)| {
            ((axis.end() - 1) / tile + 1 - axis.start / tile).min(axis.len)
        };
        let mut result = Ok(());
        for_each_index(&axes().map(count).collect::<Dims>(), |index| {
            let piece = self.piece(outline, |axis| {
                let (Steps { start, step, .. }, tile) = (outline.axes[axis], self.tile[axis]);
                (start + index[axis] * step.max(tile)) / tile
            });
            let has_elements = match &piece.positions[..] {
                [.., rows, columns] => piece.band.meets(rows.len(), columns.len()),
                _ => true,
            };
            if result.is_ok() && has_elements {
                result = visit(piece);
            }
        });
        result
    }

    /// The piece of `outline` in the tile that has the given place along each axis.
    fn piece(&self, outline: Outline, place: impl Fn(usize) -> usize) -> Piece {
        let mut strides = Dims::from_elem(0, self.shape.len());
        let mut positions = SmallVec::<[_; 3]>::from_elem(0..0, self.shape.len());
        let (mut tile, mut tiles, mut offset, mut elements) = (0, 1_usize, 0, 1_usize);
        for (axis, steps) in outline.axes.iter().enumerate().rev() {
            let (len, side, place) = (self.shape[axis], self.tile[axis], place(axis));
            let range = place * side..len.min((place + 1) * side);
            positions[axis] = steps.positions_in(range.clone());
            offset += (steps.narrow(&positions[axis]).start - range.start) * elements;
            strides[axis] = steps.step * elements;
            tile += place * tiles;
            (elements, tiles) = (elements * range.len(), tiles * len.div_ceil(side));
        }
        let band = outline.band.within(&positions);
        Piece { tile, tile_size: elements * self.element_size, offset, strides, positions, band }
    }

    /// Has the tasks after the one numbered `sequence` inherit `failure`.
    pub(crate) fn poison(&self, sequence: u64, failure: &Failure) {
        self.poison.lock().add(sequence, failure);
        self.is_poisoned.store(true, Ordering::Release);
    }

    /// Whether every task so far that writes it has finished, and none has failed.
    pub(crate) fn is_settled(&self) -> bool {
        !self.history.lock().has_writers() && !self.is_poisoned.load(Ordering::Acquire)
    }

    /// The failure that the task numbered `sequence` inherits from this buffer.
    pub(crate) fn poison_before(&self, sequence: u64) -> Option<Failure> {
        let poison = self.is_poisoned.load(Ordering::Acquire).then(|| self.poison.lock())?;
        poison.before(sequence).cloned()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((store, number)) = self.store() {
            store.forget(number);
        }
    }
}
