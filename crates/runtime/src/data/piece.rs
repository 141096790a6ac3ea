//! The elements that a part has in one tile: finding their memory, and copying them.

use std::ops::Range;

use isoshard_kernels::{Dims, for_each_index};
use smallvec::SmallVec;

use super::{Buffer, Mode, Storage};
use crate::Cause;
use crate::extent::Band;
use crate::memory::{Block, Use};

/// The elements that a part has in one tile.
#[derive(Debug)]
pub(crate) struct Piece {
    /// The tile's number and bytes.
    pub(crate) tile: usize,
    pub(crate) tile_size: usize,
    /// Where they are in the tile, in elements.
    pub(crate) offset: usize,
    pub(crate) strides: Dims,
    /// Where they are in the part.
    pub(crate) positions: SmallVec<[Range<usize>; 3]>,
    /// Counted from the piece's corner.
    pub(crate) band: Band,
}

impl Piece {
    /// The number of elements, were there no band.
    pub(crate) fn len(&self) -> usize {
        self.positions.iter().map(Range::len).product()
    }

    /// The number of the tile's elements from the first of these to the last.
    pub(crate) fn span(&self) -> usize {
        1 + self.positions.iter().zip(&self.strides).map(|(r, s)| (r.len() - 1) * s).sum::<usize>()
    }

    /// Whether no other elements lie between these.
    pub(crate) fn is_dense(&self) -> bool {
        self.band == Band::ALL && self.span() == self.len()
    }
}

/// What a task that has `piece` in `mode` does with its tile, which is under a budget.
pub(crate) fn use_of(buffer: &Buffer, piece: &Piece, mode: Mode) -> Use {
    let (_, number) = buffer.store().expect("the buffer is under a budget");
    let reads = !replaces_tile(buffer, piece, mode);
    Use { key: (number, piece.tile), size: piece.tile_size, reads, writes: mode != Mode::Read }
}

/// Whether nothing that the tile held before can show afterwards.
fn replaces_tile(buffer: &Buffer, piece: &Piece, mode: Mode) -> bool {
    mode == Mode::Overwrite
        && piece.band == Band::ALL
        && piece.len() * buffer.element_size == piece.tile_size
}

/// Calls `body` with the address of the corner of `piece`. Under a budget, the caller must have been
/// admitted for its tile.
pub(crate) fn visit_piece(
    buffer: &Buffer,
    piece: &Piece,
    mode: Mode,
    body: impl FnOnce(*mut u8),
) -> Result<(), Cause> {
    let (start, len) = (piece.offset * buffer.element_size, piece.span() * buffer.element_size);
    match buffer.store() {
        Some((store, number)) => {
            let (key, reads) =
                ((number, piece.tile), !(mode == Mode::Overwrite && piece.is_dense()));
            let tile = Use { key, size: piece.tile_size, reads, writes: mode != Mode::Read };
            store.visit(tile, (start, len), body)
        }
        None => resident(buffer, piece, mode).map(|tile| body(tile.wrapping_add(start))),
    }
}

/// The start of a tile that is under no budget.
pub(crate) fn resident(buffer: &Buffer, piece: &Piece, mode: Mode) -> Result<*mut u8, Cause> {
    match &buffer.storage {
        Storage::Whole(_) => buffer.start(),
        Storage::Tiles { blocks, are_zeroed } => match &mut *blocks[piece.tile].lock() {
            Some(block) => Ok(block.pointer()),
            vacant => {
                let new = if *are_zeroed && !replaces_tile(buffer, piece, mode) {
                    Block::zeroed
                } else {
                    Block::new
                };
                Ok(vacant.insert(new(piece.tile_size)?).pointer())
            }
        },
        Storage::Alias(original, start) => {
            resident(&original.buffer, piece, mode).map(|first| first.wrapping_add(*start))
        }
        Storage::Spilling(..) | Storage::Borrowed(_) => unreachable!("the pool does not hold it"),
    }
}

/// Copies exactly the elements of `piece`, since other tasks may be writing those between them, and
/// returns their bytes. Each side is the address of the corner, and strides.
///
/// # Safety
/// Both sides must have those elements, of `size` bytes each, and lie apart.
pub(crate) unsafe fn copy_piece(
    piece: &Piece,
    size: usize,
    from: (*mut u8, &[usize]),
    to: (*mut u8, &[usize]),
) -> usize {
    let mut rows: Dims = piece.positions.iter().map(ExactSizeIterator::len).collect();
    let (len, mut copied) = (rows.pop().unwrap_or(1), 0);
    let [from_step, to_step] =
        [from, to].map(|(_, strides)| strides.last().map_or(1, |step| *step));
    for_each_index(&rows, |index| {
        let columns = index.last().map_or(0..len, |&row| piece.band.columns(row, len));
        let [from, to] = [(from, from_step), (to, to_step)].map(|((first, strides), step)| {
            let row: usize = index.iter().zip(strides).map(|(index, stride)| index * stride).sum();
            first.wrapping_add((row + columns.start * step) * size)
        });
        let (runs, run) =
            if from_step == 1 && to_step == 1 { (1, columns.len()) } else { (columns.len(), 1) };
        for n in 0..runs {
            let (from, to) =
                (from.wrapping_add(n * from_step * size), to.wrapping_add(n * to_step * size));
            // SAFETY: the caller's promise.
            unsafe { from.copy_to_nonoverlapping(to, run * size) }
        }
        copied += columns.len() * size;
    });
    copied
}
