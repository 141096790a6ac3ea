//! Refusing a job that cannot fit in memory, which the system would otherwise end without a word.

use std::collections::HashSet;

use isoshard::layout::{NamedSharding, Region};
use isoshard::{DType, Runtime, cluster};
use isoshard_core::internal::ByteSize;

use crate::failure::{Failure, refuse};
use crate::ranks;

/// The bytes that an array takes in this process. Only isolated devices each keep a replica of their own.
pub(crate) fn footprint(
    dtype: DType,
    shape: &[usize],
    sharding: &NamedSharding,
    is_isolated: bool,
) -> u128 {
    let is_isolated = is_isolated || sharding.mesh().has_gpus();
    // A shape that has no regions is refused later, unless its size is reason enough now.
    if cluster::ranks() > 1
        && let Ok(regions) = sharding.regions(shape)
    {
        let (held, mut seen) = (regions.iter().zip(sharding.mesh().devices()), HashSet::new());
        return held
            .filter(|&(_, &device)| cluster::rank_of(device) == cluster::rank())
            .filter(|(region, _)| is_isolated || seen.insert(region.ranges()))
            .map(|(region, _): (&Region, _)| bytes(dtype, region.shape()))
            .fold(0, u128::saturating_add);
    }
    let splits = |axis: &str| sharding.spec().dims().flatten().any(|used| used == axis);
    let replicating = sharding.mesh().axes().filter(|(axis, _)| is_isolated && !splits(axis));
    bytes(dtype, shape.iter().copied().chain(replicating.map(|(_, size)| size)))
}

fn bytes(dtype: DType, factors: impl Iterator<Item = usize>) -> u128 {
    factors.fold(dtype.size() as u128, |bytes, factor| bytes.saturating_mul(factor as u128))
}

/// Checks that every rank's own `bytes` fit. `what` is a plural for the message.
pub(crate) fn check(what: &str, bytes: u128) -> Result<(), Failure> {
    ranks::agree(check_own(what, bytes))
}

fn check_own(what: &str, bytes: u128) -> Result<(), Failure> {
    let (runtime, ranks) = (Runtime::current(), cluster::ranks());
    let limit = ByteSize((runtime.memory_limit() / ranks) as u64);
    if bytes > limit.0.into() {
        let needed = ByteSize(bytes.try_into().unwrap_or(u64::MAX));
        match runtime.memory_budget() {
            Some(_) => refuse!(
                "{what} take at least {needed}, and memory and the spill folder hold {limit}"
            ),
            None if ranks > 1 => refuse!(
                "{what} take at least {needed} of one rank, whose share of memory is {limit}; give specs \
                 that split them further, or --memory to spill to disk"
            ),
            None => refuse!(
                "{what} take at least {needed}, and memory holds {limit}; --memory spills to disk"
            ),
        }
    }
    Ok(())
}
