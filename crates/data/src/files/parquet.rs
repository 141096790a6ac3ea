//! Parquet. Row groups stay in their files until an operation needs them, and then only its columns are read.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use isoshard::cluster::agree;
use isoshard::{Error, ErrorKind};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::output::{Appender, write};
use super::{list, reading};
use crate::error::{OrKind, Result, refuse};
use crate::rows::{Chunk, Lazy, Partition, Partitions, Visitor};
use crate::table::{Table, describe, plain_schema, schema_of};
use crate::team::{Team, in_parallel};

impl Table {
    /// The rows of a Parquet file, or of those in a folder, in the order of their names.
    ///
    /// This reads only their footers. The files must stay as they are while the table is used, unless it is
    /// [persisted](Table::persist).
    ///
    /// # Errors
    /// If a file cannot be read or is not Parquet, or the files differ in their columns.
    pub fn read_parquet(path: impl AsRef<Path>) -> Result<Table> {
        let team = Team::current()?;
        let files = agree(open_all(path.as_ref()))?;
        let groups = files.iter().flat_map(|file| {
            (0..file.metadata.metadata().num_row_groups()).map(|group| file.partition(group))
        });
        let groups: Vec<_> = groups.collect();
        team.check_same(
            "files",
            (Vec::from_iter(groups.iter().map(Partition::len)), describe(&files[0].schema)),
        )?;
        // Each slice of a row group passes over the pages before it, so they are cut only as far as memory
        // and idle threads demand.
        let (rows, workers) =
            (groups.rows().max(1), team.parts_for(groups.rows(), 0).min(team.threads * team.ranks));
        let slices = |group: &Partition| {
            group
                .bytes()
                .div_ceil(team.partition_bytes)
                .max((group.len() * workers + rows / 2) / rows)
        };
        let mut parts: Vec<_> =
            groups.iter().flat_map(|group| group.split(slices(group))).collect();
        team.deal(parts.len())
            .into_iter()
            .zip(&mut parts)
            .for_each(|(rank, part)| part.rank = rank);
        Ok(Table::new(&team, Arc::clone(&files[0].schema), parts))
    }

    /// Writes it as one Parquet file, with a row group for each partition, compressed by Snappy.
    ///
    /// # Errors
    /// If Parquet lacks one of its types, or the file cannot be written. What was at `path` is then still
    /// there.
    pub fn write_parquet(&self, path: impl AsRef<Path>) -> Result<()> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = properties
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        let begin = |file| {
            let writer =
                ArrowWriter::try_new(file, Arc::clone(&self.schema), Some(properties.clone()));
            Ok(writer.and_then(ArrowWriter::into_serialized_writer).or_kind(ErrorKind::DType)?.0)
        };
        write(self, path.as_ref(), begin, |batch| {
            let encoded =
                ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.clone()));
            encoded
                .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()))
                .or_kind(ErrorKind::DType)
        })
    }
}

/// Some rows are encoded as a whole file, whose row groups are copied as they are.
impl Appender for SerializedFileWriter<File> {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let bytes = Bytes::copy_from_slice(bytes);
        let mut copy = || {
            for group in ParquetMetaDataReader::new().parse_and_finish(&bytes)?.row_groups() {
                let mut writer = self.next_row_group()?;
                for column in group.columns() {
                    let closed = ColumnCloseResult {
                        bytes_written: column.compressed_size() as u64,
                        rows_written: group.num_rows() as u64,
                        metadata: column.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    writer.append_column(&bytes, closed)?;
                }
                writer.close()?;
            }
            Ok::<(), parquet::errors::ParquetError>(())
        };
        copy().or_kind(ErrorKind::Io)
    }

    fn finish(self) -> Result<()> {
        self.close().map(drop).or_kind(ErrorKind::Io)
    }
}

fn open_all(path: &Path) -> Result<Vec<Arc<Source>>> {
    let paths = list(path, &["parquet", "parq", "pq"])?;
    let files = in_parallel("read footers", paths.len(), |at| {
        Source::open(&paths[at]).map_err(|error| reading(&paths[at], error))
    })?;
    // A file in which a column has only nulls may give it no type.
    let names = |file: &Source| {
        Vec::from_iter(file.schema.fields().iter().map(|field| field.name().clone()))
    };
    let typed = |(at, name): (usize, String)| {
        let mut types =
            files.iter().filter_map(|file| Some(file.schema.fields().get(at)?.data_type()));
        (name, types.find(|of| !of.is_null()).cloned().unwrap_or(DataType::Null))
    };
    let (first, schema) =
        (names(&files[0]), schema_of(names(&files[0]).into_iter().enumerate().map(typed))?);
    let fit = |file: Source| {
        let mut pairs = file.schema.fields().iter().zip(schema.fields());
        if names(&file) != first || !pairs.all(|(own, all)| own == all || own.data_type().is_null())
        {
            let (path, own) = (file.path.display(), describe(&file.schema));
            refuse!(
                Format,
                "{path} has the columns {own}, and the files before it have {}",
                describe(&schema)
            );
        }
        Ok(Arc::new(Source { schema: Arc::clone(&schema), ..file }))
    };
    files.into_iter().map(fit).collect()
}

/// A file as it was when its footer was read. It is not kept open, since a table may have thousands.
#[derive(Debug)]
struct Source {
    path: PathBuf,
    version: Version,
    metadata: ArrowReaderMetadata,
    schema: SchemaRef,
}

#[derive(Debug)]
struct RowGroup(Arc<Source>, usize);

/// A file's length and the time of its last change.
type Version = (u64, Option<SystemTime>);

fn open(path: &Path) -> Result<(File, Version)> {
    let file = File::open(path)?;
    let facts = file.metadata()?;
    Ok((file, (facts.len(), facts.modified().ok())))
}

impl Source {
    fn open(path: &Path) -> Result<Source> {
        let (file, version) = open(path)?;
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
            .or_kind(ErrorKind::Format)?;
        if metadata
            .metadata()
            .row_groups()
            .iter()
            .any(|group| u32::try_from(group.num_rows()).is_err())
        {
            refuse!(Format, "a row group must have fewer than 2^32 rows");
        }
        let (path, schema) = (std::path::absolute(path)?, plain_schema(metadata.schema())?);
        Ok(Source { path, version, metadata, schema })
    }

    fn partition(self: &Arc<Self>, number: usize) -> Partition {
        let group = self.metadata.metadata().row_group(number);
        let (rows, mut bytes) =
            (group.num_rows() as usize, vec![0_usize; self.schema.fields().len()]);
        for (leaf, column) in group.columns().iter().enumerate() {
            // A dictionary can make the pages far smaller than their values.
            let root = self.metadata.parquet_schema().get_column_root_idx(leaf);
            let width = self.schema.field(root).data_type().primitive_width().unwrap_or(8) as i64;
            let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            let decoded = column.num_values().saturating_mul(width).saturating_add(text);
            bytes[root] += decoded.max(column.uncompressed_size()).clamp(0, 1 << 40) as usize;
        }
        Partition::lazy(Arc::new(RowGroup(Arc::clone(self), number)), rows, bytes)
    }
}

impl Lazy for RowGroup {
    fn read(
        &self,
        rows: Range<usize>,
        columns: &[usize],
        at_a_time: usize,
        visit: Visitor,
    ) -> Result<()> {
        let (RowGroup(source, number), mut lacking) = (self, rows.len());
        let wanted = Vec::from_iter(BTreeSet::from_iter(columns.iter().copied()));
        let schema = source.schema.project(&wanted).or_kind(ErrorKind::Format)?;
        let about = |error| reading(&source.path, error);
        let (file, version) = open(&source.path).map_err(about)?;
        if version != source.version {
            let cause = "it has changed since the table was made of it; `persist` frees a table from its files";
            return Err(about(Error::new(ErrorKind::Io, cause)));
        }
        let mask = ProjectionMask::roots(source.metadata.parquet_schema(), wanted.iter().copied());
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, source.metadata.clone());
        let reader =
            reader.with_row_groups(vec![*number]).with_projection(mask).with_batch_size(at_a_time);
        let mut reader = reader
            .with_offset(rows.start)
            .with_limit(rows.len())
            .build()
            .or_kind(ErrorKind::Format)
            .map_err(about)?;
        while lacking > 0 {
            let mut next = || match reader.next().transpose().or_kind(ErrorKind::Format)? {
                Some(batch) if batch.num_rows() <= lacking => Chunk::of(&batch, &schema),
                _ => refuse!(
                    Format,
                    "row group {number} does not have the rows that its footer says"
                ),
            };
            let chunk = next().map_err(about)?;
            lacking -= chunk.len;
            visit(chunk.project(
                columns.iter().map(|column| wanted.partition_point(|other| other < column)),
            ))?;
        }
        Ok(())
    }
}
