//! Comparing operations with plain references, and counting what they move.

use isoshard_core::{Array, Runtime};
use rand::prelude::*;

use crate::layouts::{random_mesh, random_runtime, random_sharding, sharding};

/// The sum of the numerics, straight from its definition.
pub(crate) fn tree(terms: &[f32]) -> f32 {
    let mut level = terms.to_vec();
    while level.len() > 1 {
        level = level
            .chunks(2)
            .map(|pair| pair.iter().copied().reduce(|a, b| a + b).unwrap())
            .collect();
    }
    level.first().map_or(0.0, |root| root + 0.0)
}

/// Numbers whose sum depends on its order, with zeros of both signs among them.
pub(crate) fn varied(seed: u64, len: usize) -> Vec<f32> {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let scales = [0.0, 1e-3, 1.0, 1e3];
    (0..len).map(|_| rng.random_range(-1.0..1.0) * scales.choose(rng).unwrap()).collect()
}

/// Calls `check` with `arrays` as they are, under the least memory budget, and on random layouts.
pub(crate) fn on_layouts<const N: usize>(arrays: [&Array; N], check: impl Fn([&Array; N])) {
    check(arrays);
    Runtime::builder().memory(32 << 10).build().unwrap().run(|| check(arrays));
    let rng = &mut SmallRng::seed_from_u64(arrays[0].len() as u64);
    for _ in 0..4 {
        let mesh = random_mesh(rng);
        random_runtime(rng).0.run(|| {
            let place = |x: &Array| x.device_put(&random_sharding(rng, &mesh, x.rank())).unwrap();
            check(arrays.map(place).each_ref());
        });
    }
}

pub(crate) fn placed(array: &Array, mesh: &str, spec: &str) -> Array {
    array.device_put(&sharding(mesh, spec)).unwrap()
}

/// The bytes that `body` copies between devices that have private memory and may not gather.
pub(crate) fn bytes_moved(body: impl FnOnce() -> Array) -> u64 {
    let runtime = Runtime::builder().isolated(true).forbid_gathers(true).build().unwrap();
    runtime.run(|| body().wait().unwrap());
    runtime.bytes_copied()
}
