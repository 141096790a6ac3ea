//! Reductions along one axis by the [`tree`](crate::tree), whole or from finished nodes.
//!
//! There are two ways through memory. If the reduced axis is contiguous, [`rows`] transposes small
//! tiles so that neighbours meet in one lane. Otherwise [`columns`] gives each result its own lane.

mod columns;
mod combine;
mod merge;
mod rows;

pub use merge::merge;

use self::columns::Columns;
use self::combine::{Combine, Max, Min, Prod, Sum};
use self::rows::Rows;
use crate::loops::{Axis, Loops};
use crate::simd::{Kernel, SCALAR, Simd};
use crate::{Float, Isa, View, ViewMut, fill};

/// How the terms of a reduction are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    /// Addition, with [`Float::root`] at the end.
    Sum,
    /// Multiplication.
    Prod,
    /// [`Float::maximum`].
    Max,
    /// [`Float::minimum`].
    Min,
}

impl ReduceOp {
    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            ReduceOp::Sum => "sum",
            ReduceOp::Prod => "prod",
            ReduceOp::Max => "max",
            ReduceOp::Min => "min",
        }
    }

    /// Panics unless reducing no terms has a value, or no result is wanted.
    pub(crate) fn check_empty(self, results: &[usize]) {
        let has_value = matches!(self, ReduceOp::Sum | ReduceOp::Prod);
        assert!(has_value || results.contains(&0), "an empty {} has no value", self.name());
    }

    /// Writes the result of reducing no terms.
    fn fill_empty<T: Float>(self, out: ViewMut<T>) {
        self.check_empty(out.shape());
        fill(if self == ReduceOp::Prod { T::ONE } else { T::ZERO }, out);
    }
}

/// Reduces the last axis of `x`. Any NaN in the result is [`Float::NAN`].
///
/// ```
/// # use isoshard_kernels::{Isa, ReduceOp, View, ViewMut, reduce};
/// let x = View::new(&[1e8, -1e8, 1.0, 1e8, 1.0, -1e8], &[2, 3]);
/// let mut sums = [0.0_f32; 2];
/// reduce(Isa::best(), ReduceOp::Sum, &x, ViewMut::new(&mut sums, &[2]));
/// assert_eq!(sums, [1.0, 0.0]);
/// ```
///
/// # Panics
/// If the other axes are not those of `out`, or for a maximum or minimum of no terms.
pub fn reduce<T: Float>(isa: Isa, op: ReduceOp, x: &View<T>, mut out: ViewMut<T>) {
    let (&len, kept) = x.shape().split_last().expect("reduce: there is no axis to reduce");
    assert_eq!(kept, out.shape(), "reduce: the shapes differ");
    if len == 0 {
        return op.fill_empty(out);
    }
    let Some(mut outer) = Loops::new(kept, [x.strides(), out.strides()]) else { return };
    let inner = outer.pop();
    let stride = x.strides()[kept.len()];
    let reduction = Reduction { x: x.pointer(), out: out.pointer(), outer, inner, len, stride };
    match op {
        ReduceOp::Sum => T::dispatch(isa, (Sum, reduction)),
        ReduceOp::Prod => T::dispatch(isa, (Prod, reduction)),
        ReduceOp::Max => T::dispatch(isa, (Max, reduction)),
        ReduceOp::Min => T::dispatch(isa, (Min, reduction)),
    }
}

/// The memory of the two views of a [`reduce`], neither of them empty.
struct Reduction<T> {
    x: *const T,
    out: *mut T,
    /// The kept axes but `inner`, with the strides of `x` and `out`.
    outer: Loops<[usize; 2]>,
    /// The kept axis along which `x` is densest.
    inner: Axis<[usize; 2]>,
    /// The length of the reduced axis.
    len: usize,
    /// The stride of the reduced axis.
    stride: usize,
}

impl<T: Float, C: Combine> Kernel<T> for (C, Reduction<T>) {
    fn run<S: Simd<T>>(self, simd: S) {
        let (op, reduction) = self;
        let Reduction { inner, len, stride, .. } = reduction;
        if stride == 1 && len > 1 {
            reduction.by_rows(simd, op);
        } else if inner.strides[0] == 1 && inner.len >= S::LANES {
            reduction.by_columns(simd, op);
        } else {
            reduction.by_columns(SCALAR, op);
        }
    }
}

impl<T: Float> Reduction<T> {
    fn by_rows(self, simd: impl Simd<T>, op: impl Combine) {
        let Reduction { x, out, outer, inner, len, .. } = self;
        let rows = Rows { simd, op, len };
        // SAFETY: `inner` and the contiguous reduced axis span elements of the views.
        outer.for_each(|&[from, to]| unsafe { rows.reduce(x.add(from), out.add(to), inner) });
    }

    /// Needs `inner` to be contiguous and a vector long, unless vectors have one lane.
    fn by_columns<S: Simd<T>>(self, simd: S, op: impl Combine) {
        /// A whole node of this many terms is combined in registers.
        const GROUP: usize = 8;

        let Reduction { x, out, outer, inner, len, stride } = self;
        let [x_stride, out_stride] = inner.strides;
        // A binary counter of groups, then two more nodes for the terms that are left.
        let depth = (len / GROUP + 1).ilog2() as usize + 3;
        let mut columns = Columns::new(simd, op, inner.len, depth);
        let strips = columns.strips();
        let visit = {
            #[inline(always)]
            move |&offsets: &[usize; 2]| {
                for start in strips.clone() {
                    let [from, to] = inner.advance(offsets, start);
                    let term = |index: usize| (x.wrapping_add(from + index * stride), x_stride);
                    // SAFETY: each strip lies within `inner`, and each term within `len`.
                    unsafe {
                        for group in 0..len / GROUP {
                            columns.push::<GROUP>(|index| term(group * GROUP + index));
                            columns.merge(group.trailing_ones() as usize);
                        }
                        for first in (len - len % GROUP..len).step_by(4) {
                            columns.push_few(4.min(len - first), |index| term(first + index));
                        }
                        columns.finish(out.add(to), out_stride);
                    }
                }
            }
        };
        simd.enter(
            #[inline(always)]
            move || outer.for_each(visit),
        );
    }
}
