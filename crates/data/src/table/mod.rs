//! Tables: named columns over partitioned rows.

mod arrays;
mod group;
mod join;
mod reduce;
mod schema;
mod transform;

use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::util::pretty::pretty_format_batches;
use isoshard::ErrorKind;
use isoshard::cluster::agree;

pub use self::group::Aggregate;
pub(crate) use self::group::beats;
pub(crate) use self::join::{Kind, join};
pub(crate) use self::schema::{common_type, describe, plain, plain_schema, schema_of};
use crate::error::{OrKind, Result, refuse};
use crate::rows::{Chunk, Partition, Partitions, even_cuts, make, transport};
use crate::team::Team;

/// Arrow record batches in partitions, whose rows have an order. No result depends on the partitions.
///
/// A table never changes, and cloning it copies no rows. Every column may hold nulls. Dictionaries become their
/// values, and all kinds of text become `Utf8`, so that equal values are stored alike.
///
/// Beside the errors that it lists, each call fails if rows cannot be read, stored or sent.
///
/// ```
/// use isoshard_data::arrow::array::{AsArray, record_batch};
/// use isoshard_data::arrow::{compute::kernels::numeric::mul, datatypes::Float64Type};
/// use isoshard_data::Table;
///
/// let batch = record_batch!(("price", Float64, [1.5, 4.0]), ("count", Float64, [2.0, 3.0])).unwrap();
/// let table = Table::from_batches([batch])?.with_column("total", |rows| Ok(mul(&rows["price"], &rows["count"])?))?;
/// assert_eq!(table.to_batch()?["total"].as_primitive::<Float64Type>().values(), &[3.0, 12.0]);
/// # Ok::<(), isoshard::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    pub(crate) schema: SchemaRef,
    /// None of them is empty.
    pub(crate) parts: Vec<Partition>,
    /// The number of ranks that made it.
    ranks: usize,
}

impl Table {
    pub(crate) fn new(team: &Team, schema: SchemaRef, parts: Vec<Partition>) -> Table {
        Table { schema, parts, ranks: team.ranks }
    }

    /// The rows of `batches`, in order. On several ranks each gives them all, and keeps its share.
    ///
    /// # Errors
    /// If there is no batch, they differ in their columns, or two columns have one name.
    pub fn from_batches(batches: impl IntoIterator<Item = RecordBatch>) -> Result<Table> {
        let (team, batches) = (Team::current()?, Vec::from_iter(batches));
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let schema = agree(schema::shared_by(batches.iter().map(|batch| &**batch.schema_ref())))?;
        team.check_same(
            "batches",
            (Vec::from_iter(batches.iter().map(RecordBatch::num_rows)), schema::describe(&schema)),
        )?;
        let length = rows.div_ceil(team.parts_for(rows, 0));
        let slices = batches.iter().flat_map(|batch| {
            let cuts = even_cuts(batch.num_rows(), batch.num_rows().div_ceil(length.max(1)));
            cuts.map(|rows| batch.slice(rows.start, rows.len()))
        });
        let slices: Vec<_> = slices.collect();
        let parts = make(&team, "from batches", &team.deal(slices.len()), |at, sink| {
            sink.push(Chunk::of(&slices[at], &schema)?)
        })?;
        Ok(Table::new(&team, schema, parts))
    }

    /// The rows of `tables`, one after another. Nothing is copied.
    ///
    /// # Errors
    /// If there is no table, or they differ in their columns.
    pub fn concatenate(tables: &[impl Borrow<Table>]) -> Result<Table> {
        let tables: Vec<&Table> = tables.iter().map(Borrow::borrow).collect();
        let schema = schema::shared_by(tables.iter().map(|table| &*table.schema))?;
        let team = tables[0].team()?;
        tables.iter().try_for_each(|table| table.check_team(&team))?;
        Ok(Table::new(&team, schema, tables.iter().flat_map(|table| table.parts.clone()).collect()))
    }

    /// The names and types of its columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.parts.rows()
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The rows of each partition, and the rank that holds it.
    pub fn partitions(&self) -> Vec<(Range<usize>, usize)> {
        self.parts.ranges().into_iter().zip(self.parts.ranks()).collect()
    }

    /// The same rows in `count` partitions of about one length, which are dealt to the ranks in order. There
    /// are fewer if rows are lacking, and more if they would be too large.
    ///
    /// # Errors
    /// If `count` is zero.
    pub fn repartition(&self, count: usize) -> Result<Table> {
        if count == 0 {
            refuse!(Argument, "repartition: a table needs a partition");
        }
        let team = self.team()?;
        let count = count.max(self.parts.bytes().div_ceil(team.partition_bytes));
        let (bundles, ranks) =
            transport::deal(&team, self.parts.cut(even_cuts(self.len(), count)))?;
        let parts = make(&team, "repartition", &ranks, |at, sink| {
            bundles[at].load()?.map_or(Ok(()), |chunk| sink.push(chunk))
        })?;
        Ok(self.with_parts(parts))
    }

    /// The same table, with no rows left in files and no columns that it has dropped.
    ///
    /// # Errors
    /// Only those of any call.
    pub fn persist(&self) -> Result<Table> {
        Ok(self.with_parts(self.parts.map(&self.team()?, "persist", |_, chunk| Ok(chunk))?))
    }

    /// Those of these `rows` that it has. Nothing is copied.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Table {
        self.with_parts(self.parts.cut([rows]).remove(0))
    }

    /// All rows in one batch, outside any budget. On several ranks, each gets them.
    ///
    /// # Errors
    /// If a column has over 2 GiB of text.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let all = transport::to_all(&self.team()?, &self.parts)?;
        all.unwrap_or_else(|| Chunk::empty(&self.schema)).into_batch(&self.schema)
    }

    /// The first `rows` rows, drawn as text.
    ///
    /// # Errors
    /// If a type cannot be shown.
    pub fn preview(&self, rows: usize) -> Result<String> {
        let drawing =
            pretty_format_batches(&[self.slice(0..rows).to_batch()?]).or_kind(ErrorKind::DType)?;
        Ok(match self.len().saturating_sub(rows) {
            0 => drawing.to_string(),
            more => format!("{drawing}\nand {more} more"),
        })
    }

    /// The team for an operation on it.
    pub(crate) fn team(&self) -> Result<Team> {
        Team::current().and_then(|team| self.check_team(&team).map(|()| team))
    }

    pub(crate) fn check_team(&self, team: &Team) -> Result<()> {
        if team.ranks != self.ranks {
            let (made, here) = (self.ranks, team.ranks);
            refuse!(
                Ranks,
                "{self:?} was made on {made} ranks, and cannot be used on {here}; a task, a stream's stage and a call of `locally` are alone"
            );
        }
        Ok(())
    }

    pub(crate) fn with_parts(&self, parts: Vec<Partition>) -> Table {
        Table { schema: self.schema.clone(), parts, ranks: self.ranks }
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a table of {} rows {}", self.len(), schema::describe(&self.schema))
    }
}
