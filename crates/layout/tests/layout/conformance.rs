//! Shard ranges and refusals against those recorded from JAX and PyTorch's DTensor.

use std::path::PathBuf;

use isoshard_layout::{Device, LayoutError, Mesh, NamedSharding, PartitionSpec, Region};
use serde_json::{Value, from_value};

fn cases(section: &str) -> Vec<Value> {
    let folder = std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(
        || concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data").into(),
        PathBuf::from,
    );
    let text = std::fs::read_to_string(folder.join("placement.json")).unwrap();
    let cases: Vec<Value> =
        from_value(serde_json::from_str::<Value>(&text).unwrap()[section].take()).unwrap();
    assert!(!cases.is_empty(), "no cases in {section}");
    cases
}

fn regions(case: &Value) -> Result<Vec<Region>, LayoutError> {
    let axes: Vec<(String, usize)> = from_value(case["mesh"].clone()).unwrap();
    let mesh = match from_value::<Vec<u32>>(case["device_ids"].clone()) {
        Ok(ids) => {
            let mesh = Mesh::with_devices(axes, ids.iter().copied().map(Device::cpu))?;
            assert!(mesh.devices().iter().map(|device| device.id()).eq(ids));
            mesh
        }
        Err(_) => Mesh::new(axes)?,
    };
    let spec = PartitionSpec::new(from_value::<Vec<Vec<String>>>(case["spec"].clone()).unwrap());
    assert_eq!(case["text"].as_str().unwrap().parse(), Ok(spec.clone()), "{case}");
    assert_eq!(spec.to_string().parse(), Ok(spec.clone()));
    NamedSharding::new(&mesh, spec)?
        .regions(&from_value::<Vec<usize>>(case["shape"].clone()).unwrap())
}

#[test]
fn ranges_are_those_of_jax_and_dtensor() {
    for case in cases("even").iter().chain(&cases("uneven")) {
        let expected: Vec<Vec<(usize, usize)>> = from_value(case["ranges"].clone()).unwrap();
        let expected: Vec<Region> =
            expected.iter().map(|ranges| ranges.iter().map(|&(a, b)| a..b).collect()).collect();
        assert_eq!(regions(case).unwrap(), expected, "{case}");
    }
}

#[test]
fn faults_are_refused_by_kind_and_indivisible_shapes_accepted() {
    for case in cases("refused") {
        let kind = match regions(&case) {
            Ok(_) => "indivisible",
            Err(LayoutError::UnknownAxis { .. }) => "unknown_axis",
            Err(LayoutError::StringNone { .. }) => "string_none",
            Err(LayoutError::RepeatedAxis { .. }) => "duplicate_axis",
            Err(LayoutError::SpecTooLong { .. }) => "spec_too_long",
            Err(other) => panic!("{other} for {case}"),
        };
        assert_eq!(kind, case["kind"], "{case}");
    }
}
