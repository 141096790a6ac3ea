//! What can be asked of a group, and the measures that answer it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric::div;
use arrow::datatypes::{DataType, Int64Type};
use isoshard::ErrorKind;

use super::fold::{Fold, Measure};
use crate::error::{OrKind, Result, refuse};
use crate::rows::{Chunk, keys};
use crate::table::Table;

/// One result of [`Table::group_by`]. Each passes over nulls, and is named after its column, as `price_mean`
/// is.
///
/// Floats are summed in their own type, those of 16 bits as `Float32`, and decimals as `Float64`. A sum has
/// the bits of [`Array::scatter_add`](isoshard::Array::scatter_add) onto zeros. Integers and booleans are
/// summed in 64 bits, which wrap, but as `Float64` for a mean or a variance.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Aggregate {
    function: Function,
    column: Option<String>,
    name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Mean,
    /// With what is taken from the count.
    Variance(i64),
    Min,
    Max,
}

impl Aggregate {
    fn new(function: Function, column: String, suffix: &str) -> Self {
        Aggregate { function, name: format!("{column}_{suffix}"), column: Some(column) }
    }

    /// The number of rows, which is named `count`.
    pub fn count() -> Self {
        Aggregate { function: Function::Count, column: None, name: "count".to_owned() }
    }

    /// The number of values that are not null.
    pub fn count_of(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Count, column.into(), "count")
    }

    /// The sum, which is zero for no values.
    pub fn sum(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Sum, column.into(), "sum")
    }

    /// The sum over the count, or null for no values.
    pub fn mean(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Mean, column.into(), "mean")
    }

    /// The sum of the squared distances from the mean, over one less than the count, as in SQL and pandas. It
    /// takes two passes, and is null for fewer than two values.
    pub fn variance(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Variance(1), column.into(), "variance")
    }

    /// The same over the count itself, as in [`Array::var`](isoshard::Array::var).
    pub fn population_variance(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Variance(0), column.into(), "population_variance")
    }

    /// The least value of any type that has an order, or null for none. NaN wins, and -0 is less than 0.
    pub fn min(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Min, column.into(), "min")
    }

    /// The greatest, likewise.
    pub fn max(column: impl Into<String>) -> Self {
        Aggregate::new(Function::Max, column.into(), "max")
    }

    /// The same under another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Aggregate { name: name.into(), ..self }
    }
}

/// How some aggregates are worked out. What several of them need is measured once.
#[derive(Debug)]
pub(super) struct Plan {
    /// The places of the table's columns that are read, of which so many `keys` come first.
    pub(super) inputs: Vec<usize>,
    pub(super) keys: usize,
    /// The inputs whose squared distances from their means follow all inputs.
    pub(super) centred: Vec<usize>,
    pub(super) measures: Vec<Measure>,
    pub(super) results: Vec<Outcome>,
}

#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) name: String,
    pub(super) of: DataType,
    pub(super) function: Function,
    measure: usize,
    /// The measure that counts the terms, if the other is divided by that.
    count: Option<usize>,
}

impl Plan {
    pub(super) fn new(table: &Table, keys: &[usize], aggregates: &[Aggregate]) -> Result<Plan> {
        let (mut inputs, mut centred, mut measures) = (keys.to_vec(), Vec::new(), Vec::new());
        let input = |aggregate: &Aggregate| {
            aggregate
                .column
                .as_ref()
                .map(|name| Ok(enter(&mut inputs, table.place(name)?)))
                .transpose()
        };
        let read: Vec<_> = aggregates.iter().map(input).collect::<Result<_>>()?;
        let outcome =
            |(Aggregate { function, column, name }, input): (&Aggregate, Option<usize>)| {
                let held = input.map_or(&DataType::Null, |input| table.type_at(inputs[input]));
                let summed =
                    |is_exact| sum_type(held, is_exact, column.as_deref().unwrap_or_default());
                let counted = Measure { fold: Fold::Count, input, of: DataType::Int64 };
                let measure = match function {
                    Function::Count => counted.clone(),
                    Function::Sum => Measure { fold: Fold::Sum, input, of: summed(true)? },
                    Function::Mean => Measure { fold: Fold::Sum, input, of: summed(false)? },
                    Function::Variance(_) => {
                        let squares = input.map(|input| inputs.len() + enter(&mut centred, input));
                        Measure { fold: Fold::Sum, input: squares, of: summed(false)? }
                    }
                    Function::Min => Measure { fold: Fold::Min, input, of: held.clone() },
                    Function::Max => Measure { fold: Fold::Max, input, of: held.clone() },
                };
                let (of, is_divided) = (
                    measure.of.clone(),
                    matches!(function, Function::Mean | Function::Variance(_)),
                );
                let (measure, count) = (
                    enter(&mut measures, measure),
                    is_divided.then(|| enter(&mut measures, counted)),
                );
                Ok(Outcome { name: name.clone(), of, function: *function, measure, count })
            };
        let results = aggregates.iter().zip(read).map(outcome).collect::<Result<_>>()?;
        Ok(Plan { inputs, keys: keys.len(), centred, measures, results })
    }

    /// The keys and results of groups that have one partial row each.
    pub(super) fn finish(&self, groups: Chunk) -> Result<Chunk> {
        let measures = &groups.columns[self.keys + 1..];
        let result = |Outcome { function, measure, count, of, .. }: &Outcome| {
            let mut column = Arc::clone(&measures[*measure]);
            if let Some(count) = count {
                let less = if let Function::Variance(less) = function { *less } else { 0 };
                let counts = measures[*count].as_primitive::<Int64Type>();
                let divisors: ArrayRef = Arc::new(
                    counts
                        .unary_opt::<_, Int64Type>(|count| (count > less).then_some(count - less)),
                );
                column = div(&column, &keys::cast(&divisors, of)?).or_kind(ErrorKind::DType)?;
            }
            keys::map_floats(&column, keys::canonical)
        };
        let results = self.results.iter().map(result).collect::<Result<Vec<_>>>()?;
        Ok(keys::normal(&groups.project(0..self.keys))?.with(results))
    }
}

/// The place of `item` in `list`, to which it is added if it is new.
fn enter<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|other| *other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// The type in which the column of this `name` is summed.
fn sum_type(held: &DataType, is_exact: bool, name: &str) -> Result<DataType> {
    Ok(match held {
        DataType::Float16 | DataType::Float32 => DataType::Float32,
        _ if is_exact && held.is_unsigned_integer() => DataType::UInt64,
        _ if is_exact && (held.is_integer() || *held == DataType::Boolean) => DataType::Int64,
        _ if held.is_numeric() || matches!(held, DataType::Boolean | DataType::Null) => {
            DataType::Float64
        }
        DataType::Utf8 => refuse!(
            DType,
            "the column {name:?} holds text, not numbers; if it is from a CSV file, `Csv::column` with a numeric type names the line that is at fault"
        ),
        _ => refuse!(DType, "the column {name:?} holds {held}, not numbers"),
    })
}
