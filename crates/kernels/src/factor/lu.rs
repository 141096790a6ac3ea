//! LU with partial pivoting of one panel, by halves, and the row swaps that go with it.
//!
//! The halving goes down to single columns. The narrow steps run along columns, so they work on a
//! column-major copy.

use std::ptr;

use super::{Diagonal, Order, Triangle, eliminate, half, sides, solve, target};
use crate::scratch::with_scratch;
use crate::simd::{Kernel, MAX_LANES, Simd};
use crate::{Float, Isa, ViewMut, copy};

/// A panel is copied once it has no more than this many bytes, which stay in the cache...
const COPY_BYTES: usize = 512 << 10;
/// ...or columns, however tall it is.
const COPY_COLUMNS: usize = 16;

/// Overwrites a matrix with `l`, whose unit diagonal is not stored, and `u`, where `l u` is `a`
/// after [`swap_rows`] with the `pivots` that this writes.
///
/// A pivot has the largest magnitude in its column, as `argmax` has it: a NaN wins, and ties go to
/// the lowest row. A pivot of zero leaves its column unscaled.
///
/// # Panics
/// If `pivots` is not as long as the shorter side of `a`.
pub fn lu<T: Float>(isa: Isa, mut a: ViewMut<T>, pivots: &mut [u64]) {
    let (rows, columns) = sides(a.shape());
    assert_eq!(pivots.len(), rows.min(columns), "there is one pivot for each step");
    if pivots.is_empty() {
        return;
    }
    let is_small = rows * columns * size_of::<T>() <= COPY_BYTES || columns <= COPY_COLUMNS;
    if a.strides()[0] != 1 && is_small {
        return on_a_copy(isa, a, pivots);
    }
    if columns == 1 {
        // SAFETY: the view is exclusive, and its rows are adjacent, or it would have been copied.
        let column = unsafe { std::slice::from_raw_parts_mut(a.pointer(), rows) };
        return T::dispatch_widest(isa, Column { column, pivot: &mut pivots[0] });
    }
    let middle = half(columns).min(rows);
    let (mut left, mut right) = a.split_at(1, middle);
    let (early, late) = pivots.split_at_mut(middle);
    lu(isa, left.reborrow(), early);
    swap_rows(isa, early, right.reborrow());

    let ((first, l), (mut u, mut rest)) = (left.split_at(0, middle), right.split_at(0, middle));
    solve(isa, &first.as_view(), Triangle::Lower, Diagonal::Unit, u.reborrow());
    eliminate(isa, &l.as_view(), &u.as_view(), Order::Ascending, None, rest.reborrow());
    lu(isa, rest, late);
    swap_rows(isa, late, l);
    late.iter_mut().for_each(|pivot| *pivot += middle as u64);
}

fn on_a_copy<T: Float>(isa: Isa, mut a: ViewMut<T>, pivots: &mut [u64]) {
    let (rows, columns) = sides(a.shape());
    // An odd number of cache lines keeps the columns off each other's cache sets.
    let line = 64 / size_of::<T>();
    let stride = (rows.div_ceil(line) | 1) * line;
    with_scratch(stride * columns, |scratch: *mut T| {
        // SAFETY: the scratch memory is this long, initialised, and ours until the call returns.
        let values = unsafe { std::slice::from_raw_parts_mut(scratch, stride * columns) };
        let mut panel = ViewMut::new(values, &[columns, stride]).narrow(1, 0..rows).transposed();
        copy(isa, &a.as_view(), panel.reborrow());
        lu(isa, panel.reborrow(), pivots);
        copy(isa, &panel.as_view(), a.reborrow());
    });
}

/// One step: finding the pivot of a column, moving it to the top, and dividing the rest by it.
struct Column<'a, T> {
    column: &'a mut [T],
    pivot: &'a mut u64,
}

impl<T: Float> Kernel<T> for Column<'_, T> {
    fn run<S: Simd<T>>(self, simd: S) {
        let Column { column, pivot } = self;
        simd.enter(
            #[inline(always)]
            || {
                let row = largest(column);
                *pivot = row as u64;
                column.swap(0, row);
                let divisor = column[0];
                if divisor != T::ZERO {
                    column[1..].iter_mut().for_each(|value| *value = *value / divisor);
                }
            },
        );
    }
}

/// The index of the first NaN, or else of the first of the largest magnitudes.
#[inline(always)]
fn largest<T: Float>(values: &[T]) -> usize {
    // Without a branch, the test of a chunk becomes vector code. Few chunks hold a new record.
    let (mut best, mut size) = (0, T::ZERO);
    for (index, chunk) in values.chunks(2 * MAX_LANES).enumerate() {
        let is_beaten = |size: T, value: T| (value.abs() > size) | value.is_nan();
        if let Ok(whole) = <&[T; 2 * MAX_LANES]>::try_from(chunk)
            && !whole.iter().fold(false, |any, &value| any | is_beaten(size, value))
        {
            continue;
        }
        for (row, &value) in (index * 2 * MAX_LANES..).zip(chunk) {
            if value.is_nan() {
                return row;
            } else if value.abs() > size {
                (best, size) = (row, value.abs());
            }
        }
    }
    best
}

/// Swaps row `k` with row `pivots[k]`, in ascending `k`.
///
/// # Panics
/// If `a` lacks one of these rows.
pub fn swap_rows<T: Float>(isa: Isa, pivots: &[u64], mut a: ViewMut<T>) {
    let (rows, columns) = sides(a.shape());
    let is_inside = pivots.len() <= rows && pivots.iter().all(|&pivot| pivot < rows as u64);
    assert!(is_inside, "a pivot is out of bounds");
    let a = target(&mut a);
    let swaps = || pivots.iter().map(|&pivot| pivot as usize).enumerate().filter(|(k, p)| k != p);
    let at = |row, column| a.at(row, column).cast_mut();
    if columns == 0 {
        return;
    }
    if a.across == 1 {
        isa.enter(
            #[inline(always)]
            || {
                for (one, other) in swaps() {
                    // SAFETY: these are two different rows of an exclusive view.
                    unsafe { ptr::swap_nonoverlapping(at(one, 0), at(other, 0), columns) }
                }
            },
        );
    } else {
        for column in 0..columns {
            for (one, other) in swaps() {
                // SAFETY: these are elements of an exclusive view.
                unsafe { ptr::swap(at(one, column), at(other, column)) }
            }
        }
    }
}
