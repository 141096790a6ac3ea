//! Sorting the axes of a product's result into rows, columns and batches, and choosing a driver.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::streamed::Adjacent;
use super::{Dot, Factor, Slab};
use crate::Dims;
use crate::strided::Strided;

/// One or more axes that every view steps through as if they were one.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    /// The innermost of them, whose strides serve for all.
    index: usize,
    pub(super) len: usize,
}

impl Axis {
    pub(super) fn stride(axis: Option<Axis>, strides: &[usize]) -> usize {
        axis.map_or(0, |axis| strides[axis.index])
    }
}

#[derive(Clone, Copy)]
pub(super) enum Driver {
    Blocked,
    Streamed(Adjacent),
    Lanes,
}

pub(super) struct Axes {
    pub(super) driver: Driver,
    /// An axis that only the first operand depends on. There is one only in a product of matrices.
    pub(super) rows: Option<Axis>,
    /// The axis that vectors run along. If there are rows, only the second operand depends on it.
    pub(super) columns: Option<Axis>,
    /// Whether `rhs` is the first operand. Multiplication commutes exactly.
    pub(super) is_swapped: bool,
    batches: SmallVec<[Axis; 4]>,
}

impl Axes {
    /// The axes of `dot`, for vectors of so many `lanes`.
    pub(super) fn sort(dot: &Dot, lanes: usize) -> Self {
        let (Dot { out, carry, terms, .. }, [lhs, rhs]) = (dot, &dot.factors);
        let others = lhs.slabs.iter().chain(rhs.slabs).chain(carry);
        let mut batches = merge(out, others.map(|slab| slab.strides));
        let ignores = |factor: &Factor, axis: &Axis| {
            factor.slabs.iter().all(|slab| slab.strides[axis.index] == 0)
        };
        let longest = |has: &dyn Fn(&Axis) -> bool| {
            batches.iter().copied().filter(has).max_by_key(|axis| axis.len)
        };
        let left = longest(&|axis| ignores(rhs, axis) && !ignores(lhs, axis));
        let right = longest(&|axis| ignores(lhs, axis) && !ignores(rhs, axis));
        // The driver that streams the operand with `columns` past so many `rows`, if that pays.
        let streaming = |is_swapped: bool, rows: usize, columns: Axis| {
            let slabs = if is_swapped { lhs.slabs } else { rhs.slabs };
            let adjacent = if slabs.iter().all(|slab| slab.strides[columns.index] == 1) {
                Adjacent::Columns
            } else if slabs.iter().all(|slab| slab.strides.last() == Some(&1)) {
                Adjacent::Terms
            } else {
                return None;
            };
            adjacent.suits(lanes, rows, columns.len, terms).then_some(Driver::Streamed(adjacent))
        };

        let (driver, rows, columns, is_swapped) = if let Some((left, right)) = left.zip(right) {
            let ordered = |is_swapped| if is_swapped { (right, left) } else { (left, right) };
            let is_tall = left.len > right.len;
            let (short, long) = ordered(is_tall);
            if let Some(driver) = streaming(is_tall, short.len, long) {
                (driver, Some(short), Some(long), is_tall)
            } else {
                // Vectors go where they can be stored whole, unless they would be mostly empty.
                let merit =
                    |axis: Axis| (2 * axis.len > lanes, out.strides[axis.index] == 1, axis.len);
                let is_swapped = merit(left) > merit(right);
                let (rows, columns) = ordered(is_swapped);
                (Driver::Blocked, Some(rows), Some(columns), is_swapped)
            }
        } else {
            let loads_well = |slab: &Slab, axis: &Axis| {
                slab.strides[axis.index] <= 1 || slab.strides.last() == Some(&1)
            };
            let merit = |axis: &Axis| {
                let is_fast = loads_well(&lhs.slabs[0], axis) && loads_well(&rhs.slabs[0], axis);
                (axis.len >= lanes, is_fast, ignores(lhs, axis) || ignores(rhs, axis), axis.len)
            };
            let columns = batches.iter().copied().max_by_key(merit);
            let is_swapped = columns.is_some_and(|axis| ignores(rhs, &axis));
            let shared = columns.filter(|axis| is_swapped || ignores(lhs, axis));
            let driver = shared.and_then(|columns| streaming(is_swapped, 1, columns));
            (driver.unwrap_or(Driver::Lanes), None, columns, is_swapped)
        };
        batches
            .retain(|axis| [rows, columns].iter().flatten().all(|taken| taken.index != axis.index));
        Axes { driver, rows, columns, is_swapped, batches }
    }

    pub(super) fn batch_shape(&self) -> Dims {
        self.batches.iter().map(|axis| axis.len).collect()
    }

    /// Where `batch` starts in a view with the given strides.
    pub(super) fn offset(&self, strides: &[usize], batch: &[usize]) -> usize {
        self.batches.iter().zip(batch).map(|(axis, index)| index * strides[axis.index]).sum()
    }

    /// The rows and columns of `batch` in a view shaped like the result.
    pub(super) fn matrix<T>(
        &self,
        Slab { first, strides, .. }: &Slab,
        batch: &[usize],
    ) -> Strided<T> {
        Strided {
            first: first.cast::<T>().wrapping_add(self.offset(strides, batch)),
            down: Axis::stride(self.rows, strides),
            across: Axis::stride(self.columns, strides),
        }
    }
}

/// The axes of `out` that are longer than one, outermost first, merged where all strides allow.
fn merge<'a>(out: &Slab, others: impl Iterator<Item = &'a [usize]> + Clone) -> SmallVec<[Axis; 4]> {
    let all = out.shape.iter().enumerate().map(|(index, &len)| Axis { index, len });
    let mut axes: SmallVec<[Axis; 4]> = all.filter(|axis| axis.len > 1).collect();
    axes.sort_unstable_by_key(|axis| Reverse(out.strides[axis.index]));
    axes.dedup_by(|inner, outer| {
        let follows = |strides: &[usize]| strides[outer.index] == strides[inner.index] * inner.len;
        let merges = follows(out.strides) && others.clone().all(follows);
        if merges {
            *outer = Axis { index: inner.index, len: outer.len * inner.len };
        }
        merges
    });
    axes
}
