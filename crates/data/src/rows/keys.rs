//! Telling rows apart and ordering them by some of their columns.
//!
//! Keys ascend, with nulls last. Among floats -0 is 0, and all NaNs are one, which follows the numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{CastOptions, SortOptions, cast_with_options};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use isoshard::ErrorKind;

use super::Chunk;
use crate::error::{OrKind, Result};

/// `column` as another type. A value that does not fit is an error, where Arrow's default makes it null.
pub(crate) fn cast(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(column, to, &options).or_kind(ErrorKind::DType)
}

/// `column`, with what `function` makes of each value if those are floats.
pub(crate) fn map_floats(column: &ArrayRef, function: fn(f64) -> f64) -> Result<ArrayRef> {
    if !column.data_type().is_floating() {
        return Ok(Arc::clone(column));
    }
    let wide = cast(column, &DataType::Float64)?;
    let mapped = wide.as_primitive::<Float64Type>().unary::<_, Float64Type>(function);
    cast(&(Arc::new(mapped) as ArrayRef), column.data_type())
}

/// `value`, or the one NaN for any NaN.
pub(crate) fn canonical(value: f64) -> f64 {
    // The compiler may take one NaN for another, but not one integer.
    f64::from_bits(if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() })
}

/// `keys` with one spelling for each.
pub(crate) fn normal(keys: &Chunk) -> Result<Chunk> {
    let columns =
        keys.columns.iter().map(|column| map_floats(column, |value| canonical(value + 0.0)));
    Ok(Chunk { len: keys.len, columns: columns.collect::<Result<_>>()? })
}

/// Bytes for each row of `keys`, which compare as the rows do, or else in `descending` order.
pub(crate) fn encode(keys: &Chunk, descending: bool) -> Result<Rows> {
    let options = SortOptions { descending, nulls_first: false };
    let field =
        |column: &ArrayRef| SortField::new_with_options(column.data_type().clone(), options);
    let (fields, keys) = (keys.columns.iter().map(field).collect(), normal(keys)?);
    let rows =
        RowConverter::new(fields).and_then(|converter| converter.convert_columns(&keys.columns));
    rows.or_kind(ErrorKind::DType)
}

/// The rows of `keys` in order. Equal ones keep theirs.
pub(crate) fn order(keys: &Chunk, is_descending: bool) -> Result<Vec<u32>> {
    fn sorted<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<u32> {
        let mut pairs: Vec<_> = keys.zip(0..).collect();
        pairs.sort_unstable();
        pairs.into_iter().map(|(_, row)| row).collect()
    }
    Ok(match whole_numbers(keys)? {
        Some(numbers) => sorted(numbers.iter().map(|&key| if is_descending { !key } else { key })),
        None => sorted(encode(keys, is_descending)?.iter()),
    })
}

/// The keys as plain integers, if they are such. No key at all is one key.
pub(super) fn whole_numbers(keys: &Chunk) -> Result<Option<ScalarBuffer<i64>>> {
    match &keys.columns[..] {
        [only] if only.null_count() > 0 => Ok(None),
        _ => numbers_or_nulls(keys),
    }
}

/// [`whole_numbers`], with any number for a null.
pub(super) fn numbers_or_nulls(keys: &Chunk) -> Result<Option<ScalarBuffer<i64>>> {
    Ok(match &keys.columns[..] {
        [] => Some(vec![0; keys.len].into()),
        [only] if only.data_type().is_integer() && *only.data_type() != DataType::UInt64 => {
            Some(cast(only, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
        }
        _ => None,
    })
}
