//! Group-by.
//!
//! A group's float sum is the tree over the table's row numbers, in which other groups' rows are zeros. A job
//! can finish just those nodes that lie wholly within its rows. So it leaves a *partial* row for each group
//! and node, which has the number of its first row, and partial rows are grouped again just as the table's
//! were.

mod aggregate;
mod condense;
mod fold;
mod spans;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_null_array};
use arrow::compute::kernels::numeric::{mul, sub};
use isoshard::ErrorKind;

pub use self::aggregate::Aggregate;
use self::aggregate::{Function, Plan};
use self::condense::{ALL_ROWS, Condenser};
pub(crate) use self::fold::beats;
use super::Table;
use super::join::{Kind, join};
use super::schema::schema_of;
use crate::error::{OrKind, Result};
use crate::rows::sort::sort;
use crate::rows::{Chunk, Partition, Partitions, keys, make};
use crate::team::Team;

impl Table {
    /// A row for each distinct value of `keys`, with those and the `aggregates` of its rows.
    ///
    /// The rows ascend by their keys, as in [`Table::sort`]. A null is a key like any other, and so is NaN;
    /// -0 is 0.
    ///
    /// # Errors
    /// If a column is missing or has a type that does not suit its aggregate, or two results have one name.
    pub fn group_by(&self, keys: &[impl AsRef<str>], aggregates: &[Aggregate]) -> Result<Table> {
        self.group(&self.places(keys)?, aggregates)
    }

    /// One row, with the `aggregates` of the whole table.
    ///
    /// # Errors
    /// As [`Table::group_by`].
    pub fn aggregate(&self, aggregates: &[Aggregate]) -> Result<Table> {
        self.group(&[], aggregates)
    }

    fn group(&self, keys: &[usize], aggregates: &[Aggregate]) -> Result<Table> {
        let (team, plan) = (self.team()?, Plan::new(self, keys, aggregates)?);
        let results = plan.results.iter().map(|result| (result.name.clone(), result.of.clone()));
        let schema = schema_of(keys.iter().map(|&place| self.column_at(place)).chain(results))?;
        let parts = if self.is_empty() && keys.is_empty() {
            make(&team, "aggregate", &[0], |_, sink| sink.push(of_nothing(&plan)?))?
        } else {
            let rows = self.with_squares(&team, &plan)?;
            let condenser = Condenser { keys: keys.len(), measures: &plan.measures };
            let partials = spans::partials(&team, &rows, condenser)?;
            sort(&team, &partials, &Vec::from_iter(0..keys.len()), false, &|chunk| {
                plan.finish(condenser.partial_rows(&chunk, ALL_ROWS)?)
            })?
        };
        Ok(Table::new(&team, schema, parts))
    }

    /// The columns that `plan` reads, and then the squared distances from their groups' means that it needs.
    fn with_squares(&self, team: &Team, plan: &Plan) -> Result<Vec<Partition>> {
        let (rows, width) = (self.parts.project(&plan.inputs), plan.inputs.len());
        if plan.centred.is_empty() {
            return Ok(rows);
        }
        // Names play no part here, but must differ from those of the keys.
        let numbered = (0..width).map(|at| (at.to_string(), self.type_at(plan.inputs[at]).clone()));
        let (table, keys) =
            (Table::new(team, schema_of(numbered)?, rows), Vec::from_iter(0..plan.keys));
        let means = table.group(
            &keys,
            &Vec::from_iter(plan.centred.iter().map(|at| Aggregate::mean(at.to_string()))),
        )?;
        let right = (&means.parts[..], Chunk::empty(&means.schema));
        join(team, (&table.parts, &keys, 0..width), right, Kind::Grouped)?.map(
            team,
            "square",
            |_, chunk| {
                let square = |(&at, mean): (&usize, &ArrayRef)| {
                    let values = keys::cast(&chunk.columns[at], mean.data_type())?;
                    sub(&values, mean)
                        .and_then(|distance| mul(&distance, &distance))
                        .or_kind(ErrorKind::DType)
                };
                let squares = plan.centred.iter().zip(&chunk.columns[width..]).map(square);
                Ok(chunk.project(0..width).with(squares.collect::<Result<Vec<_>>>()?))
            },
        )
    }
}

/// The results for a table without rows.
fn of_nothing(plan: &Plan) -> Result<Chunk> {
    let zero: ArrayRef = Arc::new(Int64Array::from(vec![0]));
    let columns = plan.results.iter().map(|result| match result.function {
        Function::Count | Function::Sum => keys::cast(&zero, &result.of),
        _ => Ok(new_null_array(&result.of, 1)),
    });
    Ok(Chunk { len: 1, columns: columns.collect::<Result<_>>()? })
}
