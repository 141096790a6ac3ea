//! Copying the rows of a table that indices name.

use bytemuck::Pod;

use crate::copy::copy_row;
use crate::loops::{Axis, Loops};
use crate::{Isa, View, ViewMut};

/// Sets each element of `out` to the one of `table` that its index names.
///
/// `indices` has the shape of `out`. So has `table`, but for one more, last axis, which holds the rows
/// from `first` on. Elements whose index names another row are left as they are.
///
/// # Panics
/// If the shapes do not fit.
pub fn take<T: Pod>(
    isa: Isa,
    table: &View<T>,
    first: usize,
    indices: &View<u64>,
    mut out: ViewMut<T>,
) {
    let rank = out.shape().len();
    let (&rows, shape) = table.shape().split_last().expect("take: a table has rows");
    assert!(shape == out.shape() && shape == indices.shape(), "take: the shapes differ");
    let (strides, down) = (&table.strides()[..rank], table.strides()[rank]);
    let Some(loops) = Loops::new(shape, [out.strides(), strides, indices.strides()]) else {
        return;
    };
    let (out, table, indices) = (out.pointer(), table.pointer(), indices.pointer());
    let offset_of = move |index: u64| {
        let row = index.wrapping_sub(first as u64);
        (row < rows as u64).then(|| row as usize * down)
    };
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the run lies in all three views, `offset_of` gives only rows that the table has, and
        // `out` is exclusive.
        move |[to, from, index], Axis { len, strides: [to_step, from_step, index_step] }| unsafe {
            let (to, from, index) = (out.add(to), table.wrapping_add(from), indices.add(index));
            if index_step == 0 {
                if let Some(row) = offset_of(*index) {
                    copy_row(from.add(row), to, Axis { len, strides: [to_step, from_step] });
                }
                return;
            }
            for step in 0..len {
                if let Some(row) = offset_of(*index.add(step * index_step)) {
                    *to.add(step * to_step) = *from.add(row + step * from_step);
                }
            }
        },
    );
}
