//! Reductions of elements whose type is known only at run time.
//!
//! Floats go by the tree. Integers give the same in any order, so they follow memory.

use bytemuck::Pod;
use smallvec::SmallVec;

use super::operand::{Input, Output, Raw, by_size};
use crate::loops::{Axis, Loops};
use crate::{DType, Dims, Float, Isa, ReduceOp, View, fill, merge, reduce};

/// [`reduce`] for any type but the 16-bit floats. Integers wrap, and `bool` has only a maximum and
/// a minimum.
///
/// # Panics
/// Where that would, for other types, or if the elements of a view have another size.
pub fn reduce_any(isa: Isa, dtype: DType, op: ReduceOp, x: &Input, mut out: Output) {
    // SAFETY: both come from views.
    unsafe { reduce_raw(isa, dtype, op, raw(x), out.raw()) }
}

/// [`merge`] for the types of [`reduce_any`].
///
/// # Panics
/// Where either of those would.
pub fn merge_any(
    isa: Isa,
    dtype: DType,
    op: ReduceOp,
    nodes: &[Input],
    merges: &[u8],
    mut out: Output,
) {
    let out = out.raw();
    // SAFETY: all come from views, and the output's is exclusive.
    unsafe {
        match dtype {
            DType::F32 => merge::<f32>(isa, op, &views(nodes), merges, out.view_mut()),
            DType::F64 => merge::<f64>(isa, op, &views(nodes), merges, out.view_mut()),
            _ => {
                let fold = Fold::start(dtype, op, nodes.len(), out);
                for node in nodes.iter().map(raw) {
                    assert_eq!(node.shape, out.shape, "merge: the shapes differ");
                    fold.absorb(isa, node, out.first, out.strides);
                }
            }
        }
    }
}

/// [`reduce_any`].
///
/// # Safety
/// `x` must be fit for a view to read, and `out` for one to write.
pub(super) unsafe fn reduce_raw(isa: Isa, dtype: DType, op: ReduceOp, x: Raw, out: Raw) {
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            DType::F32 => reduce::<f32>(isa, op, &x.view(), out.view_mut()),
            DType::F64 => reduce::<f64>(isa, op, &x.view(), out.view_mut()),
            _ => {
                let (&len, kept) =
                    x.shape.split_last().expect("reduce: there is no axis to reduce");
                assert_eq!(kept, out.shape, "reduce: the shapes differ");
                let strides: Dims = out.strides.iter().copied().chain([0]).collect();
                Fold::start(dtype, op, len, out).absorb(isa, x, out.first, &strides);
            }
        }
    }
}

fn raw<'a>(input: &'a Input) -> Raw<'a> {
    input.raw().expect("a reduction is not in place")
}

fn views<'a, T: Float>(nodes: &'a [Input]) -> SmallVec<[View<'a, T>; 4]> {
    // SAFETY: each comes from a view, and any bits make a float.
    nodes.iter().map(|node| unsafe { raw(node).view() }).collect()
}

/// A reduction of integers.
struct Fold {
    size: usize,
    /// [`absorb_row`] for one operation.
    row: unsafe fn(Isa, *const u8, *const u8, Axis<[usize; 2]>),
}

impl Fold {
    /// Sets `out` to the value that changes nothing, ready for `len` terms.
    ///
    /// # Safety
    /// `out` must be fit for a view to write.
    unsafe fn start(dtype: DType, op: ReduceOp, len: usize, out: Raw) -> Self {
        macro_rules! fold {
            ($T:ty, $identity:expr, $combine:expr) => {{
                // SAFETY: the caller's promise.
                fill::<$T>($identity, unsafe { out.view_mut() });
                // SAFETY: the closure is only reachable as an unsafe function that asks the same.
                let row = |isa, x, out, along| unsafe { absorb_row(isa, x, out, along, $combine) };
                Fold { size: size_of::<$T>(), row }
            }};
        }
        macro_rules! extreme {
            ($T:ty) => {
                match op {
                    ReduceOp::Max => fold!($T, <$T>::MIN, <$T>::max),
                    _ => fold!($T, <$T>::MAX, <$T>::min),
                }
            };
        }
        if len == 0 {
            op.check_empty(out.shape);
        }
        match (op, dtype) {
            (ReduceOp::Max | ReduceOp::Min, DType::Bool | DType::U8) => extreme!(u8),
            _ if !dtype.is_integer() => panic!("{} does not take {dtype}", op.name()),
            (ReduceOp::Sum, _) => by_size!(dtype.size(), T => fold!(T, 0, T::wrapping_add)),
            (ReduceOp::Prod, _) => by_size!(dtype.size(), T => fold!(T, 1, T::wrapping_mul)),
            (_, DType::I8) => extreme!(i8),
            (_, DType::I16) => extreme!(i16),
            (_, DType::I32) => extreme!(i32),
            (_, DType::I64) => extreme!(i64),
            (_, DType::U16) => extreme!(u16),
            (_, DType::U32) => extreme!(u32),
            _ => extreme!(u64),
        }
    }

    /// Combines each element of `x` into the result that `strides` lead to from `out`.
    ///
    /// # Safety
    /// `x` must be readable and those results writable.
    unsafe fn absorb(&self, isa: Isa, x: Raw, out: *const u8, strides: &[usize]) {
        assert_eq!(x.size, self.size, "the elements have another size");
        let Some(mut outer) = Loops::new(x.shape, [x.strides, strides]) else { return };
        let along = outer.pop();
        // SAFETY: the caller's promise.
        outer.for_each(|&[from, to]| unsafe {
            (self.row)(isa, x.first.add(from * x.size), out.add(to * x.size), along);
        });
    }
}

/// Combines a row of terms into a row of results, or into one.
///
/// # Safety
/// `along` has the strides of `x`, which must be readable, and of `out`, which must be writable.
#[inline(always)]
unsafe fn absorb_row<T: Pod>(
    isa: Isa,
    x: *const u8,
    out: *const u8,
    Axis { len, strides }: Axis<[usize; 2]>,
    combine: impl Fn(T, T) -> T,
) {
    let (x, out) = (x.cast::<T>(), out.cast::<T>().cast_mut());
    // SAFETY: the caller's promise.
    let step =
        |from: usize, to: usize| unsafe { *out.add(to) = combine(*out.add(to), *x.add(from)) };
    match strides {
        [1, stride @ (0 | 1)] => isa.enter(
            #[inline(always)]
            || match stride {
                // SAFETY: the caller's promise.
                0 => unsafe { *out = (0..len).fold(*out, |total, at| combine(total, *x.add(at))) },
                _ => (0..len).for_each(|at| step(at, at)),
            },
        ),
        [from, to] => (0..len).for_each(|at| step(at * from, at * to)),
    }
}
