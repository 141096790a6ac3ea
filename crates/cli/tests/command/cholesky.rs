//! `isoshard cholesky`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, column};

const FACTOR: [f64; 4] = [2.0, 0.0, 1.0, 3.0];

#[test]
fn factors_a_file() {
    let sandbox = Sandbox::new();
    sandbox.save("s.npy", &[4.0, 2.0, 2.0, 10.0], &[2, 2]);
    let report = sandbox.json("cholesky s.npy -o l.npy --repeat 2");
    let saved = sandbox.load("l.npy");
    assert_eq!(saved.to_vec::<f64>().unwrap(), FACTOR);
    assert_eq!(report["fingerprint"], saved.fingerprint().unwrap().to_string());
    assert_eq!((&report["residual"], &report["symmetric"]), (&json!(0.0), &json!(true)));
    assert!(report["seconds"].is_f64());
    assert!(sandbox.text("cholesky s.npy").contains("residual     0.00e0 (LAPACK's ratio"));
}

#[test]
fn a_seeded_matrix_has_one_factor_under_any_flags() {
    let sandbox = Sandbox::new();
    let first = sandbox.json("cholesky --size 70");
    assert!((1e-6..30.0).contains(&first["residual"].as_f64().unwrap()), "{first}");
    for (flags, spec) in [
        ("--tile 3 --threads 3 --portable", "P()"),
        ("--mesh a=1,b=7 --isolated", "P('b', None)"),
        ("--mesh x=2,y=3,z=2 --tile 19 --forbid-gathers", "P('x', ('y', 'z'))"),
        ("--spec None,x --isolated", "P(None, 'x')"),
    ] {
        let report = sandbox.json(&format!("cholesky --size 70 {flags}"));
        assert_eq!(report["spec"], spec);
        assert!(["fingerprint", "residual"].iter().all(|key| report[key] == first[key]), "{flags}");
    }
    for flags in ["--seed 1", "--dtype f32"] {
        let report = sandbox.json(&format!("cholesky --size 70 {flags}"));
        assert_ne!(report["fingerprint"], first["fingerprint"]);
    }
    assert_eq!(sandbox.json("cholesky --size 0")["residual"], 0.0);
}

#[test]
fn says_when_the_residual_is_an_estimate() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("cholesky --size 9")["residual_is_estimate"], false);
    assert!(sandbox.text("cholesky --size 1025 --dtype f32").contains("estimated from 32 columns"));
}

#[test]
fn transfers_add_up_to_the_bytes_moved() {
    let report = Sandbox::new().json("cholesky --size 8 --mesh x=2 --tile 2 --explain");
    let bytes: Vec<u64> = serde_json::from_value(column(&report["transfers"], "bytes")).unwrap();
    assert_eq!((&report["bytes_moved"], bytes), (&json!(96), vec![32; 3]));
}

#[test]
fn warns_of_a_matrix_that_is_not_symmetric_and_factors_its_lower_triangle() {
    let sandbox = Sandbox::new();
    sandbox.save("s.npy", &[4.0, 99.0, 2.0, 10.0], &[2, 2]);
    let output = sandbox.command("cholesky s.npy -o l.npy --json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success()
            && warning.starts_with("warning: the matrix is not symmetric: [0, 1]")
    );
    assert_eq!((&report["residual"], &report["symmetric"]), (&json!(0.0), &json!(false)));
    assert_eq!(sandbox.load("l.npy").to_vec::<f64>().unwrap(), FACTOR);
}

#[test]
fn refuses_what_has_no_factor() {
    let sandbox = Sandbox::new();
    sandbox.refuses("cholesky a.npy -o l.npy", 1, &["a.npy", "[2, 3]", "not square"]);
    for (values, words) in [
        ([4.0, f64::NAN, 2.0, 10.0], &["s.npy", "NaN", "[0, 1]"][..]),
        ([4.0, 2.0, 2.0, f64::INFINITY], &["infinity", "[1, 1]"]),
        ([4.0, 2.0, 2.0, 1.0], &["s.npy", "not positive definite", "pivot 1 "]),
        ([4.0, 0.0, 9.0, 1.0], &["pivot 1 ", "not symmetric"]),
    ] {
        sandbox.save("s.npy", &values, &[2, 2]);
        sandbox.refuses("cholesky s.npy -o l.npy --mesh x=2", 1, words);
    }
    sandbox.save("v.npy", &[1.0], &[1]);
    sandbox.refuses("cholesky v.npy", 1, &["v.npy", "not a matrix"]);
    sandbox.refuses("cholesky s.npy -o s.npy", 1, &["it is the input"]);
    sandbox.refuses("cholesky --size 18446744073709551615", 1, &["memory"]);
    sandbox.refuses(
        "cholesky --size 64 --mesh x=64 --forbid-gathers",
        1,
        &["gathers are forbidden"],
    );
    sandbox.refuses("cholesky --size 8 --spec x,y,None", 1, &["[8, 8]"]);
    sandbox.refuses("cholesky --tile 0", 2, &["--tile", "at least 1"]);
    sandbox.refuses("cholesky s.npy --size 8", 2, &["--size"]);
}
