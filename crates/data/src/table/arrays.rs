//! Numeric columns to sharded arrays, and back.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType};
use isoshard::flow::Stored;
use isoshard::layout::NamedSharding;
use isoshard::shape::Axes;
use isoshard::{Array, DType, IntoLayout, Number, Tensor};

use super::Table;
use super::schema::{columns, schema_of};
use crate::error::{Result, refuse};
use crate::rows::arrays::{
    Block, Common, arrow_type, assemble, check_numeric, convert, disassemble, interleave,
};
use crate::rows::{Chunk, Partition, Partitions, even_cuts, keys, make};
use crate::team::Team;

impl Table {
    /// These columns as a matrix, with a row for each of the table's. Each partition goes straight to the
    /// shards that it meets. `None` gives an array that is not placed.
    ///
    /// # Errors
    /// If a column is missing, is not numeric, holds a null or a value that `T` lacks, or has fractions that
    /// `T` would lose; and as [`Array::zeros`].
    pub fn to_matrix<'a, T: Number>(
        &self,
        names: &[impl AsRef<str>],
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array> {
        let (team, places) = (self.team()?, self.places(names)?);
        let name = |at: usize| self.schema.field(places[at]).name();
        (0..places.len())
            .try_for_each(|at| check_numeric(name(at), self.type_at(places[at]), T::DTYPE))?;
        let parts = fitted(&team, &self.parts.project(&places), places.len() * size_of::<T>());
        let blocks = parts.blocks();
        assemble(
            &team,
            ([self.len(), places.len()], sharding.into()),
            (&blocks, Common::Slice(&[])),
            &|number, _, rows| {
                let (chunk, first) = (parts[number].load()?, blocks[number].1.start);
                let columns = chunk
                    .columns
                    .iter()
                    .enumerate()
                    .map(|(at, column)| convert(column, T::DTYPE, name(at), first));
                columns.collect::<Result<Vec<_>>>().map(|columns| interleave::<T>(&columns, rows))
            },
        )
    }

    /// One column as an array of one dimension.
    ///
    /// # Errors
    /// As [`Table::to_matrix`].
    pub fn to_vector<'a, T: Number>(
        &self,
        name: &str,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array> {
        let sharding = sharding.into();
        sharding.map_or(Ok(()), |sharding| sharding.check(&[self.len()]))?;
        let vector = self.to_matrix::<T>(&[name], sharding)?.reshape(&[self.len()]);
        match sharding {
            Some(sharding) => vector.device_put(sharding),
            None => Ok(vector),
        }
    }

    /// These columns as a tensor. Its first axis is the rows, and its second, which one column may lack, the
    /// columns.
    ///
    /// # Errors
    /// If `layout` has other sizes, and as [`Table::to_matrix`].
    pub fn to_tensor<S: Axes, T: Number>(
        &self,
        names: &[impl AsRef<str>],
        layout: impl IntoLayout<Axes = S>,
    ) -> Result<Tensor<S, T>> {
        let layout = layout.into_layout();
        layout.adopt(match (layout.shape(), names) {
            (&[rows], [only]) if rows == self.len() => {
                self.to_vector::<T>(only.as_ref(), layout.sharding())?
            }
            (sizes, _) if sizes == [self.len(), names.len()] => {
                self.to_matrix::<T>(names, layout.sharding())?
            }
            _ => refuse!(
                Shape,
                "{layout} does not fit {} rows of {} columns",
                self.len(),
                names.len()
            ),
        })
    }

    /// A table with the rows of `array`, each on the rank that has it, and these `names` for its columns. An
    /// array of one dimension is one column. Floats of 16 bits become `Float32`.
    ///
    /// # Errors
    /// If the names do not fit its shape, or it is traced or poisoned.
    pub fn from_array(array: &Array, names: &[impl AsRef<str>]) -> Result<Table> {
        let (team, sharding) = (Team::current()?, array.sharding());
        let regions = sharding.regions(array.shape())?;
        let shards = regions.iter().zip(sharding.mesh().devices());
        let mut shards: Vec<_> = shards
            .filter_map(|(region, &device)| Some((region.ranges().first()?.clone(), device)))
            .collect();
        shards.sort_by_key(|(rows, _)| rows.start);
        shards.dedup_by_key(|(rows, _)| rows.start);
        let blocks = shards.into_iter().flat_map(|(rows, device)| {
            let cuts = even_cuts(rows.len(), team.parts_for(rows.len(), 0));
            cuts.map(move |cut| (team.rank_of(device), cut.len()))
        });
        let (ranks, lens): (Vec<_>, Vec<_>) = blocks.unzip();
        let parts = make(&team, "count rows", &ranks, |at, sink| {
            sink.push(Chunk { len: lens[at], columns: Vec::new() })
        })?;
        Table::new(&team, schema_of([("", DataType::Null); 0])?, parts).with_array(array, names)
    }

    /// The same rows, with the columns that [`Table::from_array`] would give after its own.
    ///
    /// # Errors
    /// The same, or if `array` has another number of rows, or a name is taken.
    pub fn with_array(&self, array: &Array, names: &[impl AsRef<str>]) -> Result<Table> {
        let (team, shape) = (self.team()?, [self.len(), names.len()]);
        if array.shape() != shape && (array.shape() != &shape[..1] || names.len() != 1) {
            refuse!(Shape, "{array} does not fit {} rows of {} columns", shape[0], shape[1]);
        }
        let dtype = if matches!(array.dtype(), DType::F16 | DType::BF16) {
            DType::F32
        } else {
            array.dtype()
        };
        let of = arrow_type(dtype)?;
        let added = names.iter().map(|name| (name.as_ref().to_owned(), of.clone()));
        let schema = schema_of(columns(&self.schema).chain(added))?;
        let parts = fitted(&team, &self.parts, names.len() * dtype.size());
        let split = match dtype {
            DType::I8 => split::<types::Int8Type>,
            DType::I16 => split::<types::Int16Type>,
            DType::I32 => split::<types::Int32Type>,
            DType::I64 => split::<types::Int64Type>,
            DType::U8 | DType::Bool => split::<types::UInt8Type>,
            DType::U16 => split::<types::UInt16Type>,
            DType::U32 => split::<types::UInt32Type>,
            DType::U64 => split::<types::UInt64Type>,
            DType::F32 => split::<types::Float32Type>,
            _ => split::<types::Float64Type>,
        };
        let added = split(&team, &array.reshape(&shape), &parts.blocks())?;
        let parts = make(&team, "add columns", &parts.ranks(), |at, sink| {
            let added = added[at].as_ref().expect("it is on this rank").get()?;
            let added = added.columns.iter().map(|column| keys::cast(column, &of));
            sink.push(parts[at].load()?.with(added.collect::<Result<Vec<_>>>()?))
        })?;
        Ok(Table::new(&team, schema, parts))
    }
}

/// The rows of `matrix` in each of `blocks`, as columns of `A`.
fn split<A: ArrowPrimitiveType<Native: Number>>(
    team: &Team,
    matrix: &Array,
    blocks: &[Block],
) -> Result<Vec<Option<Stored<Chunk>>>> {
    disassemble(
        team,
        &matrix.cast(<A::Native as isoshard::Element>::DTYPE),
        blocks,
        &|columns: Vec<Vec<A::Native>>| {
            let len = columns.first().map_or(0, Vec::len);
            let column = |values: Vec<_>| {
                Arc::new(PrimitiveArray::<A>::new(values.into(), None)) as ArrayRef
            };
            Stored::new(Chunk { len, columns: columns.into_iter().map(column).collect() })
        },
    )
}

/// `parts`, cut so that a task can hold an array's rows for one.
fn fitted(team: &Team, parts: &[Partition], row_bytes: usize) -> Vec<Partition> {
    parts
        .iter()
        .flat_map(|part| part.split((part.len() * row_bytes).div_ceil(team.whole_bytes.max(1))))
        .collect()
}
