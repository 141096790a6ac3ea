//! A table as batches for training.

mod epoch;
mod permutation;

use std::fmt;

use arrow::array::ArrayRef;
use isoshard::cluster::agree;
use isoshard::layout::{NamedSharding, PartitionSpec};
use isoshard::{Array, DType, Key, Number};

use crate::error::{Result, refuse};
use crate::rows::arrays::{check_numeric, interleave};
use crate::stream::Items;
use crate::table::Table;

/// Turns a table into sharded batches, which a stream prepares ahead of their use.
///
/// A step's batch depends on the table, the batch size and the key alone. So a run can be resumed at any
/// step, on any mesh and number of ranks.
///
/// ```
/// use isoshard::{Key, layout::NamedSharding};
/// use isoshard_data::{Loader, Table, arrow::array::record_batch};
///
/// let rows = record_batch!(("x", Float64, [0.5, 1.5, 2.5, 3.5]), ("label", Int64, [0, 1, 2, 3])).unwrap();
/// let loader = Loader::new(&Table::from_batches([rows])?, 2).shuffle(Key::new(7)).epochs(3);
/// let loader = loader.matrix::<f32>(&["x"]).vector::<i32>("label");
///
/// let whole = loader.batches(0, None)?.last().unwrap()?;
/// let resumed = loader.batches(5, &NamedSharding::parse(&"data=2".parse()?, "data")?)?.next().unwrap()?;
/// assert_eq!(resumed.arrays[1].to_vec::<i32>()?, whole.arrays[1].to_vec::<i32>()?);
/// # Ok::<(), isoshard::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Loader {
    table: Table,
    size: usize,
    key: Option<Key>,
    epochs: usize,
    drops_remainder: bool,
    prefetch: usize,
    outputs: Vec<Output>,
}

/// One array of a batch.
#[derive(Clone, Debug)]
struct Output {
    names: Vec<String>,
    dtype: DType,
    is_vector: bool,
    /// Makes an array of this shape of columns of that type.
    build: fn(&[ArrayRef], &[usize]) -> Result<Array>,
}

/// The rows of one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// Its number, counted through all epochs.
    pub step: usize,
    /// The number of its pass through the table.
    pub epoch: usize,
    /// An array for each call of [`Loader::matrix`] and [`Loader::vector`], in that order.
    pub arrays: Vec<Array>,
}

impl Loader {
    /// Batches of `size` rows in the table's order, for one epoch. The last of an epoch has the rows that are
    /// left.
    pub fn new(table: &Table, size: usize) -> Self {
        Loader {
            table: table.clone(),
            size,
            key: None,
            epochs: 1,
            drops_remainder: false,
            prefetch: 2,
            outputs: Vec::new(),
        }
    }

    /// Gives each batch a matrix of these columns.
    pub fn matrix<T: Number>(self, names: &[impl AsRef<str>]) -> Self {
        self.output::<T>(names.iter().map(|name| name.as_ref().to_owned()).collect(), false)
    }

    /// Gives each batch a vector of this column.
    pub fn vector<T: Number>(self, name: &str) -> Self {
        self.output::<T>(vec![name.to_owned()], true)
    }

    /// Shuffles the whole table anew for each epoch, by `key`.
    pub fn shuffle(self, key: Key) -> Self {
        Loader { key: Some(key), ..self }
    }

    /// Goes through the table so many times.
    pub fn epochs(self, epochs: usize) -> Self {
        Loader { epochs, ..self }
    }

    /// Leaves out the last batch of an epoch if it is short.
    pub fn drop_remainder(self) -> Self {
        Loader { drops_remainder: true, ..self }
    }

    /// Prepares so many batches ahead, from 1 to 1024. The default is 2.
    pub fn prefetch(self, batches: usize) -> Self {
        Loader { prefetch: batches.clamp(1, 1024), ..self }
    }

    /// The number of batches in an epoch.
    pub fn steps_per_epoch(&self) -> usize {
        let (rows, size) = (self.table.len(), self.size.max(1));
        if self.drops_remainder { rows / size } else { rows.div_ceil(size) }
    }

    /// The batches from `step` on, with their rows split as `sharding` says. On several ranks, taking one is
    /// collective, and a rank is sent only the rows of its own devices.
    ///
    /// # Errors
    /// If the size is zero, there is no array, a column is missing or not numeric, or `sharding` splits more
    /// than the rows. A batch fails as [`Table::to_matrix`] does.
    pub fn batches<'a>(
        &self,
        step: usize,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Batches> {
        if self.size == 0 || self.outputs.is_empty() {
            refuse!(Argument, "a batch needs a row, and a matrix or a vector");
        }
        for output in &self.outputs {
            for name in &output.names {
                check_numeric(name, self.table.type_at(self.table.place(name)?), output.dtype)?;
            }
        }
        let given = sharding.into().cloned().unwrap_or_else(NamedSharding::unplaced);
        if given.spec().dims().skip(1).any(|axes| !axes.is_empty()) {
            refuse!(Layout, "a loader splits only the rows of a batch, unlike {}", given.spec());
        }
        let rows = PartitionSpec::new(given.spec().dims().take(1).map(<[String]>::to_vec));
        let sharding =
            if given.is_unplaced() { given } else { NamedSharding::new(given.mesh(), rows)? };
        Ok(Batches { loader: self.clone(), sharding, step, shards: None })
    }

    fn output<T: Number>(mut self, names: Vec<String>, is_vector: bool) -> Self {
        let build = |columns: &[ArrayRef], shape: &[usize]| {
            let mut rows = vec![T::zeroed(); shape.iter().product()];
            interleave(columns, &mut rows);
            Array::from_slice(shape, &rows, None)
        };
        self.outputs.push(Output { names, dtype: T::DTYPE, is_vector, build });
        self
    }
}

/// The batches of a [`Loader`]. An error is the last.
pub struct Batches {
    loader: Loader,
    sharding: NamedSharding,
    step: usize,
    /// For each step that is left of this epoch, this rank's shards of each array.
    shards: Option<Items<Vec<Vec<Array>>>>,
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let (steps, step) = (self.loader.steps_per_epoch(), self.step);
        let epoch = step.checked_div(steps).filter(|&epoch| epoch < self.loader.epochs)?;
        let mut attempt = || {
            let mut shards = match self.shards.take().filter(|_| step % steps > 0) {
                Some(shards) => shards,
                None => {
                    epoch::start(&self.loader, &self.sharding, epoch, step % steps)?.into_iter()
                }
            };
            let own = agree(shards.next().expect("it has an item for each step"))?;
            self.shards = Some(shards);
            own.iter().map(|shards| Array::from_shards(shards, &self.sharding)).collect()
        };
        let arrays: Result<Vec<_>> = attempt();
        self.step = step.saturating_add(1);
        if arrays.is_err() {
            self.loader.epochs = 0;
        }
        Some(arrays.map(|arrays| Batch { step, epoch, arrays }))
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("step", &self.step).finish_non_exhaustive()
    }
}
