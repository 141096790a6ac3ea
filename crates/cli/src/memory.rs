//! Refusing a job that cannot fit in memory, which the system would otherwise end without a word.

use isoshard::layout::NamedSharding;
use isoshard::{DType, Runtime};
use isoshard_core::internal::ByteSize;

use crate::failure::{Failure, refuse};

/// The bytes that an array takes. Only isolated devices each keep a replica of their own.
pub(crate) fn footprint(
    dtype: DType,
    shape: &[usize],
    sharding: &NamedSharding,
    is_isolated: bool,
) -> u128 {
    let splits = |axis: &str| sharding.spec().dims().flatten().any(|used| used == axis);
    let replicating = sharding.mesh().axes().filter(|(axis, _)| is_isolated && !splits(axis));
    let factors = shape.iter().copied().chain(replicating.map(|(_, size)| size));
    factors.fold(dtype.size() as u128, |bytes, factor| bytes.saturating_mul(factor as u128))
}

/// Checks that `bytes` fit. `what` is a plural for the message.
pub(crate) fn check(what: &str, bytes: u128) -> Result<(), Failure> {
    let limit = ByteSize(Runtime::current().memory_limit() as u64);
    if bytes > limit.0.into() {
        let needed = ByteSize(bytes.try_into().unwrap_or(u64::MAX));
        refuse!("{what} take at least {needed}, and memory holds {limit}");
    }
    Ok(())
}
