//! Arrays to and from buffers that a flow's tasks may touch. Arrays share their memory and never
//! change, so these are always copies.

use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, NamedSharding, Placement, Region};
use isoshard_runtime::Part;
use smallvec::smallvec;

use super::host::{check_fits, parts_of};
use super::{Array, Data};
use crate::array_type::ArrayType;
use crate::lower::{self, Shards};
use crate::{DType, Error, Runtime};

/// A block of an array, in a row-major buffer of its own, with the first device that holds it.
type PrivateShard = (Device, Region, Part);

/// An array like `array` that shares its buffers with no other, and those buffers. Replicas have one.
///
/// # Errors
/// If the array is traced or already known to be poisoned.
pub fn with_private_shards(array: &Array) -> Result<(Array, Vec<PrivateShard>), Error> {
    let (_, shards) = array.shards()?;
    let source =
        |position: usize, _: &Region| shards[position].clone().expect("a holder has a shard");
    assemble(array.0.of.clone(), source)
}

/// An array with the elements of `buffer`.
///
/// # Errors
/// If the sharding does not fit, or the array would not fit in memory.
pub fn from_buffer(
    buffer: &Part,
    dtype: DType,
    sharding: Option<&NamedSharding>,
) -> Result<Array, Error> {
    let of = ArrayType::new(dtype, &buffer.shape(), sharding)?;
    Ok(assemble(of, |_, block| buffer.slice(block))?.0)
}

/// Fills `buffer`, which has the shape and element size of `array`.
///
/// # Errors
/// As [`with_private_shards`].
pub fn copy_into_buffer(array: &Array, buffer: &Part) -> Result<(), Error> {
    let ((placement, shards), runtime) = (array.shards()?, Runtime::current());
    if !array.is_empty() {
        for (region, part) in parts_of(&Region::whole(array.shape()), placement, shards) {
            lower::copy_out(&runtime, array.dtype(), &part, &buffer.slice(&region));
        }
    }
    Ok(())
}

/// An array whose distinct blocks are copies of what `source` gives for their first position.
fn assemble(
    of: ArrayType,
    source: impl Fn(usize, &Region) -> Part,
) -> Result<(Array, Vec<PrivateShard>), Error> {
    let placement = Arc::new(Placement::of(&of.sharding, &of.shape)?);
    let (runtime, devices) = (Runtime::current(), placement.mesh().devices());
    check_fits(&of, &runtime)?;
    let (mut shards, mut distinct): (Shards, _) = (smallvec![None; devices.len()], Vec::new());
    for (position, block) in placement.blocks() {
        let shard = shards[placement.replicas(position)[0]].clone().unwrap_or_else(|| {
            let shard =
                runtime.allocate(&block.shape().collect::<Dims>(), of.dtype, devices[position]);
            lower::copy_out(&runtime, of.dtype, &source(position, block), &shard);
            distinct.push((devices[position], block.clone(), shard.clone()));
            shard
        });
        shards[position] = Some(shard);
    }
    Ok((Array::new(of, Data::Shards(placement, shards)), distinct))
}
