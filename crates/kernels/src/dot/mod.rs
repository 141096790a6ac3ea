//! The dot product: leaves of 64 fused multiply-adds, then the tree.
//!
//! [`dot`] sorts its axes into rows, columns and batches, writes the order of additions down as a
//! [`Schedule`], and hands each batch to one of two drivers. [`blocked`] multiplies matrices through
//! the register tile in [`micro`]; [`lanes`] does what is bound by memory, such as a matrix times a
//! vector. Both follow the schedule, so the choice cannot change a bit.

mod axes;
mod blocked;
mod lanes;
mod micro;
mod operand;
mod schedule;

use self::axes::Axes;
use self::operand::Operand;
use self::schedule::Schedule;
use crate::pack::is_well_filled;
use crate::simd::{Kernel, Simd};
use crate::strided::Strided;
use crate::tree::LEAF;
use crate::{Dims, Float, Isa, View, ViewMut, fill, for_each_index};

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
    let terms = contracted_shape(lhs, out.shape());
    assert_eq!(terms, contracted_shape(rhs, out.shape()), "the contracted axes differ");
    if let Some(Carry { sums, terms: carried }) = carry {
        assert!(sums.shape() == out.shape() && *carried < LEAF && terms.len() == 1 && terms[0] > 0);
    }
    if out.is_empty() || terms.contains(&0) {
        return fill(T::ZERO, out);
    }
    T::dispatch_widest(isa, Dot { isa, lhs, rhs, carry, out, terms });
}

/// The lengths of the contracted axes of the operand made of `slabs`.
fn contracted_shape<T: Float>(slabs: &[View<T>], kept: &[usize]) -> Dims {
    let (_, leading) = slabs[0].shape().split_last().expect("there is a contracted axis");
    assert!(leading.starts_with(kept), "an operand lacks the result's axes");
    let last = slabs.iter().map(|slab| match slab.shape().split_last() {
        Some((len, others)) if others == leading => len,
        _ => panic!("slabs differ in shape"),
    });
    leading[kept.len()..].iter().copied().chain([last.sum()]).collect()
}

struct Dot<'a, T> {
    isa: Isa,
    lhs: &'a [View<'a, T>],
    rhs: &'a [View<'a, T>],
    carry: Option<&'a Carry<'a, T>>,
    out: ViewMut<'a, T>,
    terms: Dims,
}

/// One batch: `out[i, j]` is the sum over `t` of `a[i, t] * b[j, t]`. Without rows, `a` is indexed
/// by `j` too.
///
/// Whoever makes one vouches that all these elements can be read, and those of `out` written.
struct Product<'a, T> {
    rows: usize,
    columns: usize,
    a: Operand<'a, T>,
    b: Operand<'a, T>,
    carry: Option<Strided<T>>,
    out: Strided<T>,
    schedule: &'a Schedule,
}

impl<T: Float> Kernel<T> for Dot<'_, T> {
    fn run<S: Simd<T>>(mut self, simd: S) {
        let carry = self.carry.map(|carry| &carry.sums);
        let axes = Axes::sort(self.lhs, self.rhs, carry, &self.out.as_view(), S::Narrow::LANES);
        let (a, b) = if axes.is_swapped { (self.rhs, self.lhs) } else { (self.lhs, self.rhs) };
        let block = if axes.rows.is_some() { blocked::depth::<T>() } else { usize::MAX };
        let carried = self.carry.map_or(0, |carry| carry.terms);
        let schedule = Schedule::new(&self.terms, carried, block);

        let out = self.out.pointer();
        for_each_index(&axes.batch_shape(), |batch| {
            let product = Product {
                rows: axes.rows.map_or(1, |axis| axis.len),
                columns: axes.columns.map_or(1, |axis| axis.len),
                a: Operand::new(a, &axes, batch, axes.rows.or(axes.columns), &self.terms),
                b: Operand::new(b, &axes, batch, axes.columns, &self.terms),
                carry: carry.map(|sums| axes.matrix(sums.pointer(), sums.strides(), batch)),
                out: axes.matrix(out, self.out.strides(), batch),
                schedule: &schedule,
            };
            match axes.rows {
                Some(_) if is_well_filled::<T, S>(product.columns) => {
                    blocked::multiply(simd, self.isa, &product)
                }
                Some(_) => blocked::multiply(simd.narrow(), self.isa, &product),
                None => lanes::multiply(simd.narrow(), &product),
            }
        });
    }
}
