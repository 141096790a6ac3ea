//! Counts, sums and extremes of runs of rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, UInt32Array,
    make_comparator,
};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int64Type, UInt64Type,
};
use isoshard::ErrorKind;
use isoshard_kernels::{Float, SparseSum};

use crate::error::{OrKind, Result};
use crate::rows::index::WINDOW;
use crate::rows::{Chunk, keys};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fold {
    Count,
    Sum,
    Min,
    Max,
}

/// A fold of the values of a column that are not null. A count without a column counts all rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Measure {
    pub(super) fold: Fold,
    pub(super) input: Option<usize>,
    pub(super) of: DataType,
}

/// Runs of a chunk's rows, each of which ascends.
pub(super) struct Runs<'a, N> {
    /// Where each begins in `rows`, and where the last ends.
    pub(super) starts: &'a [u32],
    pub(super) rows: &'a [u32],
    /// Gives a row's number in the table.
    pub(super) number: N,
}

impl<N: Fn(u32) -> u64> Runs<'_, N> {
    /// The `measure` of each run.
    pub(super) fn measure(&self, measure: &Measure, chunk: &Chunk) -> Result<ArrayRef> {
        let column = measure.input.map(|input| &chunk.columns[input]);
        match (measure.fold, column) {
            (Fold::Count, _) | (_, None) => Ok(self.counts(column)),
            (Fold::Sum, Some(column)) => {
                let terms = keys::cast(column, &measure.of)?;
                Ok(match measure.of {
                    DataType::Float32 => self.tree_sums::<Float32Type>(&terms),
                    DataType::Float64 => self.tree_sums::<Float64Type>(&terms),
                    DataType::UInt64 => self.wrapping_sums::<UInt64Type>(&terms),
                    _ => self.wrapping_sums::<Int64Type>(&terms),
                })
            }
            (fold, Some(column)) => self.extremes(column, fold == Fold::Max),
        }
    }

    fn each(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|pair| &self.rows[pair[0] as usize..pair[1] as usize])
    }

    fn counts(&self, column: Option<&ArrayRef>) -> ArrayRef {
        let nulls =
            column.and_then(|column| column.logical_nulls()).filter(|nulls| nulls.null_count() > 0);
        let count = |rows: &[u32]| match &nulls {
            Some(nulls) => rows.iter().filter(|&&row| nulls.is_valid(row as usize)).count() as i64,
            None => rows.len() as i64,
        };
        Arc::new(Int64Array::from_iter_values(self.each().map(count)))
    }

    fn wrapping_sums<A: ArrowPrimitiveType>(&self, terms: &ArrayRef) -> ArrayRef {
        self.sums::<A>(terms, |_, terms| {
            terms.iter().fold(A::Native::ZERO, |sum, &term| sum.add_wrapping(term))
        })
    }

    fn tree_sums<A: ArrowPrimitiveType<Native: Float>>(&self, terms: &ArrayRef) -> ArrayRef {
        let mut sums = SparseSum::default();
        self.sums::<A>(terms, |rows, terms| {
            sums.of(rows.iter().zip(terms).map(|(&row, &term)| ((self.number)(row), term)))
        })
    }

    /// What `add` gives for the rows and the terms of each run, where a null is a zero.
    fn sums<A: ArrowPrimitiveType>(
        &self,
        column: &ArrayRef,
        mut add: impl FnMut(&[u32], &[A::Native]) -> A::Native,
    ) -> ArrayRef {
        let (values, nulls) = (
            &column.as_primitive::<A>().values()[..],
            column.nulls().filter(|nulls| nulls.null_count() > 0),
        );
        let (mut terms, mut fetched) = (Vec::new(), 0..0);
        let sum = |pair: &[u32]| {
            let (start, end) = (pair[0] as usize, pair[1] as usize);
            if end > fetched.end {
                fetched = start..end.max(self.rows.len().min(start + WINDOW));
                let rows = self.rows[fetched.clone()].iter().map(|&row| row as usize);
                terms.clear();
                match nulls {
                    Some(nulls) => terms.extend(rows.map(|row| {
                        if nulls.is_valid(row) { values[row] } else { A::Native::ZERO }
                    })),
                    None => terms.extend(rows.map(|row| values[row])),
                }
            }
            add(&self.rows[start..end], &terms[start - fetched.start..end - fetched.start])
        };
        Arc::new(PrimitiveArray::<A>::from_iter_values(self.starts.windows(2).map(sum)))
    }

    fn extremes(&self, column: &ArrayRef, is_max: bool) -> Result<ArrayRef> {
        let is_better: Box<dyn Fn(usize, usize) -> bool> = if column.data_type().is_floating() {
            let values = keys::cast(column, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .values()
                .clone();
            Box::new(move |a, b| beats(values[a], values[b], is_max))
        } else {
            let options = SortOptions { descending: is_max, nulls_first: false };
            let compare = make_comparator(column, column, options).or_kind(ErrorKind::DType)?;
            Box::new(move |a, b| compare(a, b).is_lt())
        };
        let nulls = column.logical_nulls();
        let best = |rows: &[u32]| {
            let present = rows
                .iter()
                .copied()
                .filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row as usize)));
            present
                .reduce(|best, row| if is_better(row as usize, best as usize) { row } else { best })
        };
        take(column, &UInt32Array::from_iter(self.each().map(best)), None)
            .or_kind(ErrorKind::OutOfMemory)
    }
}

/// Whether `value` takes the place of `best` as a maximum, or else as a minimum. NaN wins, and -0 is less
/// than 0.
pub(crate) fn beats(value: f64, best: f64, is_max: bool) -> bool {
    let order = if is_max { value.total_cmp(&best) } else { best.total_cmp(&value) };
    !best.is_nan() && (value.is_nan() || order.is_gt())
}
