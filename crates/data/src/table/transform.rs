//! Operations that work row by row, and sorting.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use isoshard::cluster::agree;

use super::Table;
use super::schema::{columns, describe, plain_schema, schema_of};
use crate::error::{Failure, Result, from_user, refuse};
use crate::rows::sort::sort;
use crate::rows::{Chunk, Partitions, keys};

impl Table {
    /// These columns, in this order. Nothing is copied, and the others are not read from files.
    ///
    /// # Errors
    /// If one is missing, or is named twice.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Table> {
        let places = self.places(names)?;
        let schema = schema_of(places.iter().map(|&place| self.column_at(place)))?;
        Ok(Table { schema, ..self.with_parts(self.parts.project(&places)) })
    }

    /// The same, with the column `from` named `to`.
    ///
    /// # Errors
    /// If it is missing, or another has that name.
    pub fn rename(&self, from: &str, to: &str) -> Result<Table> {
        let mut columns: Vec<_> = columns(&self.schema).collect();
        columns[self.place(from)?].0 = to.to_owned();
        Ok(Table { schema: schema_of(columns)?, ..self.clone() })
    }

    /// What `function` makes of the rows, which it is given a partition at a time and in parallel.
    ///
    /// It may give any number of rows for each, and must look at no other row for that, or its result would
    /// depend on the partitions. It is first given no rows, to show its columns.
    ///
    /// # Errors
    /// That of the first partition on which it fails, or if its columns vary.
    pub fn map(
        &self,
        function: impl Fn(&RecordBatch) -> std::result::Result<RecordBatch, Failure> + Sync,
    ) -> Result<Table> {
        self.map_dyn(&|batch| function(batch).map_err(from_user))
    }

    /// The same rows with one more column, or with new values for one that it has. `function` is as for
    /// [`Table::map`].
    ///
    /// # Errors
    /// As [`Table::map`], or if it does not give a value for each row.
    pub fn with_column(
        &self,
        name: &str,
        function: impl Fn(&RecordBatch) -> std::result::Result<ArrayRef, Failure> + Sync,
    ) -> Result<Table> {
        self.map_dyn(&|batch| {
            let column = function(batch).map_err(from_user)?;
            check_len("with_column", column.len(), batch)?;
            let names = batch.schema_ref().fields().iter().map(|field| &field.name()[..]);
            let mut all: Vec<_> = names.zip(batch.columns().iter().cloned()).collect();
            match all.iter_mut().find(|(other, _)| *other == name) {
                Some((_, old)) => *old = column,
                None => all.push((name, column)),
            }
            RecordBatch::try_from_iter(all).map_err(from_user)
        })
    }

    /// The rows for which `predicate` gives true, and not false or null. It is as for [`Table::map`].
    ///
    /// # Errors
    /// As [`Table::with_column`].
    pub fn filter(
        &self,
        predicate: impl Fn(&RecordBatch) -> std::result::Result<BooleanArray, Failure> + Sync,
    ) -> Result<Table> {
        self.map_dyn(&|batch| {
            let is_kept = predicate(batch).map_err(from_user)?;
            check_len("filter", is_kept.len(), batch)?;
            filter_record_batch(batch, &is_kept).map_err(from_user)
        })
    }

    /// The same, with the column `name` as another type, by Arrow's rules.
    ///
    /// # Errors
    /// If it is missing, or a value does not fit.
    pub fn cast(&self, name: &str, to: &DataType) -> Result<Table> {
        let place = self.place(name)?;
        if self.type_at(place) == to {
            return Ok(self.clone());
        }
        let cast = self.with_column(name, |batch| Ok(keys::cast(batch.column(place), to)?));
        cast.map_err(|error| error.about(format_args!("the column {name:?}")))
    }

    /// The rows in ascending order of `keys`, with NaN after the numbers and nulls last. Equal ones keep
    /// their order.
    ///
    /// # Errors
    /// If a column is missing or has no order.
    pub fn sort(&self, keys: &[impl AsRef<str>]) -> Result<Table> {
        self.sorted(self.places(keys)?, false)
    }

    /// [`Table::sort`] in descending order. Nulls are still last, and equal rows still keep their order.
    ///
    /// # Errors
    /// The same.
    pub fn sort_descending(&self, keys: &[impl AsRef<str>]) -> Result<Table> {
        self.sorted(self.places(keys)?, true)
    }

    fn sorted(&self, places: Vec<usize>, is_descending: bool) -> Result<Table> {
        if places.is_empty() {
            return Ok(self.clone());
        }
        Ok(self.with_parts(sort(&self.team()?, &self.parts, &places, is_descending, &Ok)?))
    }

    fn map_dyn(
        &self,
        function: &(dyn Fn(&RecordBatch) -> Result<RecordBatch> + Sync),
    ) -> Result<Table> {
        let (team, nothing) = (self.team()?, RecordBatch::new_empty(Arc::clone(&self.schema)));
        let schema = plain_schema(&agree(function(&nothing))?.schema())?;
        let parts = self.parts.map(&team, "map", |_, chunk| {
            let batch = function(&chunk.into_batch(&self.schema)?)?;
            if plain_schema(batch.schema_ref())? != schema {
                let (some, none) = (describe(batch.schema_ref()), describe(&schema));
                refuse!(
                    DType,
                    "map: the function gives the columns {some} for some rows, and {none} for none"
                );
            }
            Chunk::of(&batch, &schema)
        })?;
        Ok(Table::new(&team, schema, parts))
    }
}

fn check_len(operation: &str, len: usize, batch: &RecordBatch) -> Result<()> {
    if len != batch.num_rows() {
        refuse!(
            Shape,
            "{operation}: the function gives {len} values for {} rows",
            batch.num_rows()
        );
    }
    Ok(())
}
