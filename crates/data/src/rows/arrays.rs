//! Rows to and from the shards of an array. Each block goes straight to the shards that it meets.

use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::{Array as _, ArrayRef};
use arrow::datatypes::DataType;
use isoshard::cluster::agree;
use isoshard::flow::{self, Flow, Part, ShardPart, Task, read, write};
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, Number};

use super::keys::cast;
use crate::error::{Result, refuse};
use crate::team::{FirstError, Team};

/// Some rows of an array, and the rank that is to work on them.
pub(crate) type Block = (usize, Range<usize>);

/// Arrow's name for `dtype`.
pub(crate) fn arrow_type(dtype: DType) -> Result<DataType> {
    Ok(match dtype {
        DType::Bool => DataType::Boolean,
        DType::I8 => DataType::Int8,
        DType::I16 => DataType::Int16,
        DType::I32 => DataType::Int32,
        DType::I64 => DataType::Int64,
        DType::U8 => DataType::UInt8,
        DType::U16 => DataType::UInt16,
        DType::U32 => DataType::UInt32,
        DType::U64 => DataType::UInt64,
        DType::F32 => DataType::Float32,
        DType::F64 => DataType::Float64,
        _ => refuse!(DType, "a column cannot become {dtype}; take float32, and cast the array"),
    })
}

/// Checks that a column of this `name` and type can become elements of `dtype`.
pub(crate) fn check_numeric(name: &str, from: &DataType, dtype: DType) -> Result<()> {
    let is_whole = from.is_integer() || *from == DataType::Boolean;
    if !is_whole && !from.is_numeric() {
        refuse!(DType, "the column {name:?} holds {from}, not numbers");
    } else if !is_whole && !arrow_type(dtype)?.is_floating() {
        refuse!(DType, "the column {name:?} holds {from}, and would lose its fractions as {dtype}");
    }
    arrow_type(dtype).map(drop)
}

/// `column` as elements of `dtype`. Messages give it this `name`, and count its rows from `first`.
pub(crate) fn convert(
    column: &ArrayRef,
    dtype: DType,
    name: &str,
    first: usize,
) -> Result<ArrayRef> {
    if let Some(row) = column.nulls().and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
    {
        refuse!(
            Argument,
            "the column {name:?} has no value in row {}; filter such rows out, or fill them",
            first + row
        );
    }
    cast(column, &arrow_type(dtype)?)
        .map_err(|error| error.about(format_args!("the column {name:?}")))
}

/// Stores the elements of `columns`, which have been [converted](convert), row by row.
pub(crate) fn interleave<T: Number>(columns: &[ArrayRef], rows: &mut [T]) {
    for (place, column) in columns.iter().map(|column| column.to_data()).enumerate() {
        let values: &[T] = &bytemuck::cast_slice(&column.buffers()[0])[column.offset()..];
        let slots = rows.iter_mut().skip(place).step_by(columns.len());
        slots.zip(values).for_each(|(slot, value)| *slot = *value);
    }
}

/// Elements that every rank has, and that each task of [`assemble`] is lent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Common<'a, T> {
    Slice(&'a [T]),
    /// A vector that is not placed.
    Array(&'a Array),
}

/// Stores the rows of the block with some number in row-major order, given what is [`Common`].
type Compute<'a, T> = &'a (dyn Fn(usize, &[T], &mut [T]) -> Result<()> + Sync);

/// A matrix of this `shape`, whose rows `compute` gives for each of `blocks`.
pub(crate) fn assemble<T: Number>(
    team: &Team,
    (shape, sharding): ([usize; 2], Option<&NamedSharding>),
    (blocks, common): (&[Block], Common<T>),
    compute: Compute<T>,
) -> Result<Array> {
    let (mut array, first) = (Array::zeros(&shape, T::DTYPE, sharding)?, FirstError::default());
    let (target, failed, width) = (&mut array, &first, shape[1]);
    flow::run(move |f| {
        let common = match common {
            Common::Slice(values) => f.bind_ref(values, [values.len()]),
            Common::Array(array) => f
                .bind_shards_ref(array)?
                .pop()
                .map_or_else(|| f.bind_ref(&[], [0]), |only| only.part),
        };
        let shards = f.bind_shards::<T, 2>(target)?;
        blocks.iter().enumerate().try_for_each(|(number, block)| {
            let (task, parts, corners) = meet(f, team, &shards, block);
            // One column is handled as one row, whose elements are a slice.
            let parts = parts
                .into_iter()
                .map(|part| write(if width == 1 { part.transposed() } else { part }));
            task.name("fill rows").spawn(
                (read(common), Vec::from_iter(parts)),
                move |(common, mut views)| {
                    let compute = |rows: &mut [T]| {
                        _ = failed.attempt(number, || compute(number, common.as_slice(), rows))
                    };
                    if let ([only], 1) = (&mut views[..], width) {
                        return compute(only.row_mut(0));
                    }
                    let mut values = vec![T::zeroed(); block.1.len() * width];
                    compute(&mut values);
                    for (mut view, [top, left]) in views.into_iter().zip(corners) {
                        let [rows, len] = view.shape();
                        (0..rows).for_each(|row| {
                            view.row_mut(row)
                                .copy_from_slice(&values[(top + row) * width + left..][..len])
                        });
                    }
                },
            )
        })
    })?;
    agree(first.into_result()).map(|()| array)
}

/// What `keep` makes of the columns of the matrix `array` in each of `blocks`. Only its rank has that.
pub(crate) fn disassemble<T: Number, K: Send + Sync>(
    team: &Team,
    array: &Array,
    blocks: &[Block],
    keep: &(dyn Fn(Vec<Vec<T>>) -> Result<K> + Sync),
) -> Result<Vec<Option<K>>> {
    let (kept, first) =
        (Vec::from_iter(blocks.iter().map(|_| OnceLock::new())), FirstError::default());
    let (width, failed) = (array.shape()[1], &first);
    flow::run(|f| {
        let shards = f.bind_shards_ref::<T, 2>(array)?;
        blocks.iter().zip(&kept).enumerate().try_for_each(|(number, (block, slot))| {
            let (task, parts, corners) = meet(f, team, &shards, block);
            let parts: Vec<_> = parts.into_iter().map(read).collect();
            task.name("read rows").spawn(parts, move |views| {
                let mut columns = vec![vec![T::zeroed(); block.1.len()]; width];
                for (view, [top, left]) in views.into_iter().zip(corners) {
                    view.for_each(|[row, column], value| {
                        columns[left + column][top + row] = *value
                    });
                }
                failed.attempt(number, || keep(columns)).map(|made| slot.set(made));
            })
        })
    })?;
    agree(first.into_result()).map(|()| kept.into_iter().map(OnceLock::into_inner).collect())
}

/// A task for `block`, the parts of `shards` that it meets, and the corner of each within the block.
fn meet<'f, 'env, T: Number, M>(
    f: Flow<'f, 'env>,
    team: &Team,
    shards: &[ShardPart<'f, T, 2, M>],
    (rank, rows): &Block,
) -> (Task<'f, 'env>, Vec<Part<'f, T, 2, M>>, Vec<[usize; 2]>) {
    let (mut device, mut parts, mut corners) = (None, Vec::new(), Vec::new());
    for shard in shards {
        let [held, columns] = [0, 1].map(|dim| &shard.region.ranges()[dim]);
        let (top, end) = (rows.start.max(held.start), rows.end.min(held.end));
        if top < end {
            parts.push(shard.part.slice([top - held.start..end - held.start, 0..columns.len()]));
            corners.push([top - rows.start, columns.start]);
            device = device.or((team.rank_of(shard.device) == *rank).then_some(shard.device));
        }
    }
    (f.task().on(device.unwrap_or(team.device(*rank))), parts, corners)
}
