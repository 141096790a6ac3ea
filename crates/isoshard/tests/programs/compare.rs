//! Comparing whole trees.

use isoshard::prelude::*;
use isoshard::{DType, Fingerprint};

/// The fingerprint of each leaf.
pub(crate) fn bits(tree: &impl Tree) -> Vec<Fingerprint> {
    tree.leaves().iter().map(|(_, leaf)| leaf.fingerprint().unwrap()).collect()
}

/// The element type, shape and sharding of each leaf.
pub(crate) fn layouts(tree: &impl Tree) -> Vec<String> {
    tree.leaves().iter().map(|(_, leaf)| leaf.to_string()).collect()
}

/// The elements of all leaves.
pub(crate) fn numbers(tree: &impl Tree) -> Vec<f64> {
    tree.leaves().iter().flat_map(|(_, leaf)| leaf.cast(DType::F64).to_vec().unwrap()).collect()
}

#[track_caller]
pub(crate) fn assert_close(tree: &impl Tree, expected: &[f64], tolerance: f64) {
    let found = numbers(tree);
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let all_close = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(all_close, "{found:?} is not within {tolerance} of {expected:?}");
}
