//! The checks that every result must pass.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isoshard_core::transform::Function;
use isoshard_core::{Array, Element, Explanation, Runtime, internal};
use isoshard_kernels::for_each_index;

pub(crate) use crate::layouts::*;

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data");

fn data_path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("ISOSHARD_TEST_DATA").unwrap_or(BUNDLED.into())).join(name)
}

/// A file of conformance data, from the folder `ISOSHARD_TEST_DATA` if that is set.
pub(crate) fn test_data(name: &str) -> Vec<u8> {
    std::fs::read(data_path(name)).unwrap()
}

/// The same for a file that such a folder need not have.
pub(crate) fn test_data_or_bundled(name: &str) -> Vec<u8> {
    let given = Some(data_path(name)).filter(|path| path.exists());
    std::fs::read(given.unwrap_or_else(|| Path::new(BUNDLED).join(name))).unwrap()
}

/// Checks that `array` has the bits of `expected`, and that each device holds its shard of them and
/// no more.
#[track_caller]
pub(crate) fn assert_holds<T: Element>(
    array: &Array,
    shape: &[usize],
    expected: &[T],
    context: &str,
) {
    let bytes = |values: &[T]| bytemuck::cast_slice::<T, u8>(values).to_vec();
    assert_eq!(array.shape(), shape, "{context}");
    assert!(bytes(&array.to_vec().unwrap()) == bytes(expected), "wrong values: {context}");

    let (shards, regions) =
        (array.local_shards().unwrap(), array.sharding().regions(shape).unwrap());
    assert!(
        shards.iter().map(|shard| shard.device()).eq(array
            .sharding()
            .mesh()
            .devices()
            .iter()
            .copied())
    );
    for (shard, region) in shards.iter().zip(regions) {
        assert!(
            *shard.region() == region && region.shape().eq(shard.data().shape().iter().copied())
        );
        let mut held = Vec::new();
        for_each_index(shard.data().shape(), |index| {
            let dims = index.iter().zip(region.ranges()).zip(shape);
            held.push(expected[dims.fold(0, |at, ((i, range), len)| at * len + range.start + i)]);
        });
        assert!(
            bytes(&shard.data().to_vec().unwrap()) == bytes(&held),
            "wrong shard {region}: {context}"
        );
    }
}

/// Runs `operation`, explains it too, and checks that the bytes really copied are those planned.
pub(crate) fn run_and_explain(
    operands: &[Array],
    is_isolated: bool,
    operation: impl Fn(&[Array]) -> Array,
) -> (Array, Explanation) {
    let function = Function::trace("jit", operands, |traced| vec![operation(&traced)]);
    let explanation = function.explain().unwrap();
    assert_eq!(explanation.transfers().map(|t| t.bytes).sum::<u64>(), explanation.bytes_moved());
    assert!(explanation.transfers().all(|transfer| transfer.from != transfer.to));
    let mut listed = BTreeMap::<_, [u64; 2]>::new();
    for transfer in explanation.transfers() {
        listed.entry(transfer.from).or_default()[0] += transfer.bytes;
        listed.entry(transfer.to).or_default()[1] += transfer.bytes;
    }
    let totals =
        explanation.devices().into_iter().map(|it| (it.device, [it.bytes_sent, it.bytes_received]));
    assert!(totals.filter(|(_, bytes)| *bytes != [0, 0]).eq(listed), "{explanation}");

    let counted = |run: &dyn Fn() -> Array| {
        let before = Runtime::current().bytes_copied();
        (run(), Runtime::current().bytes_copied() - before)
    };
    let planned = if is_isolated { explanation.bytes_moved() } else { 0 };
    let (result, copied) = counted(&|| operation(operands));
    // The plan is that of the optimised function, which may save some of what several operations move.
    if copied != planned {
        assert!(
            copied > planned && internal::primitives_of(&function).count() > 1,
            "{explanation}"
        );
        assert_eq!(counted(&|| function.call(operands.to_vec()).remove(0)).1, planned);
    }
    (result, explanation)
}
