//! Rows to partial rows, which have the keys, the number of their first row, and the measures.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;

use super::fold::{Fold, Measure, Runs};
use crate::error::Result;
use crate::rows::Chunk;
use crate::rows::index::{Groups, Index};

/// The root of the tree over row numbers.
pub(super) const ALL_ROWS: Range<u64> = 0..1 << 63;

#[derive(Clone, Copy, Debug)]
pub(super) struct Condenser<'a> {
    /// The number of key columns, which come first.
    pub(super) keys: usize,
    pub(super) measures: &'a [Measure],
}

impl Condenser<'_> {
    pub(super) fn sums_floats(self) -> bool {
        self.measures.iter().any(|measure| measure.fold == Fold::Sum && measure.of.is_floating())
    }

    /// The partial rows for `chunk`, which has all of the table's rows `within` a range.
    pub(super) fn table_rows(self, chunk: &Chunk, within: Range<u64>) -> Result<Chunk> {
        let first = within.start;
        self.condense(chunk, self.measures, |row| first + u64::from(row), within)
    }

    /// The same for partial rows, among which those of each group ascend.
    pub(super) fn partial_rows(self, chunk: &Chunk, within: Range<u64>) -> Result<Chunk> {
        let again = |(at, measure): (usize, &Measure)| Measure {
            fold: if measure.fold == Fold::Count { Fold::Sum } else { measure.fold },
            input: Some(self.keys + 1 + at),
            of: measure.of.clone(),
        };
        let measures: Vec<_> = self.measures.iter().enumerate().map(again).collect();
        let numbers = chunk.columns[self.keys].as_primitive::<UInt64Type>().values();
        self.condense(chunk, &measures, |row| numbers[row as usize], within)
    }

    fn condense(
        self,
        chunk: &Chunk,
        measures: &[Measure],
        number: impl Fn(u32) -> u64,
        within: Range<u64>,
    ) -> Result<Chunk> {
        let keys = chunk.project(0..self.keys);
        let (_, groups) = Index::new(&keys)?;
        let starts = run_starts(&groups, &number, &node_ends(within));
        let firsts: Vec<_> =
            starts[..starts.len() - 1].iter().map(|&start| groups.rows[start as usize]).collect();
        let numbers: ArrayRef =
            Arc::new(UInt64Array::from_iter_values(firsts.iter().map(|&row| number(row))));
        let runs = Runs { starts: &starts, rows: &groups.rows, number };
        let measured = measures
            .iter()
            .map(|measure| runs.measure(measure, chunk))
            .collect::<Result<Vec<_>>>()?;
        Ok(keys.take(firsts)?.with([numbers]).with(measured))
    }
}

/// Where the largest nodes that make up `rows` end.
fn node_ends(rows: Range<u64>) -> Vec<u64> {
    let next = |&at: &u64| {
        (at < rows.end).then(|| at + (1 << at.trailing_zeros().min((rows.end - at).ilog2())))
    };
    std::iter::successors(Some(rows.start), next).skip(1).collect()
}

/// Where each group's rows within each node begin, and where the last end.
fn run_starts(groups: &Groups, number: impl Fn(u32) -> u64, node_ends: &[u64]) -> Vec<u32> {
    let mut starts = Vec::new();
    for Range { mut start, end } in groups.ranges() {
        while start < end {
            starts.push(start as u32);
            let rows = &groups.rows[start..end];
            let node_end = node_ends[node_ends.partition_point(|&end| end <= number(rows[0]))];
            let is_inside = |&row: &u32| number(row) < node_end;
            start += if rows.last().is_some_and(is_inside) {
                rows.len()
            } else {
                rows.partition_point(is_inside)
            };
        }
    }
    starts.push(groups.rows.len() as u32);
    starts
}
