//! Whole functions: what the optimiser makes of them, and what they hold.

mod accumulate;
mod generated;
mod memory;
mod optimiser;
mod scripts;

use isoshard_core::{Array, Explanation};

use crate::support::sharding;

/// Values between -1 and 1 that differ with `seed`.
fn values(seed: usize, shape: &[usize], mesh: &str, spec: &str) -> Array {
    let value = |index: &[usize]| {
        let mixed = index.iter().fold(seed, |mixed, i| (mixed * 7919 + i * 104_729 + 1) % 2003);
        mixed as f32 / 1001.0 - 1.0
    };
    Array::from_fn(shape, &sharding(mesh, spec), value).unwrap()
}

/// The names of the operations in a listing.
fn operations(plan: &Explanation) -> Vec<String> {
    let name = |line: &str| Some(line.split_once(" = ")?.1.split_once('(')?.0.to_owned());
    plan.to_string().lines().filter_map(name).collect()
}
