//! The names and types of columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use rustc_hash::FxHashSet;

use super::Table;
use crate::error::{Result, refuse};

/// A message lists at most so many columns.
const MOST_LISTED: usize = 30;

/// The schema of a table with these columns.
pub(crate) fn schema_of(
    columns: impl IntoIterator<Item = (impl Into<String>, DataType)>,
) -> Result<SchemaRef> {
    let fields: Vec<_> =
        columns.into_iter().map(|(name, of)| Field::new(name, plain(of), true)).collect();
    let mut seen = FxHashSet::default();
    if let Some(field) = fields.iter().find(|field| !seen.insert(field.name())) {
        refuse!(Argument, "two columns would be named {:?}", field.name());
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// The schema of a table that is made from batches with this one.
pub(crate) fn plain_schema(schema: &Schema) -> Result<SchemaRef> {
    schema_of(columns(schema))
}

pub(super) fn columns(schema: &Schema) -> impl Iterator<Item = (String, DataType)> {
    schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone()))
}

/// The one type for all ways to store the same values.
pub(crate) fn plain(of: DataType) -> DataType {
    match of {
        DataType::Dictionary(_, values) => plain(*values),
        DataType::RunEndEncoded(_, values) => plain(values.data_type().clone()),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        other => other,
    }
}

/// The [`plain_schema`] that all of `schemas` have.
pub(super) fn shared_by<'a>(mut schemas: impl Iterator<Item = &'a Schema>) -> Result<SchemaRef> {
    let Some(first) = schemas.next().map(plain_schema).transpose()? else {
        refuse!(Argument, "a table needs at least one batch, which may be empty");
    };
    for other in schemas {
        if plain_schema(other)? != first {
            refuse!(DType, "the columns {} differ from {}", describe(other), describe(&first));
        }
    }
    Ok(first)
}

pub(crate) fn describe(schema: &Schema) -> String {
    let mut listed: Vec<_> =
        columns(schema).take(MOST_LISTED).map(|(name, of)| format!("{name:?}: {of}")).collect();
    listed.extend((schema.fields().len() > MOST_LISTED).then(|| "...".to_owned()));
    format!("[{}]", listed.join(", "))
}

/// The type in which keys of two types are compared, if there is one.
pub(crate) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        _ if a.is_integer() && b.is_integer() => Some(DataType::Int64),
        _ if a.is_floating() && b.is_floating() => Some(DataType::Float64),
        _ => None,
    }
}

impl Table {
    /// The place of the column with this `name`.
    pub(crate) fn place(&self, name: &str) -> Result<usize> {
        match self.schema.column_with_name(name) {
            Some((place, _)) => Ok(place),
            None => {
                refuse!(Argument, "there is no column {name:?} among {}", describe(&self.schema))
            }
        }
    }

    pub(crate) fn places(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.place(name.as_ref())).collect()
    }

    pub(crate) fn type_at(&self, place: usize) -> &DataType {
        self.schema.field(place).data_type()
    }

    /// The name and the type of the column at `place`.
    pub(crate) fn column_at(&self, place: usize) -> (String, DataType) {
        (self.schema.field(place).name().clone(), self.type_at(place).clone())
    }
}
