//! Products, factorisations and training, with the CPU's fingerprints.

use isoshard::layout::NamedSharding;
use isoshard::prelude::*;
use isoshard::{Array, DType, Key, Runtime, linalg};

use crate::model::{Meshes, State, Teacher, step, train};
use crate::support::*;

fn products(devices: &str) {
    for (dtype, [m, k, n]) in
        [(DType::F32, [150, 1100, 140]), (DType::F64, [70, 200, 9]), (DType::BF16, [33, 130, 80])]
    {
        let [a, b] =
            [(0, [m, k]), (1, [k, n])].map(|(seed, shape)| normal(seed, &shape, None).cast(dtype));
        for specs in [["x, None", "None, None"], ["None, x", "x, None"], ["x, None", "x, None"]] {
            let [lhs, rhs] = [(&a, specs[0]), (&b, specs[1])]
                .map(|(x, spec)| x.device_put(&sharding("x=2", devices, spec)).unwrap());
            assert_same(&lhs.matmul(&rhs), &a.matmul(&b));
        }
    }
}

fn factorisations(devices: &str) {
    let solved = |sharding: Option<&NamedSharding>| {
        let a = dominant(300, sharding);
        (linalg::cholesky(&a).unwrap(), linalg::solve(&a, &a.flip(0)).unwrap())
            .fingerprint()
            .unwrap()
    };
    let (expected, rows) = (solved(None), sharding("x=2", devices, "x, None"));
    let runtime = budget(64 << 20).tile(64).build().unwrap();
    let (found, timeline) = runtime.record(|| solved(Some(&rows)));
    assert_eq!(found, expected);
    let (gpu, trace) = (rows.mesh().devices()[0], timeline.to_string());
    assert!(runtime.gpu_use(gpu).unwrap().tasks > 10, "{trace}");
}

fn training(meshes: &[(&str, &str)]) {
    let run = |mesh: &isoshard::layout::Mesh| {
        let mut losses = Vec::new();
        let state = train(&Meshes::new(mesh).unwrap(), 4, |_, loss| losses.push(loss)).unwrap();
        (state.fingerprint().unwrap(), losses)
    };
    let expected = run(&mesh("data=1", "cpu"));
    for (axes, devices) in meshes {
        assert_eq!(run(&mesh(axes, devices)), expected, "{axes} on {devices}");
    }
}

#[test]
fn on_mocks() {
    for devices in ["mock", "mock,cpu"] {
        products(devices);
        factorisations(devices);
    }
    training(&[("data=1", "mock"), ("data=2,model=2", "mock"), ("fsdp=3", "cpu,mock")]);
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn on_two_opencl_devices_and_beside_the_cpu() {
    if !has_opencl() {
        return;
    }
    for devices in ["opencl", "opencl,cpu"] {
        products(devices);
        factorisations(devices);
    }
    training(&[("data=2", "opencl"), ("model=2", "opencl"), ("fsdp=2,model=2", "opencl,cpu")]);
    crate::ptx::audit_all_so_far();
}

#[test]
fn a_step_of_training_stays_on_its_gpu() {
    budget(64 << 20).build().unwrap().run(|| {
        let meshes = Meshes::new(&mesh("data=1", "mock")).unwrap();
        let examples = Teacher::new(&Key::new(0)).examples(&Key::new(2), &meshes);
        let (state, jitted) = (State::new(&Key::new(1), &meshes), jit(step));
        let (state, _) = jitted.call(state, &examples);
        let ((state, _), [up, down, tasks]) = traffic(mock(0), || jitted.call(state, &examples));
        // The optimizer's scalars go up, and the largest label comes down to be checked.
        assert!(up <= 128 && down <= 16 && tasks > 20, "{up} {down} {tasks}");
        let plan = explain((state, &examples), |(state, examples)| step(state, examples))
            .unwrap()
            .to_string();
        assert!(plan.contains("mock:0") && !plan.contains("host"), "{plan}");
    });
}

#[test]
fn explain_tells_what_runs_on_the_host() {
    let plan = |devices, function: fn(&Array) -> Array| {
        explain(&dominant(8, Some(&sharding("x=2", devices, "x"))), function).unwrap().to_string()
    };
    assert!(plan("mock", |x| x.cumsum(1)).contains("\n  runs on the host: it has no GPU kernel\n"));
    assert!(
        plan("mock", |x| linalg::cholesky(x).unwrap())
            .contains("runs its updates on the GPUs, and the rest on the host")
    );
    assert!(
        !plan("mock", |x| x.matmul(x).exp()).contains("host")
            && !plan("cpu", |x| x.cumsum(1)).contains("host")
    );
}

#[test]
fn a_checkpoint_passes_between_gpus_and_the_cpu() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), sharding("x=3", "mock,cpu", "x, None"));
    let (path, x) = (folder.path().join("run"), normal(0, &[50, 20], Some(&rows)).exp());
    isoshard::checkpoint::save(&path, &vec![x.clone()]).unwrap();
    let like =
        vec![Array::zeros(&[50, 20], DType::F32, &sharding("y=2", "mock", "None, y")).unwrap()];
    let loaded: Vec<Array> = isoshard::checkpoint::load(&path, &like).unwrap();
    assert_same(&(&loaded[0] * 2.0), &(normal(0, &[50, 20], None).exp() * 2.0));

    x.save_npy(folder.path().join("x.npy")).unwrap();
    assert_same(&Array::load_npy(folder.path().join("x.npy"), &rows).unwrap().sum(0), &x.sum(0));
    assert!(Runtime::current().gpu_use(mock(0)).unwrap().tasks > 0);
}
