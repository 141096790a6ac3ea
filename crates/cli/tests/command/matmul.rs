//! `isoshard matmul`.

use isoshard::{Array, DType, Key};
use serde_json::json;

use crate::sandbox::{PRODUCT, Sandbox, column};

fn seeded_fingerprint(seed: i64, size: usize, dtype: DType) -> String {
    let keys = Key::new(seed.cast_unsigned()).split(2);
    let [a, b] = [0, 1].map(|side| Array::normal(&keys[side], &[size, size], dtype, None).unwrap());
    a.matmul(&b).fingerprint().unwrap().to_string()
}

#[test]
fn compares_four_layouts() {
    let report = Sandbox::new().json("matmul --size 150");
    let runs = &report["runs"];
    assert_eq!(column(runs, "mesh"), json!(["x=1", "x=4,y=2", "x=4,y=2", "x=4,y=2"]));
    assert_eq!(column(runs, "lhs"), json!(["P()", "P('x', None)", "P('x', 'y')", "P(None, 'x')"]));
    assert_eq!(column(runs, "rhs"), json!(["P()", "P(None, 'y')", "P('x', 'y')", "P('x', None)"]));
    let expected = seeded_fingerprint(0, 150, DType::F32);
    for (number, run) in runs.as_array().unwrap().iter().enumerate() {
        assert_eq!(run["fingerprint"], expected);
        assert_eq!(run["bytes_moved"].as_u64().unwrap() > 0, number >= 2);
        assert!(run["seconds"].is_f64());
    }
    assert_eq!(report["agree"], true);
}

#[test]
fn text_has_each_fingerprint_and_the_verdict() {
    let text = Sandbox::new().text("matmul --size 20 --portable --threads 3");
    assert_eq!(text.matches(&seeded_fingerprint(0, 20, DType::F32)).count(), 4, "{text}");
    assert!(text.contains("portable kernels on 3 threads"), "{text}");
    assert!(text.ends_with("All 4 layouts agree, bit for bit.\n"), "{text}");
}

#[test]
fn no_mode_changes_the_bits_of_a_seed_and_a_type() {
    let expected = seeded_fingerprint(-7, 70, DType::F64);
    for mode in ["--isolated", "--portable", "--threads 1", "--repeat 3"] {
        let report = Sandbox::new().json(&format!("matmul --size 70 --seed -7 --dtype f64 {mode}"));
        assert_eq!(column(&report["runs"], "fingerprint"), json!(vec![&expected; 4]), "{mode}");
    }
}

#[test]
fn layouts_follow_the_mesh() {
    let lhs = |mesh| {
        column(&Sandbox::new().json(&format!("matmul --size 9 --mesh {mesh}"))["runs"], "lhs")
    };
    assert_eq!(lhs("x=1"), json!(["P()"]));
    assert_eq!(lhs("p=1,q=3"), json!(["P()", "P('q', None)", "P('q', None)", "P(None, 'q')"]));
    assert_eq!(lhs("a=2,b=3,c=2")[2], "P('a', ('b', 'c'))");
}

#[test]
fn a_spec_left_out_is_replicated_on_the_default_mesh() {
    let sandbox = Sandbox::new();
    let runs = &sandbox.json("matmul a.npy b.npy --rhs None,y -o c.npy")["runs"];
    assert_eq!(column(runs, "mesh"), json!(["x=4,y=2"]));
    assert_eq!(column(runs, "lhs"), json!(["P()"]));
    assert_eq!(column(runs, "result"), json!(["P(None, 'y')"]));
    assert_eq!(sandbox.load("c.npy").to_vec::<f32>().unwrap(), PRODUCT);
    assert_eq!(runs[0]["fingerprint"], sandbox.load("c.npy").fingerprint().unwrap().to_string());
}

#[test]
fn multiplies_vectors_batches_and_empty_matrices_of_mixed_types() {
    let sandbox = Sandbox::new();
    sandbox.save("vector.npy", &[1.0_f64, 0.0, -1.0], &[3]);
    sandbox.save("batch.npy", &[1.0_f64, 0.0, 0.0, 0.0, 0.0, 2.0], &[2, 1, 3]);
    sandbox.save::<f64>("wide.npy", &[], &[0, 3]);
    sandbox.save::<f64>("tall.npy", &[], &[2, 0]);
    let cases: [(&str, &[usize], &[f64]); 6] = [
        ("a.npy vector.npy", &[2], &[-2.0, -2.0]),
        ("vector.npy b.npy", &[2], &[-4.0, -4.0]),
        ("vector.npy vector.npy", &[], &[2.0]),
        ("batch.npy b.npy", &[2, 1, 2], &[7.0, 8.0, 22.0, 24.0]),
        ("wide.npy b.npy", &[0, 2], &[]),
        ("tall.npy wide.npy", &[2, 3], &[0.0; 6]),
    ];
    for (files, shape, values) in cases {
        for mode in ["--mesh x=4,y=2", "--mesh x=3 --isolated"] {
            let report = sandbox.json(&format!("matmul {files} {mode} -o c.npy"));
            assert_eq!((&report["dtype"], &report["shape"]), (&json!("float64"), &json!(shape)));
            assert!(report["runs"].as_array().unwrap().len() > 1, "{files} {mode}");
            assert_eq!(sandbox.load("c.npy").to_vec::<f64>().unwrap(), values, "{files} {mode}");
        }
    }
}

#[test]
fn explains_each_transfer() {
    let (sandbox, line) = (Sandbox::new(), "matmul --size 8 --mesh x=2 --lhs x --rhs x --explain");
    let run = &sandbox.json(line)["runs"][0];
    let transfers = json!([
        { "from": "cpu:1", "to": "cpu:0", "ranges": [[4, 8], [0, 8]], "bytes": 128 },
        { "from": "cpu:0", "to": "cpu:1", "ranges": [[0, 4], [0, 8]], "bytes": 128 },
    ]);
    assert_eq!((&run["transfers"], &run["bytes_moved"]), (&transfers, &json!(256)));
    assert!(sandbox.text(line).contains("cpu:1 -> cpu:0  [4:8, 0:8]  128 bytes"));
}

#[test]
fn a_forbidden_gather_is_refused_alone_and_skipped_in_a_comparison() {
    let sandbox = Sandbox::new();
    sandbox.refuses("matmul --size 8 --lhs x,y --rhs x,y --forbid-gathers", 1, &["gather"]);
    let report = sandbox.json("matmul --size 8 --forbid-gathers");
    assert_eq!(report["skipped"], json!(["both tiled"]));
    assert_eq!(report["runs"].as_array().unwrap().len(), 3);
}
