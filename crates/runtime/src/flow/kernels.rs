//! The tile kernels, on the views of a flow. A view's triangle tells a kernel which one to use.
//!
//! Each function panics if `T` is neither `f32` nor `f64`, if shapes do not fit, or if a view lacks
//! elements that the kernel needs.

use std::any::TypeId;
use std::marker::PhantomData;

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::{self as kernels, Dims, Float};

use super::{View, ViewMut};
use crate::extent::Band;

/// Evaluates an expression with a name bound to `T` as a float.
macro_rules! as_float {
    ($F:ident = $T:ty => $body:expr) => {
        if TypeId::of::<$T>() == TypeId::of::<f32>() {
            type $F = f32;
            $body
        } else {
            type $F = f64;
            $body
        }
    };
}

/// Factors the lower triangle of `a` in place.
///
/// # Errors
/// The first pivot that is not positive.
#[track_caller]
pub fn cholesky<T: Copy + 'static>(a: ViewMut<T>) -> Result<(), usize> {
    let [rows, columns] = a.shape();
    assert!(rows == columns, "cholesky: the tile is {rows}x{columns}, not square");
    leaving_one_nan(a, |a| {
        // SAFETY: the kernel keeps to the lower triangle.
        as_float!(F = T => factor::cholesky::<F>(a.view.isa, unsafe { target(a, Band::LOWER) }))
    })
}

/// Overwrites `b` with the solution of `t x = b`, where `t` is a triangle, or a strict one with an
/// implied diagonal of ones.
#[track_caller]
pub fn solve<T: Copy + 'static>(t: View<T>, b: ViewMut<T>) {
    let ([rows, columns], [len, _]) = (t.shape, b.shape());
    assert!(rows == columns && rows == len, "solve: {:?} does not fit {:?}", t.shape, b.shape());
    let (triangle, diagonal, band) = match t.band {
        Band { high: 0, .. } => (Triangle::Lower, Diagonal::Stored, Band::LOWER),
        Band { low: 0, .. } => (Triangle::Upper, Diagonal::Stored, Band::UPPER),
        Band { high: -1, .. } => {
            (Triangle::Lower, Diagonal::Unit, Band { high: -1, ..Band::LOWER })
        }
        Band { low: 1, .. } => (Triangle::Upper, Diagonal::Unit, Band { low: 1, ..Band::UPPER }),
        _ => panic!("solve: declare which triangle to use, as with `read(part.lower())`"),
    };
    leaving_one_nan(b, |b| {
        // SAFETY: the kernel keeps to the triangle, and off a unit diagonal.
        as_float!(F = T => unsafe { factor::solve::<F>(t.isa, &source(t, band), triangle, diagonal, target(b, Band::ALL)) })
    });
}

/// Takes `a b` from `c`, or from the triangle of it that the view has, one term at a time.
#[track_caller]
pub fn eliminate<T: Copy + 'static>(a: View<T>, b: View<T>, is_descending: bool, c: ViewMut<T>) {
    check_product("eliminate", [a.shape, b.shape, c.shape()]);
    let order = if is_descending { Order::Descending } else { Order::Ascending };
    let (only, band) = c.view.band.triangle();
    leaving_one_nan(c, |c| {
        // SAFETY: the kernel keeps to the triangle.
        as_float!(F = T => unsafe {
            factor::eliminate::<F>(a.isa, &source(a, Band::ALL), &source(b, Band::ALL), order, only, target(c, band));
        })
    });
}

/// Stores the product `a b` in `c`.
#[track_caller]
pub fn dot<T: Copy + 'static>(a: View<T>, b: View<T>, c: ViewMut<T>) {
    check_product("dot", [a.shape, b.shape, c.shape()]);
    let space = [a.shape[0], b.shape[1], a.shape[1]];
    as_float!(F = T => {
        // SAFETY: all of each view is asked for.
        let (lhs, rhs, out) = unsafe { (source::<T, F>(a, Band::ALL), source(b, Band::ALL), target(c, Band::ALL)) };
        let (lhs, rhs) = (lhs.spread(&[Some(0), Some(2)], &space), rhs.spread(&[Some(2), Some(1)], &space));
        kernels::dot(a.isa, &[lhs], &[rhs], None, out);
    });
}

/// Factors the panel `a` in place, and returns the row that was swapped with each.
#[track_caller]
pub fn lu<T: Copy + 'static>(a: ViewMut<T>) -> Vec<u64> {
    let mut pivots = vec![0; a.shape()[0].min(a.shape()[1])];
    leaving_one_nan(a, |a| {
        // SAFETY: all of the view is asked for.
        as_float!(F = T => factor::lu::<F>(a.view.isa, unsafe { target(a, Band::ALL) }, &mut pivots))
    });
    pivots
}

/// Swaps each row `k` with row `pivots[k]`, in turn.
#[track_caller]
pub fn swap_rows<T: Copy + 'static>(pivots: &[u64], a: ViewMut<T>) {
    let [rows, _] = a.shape();
    let fits = pivots.len() <= rows && pivots.iter().all(|&row| row < rows as u64);
    assert!(fits, "swap_rows: the pivots do not fit {rows} rows");
    // SAFETY: all of the view is asked for.
    as_float!(F = T => factor::swap_rows::<F>(a.view.isa, pivots, unsafe { target(a, Band::ALL) }));
}

/// Panics unless matrices of the first two shapes have a product of the third.
#[track_caller]
pub fn check_product(name: &str, [a, b, c]: [[usize; 2]; 3]) {
    assert!(a[1] == b[0] && c == [a[0], b[1]], "{name}: {a:?} times {b:?} does not give {c:?}");
}

/// Calls `kernel`, and then makes every NaN in `out` the one NaN, since processors disagree on its bits.
#[track_caller]
fn leaving_one_nan<T: Copy + 'static, R>(
    mut out: ViewMut<T>,
    kernel: impl FnOnce(ViewMut<T>) -> R,
) -> R {
    let result = kernel(out.reborrow());
    as_float!(F = T => {
        let View { first, shape, strides, band, isa, .. } = out.view;
        // The kernel has checked that `F` is `T`.
        let view = View::<F> { first: first.cast(), shape, strides, band, isa, borrow: PhantomData };
        let view = view.turned(strides[1] != 1);
        let has_nan = |row| view.row(row).iter().fold(false, |has, value| has | value.is_nan());
        if view.strides[1] != 1 || (0..view.shape[0]).any(has_nan) {
            ViewMut { view, borrow: PhantomData }.for_each_mut(|_, value| *value = value.canonical());
        }
    });
    result
}

/// The whole box of `view`, after checking that it has the elements in `needed`.
///
/// # Safety
/// Only those elements may be accessed.
#[track_caller]
unsafe fn source<'t, T: 'static, F: Copy + 'static>(
    view: View<'t, T>,
    needed: Band,
) -> kernels::View<'t, F> {
    let (first, shape, strides) = checked(view, needed);
    // SAFETY: the view vouches for the elements that the caller will access.
    unsafe { kernels::View::from_raw(first, shape, strides) }
}

/// [`source`], for writing.
///
/// # Safety
/// As for [`source`].
#[track_caller]
unsafe fn target<'t, T: 'static, F: Copy + 'static>(
    view: ViewMut<'t, T>,
    needed: Band,
) -> kernels::ViewMut<'t, F> {
    let (first, shape, strides) = checked(view.view, needed);
    // SAFETY: the view has to itself the elements that the caller will access.
    unsafe { kernels::ViewMut::from_raw(first, shape, strides) }
}

#[track_caller]
fn checked<T: 'static, F: 'static>(view: View<T>, needed: Band) -> (*mut F, Dims, Dims) {
    assert_eq!(TypeId::of::<T>(), TypeId::of::<F>(), "the kernels take f32 or f64");
    view.band.assert_covers(needed, view.shape);
    (view.first.cast(), view.shape[..].into(), view.strides[..].into())
}
