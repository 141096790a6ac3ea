//! Where the two operands come from, and how they get into a layout without a second copy.

use isoshard::{Array, DType, Error, ErrorKind, Key, cluster};

use super::layouts::Layout;
use super::product;
use crate::failure::Failure;
use crate::measure::Job;
use crate::memory;

#[derive(Debug)]
pub(super) enum Operands {
    /// Square matrices of normal numbers, made anew in the shards of each layout.
    Seeded { size: usize, dtype: DType, seed: i64 },
    /// Two arrays from files. Unless devices are isolated, each layout's shards are views of them.
    Loaded(Vec<Array>),
}

impl Operands {
    pub(super) fn ranks(&self) -> [usize; 2] {
        match self {
            Operands::Seeded { .. } => [2, 2],
            Operands::Loaded(arrays) => [arrays[0].rank(), arrays[1].rank()],
        }
    }

    /// Checks, before they are placed, that the operands and their product would fit in memory.
    pub(super) fn check(&self, layout: &Layout, is_isolated: bool) -> Result<(), Failure> {
        let (size, dtype) = match *self {
            Operands::Seeded { size, dtype, .. } => (size, dtype),
            Operands::Loaded(ref arrays) => return check_files(arrays, layout, is_isolated),
        };
        let [lhs, rhs] = &layout.shardings;
        let bytes =
            |sharding, is_isolated| memory::footprint(dtype, &[size, size], sharding, is_isolated);
        // The product's sharding is not known yet, so it counts without replicas. Which ranks will hold it
        // is not known either, so there it waits for the plan's check.
        let product = if cluster::ranks() == 1 { bytes(lhs, false) } else { 0 };
        let all = [bytes(lhs, is_isolated), bytes(rhs, is_isolated), product];
        memory::check(
            "the operands and the result",
            all.into_iter().fold(0, u128::saturating_add),
        )?;
        Ok(layout.shardings.iter().try_for_each(|sharding| sharding.check(&[size, size]))?)
    }

    /// Both operands under `layout`. Their values may still be in the making.
    pub(super) fn place(&self, layout: &Layout) -> Result<Vec<Array>, Error> {
        let shardings = layout.shardings.iter();
        match *self {
            Operands::Seeded { size, dtype, seed } => (shardings
                .zip(Key::new(seed.cast_unsigned()).split(2)))
            .map(|(sharding, key)| Array::normal(key, &[size, size], dtype, sharding))
            .collect(),
            Operands::Loaded(ref arrays) => {
                shardings.zip(arrays).map(|(sharding, array)| array.device_put(sharding)).collect()
            }
        }
    }
}

/// Checks that two arrays, of which only the types count, and their product would fit in memory
/// under `layout`.
pub(super) fn check_files(
    arrays: &[Array],
    layout: &Layout,
    is_isolated: bool,
) -> Result<(), Failure> {
    let mut placed = Vec::new();
    isoshard::explain(arrays.to_vec(), |stand_ins| {
        let pairs = stand_ins.iter().zip(&layout.shardings);
        placed.extend(pairs.map(|(stand_in, sharding)| stand_in.device_put(sharding)));
    })?;
    let placed = placed.into_iter().collect::<Result<Vec<_>, _>>()?;
    match Job::plan(&placed, product) {
        // Such a layout never runs.
        Err(error) if error.kind() == ErrorKind::Gather => Ok(()),
        job => job?.check_memory(is_isolated),
    }
}
