//! Elementwise arithmetic and casts.
//!
//! These are scalar loops that the compiler vectorises. Every NaN they write is [`Float::NAN`],
//! since processors disagree on the sign and payload of one that an operation makes.

use std::slice;

use crate::loops::{Axis, Loops};
use crate::{Float, Isa, View, ViewMut};

/// An elementwise function of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// `-x`.
    Neg,
    /// The magnitude.
    Abs,
    /// The square root.
    Sqrt,
    /// [`Float::binade`].
    Binade,
}

impl UnaryOp {
    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            UnaryOp::Neg => "negative",
            UnaryOp::Abs => "absolute",
            UnaryOp::Sqrt => "sqrt",
            UnaryOp::Binade => "binade",
        }
    }
}

/// An elementwise function of two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// [`Float::maximum`].
    Maximum,
    /// [`Float::minimum`].
    Minimum,
}

impl BinaryOp {
    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            BinaryOp::Add => "add",
            BinaryOp::Sub => "subtract",
            BinaryOp::Mul => "multiply",
            BinaryOp::Div => "divide",
            BinaryOp::Maximum => "maximum",
            BinaryOp::Minimum => "minimum",
        }
    }
}

/// Applies `op` to each element of `x`.
///
/// # Panics
/// If the shapes differ.
pub fn unary<T: Float>(isa: Isa, op: UnaryOp, x: &View<T>, out: ViewMut<T>) {
    match op {
        UnaryOp::Neg => map(isa, x, out, T::neg),
        UnaryOp::Abs => map(isa, x, out, T::abs),
        UnaryOp::Sqrt => map(isa, x, out, T::sqrt),
        UnaryOp::Binade => map(isa, x, out, T::binade),
    }
}

/// Applies `op` to each pair of elements. Operands are broadcast by their zero strides.
///
/// ```
/// # use isoshard_kernels::{BinaryOp, Isa, View, ViewMut, binary};
/// let matrix = View::new(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
/// let bias = View::new(&[10.0, 20.0], &[2]).spread(&[Some(1)], &[2, 2]);
/// let mut sums = [0.0_f32; 4];
/// binary(Isa::best(), BinaryOp::Add, &matrix, &bias, ViewMut::new(&mut sums, &[2, 2]));
/// assert_eq!(sums, [11.0, 22.0, 13.0, 24.0]);
/// ```
///
/// # Panics
/// If the shapes differ.
pub fn binary<T: Float>(isa: Isa, op: BinaryOp, a: &View<T>, b: &View<T>, out: ViewMut<T>) {
    match op {
        BinaryOp::Add => zip(isa, a, b, out, T::add),
        BinaryOp::Sub => zip(isa, a, b, out, T::sub),
        BinaryOp::Mul => zip(isa, a, b, out, T::mul),
        BinaryOp::Div => zip(isa, a, b, out, T::div),
        BinaryOp::Maximum => zip(isa, a, b, out, T::maximum),
        BinaryOp::Minimum => zip(isa, a, b, out, T::minimum),
    }
}

/// Copies `x`, with every NaN as the one NaN.
///
/// # Panics
/// If the shapes differ.
pub fn canonical<T: Float>(isa: Isa, x: &View<T>, out: ViewMut<T>) {
    map(isa, x, out, |x| x);
}

/// Converts `f32` to `f64`, which is exact.
///
/// # Panics
/// If the shapes differ.
pub fn widen(isa: Isa, x: &View<f32>, out: ViewMut<f64>) {
    map(isa, x, out, f64::from);
}

/// Rounds `f64` to the nearest `f32`, ties to even.
///
/// # Panics
/// If the shapes differ.
pub fn narrow(isa: Isa, x: &View<f64>, out: ViewMut<f32>) {
    map(isa, x, out, |x| x as f32);
}

fn map<T: Float, U: Float>(isa: Isa, x: &View<T>, mut out: ViewMut<U>, function: impl Fn(T) -> U) {
    assert_eq!(x.shape(), out.shape(), "the shapes differ");
    let Some(loops) = Loops::new(out.shape(), [out.strides(), x.strides()]) else { return };
    let (out, x) = (out.pointer(), x.pointer());
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the row lies in both views, and `out` is exclusive.
        move |[out_offset, x_offset], Axis { len, strides }| unsafe {
            let (out, x) = (out.add(out_offset), x.add(x_offset));
            match strides {
                [1, 1] => write_row(out, len, 1, |i| function(*x.add(i))),
                [stride, p] => write_row(out, len, stride, |i| function(*x.add(i * p))),
            }
        },
    );
}

fn zip<T: Float>(
    isa: Isa,
    a: &View<T>,
    b: &View<T>,
    mut out: ViewMut<T>,
    function: impl Fn(T, T) -> T,
) {
    assert_eq!([a.shape(), b.shape()], [out.shape(); 2], "the shapes differ");
    let strides = [out.strides(), a.strides(), b.strides()];
    let Some(loops) = Loops::new(out.shape(), strides) else { return };
    let (out, a, b) = (out.pointer(), a.pointer(), b.pointer());
    loops.for_each_row(
        isa,
        #[inline(always)]
        // SAFETY: the row lies in all three views and is not empty, and `out` is exclusive.
        move |[out_offset, a_offset, b_offset], Axis { len, strides }| unsafe {
            let (out, a, b) = (out.add(out_offset), a.add(a_offset), b.add(b_offset));
            let (first_a, first_b) = (*a, *b);
            match strides {
                [1, 1, 1] => write_row(out, len, 1, |i| function(*a.add(i), *b.add(i))),
                [1, 1, 0] => write_row(out, len, 1, |i| function(*a.add(i), first_b)),
                [1, 0, 1] => write_row(out, len, 1, |i| function(first_a, *b.add(i))),
                [stride, p, q] => {
                    write_row(out, len, stride, |i| function(*a.add(i * p), *b.add(i * q)));
                }
            }
        },
    );
}

/// # Safety
/// `len` elements at `out`, `stride` apart, must be writable, and `value` must not read them.
#[inline(always)]
unsafe fn write_row<T: Float>(out: *mut T, len: usize, stride: usize, value: impl Fn(usize) -> T) {
    /// A `&mut` parameter tells the compiler that no operand overlaps, which saves a test per row.
    #[inline(always)]
    fn contiguous<T: Float>(out: &mut [T], value: impl Fn(usize) -> T) {
        for (index, out) in out.iter_mut().enumerate() {
            *out = value(index).canonical();
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match stride {
            1 => contiguous(slice::from_raw_parts_mut(out, len), value),
            _ => (0..len).for_each(|index| *out.add(index * stride) = value(index).canonical()),
        }
    }
}
