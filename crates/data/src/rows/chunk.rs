//! Some rows in memory.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_empty_array,
};
use arrow::compute;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::{reader::StreamReader, writer::StreamWriter};
use isoshard::ErrorKind;
use isoshard::flow::Transfer;

use crate::error::{OrKind, Result, refuse};

/// Columns of one length, which are known by their places.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub(crate) len: usize,
    pub(crate) columns: Vec<ArrayRef>,
}

impl Chunk {
    pub(crate) fn empty(schema: &Schema) -> Chunk {
        let columns = schema.fields().iter().map(|field| new_empty_array(field.data_type()));
        Chunk { len: 0, columns: columns.collect() }
    }

    /// The columns of `batch`, in the types that `schema` has for them.
    pub(crate) fn of(batch: &RecordBatch, schema: &Schema) -> Result<Chunk> {
        let pairs = batch.columns().iter().zip(schema.fields());
        let columns = pairs.map(|(column, field)| super::keys::cast(column, field.data_type()));
        Ok(Chunk { len: batch.num_rows(), columns: columns.collect::<Result<_>>()? })
    }

    pub(crate) fn into_batch(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.len));
        RecordBatch::try_new_with_options(Arc::clone(schema), self.columns, &options)
            .or_kind(ErrorKind::DType)
    }

    /// The rows of `chunks`, of which there is at least one.
    pub(crate) fn concat(chunks: &[Chunk]) -> Result<Chunk> {
        let len = chunks.iter().map(|chunk| chunk.len).sum();
        if len >= u32::MAX as usize {
            refuse!(
                OutOfMemory,
                "{len} rows would have to be in one place, and that takes fewer than 2^32"
            );
        }
        let column = |at: usize| {
            let pieces: Vec<_> = chunks.iter().map(|chunk| &*chunk.columns[at]).collect();
            compute::concat(&pieces).or_kind(ErrorKind::OutOfMemory)
        };
        Ok(Chunk { len, columns: (0..chunks[0].columns.len()).map(column).collect::<Result<_>>()? })
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Chunk {
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len()));
        Chunk { len: rows.len(), columns: columns.collect() }
    }

    pub(crate) fn project(&self, places: impl IntoIterator<Item = usize>) -> Chunk {
        let columns = places.into_iter().map(|place| Arc::clone(&self.columns[place]));
        Chunk { len: self.len, columns: columns.collect() }
    }

    /// These `rows`, where a null gives a row of nulls.
    pub(crate) fn take(&self, rows: impl Into<UInt32Array>) -> Result<Chunk> {
        let rows = rows.into();
        if rows.null_count() == 0 && rows.values().iter().copied().eq(0..self.len as u32) {
            return Ok(self.clone());
        }
        let columns =
            compute::take_arrays(&self.columns, &rows, None).or_kind(ErrorKind::OutOfMemory)?;
        Ok(Chunk { len: rows.len(), columns })
    }

    pub(crate) fn with(mut self, columns: impl IntoIterator<Item = ArrayRef>) -> Chunk {
        self.columns.extend(columns);
        self
    }

    /// About the bytes of each column.
    pub(crate) fn column_bytes(&self) -> impl Iterator<Item = usize> {
        let bytes = |column: &ArrayRef| {
            column
                .to_data()
                .get_slice_memory_size()
                .unwrap_or_else(|_| column.get_buffer_memory_size())
        };
        self.columns.iter().map(bytes)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.column_bytes().sum()
    }
}

/// A chunk travels and spills in Arrow's own format.
impl Transfer for Chunk {
    fn encode(&self, output: &mut dyn Write) -> io::Result<()> {
        let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let schema = Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()));
        let batch = self.clone().into_batch(&schema).map_err(io::Error::other)?;
        let written = StreamWriter::try_new(output, &schema).and_then(|mut writer| {
            writer.write(&batch)?;
            writer.finish()
        });
        written.map_err(io::Error::other)
    }

    fn decode(input: &mut dyn Read) -> io::Result<Self> {
        let batches = StreamReader::try_new(input, None).and_then(Iterator::collect);
        let mut batches: Vec<RecordBatch> = batches.map_err(io::Error::other)?;
        let (_, columns, len) = batches.pop().ok_or(io::ErrorKind::InvalidData)?.into_parts();
        Ok(Chunk { len, columns })
    }
}
