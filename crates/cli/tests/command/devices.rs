//! `devices`, and `--devices` on the subcommands that compute.

use isoshard::gpu;
use isoshard::layout::DeviceKind;
use serde_json::{Value, json};

use crate::mpirun::run_each;
use crate::needs;
use crate::sandbox::{Sandbox, column};

fn has_opencl() -> bool {
    needs::has_two(gpu::list(DeviceKind::OpenCl))
}

fn computes_as_the_cpu(kind: &str) {
    let sandbox = Sandbox::new();
    let factor = sandbox.json("cholesky --size 300")["fingerprint"].clone();
    for devices in [format!("{kind}:0,{kind}:1"), format!("{kind}:1,cpu:0")] {
        let report = sandbox.json(&format!("matmul --size 150 --devices {devices}"));
        let (runs, first) = (&report["runs"], &report["runs"][0]["fingerprint"]);
        assert_eq!(
            column(runs, "name"),
            json!(["one device", "one GPU", "rows of lhs", "rows of both", "contracted axis"])
        );
        assert_eq!(column(runs, "fingerprint"), json!([first, first, first, first, first]));
        assert!(
            runs[4]["mesh"].as_str().unwrap().contains(kind) && report["gpus"][0].is_string(),
            "{report}"
        );

        let line = format!("cholesky --size 300 --tile 64 --devices {devices} --gpu-memory 256KiB");
        assert_eq!(sandbox.json(&line)["fingerprint"], factor);
        let einsum = "einsum ij,jk->ik a.npy b.npy";
        assert_eq!(
            sandbox.json(&format!("{einsum} --devices {devices}"))["fingerprint"],
            sandbox.json(einsum)["fingerprint"]
        );
    }
}

#[test]
fn mocks_compute_as_the_cpu() {
    computes_as_the_cpu("mock");
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn opencl_computes_as_the_cpu() {
    if has_opencl() {
        computes_as_the_cpu("opencl");
    }
}

#[test]
fn a_mesh_spans_the_gpus_unless_it_is_given() {
    let sandbox = Sandbox::new();
    let mesh = |flags: &str| sandbox.json(&format!("cholesky --size 8 {flags}"))["mesh"].clone();
    assert_eq!(mesh("--devices mock"), "x=4,y=4 (mock:0-15)");
    assert_eq!(mesh("--devices mock,cpu --mesh x=3"), "x=3 (mock:0,cpu:0,mock:1)");
    assert_eq!(mesh("--devices cpu"), mesh("--seed 0"));
    assert!(
        sandbox
            .text("cholesky --size 8 --devices mock:3 --explain")
            .contains("and the rest on the host")
    );
}

#[test]
fn what_is_not_there_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.refuses("matmul --devices tpu", 1, &["--devices", "`tpu`", "cpu, opencl or cuda"]);
    sandbox.refuses("matmul --devices mock:x", 1, &["--devices", "a kind and a number"]);
    sandbox.refuses(
        "matmul --devices mock --mesh x=17 -o c.npy",
        1,
        &["there is no mock:16", "only 16"],
    );
    sandbox.refuses(
        "cholesky --devices mock:0,mock:1 --mesh x=3",
        1,
        &["--devices", "3 positions"],
    );
    sandbox.refuses(
        "cholesky --devices mock:0 --size 64 --gpu-memory 100",
        1,
        &["mock:0 is out of memory", "the limit is 100"],
    );
    sandbox.refuses("matmul --devices cuda:999", 1, &["there is no cuda"]);
    sandbox.refuses(
        "devices --check --devices opencl:999",
        1,
        &["--devices", "there is no opencl"],
    );
}

#[test]
fn the_list_says_why_a_kind_is_missing() {
    let sandbox = Sandbox::new();
    // The loader of OpenCL finds its drivers in this folder.
    let output = sandbox
        .command("devices --json --threads 3")
        .env("OCL_ICD_VENDORS", sandbox.path(""))
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.success()
            && report["devices"][0]["name"].as_str().unwrap().ends_with("kernels on 3 threads")
    );
    let missing = report["missing"].as_array().unwrap().last().unwrap();
    assert!(
        missing["reason"].as_str().unwrap().starts_with("there is no opencl device: "),
        "{report}"
    );
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn the_check_passes_on_opencl_and_on_the_cpu() {
    if !has_opencl() {
        return;
    }
    let report = Sandbox::new().json("devices --check --devices cpu,opencl:1");
    let devices = &report["devices"];
    assert_eq!(
        [column(devices, "device"), column(devices, "passed")],
        [json!(["cpu:0", "opencl:1"]), json!([true, true])]
    );
    assert_eq!([0, 1].map(|number| devices[number]["checks"].as_array().unwrap().len()), [1, 9]);
    assert!(devices[1]["gemm"]["gflops"].as_f64().unwrap() > 0.0);
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn a_driver_that_flushes_subnormals_is_refused() {
    let is_pocl = |all: Vec<gpu::GpuInfo>| {
        all[0].driver.contains("Portable").then_some(()).ok_or("it needs PoCL")
    };
    if !has_opencl() || !needs::is_met(is_pocl(gpu::list(DeviceKind::OpenCl).unwrap())) {
        return;
    }
    for line in ["devices --check --devices opencl:0", "matmul --size 8 --devices opencl:0"] {
        let sandbox = Sandbox::new();
        let output = sandbox
            .command(line)
            .env("POCL_EXTRA_BUILD_FLAGS", "-cl-denorms-are-zero")
            .output()
            .unwrap();
        let text = crate::mpirun::printed(&output);
        assert!(
            output.status.code() == Some(1) && text.contains("cannot keep the numerics contract"),
            "{text}"
        );
    }
}

#[test]
#[cfg_attr(
    not(all(feature = "mpi", feature = "opencl")),
    ignore = "needs the `mpi` and `opencl` features"
)]
fn ranks_with_two_opencl_devices_each() {
    if !has_opencl() {
        return;
    }
    let sandbox = Sandbox::new();
    for (line, path) in [
        ("cholesky --size 300 --tile 64", "/fingerprint"),
        ("matmul --size 150 --lhs x,y --rhs y,x", "/runs/0/fingerprint"),
    ] {
        let (codes, output, errors) = run_each(
            2,
            "",
            &sandbox.command(&format!("{line} --mesh x=2,y=2 --devices opencl --json")),
        );
        assert_eq!((codes, errors.as_str()), (vec![0, 0], ""));
        let (report, expected) =
            (serde_json::from_str::<Value>(&output).unwrap(), sandbox.json(line));
        assert_eq!(report.pointer(path).unwrap(), expected.pointer(path).unwrap());
    }
}
