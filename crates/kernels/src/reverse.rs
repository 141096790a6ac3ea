//! Copying with some axes backwards, which no view can express.

use bytemuck::Pod;

use crate::{Dims, View, ViewMut, for_each_index};

/// Copies `from` into `to`, with the order of the indices along `axes` reversed.
///
/// # Panics
/// If the shapes differ.
pub fn reverse<T: Pod>(from: &View<T>, axes: &[usize], mut to: ViewMut<T>) {
    assert_eq!(from.shape(), to.shape(), "reverse: the shapes differ");
    let (shape, target) = (from.shape(), to.pointer());
    let mut rows = Dims::from(shape);
    let along = (0..shape.len()).rfind(|&axis| shape[axis] != 1);
    let (len, from_stride, to_stride) = along.map_or((1, 0, 0), |axis| {
        (std::mem::replace(&mut rows[axis], 1), from.strides()[axis], to.strides()[axis])
    });
    let is_backwards = along.is_some_and(|axis| axes.contains(&axis));
    for_each_index(&rows, |index| {
        let (mut source, mut target) = (from.pointer(), target);
        for (axis, &at) in index.iter().enumerate() {
            let mirrored = if axes.contains(&axis) { rows[axis] - 1 - at } else { at };
            source = source.wrapping_add(mirrored * from.strides()[axis]);
            target = target.wrapping_add(at * to.strides()[axis]);
        }
        // SAFETY: both rows have `len` elements in their views, and `to` is exclusive.
        let copy = |from: usize, to: usize| unsafe { *target.add(to) = *source.add(from) };
        // Strides that are constants let the loops be vectorised.
        match (is_backwards, from_stride, to_stride) {
            (true, 1, 1) => (0..len).for_each(|at| copy(len - 1 - at, at)),
            (false, 1, 1) => (0..len).for_each(|at| copy(at, at)),
            (true, ..) => {
                (0..len).for_each(|at| copy((len - 1 - at) * from_stride, at * to_stride))
            }
            (false, ..) => (0..len).for_each(|at| copy(at * from_stride, at * to_stride)),
        }
    });
}
