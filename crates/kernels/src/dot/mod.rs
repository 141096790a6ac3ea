//! The dot product: leaves of 64 fused multiply-adds, then the tree.
//!
//! [`dot`] sorts its axes into rows, columns and batches, writes the order of additions down as a
//! [`Schedule`], and hands each batch to one of three drivers. [`blocked`] multiplies matrices through
//! the register tile in [`micro`]; [`streamed`] multiplies a few rows by a matrix that it reads once;
//! [`lanes`] takes batches of vectors. All follow the schedule, so the choice cannot change a bit.
//!
//! The entry points only forget their element types, so that the drivers are compiled once, here.

mod axes;
mod blocked;
mod lanes;
mod micro;
mod operand;
mod schedule;
mod streamed;

use smallvec::SmallVec;

use self::axes::{Axes, Driver};
use self::operand::Operand;
use self::schedule::Schedule;
use crate::pack::is_well_filled;
use crate::simd::{Kernel, Simd, Vectorised};
use crate::strided::Strided;
use crate::tree::LEAF;
use crate::{DType, Dims, Float, Isa, View, ViewMut, fill, for_each_index};

/// What the drivers go by, for whoever estimates their time.
pub mod tuning {
    pub use super::blocked::{BLOCK_BYTES, PATCH, SMALL_BYTES};
    pub use super::streamed::Adjacent;
    pub use crate::pack::ROWS;
}

/// The running sums of a leaf that was begun elsewhere.
#[derive(Clone, Debug)]
pub struct Carry<'a, T> {
    /// One for each element of the result.
    pub sums: View<'a, T>,
    /// How many of the leaf's terms they hold.
    pub terms: usize,
}

/// Multiplies `lhs` by `rhs` and sums over their trailing axes.
///
/// An operand has the axes of `out`, then the contracted ones, which nest with the last innermost.
/// Along an axis of `out` that it does not depend on, its stride is zero: a matrix product is
/// `[M, N, K]` by `[M, N, K]`, made with [`View::spread`]. Each operand comes as one or more slabs
/// that follow each other along the last axis, so that shards need not be copied together first.
///
/// The result for a range of terms that is a node of a longer axis (see [`nodes`](crate::tree::nodes))
/// is that node's value. If the range starts within a leaf, `carry` gives the sums so far.
///
/// # Panics
/// If the shapes do not fit, or there is a `carry` with several contracted axes or with no terms.
pub fn dot<T: Float>(
    isa: Isa,
    lhs: &[View<T>],
    rhs: &[View<T>],
    carry: Option<&Carry<T>>,
    out: ViewMut<T>,
) {
    let dtype = if size_of::<T>() == 4 { DType::F32 } else { DType::F64 };
    let (lhs, rhs) = (Slab::all(lhs), Slab::all(rhs));
    multiply(isa, [Factor { dtype, slabs: &lhs }, Factor { dtype, slabs: &rhs }], carry, out);
}

/// An operand of [`dot_widening`]. Floats of 16 bits are given by their bits.
#[derive(Clone, Copy, Debug)]
pub enum Slabs<'a> {
    /// Of `f32`.
    F32(&'a [View<'a, f32>]),
    /// Of `bf16`.
    BF16(&'a [View<'a, u16>]),
    /// Of `f16`.
    F16(&'a [View<'a, u16>]),
}

impl<'a> Slabs<'a> {
    fn untyped(self) -> (DType, SmallVec<[Slab<'a>; 2]>) {
        match self {
            Slabs::F32(views) => (DType::F32, Slab::all(views)),
            Slabs::BF16(views) => (DType::BF16, Slab::all(views)),
            Slabs::F16(views) => (DType::F16, Slab::all(views)),
        }
    }
}

/// [`dot`] in `f32`, of operands that are widened to it as they are read.
///
/// # Panics
/// As [`dot`].
pub fn dot_widening(
    isa: Isa,
    lhs: Slabs,
    rhs: Slabs,
    carry: Option<&Carry<f32>>,
    out: ViewMut<f32>,
) {
    let ((left, lhs), (right, rhs)) = (lhs.untyped(), rhs.untyped());
    let factors = [Factor { dtype: left, slabs: &lhs }, Factor { dtype: right, slabs: &rhs }];
    multiply(isa, factors, carry, out);
}

/// A view without its element type. Strides still count elements.
#[derive(Clone, Copy)]
struct Slab<'a> {
    first: *const u8,
    shape: &'a [usize],
    strides: &'a [usize],
}

impl<'a> Slab<'a> {
    fn new<E: Copy>(view: &'a View<E>) -> Self {
        Slab { first: view.pointer().cast(), shape: view.shape(), strides: view.strides() }
    }

    fn all<E: Copy>(views: &'a [View<E>]) -> SmallVec<[Self; 2]> {
        views.iter().map(Slab::new).collect()
    }
}

/// A whole operand.
struct Factor<'a> {
    dtype: DType,
    slabs: &'a [Slab<'a>],
}

impl Factor<'_> {
    /// The lengths of its contracted axes, which follow those that are `kept`.
    fn contracted_shape(&self, kept: &[usize]) -> Dims {
        let (_, leading) = self.slabs[0].shape.split_last().expect("there is a contracted axis");
        assert!(leading.starts_with(kept), "an operand lacks the result's axes");
        let last = self.slabs.iter().map(|slab| match slab.shape.split_last() {
            Some((len, others)) if others == leading => len,
            _ => panic!("slabs differ in shape"),
        });
        leading[kept.len()..].iter().copied().chain([last.sum()]).collect()
    }
}

/// Checks a product of `factors`, which hold `T` or, if that is `f32`, 16-bit floats, and runs it.
fn multiply<T: Float>(isa: Isa, factors: [Factor; 2], carry: Option<&Carry<T>>, out: ViewMut<T>) {
    let terms = factors[0].contracted_shape(out.shape());
    assert_eq!(terms, factors[1].contracted_shape(out.shape()), "the contracted axes differ");
    if let Some(Carry { sums, terms: carried }) = carry {
        assert!(sums.shape() == out.shape() && *carried < LEAF && terms.len() == 1 && terms[0] > 0);
    }
    if out.is_empty() || terms.contains(&0) {
        return fill(T::ZERO, out);
    }
    let (carried, carry) = carry.map(|carry| (carry.terms, Slab::new(&carry.sums))).unzip();
    let (out, carried) = (out.as_view(), carried.unwrap_or(0));
    Dot { factors, carry, carried, out: Slab::new(&out), terms }.start(isa, size_of::<T>());
}

/// A product that has been checked, and has exclusive use of `out`.
struct Dot<'a> {
    factors: [Factor<'a>; 2],
    carry: Option<Slab<'a>>,
    carried: usize,
    out: Slab<'a>,
    terms: Dims,
}

impl Dot<'_> {
    /// Runs it in the float of so many `bytes`.
    #[inline(never)]
    fn start(&self, isa: Isa, bytes: usize) {
        if bytes == 4 { f32::dispatch_widest(isa, self) } else { f64::dispatch_widest(isa, self) }
    }
}

/// One batch: `out[i, j]` is the sum over `t` of `a[i, t] * b[j, t]`. For [`lanes`], there is
/// one row, and `a` is indexed by `j` too.
///
/// Whoever makes one vouches that all these elements can be read, and those of `out` written.
struct Product<'a, T> {
    rows: usize,
    columns: usize,
    a: Operand<'a>,
    b: Operand<'a>,
    carry: Option<Strided<T>>,
    out: Strided<T>,
    schedule: &'a Schedule,
}

impl<T: Float> Kernel<T> for &Dot<'_> {
    fn run<S: Simd<T>>(self, simd: S) {
        let (axes, [lhs, rhs]) = (Axes::sort(self, S::Narrow::LANES), &self.factors);
        let (a, b) = if axes.is_swapped { (rhs, lhs) } else { (lhs, rhs) };
        let (a_rows, block) = match axes.driver {
            Driver::Blocked => (axes.rows, blocked::depth::<T>()),
            Driver::Streamed(_) => (axes.rows, usize::MAX),
            Driver::Lanes => (axes.columns, usize::MAX),
        };
        let schedule = Schedule::new(&self.terms, self.carried, block);

        for_each_index(&axes.batch_shape(), |batch| {
            let product = Product::<T> {
                rows: axes.rows.map_or(1, |axis| axis.len),
                columns: axes.columns.map_or(1, |axis| axis.len),
                a: Operand::new(a, &axes, batch, a_rows, &self.terms),
                b: Operand::new(b, &axes, batch, axes.columns, &self.terms),
                carry: self.carry.map(|sums| axes.matrix(&sums, batch)),
                out: axes.matrix(&self.out, batch),
                schedule: &schedule,
            };
            match axes.driver {
                Driver::Blocked if is_well_filled::<T, S>(product.columns) => {
                    blocked::multiply(simd, &product)
                }
                Driver::Blocked => blocked::multiply(simd.narrow(), &product),
                Driver::Streamed(adjacent) => streamed::multiply(simd.narrow(), &product, adjacent),
                Driver::Lanes => lanes::multiply(simd.narrow(), &product),
            }
        });
    }
}
