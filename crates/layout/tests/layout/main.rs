//! Tests of the layout crate.

mod conformance;
mod drawings;
mod maps;
mod plans;
mod text;
mod transfers;

use isoshard_layout::NamedSharding;

fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}
