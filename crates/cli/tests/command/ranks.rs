//! The command under `mpirun`.

use std::fs;

use isoshard::{Array, DType, Key};
use serde_json::{Value, json};

use crate::mpirun::{LEADER_UNREAD, as_ranks, printed, run_each};
use crate::sandbox::{Sandbox, column, contents};

impl Sandbox {
    /// What so many ranks print, which all succeed.
    #[track_caller]
    fn text_on(&self, ranks: usize, line: &str) -> String {
        // Open MPI makes standard output a terminal, on which the help would have colours.
        let (codes, output, errors) = run_each(ranks, "export NO_COLOR=1", &self.command(line));
        assert_eq!((codes, errors.as_str()), (vec![0; ranks], ""), "{line}");
        output
    }

    /// The one object that they print with `--json`.
    #[track_caller]
    fn json_on(&self, ranks: usize, line: &str) -> Value {
        serde_json::from_str(&self.text_on(ranks, &format!("{line} --json"))).unwrap()
    }

    /// Asserts that 3 ranks, each after the script `first`, all exit with `code`, and give `cause` once in
    /// each form.
    #[track_caller]
    fn ranks_refuse(&self, first: &str, line: &str, code: i32, cause: &str) {
        let (codes, output, errors) = run_each(3, first, &self.command(&format!("{line} --json")));
        assert_eq!((codes, errors.matches("error: ").count()), (vec![code; 3], 1), "{errors}");
        let object: Value = serde_json::from_str(&output).unwrap();
        assert!(
            object["error"].as_str().unwrap().contains(cause) && errors.contains(cause),
            "{errors}"
        );
    }

    fn save_normal(&self, name: &str, shape: &[usize]) {
        let array = Array::normal(Key::new(shape[0] as u64), shape, DType::F32, None).unwrap();
        array.save_npy(self.path(name)).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }
}

/// The number of ranks, and the mesh that they have by default.
const GRIDS: [(usize, &str); 3] = [(2, "x=2,y=1"), (3, "x=3,y=1"), (4, "x=2,y=2")];

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_seeded_product_has_one_fingerprint() {
    let (sandbox, line) = (Sandbox::new(), "matmul --size 150 --repeat 2");
    let expected = &sandbox.json(line)["runs"][0]["fingerprint"];
    for (ranks, mesh) in [(1, "x=4,y=2")].into_iter().chain(GRIDS) {
        let report = sandbox.json_on(ranks, line);
        assert_eq!(report["ranks"], ranks);
        assert_eq!(column(&report["runs"], "mesh"), json!(["x=1", mesh, mesh, mesh]));
        assert_eq!(column(&report["runs"], "fingerprint"), json!(vec![expected; 4]));
    }
    let mut in_pairs = sandbox.command("matmul --size 8 --lhs x,y");
    let text = run_each(3, "", in_pairs.env("ISOSHARD_DEVICES_PER_RANK", "2")).1;
    assert_eq!(text.matches(" kernels on 3 ranks of ").count(), 1, "{text}");
    assert!(text.contains("as given  x=3,y=2"), "{text}");
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn files_are_multiplied_and_contracted_into_the_same_file() {
    let sandbox = Sandbox::new();
    sandbox.save_normal("a.npy", &[37, 150]);
    sandbox.save_normal("b.npy", &[150, 41]);
    let expected = &sandbox.json("matmul a.npy b.npy -o one.npy")["runs"][0]["fingerprint"];
    for ranks in 1..=4 {
        let report = sandbox.json_on(ranks, &format!("matmul a.npy b.npy -o c{ranks}.npy"));
        assert_eq!(column(&report["runs"], "fingerprint"), json!(vec![expected; 4]));
        let report = sandbox.json_on(ranks, &format!("einsum ij,jk a.npy b.npy -o e{ranks}.npy"));
        assert_eq!((&report["fingerprint"], &report["ranks"]), (expected, &json!(ranks)));
        assert_eq!(report["mesh"], format!("x={ranks}"));
        assert!(ranks == 1 || report["specs"] == json!(["P()", "P('x', None)"]), "{report}");
        for name in ["c", "e"] {
            assert!(sandbox.bytes(&format!("{name}{ranks}.npy")) == sandbox.bytes("one.npy"));
        }
    }
    assert_eq!(contents(&sandbox.path("")).len(), 3 + 8, "something was left behind");
    let sum = "einsum ij-> a.npy";
    assert_eq!(sandbox.json_on(3, sum)["value"], sandbox.json(sum)["value"]);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_factor_has_one_fingerprint() {
    let (sandbox, line) = (Sandbox::new(), "cholesky --size 150 --tile 32");
    let expected = sandbox.json(line);
    for (ranks, mesh) in [(1, "x=1")].into_iter().chain(GRIDS) {
        let report = sandbox.json_on(ranks, line);
        assert_eq!((&report["mesh"], &report["ranks"]), (&json!(mesh), &json!(ranks)));
        assert!(
            ["fingerprint", "residual"].iter().all(|key| report[key] == expected[key]),
            "{report}"
        );
    }
    let report = sandbox.json_on(2, &format!("{line} --memory 64KiB --trace t.json"));
    assert_eq!(report["fingerprint"], expected["fingerprint"]);
    assert!(report["spill"]["bytes_written"].as_u64().unwrap() > 0, "{report}");
    assert!(
        serde_json::from_slice::<Value>(&sandbox.bytes("t.json")).unwrap()["traceEvents"]
            .is_array()
    );
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_failure_is_told_once_and_is_that_of_all_ranks() {
    let sandbox = Sandbox::new();
    sandbox.save("s.npy", &[4.0, 2.0, 2.0, 1.0], &[2, 2]);
    let before = contents(&sandbox.path(""));
    for (line, code, cause) in [
        ("cholesky s.npy -o l.npy", 1, "not positive definite"),
        ("matmul a.npy missing.npy", 1, "missing.npy: No such file"),
        ("matmul a.npy b.npy -o nowhere/c.npy", 1, "cannot write nowhere/c.npy"),
        ("einsum ij /dev/stdin", 1, "no ordinary file"),
        ("cholesky --size 100000000", 1, "of one rank"),
        ("inspect missing", 1, "missing"),
        ("matmul --sise 8", 2, "--sise"),
    ] {
        sandbox.ranks_refuse("", line, code, cause);
    }
    assert!(contents(&sandbox.path("")) == before);

    let output = as_ranks(2, &sandbox.command("cholesky s.npy")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(printed(&output).matches("not positive definite").count(), 1);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn what_one_rank_lacks_stops_all() {
    let (sandbox, apart) = (Sandbox::new(), "[ $RANK != 2 ] || cd apart");
    ["apart", "spill"].into_iter().for_each(|name| fs::create_dir(sandbox.path(name)).unwrap());
    sandbox.save_normal("apart/a.npy", &[5, 3]);
    for (line, cause) in [
        ("matmul a.npy b.npy", "on rank 2: b.npy: No such file"),
        ("einsum ij a.npy", "a.npy is float32[2, 3] on rank 0, but float32[5, 3] on rank 2"),
        ("matmul --size 8 --memory 1M --spill-folder spill", "on rank 2: cannot spill"),
    ] {
        sandbox.ranks_refuse(apart, line, 1, cause);
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_leader_without_a_reader_fails_with_the_others() {
    let (codes, _, errors) = run_each(3, LEADER_UNREAD, &Sandbox::new().command("matmul --size 8"));
    assert_eq!((codes, errors.matches("cannot write to standard output").count()), (vec![1; 3], 1));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn the_leader_does_the_other_subcommands_alone() {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    sandbox.text("convert ckpt one.safetensors --to safetensors");
    // Any other rank that tried would find no checkpoint.
    fs::create_dir(sandbox.path("apart")).unwrap();
    let convert = sandbox.command("convert ckpt all.safetensors --to safetensors");
    let (codes, text, errors) = run_each(3, "[ $RANK = 0 ] || cd apart", &convert);
    assert_eq!((codes, text.matches("wrote ").count()), (vec![0; 3], 1), "{errors}");
    assert!(sandbox.bytes("all.safetensors") == sandbox.bytes("one.safetensors"));
    assert!(contents(&sandbox.path("apart")).is_empty());

    for line in
        ["--version", "matmul --help", "layout --mesh x=2 --spec x --shape 5", "map export ckpt"]
    {
        assert_eq!(sandbox.text_on(2, line), sandbox.text(line));
    }
    let advice = sandbox.json_on(2, "advise ij,jk --shape 64,64 --shape 64,64 --mesh x=2");
    assert_eq!(advice["mesh"], "x=2");

    let differing = "diff ckpt one.safetensors --json";
    let (codes, report, _) = run_each(2, "", &sandbox.command(differing));
    assert_eq!((codes, report), (vec![1; 2], sandbox.run(differing).1));
}
