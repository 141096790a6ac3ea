//! Copies that leave only the one NaN, since processors disagree on the sign and payload of others.

use crate::loops::{Axis, Loops};
use crate::{Float, Isa, View, ViewMut};

/// Copies `x`, with every NaN as [`Float::NAN`].
///
/// # Panics
/// If the shapes differ.
pub fn canonical<T: Float>(isa: Isa, x: &View<T>, mut out: ViewMut<T>) {
    assert_eq!(x.shape(), out.shape(), "the shapes differ");
    let Some(loops) = Loops::new(out.shape(), [out.strides(), x.strides()]) else { return };
    let (out, x) = (out.pointer(), x.pointer());
    loops.for_each_row(
        isa,
        #[inline(always)]
        move |[target, source], Axis { len, strides }| {
            // SAFETY: the row lies in both views, and `out` is exclusive.
            let step =
                |to, from| unsafe { *out.add(target + to) = (*x.add(source + from)).canonical() };
            match strides {
                [1, 1] => (0..len).for_each(|at| step(at, at)),
                [to, from] => (0..len).for_each(|at| step(at * to, at * from)),
            }
        },
    );
}
