//! `isoshard einsum`.

use serde_json::json;

use crate::sandbox::{PRODUCT, Sandbox, column};

#[test]
fn contracts_under_any_layout() {
    let sandbox = Sandbox::new();
    for (flags, mesh) in [
        ("--repeat 2", "x=1"),
        ("--mesh a=3", "a=3"),
        ("--spec x,y --spec y --isolated", "x=4,y=2"),
    ] {
        let report = sandbox.json(&format!("einsum ij,jk->ik a.npy b.npy -o c.npy {flags}"));
        let saved = sandbox.load("c.npy");
        assert_eq!(saved.to_vec::<f32>().unwrap(), PRODUCT);
        assert_eq!(report["fingerprint"], saved.fingerprint().unwrap().to_string());
        assert_eq!((&report["mesh"], &report["shape"]), (&json!(mesh), &json!([2, 2])));
        assert!(report["seconds"].is_f64() && report.get("value").is_none());
    }
}

#[test]
fn shows_the_value_of_a_scalar() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("einsum ij,ji-> a.npy b.npy")["value"], 212.0);
    sandbox.save("tenth.npy", &[0.1_f32], &[1]);
    let text = sandbox.text("einsum i-> tenth.npy");
    assert!(text.contains("float32[]") && text.contains("value        0.1\n"), "{text}");
    sandbox.save("infinite.npy", &[1.0, f64::NEG_INFINITY], &[2]);
    assert_eq!(sandbox.json("einsum i-> infinite.npy")["value"], "-inf");
}

#[test]
fn transfers_add_up_to_the_bytes_moved() {
    let report = Sandbox::new().json("einsum ij->j a.npy --mesh x=2 --spec x --explain");
    let bytes: Vec<u64> = serde_json::from_value(column(&report["transfers"], "bytes")).unwrap();
    assert!(!bytes.is_empty());
    assert_eq!(report["bytes_moved"], bytes.iter().sum::<u64>());
}
