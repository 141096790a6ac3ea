//! Moving elements without looking at them: copies between any two layouts, and fills.

use std::ptr;

use bytemuck::Pod;

use crate::loops::{Axis, Loops, covering};
use crate::simd::{Kernel, Simd, Vectorised};
use crate::{Float, Isa, View, ViewMut};

/// Copies `from` into `to` byte for byte, NaN payloads included.
///
/// ```
/// # use isoshard_kernels::{Isa, View, ViewMut, copy};
/// let matrix = View::new(&[1, 2, 3, 4, 5, 6], &[2, 3]);
/// let mut values = [0; 6];
/// let transposed = matrix.spread(&[Some(1), Some(0)], &[3, 2]);
/// copy(Isa::best(), &transposed, ViewMut::new(&mut values, &[3, 2]));
/// assert_eq!(values, [1, 4, 2, 5, 3, 6]);
/// ```
///
/// # Panics
/// If the shapes differ.
pub fn copy<T: Pod>(isa: Isa, from: &View<T>, mut to: ViewMut<T>) {
    assert_eq!(from.shape(), to.shape(), "copy: the shapes differ");
    let Some(loops) = Loops::new(to.shape(), [to.strides(), from.strides()]) else { return };
    let (from, to) = (from.pointer(), to.pointer());
    // Shuffles keep every bit, so any element can travel as a float of its size.
    if passes_for::<T, f32>() && transposes(&loops) {
        return f32::dispatch(isa, Transpose::new(loops, from.cast(), to.cast()));
    }
    if passes_for::<T, f64>() && transposes(&loops) {
        return f64::dispatch(isa, Transpose::new(loops, from.cast(), to.cast()));
    }
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the row lies in both views, and `to` is exclusive.
        move |[target, source], row| unsafe { copy_row(from.add(source), to.add(target), row) },
    );
}

/// Sets every element of `to` to `value`.
pub fn fill<T: Pod>(value: T, mut to: ViewMut<T>) {
    let Some(loops) = Loops::new(to.shape(), [to.strides()]) else { return };
    let to = to.pointer();
    // SAFETY: the row lies in the view, which is exclusive.
    loops.for_each_row(Isa::PORTABLE, move |[offset], Axis { len, strides: [stride] }| unsafe {
        match stride {
            1 => std::slice::from_raw_parts_mut(to.add(offset), len).fill(value),
            _ => (0..len).for_each(|index| *to.add(offset + index * stride) = value),
        }
    });
}

/// # Safety
/// The row must be readable at `from` and writable at `to`, and the two must not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_row<T: Pod>(from: *const T, to: *mut T, row: Axis<[usize; 2]>) {
    // SAFETY: the caller's promise; a `Pod` has no padding to read as bytes.
    unsafe {
        match (row.strides, row.len * size_of::<T>()) {
            // On rows this short, a call of `memcpy` costs more than the copy.
            ([1, 1], bytes @ 16..32) => copy_pieces::<16>(from.cast(), to.cast(), bytes),
            ([1, 1], bytes @ 32..=256) => copy_pieces::<32>(from.cast(), to.cast(), bytes),
            ([1, 1], _) => ptr::copy_nonoverlapping(from, to, row.len),
            ([1, 0], _) => std::slice::from_raw_parts_mut(to, row.len).fill(*from),
            ([to_stride, from_stride], _) => {
                for index in 0..row.len {
                    *to.add(index * to_stride) = *from.add(index * from_stride);
                }
            }
        }
    }
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`], and `bytes` must be at least `PIECE`.
#[inline(always)]
unsafe fn copy_pieces<const PIECE: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    for start in covering(bytes, PIECE) {
        // SAFETY: the piece ends within `bytes`.
        unsafe { ptr::copy_nonoverlapping(from.add(start), to.add(start), PIECE) }
    }
}

/// Whether memory that holds `T`s may be read and written as `F`s.
const fn passes_for<T, F>() -> bool {
    size_of::<T>() == size_of::<F>() && align_of::<T>() >= align_of::<F>()
}

/// Whether the two sides are contiguous along different axes, each of four elements or more.
#[inline]
fn transposes(loops: &Loops<[usize; 2]>) -> bool {
    let [outer @ .., Axis { len: 4.., strides: [1, (2..)] }] = loops.axes() else { return false };
    outer.iter().find(|axis| axis.strides[1] == 1).is_some_and(|axis| axis.len >= 4)
}

/// For each step of `outer`, moves a row-major matrix of at least four rows and columns into a
/// column-major one. The pointers and strides are those of two views.
struct Transpose<F> {
    outer: Loops<[usize; 2]>,
    from: *const F,
    to: *mut F,
    rows: usize,
    columns: usize,
    from_stride: usize,
    to_stride: usize,
}

impl<F> Transpose<F> {
    /// Splits loops for which [`transposes`] holds.
    #[inline]
    fn new(mut outer: Loops<[usize; 2]>, from: *const F, to: *mut F) -> Self {
        let Axis { len: rows, strides: [_, from_stride] } = outer.pop();
        let Axis { len: columns, strides: [to_stride, _] } =
            outer.take_contiguous(1).expect("the source has a contiguous axis");
        Transpose { outer, from, to, rows, columns, from_stride, to_stride }
    }
}

impl<F: Float> Kernel<F> for Transpose<F> {
    fn run<S: Simd<F>>(self, simd: S) {
        /// The side of a square that is moved while its cache lines on both sides stay close.
        const BLOCK: usize = 32;

        let Transpose { rows, columns, from_stride, to_stride, .. } = self;
        if rows < S::LANES {
            return F::dispatch(Isa::PORTABLE, self);
        }
        let matrix = {
            #[inline(always)]
            move |from: *const F, to: *mut F| {
                for top in (0..rows).step_by(BLOCK) {
                    for left in (0..columns).step_by(BLOCK) {
                        for row in (top..rows.min(top + BLOCK)).step_by(S::LANES) {
                            let row = row.min(rows - S::LANES);
                            for column in (left..columns.min(left + BLOCK)).step_by(4) {
                                let column = column.min(columns - 4);
                                // SAFETY: the tile of `LANES` rows and four columns has been
                                // moved back into the matrix wherever it would stick out.
                                unsafe {
                                    let from = from.add(row * from_stride + column);
                                    let to = to.add(column * to_stride + row);
                                    let tile = simd.load_columns(from, from_stride);
                                    for (index, &vector) in tile.iter().enumerate() {
                                        simd.store(to.add(index * to_stride), vector);
                                    }
                                }
                            }
                        }
                    }
                }
            }
        };
        simd.enter(
            #[inline(always)]
            || {
                self.outer.for_each(
                    #[inline(always)]
                    |&[to, from]| matrix(self.from.wrapping_add(from), self.to.wrapping_add(to)),
                )
            },
        );
    }
}

/// The elements in row-major order.
pub(crate) fn flattened<T: Pod>(isa: Isa, view: &View<T>) -> Vec<T> {
    let mut values = vec![T::zeroed(); view.shape().iter().product()];
    copy(isa, view, ViewMut::new(&mut values, view.shape()));
    values
}
