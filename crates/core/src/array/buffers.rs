//! Arrays to and from buffers that a flow's tasks may touch. Arrays share their memory and never
//! change, so these are always copies.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, NamedSharding, Region};
use isoshard_runtime::Part;
use isoshard_runtime::ranks::{Homes, What};
use rustc_hash::FxHashMap;

use super::blank::check_fits;
use super::reading::Reading;
use super::{Array, Data};
use crate::array_type::ArrayType;
use crate::lower::{self, Shards};
use crate::{DType, Error, Runtime};

/// A block of an array, in a row-major buffer of its own, with the first device that holds it and the
/// ranks that do. On another rank, the buffer has no values.
type PrivateShard = (Device, Region, Part, Homes);

/// A buffer in tiles of some shape, and the ranks that hold them.
type Tiles<'a> = (&'a Part, &'a [usize], &'a Homes);

/// An array like `array` that shares its buffers with no other, and those buffers. Replicas have one.
///
/// # Errors
/// If the array is traced or already known to be poisoned.
pub fn with_private_shards(array: &Array) -> Result<(Array, Vec<PrivateShard>), Error> {
    let (runtime, of) = (Runtime::current(), array.of());
    let (placement, shards) = array.shards_for(&runtime)?;
    let (placement, seat) = (Arc::new(of.placement()), runtime.seat_on(placement.mesh()));
    check_fits(of, &runtime)?;
    let (devices, mut buffers, mut distinct) =
        (of.mesh().devices(), FxHashMap::default(), Vec::new());
    for (position, block) in placement.blocks().filter(|&(at, _)| placement.replicas(at)[0] == at) {
        let buffer =
            runtime.allocate(&block.shape().collect::<Dims>(), of.dtype, devices[position]);
        let replicas = placement.replicas(position);
        shards
            .first_of(replicas)
            .inspect(|(_, shard)| lower::copy_out(&runtime, of.dtype, shard, &buffer));
        let homes = seat.map_or(Homes::Everywhere, |seat| {
            let mut ranks: Vec<_> = replicas.iter().map(|&at| seat.rank_of(devices[at])).collect();
            let owner = ranks[0];
            ranks.sort_unstable_by_key(|&rank| (rank != owner, rank));
            ranks.dedup();
            Homes::Ranks(ranks)
        });
        buffers.insert(position, buffer.clone());
        distinct.push((devices[position], block.clone(), buffer, homes));
    }
    let shards =
        Shards::new(&runtime, &placement, |at, _| buffers[&placement.replicas(at)[0]].clone());
    Ok((Array::new(of.clone(), Data::Shards(placement, shards)), distinct))
}

/// An array with the elements of `buffer`.
///
/// # Errors
/// If the sharding does not fit, or the array would not fit in memory.
pub fn from_buffer(
    (buffer, tile, homes): Tiles,
    dtype: DType,
    sharding: Option<&NamedSharding>,
) -> Result<Array, Error> {
    let (runtime, of) = (Runtime::current(), ArrayType::new(dtype, &buffer.shape(), sharding)?);
    check_fits(&of, &runtime)?;
    let (placement, devices) = (Arc::new(of.placement()), of.mesh().devices());
    let mut blocks = FxHashMap::<usize, Part>::default();
    let shards = Shards::new(&runtime, &placement, |position, block| {
        let new = || runtime.allocate(&block.shape().collect::<Dims>(), dtype, devices[position]);
        blocks.entry(placement.replicas(position)[0]).or_insert_with(new).clone()
    });
    let block_of = |position: usize| placement.block(position).expect("it holds one");
    let Homes::Tiles(owners) = homes else {
        let mut blocks: Vec<_> = blocks.into_iter().collect();
        blocks.sort_unstable_by_key(|(position, _)| *position);
        for (position, shard) in blocks {
            lower::copy_out(&runtime, dtype, &buffer.slice(block_of(position)), &shard);
        }
        return Ok(Array::new(of, Data::Shards(placement, shards)));
    };

    let step = runtime
        .step(("to_array", &of, devices, tile, homes), What::Text("a tiled buffer's to_array"));
    let (seat, mut number) = (step.seat(), 0);
    lower::for_each_box(&of.shape, tile, |tile| {
        let from = seat.rank_of(owners.of(number));
        number += 1;
        for (piece, holders) in placement.sources(&tile) {
            let (key, source) = (step.count(), buffer.slice(&piece));
            let mut readers: Vec<_> = match runtime.seat_on(of.mesh()) {
                Some(_) => {
                    holders.iter().map(|&position| seat.rank_of(devices[position])).collect()
                }
                None => (0..seat.ranks).collect(),
            };
            readers.sort_unstable();
            readers.dedup();
            for &to in readers.iter().filter(|&&to| from == seat.rank && to != from) {
                step.send(to, key, &source);
            }
            if let Some(shard) = blocks.get(&holders[0]) {
                let source = if from == seat.rank {
                    source
                } else {
                    let received = runtime.allocate(&source.shape(), dtype, Device::cpu(0));
                    step.receive(from, key, &received);
                    received
                };
                lower::copy_out(
                    &runtime,
                    dtype,
                    &source,
                    &shard.slice(&piece.within(block_of(holders[0]))),
                );
            }
        }
    });
    drop(step);
    Ok(Array::new(of, Data::Shards(placement, shards)))
}

/// Fills `buffer`, which has the shape and element size of `array`.
///
/// # Errors
/// As [`with_private_shards`].
pub fn copy_into_buffer(array: &Array, (buffer, tile, homes): Tiles) -> Result<(), Error> {
    let runtime = Runtime::current();
    let (reading, mut number) =
        (Reading::new(array, &runtime, ("a tiled buffer's from_array", (tile, homes)))?, 0);
    let box_shape = if let Homes::Tiles(_) = homes { tile } else { array.shape() };
    lower::for_each_box(array.shape(), box_shape, |region| {
        let readers = runtime.seat().map_or(0..1, |seat| {
            homes.owner(number, seat).map_or(0..seat.ranks, |owner| owner..owner + 1)
        });
        number += 1;
        for (within, part) in reading.parts(&region, readers) {
            lower::copy_out(&runtime, array.dtype(), &part, &buffer.slice(&region).slice(&within));
        }
    });
    Ok(())
}
