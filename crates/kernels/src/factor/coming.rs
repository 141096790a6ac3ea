//! Prefetching a block of a matrix a cache line at a time, between stretches of arithmetic.
//!
//! A tile's rows are too short, and too far apart, for the processor to see them coming.

use crate::Float;
use crate::simd::Simd;
use crate::strided::Strided;

const LINE: usize = 64;

/// The cache lines of a block that have not been asked for yet.
#[derive(Clone, Copy)]
pub(super) struct Coming<T> {
    /// The next address, and the end of its run of adjacent elements.
    next: *const T,
    end: *const T,
    /// How many runs follow, how long they are, and how far apart.
    runs: usize,
    len: usize,
    stride: usize,
}

impl<T: Float> Coming<T> {
    pub(super) const NOTHING: Self =
        Coming { next: std::ptr::null(), end: std::ptr::null(), runs: 0, len: 0, stride: 0 };

    /// The first `rows` and `columns` of `matrix`, which need not exist.
    pub(super) fn new(matrix: Strided<T>, rows: usize, columns: usize) -> Self {
        let (runs, len, stride) = match matrix {
            _ if rows == 0 => return Self::NOTHING,
            Strided { across: 1, down, .. } => (rows, columns, down),
            Strided { down: 1, across, .. } => (columns, rows, across),
            _ => return Self::NOTHING,
        };
        let end = matrix.first.wrapping_add(len).wrapping_sub(stride);
        Coming { next: end, end, runs, len, stride }
    }

    /// Asks for one more line, and tells whether there was one.
    #[inline(always)]
    pub(super) fn step(&mut self, simd: impl Simd<T>) -> bool {
        if self.next >= self.end {
            if self.runs == 0 {
                return false;
            }
            self.runs -= 1;
            self.end = self.end.wrapping_add(self.stride);
            self.next = self.end.wrapping_sub(self.len).map_addr(|address| address / LINE * LINE);
        }
        simd.prefetch(self.next);
        self.next = self.next.wrapping_byte_add(LINE);
        true
    }
}
