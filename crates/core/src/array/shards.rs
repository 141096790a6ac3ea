//! Placing an array, taking it apart into shards, and putting it together from them.

use std::borrow::Borrow;
use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Mesh, NamedSharding, Placement, Region};
use isoshard_runtime::{Part, Transfer};

use super::{Array, Data};
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::primitive::Mark;
use crate::{DType, Error, Runtime, cluster};

/// What one device holds of an array.
#[derive(Clone, Debug)]
pub struct Shard {
    region: Region,
    data: Array,
}

impl Shard {
    /// The device.
    pub fn device(&self) -> Device {
        self.data.sharding().mesh().devices()[0]
    }

    /// Which elements of the whole array it has.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// Those elements, as an array on that device alone. It shares the device's memory, and no
    /// other rank takes part in what is done with it.
    pub fn data(&self) -> &Array {
        &self.data
    }
}

impl Array {
    /// The same values under `sharding`, which may be on another mesh. Only the elements that a
    /// device lacks are sent to it.
    ///
    /// # Errors
    /// If the sharding has more dimensions than the array.
    pub fn device_put(&self, sharding: &NamedSharding) -> Result<Array, Error> {
        // Plans are shared between equal shardings, of which only some may be too long.
        sharding.check(self.shape())?;
        Ok(Array::apply(Mark::Place(sharding.clone()), &[self])?.spelled(sharding))
    }

    /// A new array, with its sharding in the caller's spelling rather than that of a cached call.
    pub(crate) fn spelled(mut self, sharding: &NamedSharding) -> Array {
        Arc::get_mut(&mut self.0).expect("the array is new").of.sharding = sharding.clone();
        self
    }

    /// The shard of each device in this process, in the order of the mesh. Some may be empty.
    ///
    /// # Errors
    /// If the array is traced, or already known to be poisoned.
    pub fn local_shards(&self) -> Result<Vec<Shard>, Error> {
        let (regions, shards) = (self.sharding().regions(self.shape())?, self.shards()?.1);
        let shard = |position: usize| {
            let (region, device) =
                (regions[position].clone(), self.sharding().mesh().devices()[position]);
            let shape: Dims = region.shape().collect();
            let of = ArrayType::new(self.dtype(), &shape, Some(&alone(device)))?;
            let placement = Arc::new(Placement::of(&of.sharding, &shape)?);
            let part = shards.get(position).map(|part| (0, part.clone()));
            Ok(Shard {
                region,
                data: Array::new(of, Data::Shards(placement, part.into_iter().collect())),
            })
        };
        let runtime = Runtime::current();
        self.shards_for(&runtime)?;
        own_positions(self.sharding().mesh(), &runtime).into_iter().map(shard).collect()
    }

    /// Assembles an array from one shard for each position of the sharding's mesh. Its shape follows
    /// from theirs. Where there are replicas, this waits for their values and compares them.
    ///
    /// On several ranks it is collective, and each may give only the shards of its own devices, as
    /// [`local_shards`](Array::local_shards) lists them.
    ///
    /// # Errors
    /// If the shards differ in type, are not cut as `sharding` would cut the whole, or are replicas
    /// that differ.
    pub fn from_shards(
        shards: &[impl Borrow<Array>],
        sharding: &NamedSharding,
    ) -> Result<Array, Error> {
        let shards = &Vec::from_iter(shards.iter().map(|shard| shard.borrow().clone()));
        let (runtime, mesh) = (Runtime::current(), sharding.mesh());
        if runtime.seat().is_some() && !mesh.has_axes() {
            let whole = shards
                .iter()
                .map(|shard| shard.device_put(sharding))
                .collect::<Result<Vec<_>, _>>()?;
            return cluster::locally(|| Array::from_shards(&whole, sharding));
        }
        let own = own_shards(shards, mesh, &runtime);
        let own = cluster::agree(own)?;
        let code =
            |dtype| DType::ALL.iter().position(|other| *other == dtype).expect("it is one of all");
        let types = own.iter().map(|(at, shard)| {
            (*at, (code(shard.dtype()), shard.shape().to_vec(), shard.to_string()))
        });
        let types = of_all_positions(types.collect())?;

        let (dtype, lens, first) = &types[0];
        if let Some((.., odd)) =
            types.iter().find(|other| other.0 != *dtype || other.1.len() != lens.len())
        {
            refuse!(
                Shape,
                "from_shards: shards must have one type and rank, unlike {first} and {odd}"
            );
        }
        let shape: Dims =
            (0..lens.len()).map(|dim| total_len(|at| types[at].1[dim], sharding, dim)).collect();
        let of = ArrayType::new(DType::ALL[*dtype], &shape, Some(sharding))?;
        let (placement, regions) = (Placement::of(sharding, &shape)?, sharding.regions(&shape)?);
        for ((region, (_, lens, _)), device) in regions.iter().zip(&types).zip(mesh.devices()) {
            if !region.shape().eq(lens.iter().copied()) {
                refuse!(
                    Shape,
                    "from_shards: the shards add up to {of}, of which {device} holds {region}, \
                     but its shard has the shape {lens:?}"
                );
            }
        }
        check_replicas(&own, &placement)?;
        let part = |(position, shard): &(usize, Array)| {
            shard.shards().map(|(_, parts)| parts.get(0).map(|part| (*position, part.clone())))
        };
        let parts = own.iter().map(part).filter_map(Result::transpose).collect::<Result<_, _>>();
        let parts = cluster::agree(parts)?;
        Ok(Array::new(of, Data::Shards(Arc::new(placement), parts)))
    }
}

/// The positions of this process's devices.
fn own_positions(mesh: &Mesh, runtime: &Runtime) -> Vec<usize> {
    let (seat, devices) = (runtime.seat_on(mesh), mesh.devices());
    (0..devices.len())
        .filter(|&position| seat.is_none_or(|seat| seat.has(devices[position])))
        .collect()
}

/// Those of `shards` that belong to this process, by position, each on its device.
fn own_shards(
    shards: &[Array],
    mesh: &Mesh,
    runtime: &Runtime,
) -> Result<Vec<(usize, Array)>, Error> {
    let (own, devices) = (own_positions(mesh, runtime), mesh.devices());
    let positions =
        if shards.len() == own.len() { own.clone() } else { (0..devices.len()).collect() };
    if shards.len() != positions.len() {
        refuse!(
            Shape,
            "from_shards: the mesh {mesh} needs {} shards, not {}",
            own.len(),
            shards.len()
        );
    }
    // Moving a shard that spans ranks takes all of them.
    let is_moved = |(position, shard): &(usize, &Array)| {
        own.binary_search(position).is_ok() || !shard.sharding().is_unplaced()
    };
    let put = |(position, shard): (usize, &Array)| {
        Ok((position, shard.device_put(&alone(devices[position]))?))
    };
    let mut moved = positions
        .into_iter()
        .zip(shards)
        .filter(is_moved)
        .map(put)
        .collect::<Result<Vec<_>, Error>>()?;
    moved.retain(|(position, _)| own.binary_search(position).is_ok());
    Ok(moved)
}

/// The values that this process has for some positions, with those of the other ranks, in order.
fn of_all_positions<V: Transfer>(own: Vec<(usize, V)>) -> Result<Vec<V>, Error> {
    let mut all: Vec<_> = cluster::all_gather(own)?.into_iter().flatten().collect();
    all.sort_by_key(|(position, _)| *position);
    Ok(all.into_iter().map(|(_, value)| value).collect())
}

fn check_replicas(own: &[(usize, Array)], placement: &Placement) -> Result<(), Error> {
    if placement.distinct() == placement.holding() {
        return Ok(());
    }
    // Shards that are one buffer need hashing only once.
    let mut known = Vec::<(Part, String)>::new();
    let mut hash = |(position, shard): &(usize, Array)| {
        let Some(part) = shard.shards()?.1.get(0) else { return Ok((*position, String::new())) };
        let is_same = |(other, _): &&(Part, String)| {
            part.is_all_in_order() && other.is_all_in_order() && other.shares_buffer(part)
        };
        let text = match known.iter().find(is_same) {
            Some((_, text)) => text.clone(),
            None => shard.fingerprint()?.to_string(),
        };
        known.push((part.clone(), text.clone()));
        Ok((*position, text))
    };
    let hashes = own.iter().map(&mut hash).collect::<Result<Vec<_>, Error>>();
    let hashes = of_all_positions(cluster::agree(hashes)?)?;
    for (position, region) in placement.blocks() {
        let (twin, devices) = (placement.replicas(position)[0], placement.mesh().devices());
        if hashes[position] != hashes[twin] {
            let (twin, device) = (devices[twin], devices[position]);
            refuse!(Argument, "from_shards: {twin} and {device} both hold {region}, but differ");
        }
    }
    Ok(())
}

fn alone(device: Device) -> NamedSharding {
    NamedSharding::replicated(&Mesh::single(device))
}

/// The sum of the sizes of `dim` along the mesh axes that split it.
fn total_len(len: impl Fn(usize) -> usize, sharding: &NamedSharding, dim: usize) -> usize {
    let (mesh, cutting) = (sharding.mesh(), sharding.spec().axes(dim));
    let counts = |position: &usize| {
        let mut others = mesh.axes().filter(|(axis, _)| !cutting.iter().any(|cut| cut == axis));
        others.all(|(axis, _)| mesh.coordinate(*position, axis) == Some(0))
    };
    (0..mesh.devices().len()).filter(counts).map(len).fold(0, usize::saturating_add)
}
