//! Moving a block of elements between its place in memory and a register.

use std::slice;

use bytemuck::Pod;

use super::operand::{Raw, by_size};
use super::routine::CHUNK;
use crate::copy::copy_row;
use crate::loops::Axis;
use crate::strided::Strided;
use crate::{Isa, copy};

/// The numbers of rows and columns.
pub(super) type Extent = [usize; 2];

/// Copies a block of elements of `size` bytes. Strides count bytes.
///
/// # Safety
/// The block must be readable at `from`, writable at `to`, and not empty. The two may not overlap.
pub(super) unsafe fn transfer(
    isa: Isa,
    size: usize,
    from: Strided<u8>,
    to: Strided<u8>,
    extent: Extent,
) {
    // SAFETY: the caller's promise.
    by_size!(size, T => unsafe { transfer_as::<T>(isa, from, to, extent) })
}

/// [`transfer`], for one size.
///
/// # Safety
/// The same.
unsafe fn transfer_as<T: Pod>(isa: Isa, from: Strided<u8>, to: Strided<u8>, extent: Extent) {
    let ([rows, columns], size) = (extent, size_of::<T>());
    let [from_strides, to_strides] = [from, to].map(|side| [side.down / size, side.across / size]);
    if from.down == size && from.across > size && rows >= 4 {
        let raw = |first, strides| Raw { first, size, shape: &extent, strides };
        let (from, to) = (raw(from.first, &from_strides), raw(to.first, &to_strides));
        // SAFETY: the caller's promise.
        return unsafe { copy::<T>(isa, &from.view(), to.view_mut()) };
    }
    let along = Axis { len: columns, strides: [to_strides[1], from_strides[1]] };
    isa.enter(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the caller's promise.
                unsafe {
                    copy_row::<T>(from.at(row, 0).cast(), to.at(row, 0).cast_mut().cast(), along)
                };
            }
        },
    );
}

/// Fills a chunk with one element.
///
/// # Safety
/// The element must be readable, and the chunk writable.
#[inline]
pub(super) unsafe fn splat(isa: Isa, size: usize, from: *const u8, to: *mut u8) {
    by_size!(size, T => isa.enter_widest(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe { to.cast::<[T; CHUNK]>().write([*from.cast::<T>(); CHUNK]) },
    ));
}

/// Fills each row of a dense block at `to` with the first element of that row of `from`.
///
/// # Safety
/// Those elements must be readable, and the block writable together with one more chunk.
pub(super) unsafe fn repeat(isa: Isa, size: usize, from: Strided<u8>, to: *mut u8, extent: Extent) {
    let [rows, columns] = extent;
    by_size!(size, T => isa.enter_widest(
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the caller's promise. What spills over a row's end is written again.
                unsafe {
                    let chunk = [*from.at(row, 0).cast::<T>(); CHUNK];
                    let to = to.cast::<T>().add(row * columns).cast::<[T; CHUNK]>();
                    (0..columns.div_ceil(CHUNK)).for_each(|index| to.add(index).write(chunk));
                }
            }
        },
    ));
}

/// Fills a dense block at `to` with the addresses of the elements of `from`, which stand for indices.
///
/// # Safety
/// The block must be writable.
pub(super) unsafe fn count(isa: Isa, from: Strided<u8>, to: *mut u8, [rows, columns]: Extent) {
    // SAFETY: the caller's promise.
    let block = unsafe { slice::from_raw_parts_mut(to.cast::<u64>(), rows * columns) };
    isa.enter_widest(
        #[inline(always)]
        move || {
            for (row, indices) in block.chunks_exact_mut(columns).enumerate() {
                let mut next = from.at(row, 0).addr() as u64;
                for index in indices {
                    *index = next;
                    next = next.wrapping_add(from.across as u64);
                }
            }
        },
    );
}
