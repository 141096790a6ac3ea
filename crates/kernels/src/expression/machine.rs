//! The interpreter: it takes a block of elements through all instructions, then the next block.
//!
//! A block is part of a row, or several short rows. It is small enough for all registers to stay in
//! the first-level cache, and large enough for the choice of routines to cost little. Leaves that
//! are dense in a block are read where they lie, and the last instruction writes to the output.
//! A value that is the same throughout a block is computed for one chunk only.

use std::ptr;

use smallvec::SmallVec;

use super::block::{self, Extent};
use super::chain::Chain;
use super::compile::{Compiled, Instruction, Leaf, Work};
use super::routine::{CHUNK, Call, Chunks};
use crate::Isa;
use crate::scratch::with_scratch;
use crate::simd::{Vectorised, prefetch_outer};
use crate::strided::Strided;

/// The bytes in a chunk of the widest elements.
const CHUNK_BYTES: usize = CHUNK * size_of::<u64>();
/// Rows of this length pay for a block of their own.
const LONG: usize = 128;
/// A plane of this many elements is likely to come from memory.
const STREAMED: usize = 1 << 15;
/// The rows in a block where a leaf lies across them, so that its cache lines are used up.
const ACROSS: usize = 16;

/// The elements of a leaf over a plane of the space. Strides count bytes, and the addresses of an
/// index are its values.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) plane: Strided<u8>,
    /// The block that the leaf's register holds.
    held: (*const u8, Extent),
}

impl Source {
    pub(super) fn new(plane: Strided<u8>) -> Self {
        Source { plane, held: (ptr::null(), [0; 2]) }
    }
}

pub(super) struct Machine<'a> {
    isa: Isa,
    program: &'a Compiled,
    /// One for each leaf. Their strides must stay as they are.
    pub(super) sources: &'a mut [Source],
    /// Where the value of each slot is.
    slots: &'a mut [Chunks],
    /// A home for each leaf and register: a spare chunk, a block, and a chunk to spill into.
    memory: *mut u8,
    /// The bytes in a home.
    home: usize,
}

impl Machine<'_> {
    /// Calls `body` with a machine for `program`.
    #[inline]
    pub(super) fn with(
        isa: Isa,
        program: &Compiled,
        sources: &mut [Source],
        body: impl FnOnce(&mut Machine),
    ) {
        let Compiled { leaves, constants, registers, .. } = program;
        let unset = Chunks { first: ptr::null(), step: 0 };
        let mut slots = SmallVec::<[Chunks; 64]>::new();
        slots.resize(leaves.len() + constants.len() + registers, unset);
        for (slot, constant) in slots[leaves.len()..].iter_mut().zip(constants) {
            slot.first = ptr::from_ref(constant).cast();
        }
        let home = program.block * program.widest + 2 * CHUNK_BYTES;
        with_scratch((leaves.len() + registers) * home / size_of::<f64>(), |memory: *mut f64| {
            let (slots, memory) = (&mut slots, memory.cast());
            body(&mut Machine { isa, program, sources, slots, memory, home });
        });
    }

    /// Evaluates a plane that is not empty.
    ///
    /// # Safety
    /// It must be readable in each source and writable at `out`. They may overlap only by coinciding.
    pub(super) unsafe fn plane(&mut self, out: Strided<u8>, extent: Extent) {
        let ([rows, columns], [height, width]) = (extent, self.block_extent(out, extent));
        // Made here once: to copy an extent that has only just been stored, the processor would wait
        // for all of the last block's stores.
        let [heights, widths] =
            [(rows, height), (columns, width)].map(|(all, len)| [len, all % len]);
        let extents =
            std::hint::black_box(heights.map(|height| widths.map(|width| [height, width])));
        // A lone instruction never stops reading, so the processor's own prefetching does better.
        let is_long =
            height == 1 && rows * columns >= STREAMED && self.program.instructions.len() > 1;
        let mut row = 0;
        while row < rows {
            let (extents, mut column) = (&extents[usize::from(rows - row < height)], 0);
            while column < columns {
                let extent = &extents[usize::from(columns - column < width)];
                // SAFETY: the block lies within the plane.
                unsafe { self.block(out.from(row, column), (row, column), *extent, is_long) };
                column += width;
            }
            row += height;
        }
    }

    /// Asks for one `instruction`'s share of the `len` elements that follow a block of that many, in each
    /// array that is dense. The processor's own prefetching rests while the instructions work on registers, and
    /// asking for all at once would hold it up until most had come.
    #[inline]
    fn look_ahead(
        &self,
        out: Strided<u8>,
        (row, column): (usize, usize),
        len: usize,
        instruction: usize,
    ) {
        let share = self.program.share;
        let (start, count) =
            (len + instruction * share, share.min(len.saturating_sub(instruction * share)));
        let leaves = self.sources.iter().zip(&self.program.leaves);
        let arrays = leaves.map(|(source, leaf)| (source.plane.from(row, column), leaf.size()));
        for (block, size) in arrays.chain([(out, self.program.dtype.size())]) {
            if block.across == size && (block.down != 0 || row == 0) {
                prefetch_outer(block.at(0, start), count * size);
            }
        }
    }

    /// The extent of the blocks that a plane is cut into.
    fn block_extent(&self, out: Strided<u8>, [rows, columns]: Extent) -> Extent {
        let block = self.program.block;
        if rows == 1 {
            return [1, block];
        }
        let leaves = self.sources.iter().zip(&self.program.leaves);
        let mut planes = leaves.map(|(source, leaf)| (source.plane, leaf.size()));
        if planes.clone().any(|(plane, size)| plane.across > size && plane.down == size) {
            let width = columns.min(block / ACROSS.min(rows).next_power_of_two());
            return [block / width, width];
        }
        // Several long rows share a block only if that takes no more copies.
        let height = block / columns;
        let together = columns < LONG
            || is_even(out, self.program.dtype.size(), [rows, columns])
                && planes
                    .all(|(plane, size)| plane.down == 0 || is_even(plane, size, [rows, columns]));
        if height < 2 || !together {
            return [1, block];
        }
        let for_whole_chunks = CHUNK >> columns.trailing_zeros().min(CHUNK.ilog2());
        [
            if height > for_whole_chunks { height - height % for_whole_chunks } else { height },
            columns,
        ]
    }

    /// # Safety
    /// As for [`Machine::plane`], and the block may have no more elements than the program allows.
    #[inline]
    unsafe fn block(
        &mut self,
        out: Strided<u8>,
        corner: (usize, usize),
        extent: Extent,
        is_long: bool,
    ) {
        let Machine { isa, program, .. } = *self;
        let (size, len) = (program.dtype.size(), extent[0] * extent[1]);
        let (whole, rest) = (len / CHUNK, len % CHUNK);
        let last = program.leaves.len() + program.registers - 1;
        // SAFETY: memory outside the homes is touched only in the block's whole chunks and its rest.
        unsafe {
            for leaf in 0..self.sources.len() {
                self.slots[leaf] = self.load(leaf, corner, extent);
            }
            let direct = is_even(out, size, extent);
            let results = if direct { out.first.cast_mut() } else { self.register(last) };
            if whole > 0 {
                self.run(results, whole, |machine, instruction| {
                    if is_long {
                        machine.look_ahead(out, corner, len, instruction);
                    }
                });
            }
            if rest > 0 {
                for (index, leaf) in program.leaves.iter().enumerate() {
                    let (Chunks { first, step }, spare) = (self.slots[index], self.spare(index));
                    if step != 0 {
                        spare.copy_from_nonoverlapping(first.add(whole * step), rest * leaf.size());
                        self.slots[index].first = spare;
                    }
                }
                self.run(self.spare(last), 1, |_, _| ());
                let end = results.add(whole * CHUNK * size);
                end.copy_from_nonoverlapping(self.spare(last), rest * size);
            }
            if !direct {
                block::transfer(isa, size, dense(results, size, extent), out, extent);
            }
        }
    }

    /// Finds a block of a leaf, or puts it in the leaf's home.
    ///
    /// # Safety
    /// As for [`Machine::block`].
    #[inline]
    unsafe fn load(
        &mut self,
        index: usize,
        (row, column): (usize, usize),
        extent: Extent,
    ) -> Chunks {
        let (isa, leaf) = (self.isa, self.program.leaves[index]);
        let (register, spare) = (self.register(index), self.spare(index));
        let (source, size) = (&mut self.sources[index], leaf.size());
        let (from, is_index) = (source.plane.from(row, column), matches!(leaf, Leaf::Index { .. }));
        if !is_index && is_even(from, size, extent) {
            return Chunks { first: from.first, step: CHUNK * size };
        }
        if !is_index && is_even(from, 0, extent) {
            // SAFETY: the caller's promise, and the home has a spare chunk.
            unsafe { block::splat(isa, size, from.first, spare) };
            return Chunks { first: spare, step: 0 };
        }
        let (to, step, extent, from) = if is_even(from, 0, extent) {
            (spare, 0, [1, CHUNK], Strided { across: 0, ..from })
        } else if source.held == (from.first, extent) {
            return Chunks { first: register, step: CHUNK * size };
        } else {
            source.held = (from.first, extent);
            (register, CHUNK * size, extent, from)
        };
        // SAFETY: the caller's promise, and the home has room for a block and a chunk.
        unsafe {
            if is_index {
                block::count(isa, from, to, extent);
            } else if from.across == 0 {
                block::repeat(isa, size, from, to, extent);
            } else {
                block::transfer(isa, size, from, dense(to, size, extent), extent);
            }
        }
        Chunks { first: to, step }
    }

    /// Runs the instructions on `count` chunks, and `before` ahead of each.
    ///
    /// # Safety
    /// That many must be readable in the slot of each leaf, and writable at `out`.
    #[inline]
    unsafe fn run(&mut self, out: *mut u8, count: usize, before: impl Fn(&Self, usize)) {
        let Compiled { instructions, constants, .. } = self.program;
        for (index, Instruction { work, operands, result, size }) in instructions.iter().enumerate()
        {
            before(self, index);
            let (isa, operands) = (self.isa, operands.as_slice());
            let (out, count, step) = if index + 1 == instructions.len() {
                (out, count, 0)
            } else if operands.iter().any(|&slot| self.slots[slot].step != 0) {
                (self.register(result - constants.len()), count, CHUNK * size)
            } else {
                (self.register(result - constants.len()), 1, 0)
            };
            self.slots[*result] = Chunks { first: out, step };
            // SAFETY: compilation checked the types, and keeps a result apart from its operands.
            unsafe {
                match work {
                    Work::Routine(routine) => {
                        let operands = [0, 1, 2].map(|at| self.slots[operands[at]]);
                        routine(isa, &Call { operands, out, count });
                    }
                    Work::Chain(links) => {
                        let chain = &Chain::new(links, operands, self.slots, out, count);
                        match size {
                            4 => f32::dispatch_widest(isa, chain),
                            _ => f64::dispatch_widest(isa, chain),
                        }
                    }
                }
            }
        }
    }

    #[inline]
    fn spare(&self, home: usize) -> *mut u8 {
        self.memory.wrapping_add(home * self.home)
    }

    #[inline]
    fn register(&self, home: usize) -> *mut u8 {
        self.spare(home).wrapping_add(CHUNK_BYTES)
    }
}

/// Whether the elements of a block, row after row, are all `step` bytes apart.
#[inline]
fn is_even(plane: Strided<u8>, step: usize, [rows, columns]: Extent) -> bool {
    (columns == 1 || plane.across == step) && (rows == 1 || plane.down == step * columns)
}

/// A block with no gaps, row after row.
#[inline]
pub(super) fn dense(first: *const u8, size: usize, [_, columns]: Extent) -> Strided<u8> {
    Strided { first, down: columns * size, across: size }
}
