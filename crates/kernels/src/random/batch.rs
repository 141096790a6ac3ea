//! From the global indices of a strided view to its random values, a batch at a time.
//!
//! A value costs far more than its move, so rows of any length are queued into one contiguous
//! batch. Each stage is then a plain loop over an array, which the compiler vectorises.

use bytemuck::Pod;

use super::Counters;
use super::threefry::threefry_in_place;
use crate::loops::{Axis, Loops};
use crate::{Dims, Isa, ViewMut};

/// The most elements in a batch.
pub(super) const CAPACITY: usize = 256;
/// Stages run on a multiple of this many elements, so that none falls to scalar code.
const GRAIN: usize = 32;

/// Gives each element of `out` the value that `from_block` makes of its block, after `transform`
/// has been over it. To be compiled for `isa`, that must be an `#[inline(always)]` closure.
pub(super) fn generate<T: Pod>(
    isa: Isa,
    counters: &Counters,
    mut out: ViewMut<T>,
    from_block: impl Fn([u32; 2]) -> T,
    transform: impl Fn(&mut [T]),
) {
    assert_eq!(counters.strides.len(), out.shape().len(), "each axis needs a counter stride");
    let narrow = |&stride| usize::try_from(stride).expect("a stride of a shape fits a `usize`");
    let index_strides: Dims = counters.strides.iter().map(narrow).collect();
    let Some(loops) = Loops::new(out.shape(), [out.strides(), &index_strides]) else { return };
    let out = out.pointer();

    let mut values = [T::zeroed(); CAPACITY];
    let mut flush = |batch: &mut Batch| {
        isa.enter(
            #[inline(always)]
            || {
                let len = batch.len.next_multiple_of(GRAIN);
                let (a, b) = (&mut batch.high[..len], &mut batch.low[..len]);
                threefry_in_place(counters.key, a, b, |word| word);
                for (value, (&a, &b)) in values.iter_mut().zip(a.iter().zip(b.iter())) {
                    *value = from_block([a, b]);
                }
                transform(&mut values[..len]);
                // SAFETY: the batch holds pieces of rows of the view, which is exclusive.
                unsafe { batch.deliver(&values, out) };
            },
        );
    };
    let mut batch = Batch { high: [0; _], low: [0; _], len: 0, pieces: Vec::new() };
    loops.for_each_row(
        isa,
        #[inline(always)]
        |start, row| {
            let mut done = 0;
            while done < row.len {
                let len = (row.len - done).min(CAPACITY - batch.len);
                let [offset, index] = row.advance(start, done);
                batch.queue(offset, counters.first.wrapping_add(index as u64), Axis { len, ..row });
                done += len;
                if batch.len == CAPACITY {
                    flush(&mut batch);
                }
            }
        },
    );
    flush(&mut batch);
}

/// Elements that wait for their values.
struct Batch {
    /// The upper halves of their global indices.
    high: [u32; CAPACITY],
    /// The lower halves.
    low: [u32; CAPACITY],
    len: usize,
    /// Where they go, in order.
    pieces: Vec<Piece>,
}

/// Part of a row of the output.
struct Piece {
    offset: usize,
    len: usize,
    stride: usize,
}

impl Batch {
    /// Adds a row, given its offset in the output, its first global index, and the strides of both.
    #[inline(always)]
    fn queue(&mut self, offset: usize, mut index: u64, row: Axis<[usize; 2]>) {
        let Axis { len, strides: [stride, index_stride] } = row;
        for (high, low) in self.high[self.len..][..len].iter_mut().zip(&mut self.low[self.len..]) {
            (*high, *low) = ((index >> 32) as u32, index as u32);
            index = index.wrapping_add(index_stride as u64);
        }
        self.len += len;
        self.pieces.push(Piece { offset, len, stride });
    }

    /// Writes the elements' `values` and empties the batch.
    ///
    /// # Safety
    /// Each piece must be writable at its offset from `out`.
    #[inline(always)]
    unsafe fn deliver<T: Copy>(&mut self, mut values: &[T], out: *mut T) {
        for Piece { offset, len, stride } in self.pieces.drain(..) {
            for (index, &value) in values[..len].iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe { *out.add(offset + index * stride) = value };
            }
            values = &values[len..];
        }
        self.len = 0;
    }
}
