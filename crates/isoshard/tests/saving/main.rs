//! Saving trees, and loading them onto other meshes.

#[allow(dead_code, reason = "the typed tests use the rest")]
#[path = "../typed/support.rs"]
mod support;

#[allow(dead_code, reason = "the tests of programs use the rest")]
#[path = "../programs/compare.rs"]
mod compare;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/train/model.rs"]
mod model;

mod foreign;
mod labels;
mod names;
mod round_trips;

use std::path::PathBuf;

use isoshard::layout::NamedSharding;
use tempfile::TempDir;

/// A path at which nothing is yet.
fn new_path() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("saved");
    (folder, path)
}

fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}
