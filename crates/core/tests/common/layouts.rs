//! Random layouts and runtimes.

use isoshard_core::{Runtime, RuntimeBuilder, internal};
use isoshard_layout::{Device, Mesh, NamedSharding, PartitionSpec};
use isoshard_runtime::Schedule;
use rand::prelude::*;

pub(crate) fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}

pub(crate) fn isolated() -> Runtime {
    Runtime::builder().isolated(true).build().unwrap()
}

/// Mostly isolated; any thread count, instruction set and schedule; tasks small enough to cut tiny
/// arrays; and at times a budget that has them spill.
pub(crate) fn random_settings(rng: &mut SmallRng) -> (RuntimeBuilder, bool) {
    let is_isolated = rng.random_bool(0.7);
    let builder =
        Runtime::builder().threads(rng.random_range(1..=4)).portable(rng.random_bool(0.3));
    let builder =
        if rng.random() { builder.schedule(Schedule::Random(rng.random())) } else { builder };
    let builder = if rng.random_bool(0.25) {
        builder.memory(rng.random_range(64..256) << 10)
    } else {
        builder
    };
    let grain = *[1, 16, 1 << 16].choose(rng).unwrap();
    (internal::with_grain(builder.isolated(is_isolated), grain), is_isolated)
}

pub(crate) fn random_runtime(rng: &mut SmallRng) -> (Runtime, bool) {
    let (builder, is_isolated) = random_settings(rng);
    (builder.build().unwrap(), is_isolated)
}

pub(crate) fn random_mesh(rng: &mut SmallRng) -> Mesh {
    let sizes: &[&[usize]] = &[
        &[1],
        &[2],
        &[3],
        &[4],
        &[5],
        &[7],
        &[8],
        &[2, 2],
        &[4, 2],
        &[2, 3],
        &[3, 5],
        &[1, 7],
        &[2, 3, 2],
    ];
    let sizes = *sizes.choose(rng).unwrap();
    let mut devices: Vec<_> =
        (0..=sizes.iter().product::<usize>() as u32).map(Device::cpu).collect();
    devices.shuffle(rng);
    devices.pop();
    Mesh::with_devices(["x", "y", "z"].into_iter().zip(sizes.iter().copied()), devices).unwrap()
}

pub(crate) fn random_sharding(rng: &mut SmallRng, mesh: &Mesh, rank: usize) -> NamedSharding {
    if rng.random_bool(0.05) {
        return NamedSharding::unplaced();
    }
    let mut axes: Vec<_> = mesh.axes().map(|(axis, _)| axis).collect();
    axes.shuffle(rng);
    let mut dims = vec![Vec::new(); rank];
    for axis in axes {
        if rank > 0 && rng.random_bool(0.8) {
            dims.choose_mut(rng).unwrap().push(axis);
        }
    }
    NamedSharding::new(mesh, PartitionSpec::new(dims)).unwrap()
}
