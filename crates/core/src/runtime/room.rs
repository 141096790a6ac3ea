//! How large tiles and tasks may be under a memory budget. None of this can change a result.

use isoshard_kernels::{Dims, tree};

/// The size of a tile, and of each operand of a task, under some budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room {
    /// The side of a square tile. It is a power of two, so that tiles end where tree nodes do.
    pub(crate) side: usize,
}

impl Room {
    /// The least budget for arrays: what a task on tiles of the least side may take at once.
    pub(crate) const LEAST_BUDGET: usize = 32 << 10;

    /// Leaves room for 16 tiles of the widest elements on each of up to 8 threads; more can
    /// take turns. Tiles past the largest side
    /// would be no quicker.
    pub(crate) fn new(budget: usize, threads: usize) -> Self {
        let elements = budget / (16 * size_of::<f64>() * threads.clamp(2, 8));
        Room { side: 1 << elements.isqrt().clamp(16, 1024).ilog2() }
    }

    /// Leaves room on a GPU for the 17 parts of the longest chain, in the widest elements, and for scratch.
    /// Kernels count indices in 31 bits.
    pub(crate) fn on_gpu(budget: usize) -> Self {
        Room { side: 1 << (budget / (32 * size_of::<f64>())).isqrt().clamp(16, 1 << 15).ilog2() }
    }

    pub(crate) fn elements(self) -> usize {
        self.side * self.side
    }

    /// The tile for a buffer of the given shape: what is left after halving the longest side enough.
    pub(crate) fn tile(self, shape: &[usize]) -> Dims {
        let mut tile = Dims::from(shape);
        while tile.iter().fold(1, |len, &side| side.saturating_mul(len)) > self.elements() {
            let longest = tile.iter_mut().rev().max_by_key(|side| **side).expect("it has elements");
            *longest = tree::left_len(*longest, 1);
        }
        tile
    }
}
