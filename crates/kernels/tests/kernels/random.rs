//! The block function is JAX's. What is made from its blocks is tested on arrays.

use std::path::PathBuf;

use isoshard_kernels::random::threefry;
use serde_json::Value;

#[test]
fn blocks_equal_jax() {
    let bundled = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    let folder = std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(bundled, PathBuf::from);
    let path = folder.join("random.json");
    let text = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let data: Value = serde_json::from_slice(&text).unwrap();
    let cases = data["block"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let [key, counter, out] = ["key", "counter", "out"]
            .map(|name| serde_json::from_value::<[u32; 2]>(case[name].clone()).unwrap());
        assert_eq!(threefry(key, counter), out, "{case}");
    }
}
