//! Placing an array, taking it apart into shards, and putting it together from them.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Mesh, NamedSharding, Placement, Region};
use smallvec::smallvec;

use super::{Array, Data};
use crate::Error;
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::lower::Shards;
use crate::primitive::Mark;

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

    /// Those elements, as an array on that device alone. It shares the device's memory.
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
        let regions = self.sharding().regions(self.shape())?;
        let devices = self.sharding().mesh().devices();
        let shard = |((region, &device), part): ((Region, _), &Option<_>)| {
            let shape: Dims = region.shape().collect();
            let of = ArrayType::new(self.dtype(), &shape, Some(&alone(device)))?;
            let placement = Arc::new(Placement::of(&of.sharding, &shape)?);
            Ok(Shard {
                region,
                data: Array::new(of, Data::Shards(placement, smallvec![part.clone()])),
            })
        };
        regions.into_iter().zip(devices).zip(self.shards()?.1).map(shard).collect()
    }

    /// Assembles an array from one shard for each position of the sharding's mesh. Its shape follows
    /// from theirs. Where there are replicas, this waits for their values and compares them.
    ///
    /// # Errors
    /// If the shards differ in type, are not cut as `sharding` would cut the whole, or are replicas
    /// that differ.
    pub fn from_shards(shards: &[Array], sharding: &NamedSharding) -> Result<Array, Error> {
        let mesh = sharding.mesh();
        if shards.len() != mesh.devices().len() {
            let (devices, given) = (mesh.devices().len(), shards.len());
            refuse!(Shape, "from_shards: the mesh {mesh} needs {devices} shards, not {given}");
        }
        let first = &shards[0];
        if let Some(odd) =
            shards.iter().find(|s| s.dtype() != first.dtype() || s.rank() != first.rank())
        {
            refuse!(
                Shape,
                "from_shards: shards must have one type and rank, unlike {first} and {odd}"
            );
        }
        let shape: Dims = (0..first.rank()).map(|dim| total_len(shards, sharding, dim)).collect();
        let of = ArrayType::new(first.dtype(), &shape, Some(sharding))?;
        let placement = Placement::of(sharding, &shape)?;

        let mut parts = Shards::new();
        for (position, (shard, region)) in shards.iter().zip(sharding.regions(&shape)?).enumerate()
        {
            let device = mesh.devices()[position];
            if !region.shape().eq(shard.shape().iter().copied()) {
                refuse!(
                    Shape,
                    "from_shards: the shards add up to {of}, of which {device} holds {region}, \
                     but its shard has the shape {:?}",
                    shard.shape()
                );
            }
            if let Some(&twin) =
                placement.replicas(position).first().filter(|&&twin| twin != position)
                && !Arc::ptr_eq(&shard.0, &shards[twin].0)
                && shard.fingerprint()? != shards[twin].fingerprint()?
            {
                let twin = mesh.devices()[twin];
                refuse!(
                    Argument,
                    "from_shards: {twin} and {device} both hold {region}, but differ"
                );
            }
            parts.push(shard.device_put(&alone(device))?.shards()?.1[0].clone());
        }
        Ok(Array::new(of, Data::Shards(Arc::new(placement), parts)))
    }
}

fn alone(device: Device) -> NamedSharding {
    NamedSharding::replicated(&Mesh::single(device))
}

/// The sum of the sizes of `dim` along the mesh axes that split it.
fn total_len(shards: &[Array], sharding: &NamedSharding, dim: usize) -> usize {
    let (mesh, cutting) = (sharding.mesh(), sharding.spec().axes(dim));
    let counts = |position| {
        let mut others = mesh.axes().filter(|(axis, _)| !cutting.iter().any(|cut| cut == axis));
        others.all(|(axis, _)| mesh.coordinate(position, axis) == Some(0))
    };
    (0..shards.len())
        .filter(|&p| counts(p))
        .map(|p| shards[p].shape()[dim])
        .fold(0, usize::saturating_add)
}
