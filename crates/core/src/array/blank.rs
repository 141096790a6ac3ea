//! New arrays that are filled from outside, and the check that an array has room.

use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::{self as kernels, Dims, View};
use isoshard_layout::{Placement, Region};
use isoshard_runtime::Access;

use super::host::narrowed;
use super::{Array, Data};
use crate::array_type::ArrayType;
use crate::byte_size::ByteSize;
use crate::error::{refuse, task_error};
use crate::lower::{self, Shards};
use crate::runtime::Room;
use crate::{Element, Error, Runtime};

/// The shards of an array that is being filled from outside. Threads can fill disjoint boxes at once.
pub(super) struct Blank {
    pub(super) of: ArrayType,
    placement: Placement,
    shards: Shards,
}

impl Blank {
    pub(super) fn new(of: ArrayType, runtime: &Runtime) -> Result<Self, Error> {
        let placement = Placement::of(&of.sharding, &of.shape)?;
        check_fits(&of, runtime)?;
        let runtime = &*runtime.on(of.mesh());
        let shards = Shards::allocated(runtime, &placement, of.dtype);
        Ok(Blank { of, placement, shards })
    }

    /// Disjoint boxes that make up what this process holds.
    pub(super) fn held(&self) -> Vec<Region> {
        let is_first = |&position: &usize| {
            let first = self.shards.first_of(self.placement.replicas(position));
            first.is_some_and(|(first, _)| first == position)
        };
        let firsts = self.shards.iter().map(|(position, _)| position).filter(is_first);
        let blocks: Vec<_> = firsts.filter_map(|at| self.placement.block(at).cloned()).collect();
        // Whole rows are read with fewer calls.
        let is_all = blocks.len() == self.placement.distinct();
        if is_all { vec![Region::whole(&self.of.shape)] } else { blocks }
    }

    /// Gives the row-major elements of `region` to this process's first holder of each.
    pub(super) fn fill<T: Element + Pod>(
        &self,
        runtime: &Runtime,
        region: &Region,
        values: &[T],
    ) -> Result<(), Error> {
        for (piece, holders) in self.placement.sources(region) {
            let Some((position, shard)) = self.shards.first_of(holders) else { continue };
            let part =
                shard.slice(&piece.within(self.placement.block(position).expect("it holds one")));
            let whole = View::new(values, &region.shape().collect::<Dims>());
            let from = narrowed(whole, &piece.within(region), View::narrow);
            Access::new([], [part])
                .overwriting()
                .run(|_, writes| kernels::copy(runtime.isa(), &from, writes[0].view()))
                .map_err(task_error)?;
        }
        Ok(())
    }

    /// The array, once every element has been filled.
    pub(super) fn into_array(self, runtime: &Runtime) -> Array {
        let Blank { of, placement, shards } = self;
        let runtime = &*runtime.on(of.mesh());
        for (position, to) in shards.iter().filter(|_| runtime.is_isolated()) {
            let first = shards
                .first_of(placement.replicas(position))
                .filter(|(first, _)| *first != position);
            match first {
                Some((_, from)) => lower::copy(runtime, of.dtype, from, to, false),
                None => runtime.gpu_of(to).into_iter().for_each(|gpu| gpu.fetch(to)),
            }
        }
        Array::new(of, Data::Shards(Arc::new(placement), shards))
    }
}

/// Refuses an array that is larger than memory by itself, before any work is queued for it.
pub(super) fn check_fits(of: &ArrayType, runtime: &Runtime) -> Result<(), Error> {
    let bytes =
        of.shape.iter().fold(of.dtype.size() as u64, |n, &len| n.saturating_mul(len as u64));
    let limit = runtime.memory_limit() as u64;
    if let Some(budget) = runtime.memory_budget().filter(|&budget| budget < Room::LEAST_BUDGET) {
        let needed = Room::LEAST_BUDGET;
        refuse!(
            OutOfMemory,
            "a task on arrays needs {needed} bytes at once, and the memory budget is {budget} bytes"
        );
    }
    if bytes > limit {
        refuse!(
            OutOfMemory,
            "{of} takes {}, and {} {}",
            ByteSize(bytes),
            if runtime.memory_budget().is_some() {
                "memory and the spill folder hold"
            } else {
                "memory holds"
            },
            ByteSize(limit)
        );
    }
    Ok(())
}
