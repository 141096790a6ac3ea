//! A square sparse matrix in blocks of rows.
//!
//! Arrow's lists are compressed rows, so a block is an ordinary partition, with a list of columns and perhaps
//! one of weights for each vertex. Entries ascend by column, and repeated ones keep their order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Float64Type, UInt32Type};
use isoshard::cluster::agree;
use isoshard::flow::Stored;

use crate::error::{Result, refuse};
use crate::rows::index::Groups;
use crate::rows::keys::{cast, map_floats};
use crate::rows::shuffle::shuffle;
use crate::rows::{Chunk, Partition, Partitions, make, transport};
use crate::table::{Aggregate, Table, schema_of};
use crate::team::Team;

#[derive(Clone, Debug)]
pub(super) struct Adjacency {
    pub(super) blocks: Vec<Partition>,
    has_weights: bool,
}

/// A block in memory, as [`sparse_dot`](isoshard::flow::kernels::sparse_dot) takes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rows<'a> {
    pub(super) starts: &'a [u32],
    pub(super) columns: &'a [u32],
    pub(super) weights: Option<&'a [f64]>,
}

impl<'a> Rows<'a> {
    pub(super) fn of(block: &'a Chunk) -> Self {
        let columns = block.columns[0].as_list::<i32>();
        let weights = block.columns.get(1).map(|weights| weights.as_list::<i32>().values());
        Rows {
            starts: bytemuck::cast_slice(columns.value_offsets()),
            columns: columns.values().as_primitive::<UInt32Type>().values(),
            weights: weights.map(|weights| &weights.as_primitive::<Float64Type>().values()[..]),
        }
    }

    /// The columns of the entries in a `row`, which is counted from the block's first.
    pub(super) fn neighbours(self, row: usize) -> &'a [u32] {
        &self.columns[self.starts[row] as usize..self.starts[row + 1] as usize]
    }
}

impl Adjacency {
    /// The matrix of so many `vertices`, whose `entries` have a row, a column and perhaps a weight.
    pub(super) fn new(
        team: &Team,
        entries: Vec<Partition>,
        has_weights: bool,
        vertices: usize,
    ) -> Result<Self> {
        let counts = totals(team, entries.project(&[0]), vertices)?;
        if let Some(count) = counts.iter().find(|&&count| count >= f64::from(1 << 30)) {
            refuse!(OutOfMemory, "a vertex has fewer than 2^30 edges, not {count}");
        }
        // A row also takes its start, and a result.
        let (row_bytes, entry_bytes) = (12, if has_weights { 12 } else { 4 });
        let bytes = vertices * row_bytes + entries.rows() * entry_bytes;
        let size = bytes.div_ceil(team.parts_for(entries.rows(), bytes.max(entries.bytes())));
        let (mut ends, mut filled) = (Vec::new(), 0);
        for (count, end) in counts.into_iter().zip(1..) {
            filled += row_bytes + count as usize * entry_bytes;
            if filled >= size || end == vertices as u32 {
                ends.push(end);
                filled = 0;
            }
        }
        let buckets = shuffle(team, entries, ends.len(), &|_, chunk| {
            let rows = chunk.columns[0].as_primitive::<UInt32Type>().values();
            let buckets =
                rows.iter().map(|&row| ends.partition_point(|&end| end <= row) as u32).collect();
            Ok((chunk, buckets))
        })?;
        let (buckets, ranks) = transport::deal(team, buckets)?;
        let types = &[DataType::UInt32, DataType::UInt32, DataType::Float64]
            [..2 + usize::from(has_weights)];
        let blocks = make(team, "compress rows", &ranks, |at, sink| {
            let nothing = || Chunk { len: 0, columns: types.iter().map(new_empty_array).collect() };
            let first = at.checked_sub(1).map_or(0, |before| ends[before]);
            sink.push(compressed(&buckets[at].load()?.unwrap_or_else(nothing), first..ends[at])?)
        })?;
        Ok(Adjacency { blocks, has_weights })
    }

    pub(super) fn transposed(&self, team: &Team) -> Result<Self> {
        let turned = &[1, 0, 2][..2 + usize::from(self.has_weights)];
        let entries = self.entries(team)?.project(turned);
        Adjacency::new(team, entries, self.has_weights, self.blocks.rows())
    }

    /// The row, the column and any weight of each entry, in order.
    fn entries(&self, team: &Team) -> Result<Vec<Partition>> {
        self.blocks.map(team, "expand rows", |first, block| {
            let starts = Rows::of(&block).starts;
            let rows = starts
                .windows(2)
                .zip(first as u32..)
                .flat_map(|(pair, row)| (pair[0]..pair[1]).map(move |_| row));
            let rows = UInt32Array::from(rows.collect::<Vec<_>>());
            let (len, values) =
                (rows.len(), block.columns.iter().map(|lists| lists.as_list::<i32>().values()));
            Ok(Chunk { len, columns: vec![Arc::new(rows)] }
                .with(values.map(|values| values.slice(starts[0] as usize, len))))
        })
    }
}

/// The block for these `rows`, which has these `entries`.
fn compressed(entries: &Chunk, rows: Range<u32>) -> Result<Chunk> {
    let [numbers, columns] =
        [0, 1].map(|place| entries.columns[place].as_primitive::<UInt32Type>().values());
    let Groups { starts, rows: mut order } =
        Groups::new(numbers.iter().map(|row| row - rows.start), rows.len());
    let mut keyed = Vec::new();
    for pair in starts.windows(2) {
        let row = &mut order[pair[0] as usize..pair[1] as usize];
        keyed.extend(
            row.iter().map(|&entry| u64::from(columns[entry as usize]) << 32 | u64::from(entry)),
        );
        keyed.sort_unstable();
        row.iter_mut().zip(keyed.drain(..)).for_each(|(entry, key)| *entry = key as u32);
    }
    let starts =
        OffsetBuffer::new(Vec::from_iter(starts.into_iter().map(|start| start as i32)).into());
    let list = |values: ArrayRef| {
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        Arc::new(ListArray::new(field, starts.clone(), values, None)) as ArrayRef
    };
    let values = entries.project(1..entries.columns.len()).take(order)?.columns;
    Ok(Chunk { len: rows.len(), columns: values.into_iter().map(list).collect() })
}

/// The total of each column of `matrix`, or NaN if it has an entry that is negative or not finite.
pub(super) fn out_weights(team: &Team, matrix: &Adjacency) -> Result<Stored<Vec<f64>>> {
    let mut entries = matrix.entries(team)?.project(&[1, 2][..1 + usize::from(matrix.has_weights)]);
    if matrix.has_weights {
        entries = entries.map(team, "check weights", |_, chunk| {
            let usable = |weight: f64| {
                if (0.0..f64::INFINITY).contains(&weight) { weight } else { f64::NAN }
            };
            Ok(chunk.project([0]).with([map_floats(&chunk.columns[1], usable)?]))
        })?;
    }
    agree(Stored::new(totals(team, entries, matrix.blocks.rows())?))
}

/// For each of so many `vertices`, the number of the `entries` whose first column has it, or the sum of their
/// second.
fn totals(team: &Team, entries: Vec<Partition>, vertices: usize) -> Result<Vec<f64>> {
    let width = entries.first().map_or(1, |part| part.column_bytes().count());
    let schema = schema_of(
        [("vertex", DataType::UInt32), ("weight", DataType::Float64)].into_iter().take(width),
    )?;
    let total = if width == 1 { Aggregate::count() } else { Aggregate::sum("weight") };
    let found = Table::new(team, schema, entries).group_by(&["vertex"], &[total])?.to_batch()?;
    let (numbers, sums) = (
        found.column(0).as_primitive::<UInt32Type>().values(),
        cast(found.column(1), &DataType::Float64)?,
    );
    let mut totals = vec![0.0; vertices];
    numbers
        .iter()
        .zip(sums.as_primitive::<Float64Type>().values())
        .for_each(|(&vertex, &sum)| totals[vertex as usize] = sum);
    Ok(totals)
}
