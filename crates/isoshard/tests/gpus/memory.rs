//! What a GPU holds, what moves, and what happens when there is no room or no GPU.

use isoshard::layout::{Device, DeviceKind, Mesh, NamedSharding};
use isoshard::{Array, DType, ErrorKind, Key, Runtime, Tree, gpu, jit, linalg};

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn each_gpu_holds_its_shard_and_results_stay_there() {
    budget(64 * MIB).build().unwrap().run(|| {
        let (rows, values) = (sharding("x=2", "mock", "x, None"), vec![1.5_f32; 256 * 64]);
        let (x, [up, down, _]) =
            traffic(mock(1), || Array::from_slice(&[256, 64], &values, &rows).unwrap());
        let resident = || [0, 1].map(|id| Runtime::current().gpu_use(mock(id)).unwrap().resident);
        assert_eq!((up, down, resident()), (128 * 64 * 4, 0, [128 * 64 * 4; 2]));

        let weight = normal(0, &[64, 64], Some(&NamedSharding::replicated(rows.mesh())));
        let chain = |x: &Array, weight: &Array| {
            (0..5).fold(x.clone(), |x, _| (x.matmul(weight) * 0.1).tanh().softmax(1))
        };
        let (y, [up, down, tasks]) = traffic(mock(1), || chain(&x, &weight));
        assert!(up == 0 && down == 0 && tasks >= 15, "{up} {down} {tasks}");

        let (_, first) = traffic(mock(1), || y.to_vec::<f32>().unwrap());
        let (_, second) = traffic(mock(1), || y.to_vec::<f32>().unwrap());
        assert_eq!((first, second), ([0, 128 * 64 * 4, 0], [0; 3]));
        assert_same(
            &y,
            &chain(
                &Array::from_slice(&[256, 64], &values, None).unwrap(),
                &normal(0, &[64, 64], None),
            ),
        );
        drop((x, y, weight));
        assert_eq!(resident(), [0, 0]);
    });
}

#[test]
fn only_the_planned_bytes_pass_between_gpus() {
    budget(64 * MIB).build().unwrap().run(|| {
        let [a, b] = [("None, x", 0), ("x, None", 1)]
            .map(|(spec, seed)| normal(seed, &[128, 128], Some(&sharding("x=2", "mock", spec))));
        let plan = isoshard::explain((&a, &b), |(a, b)| a.matmul(b)).unwrap();
        let received = plan
            .transfers()
            .filter(|transfer| transfer.to == mock(0))
            .map(|transfer| transfer.bytes)
            .sum();
        let (_, [up, down, _]) = traffic(mock(0), || a.matmul(&b).wait().unwrap());
        assert_eq!(
            [up, down, Runtime::current().bytes_copied()],
            [received, received, plan.bytes_moved()]
        );
        assert!(received > 0);
    });
}

#[test]
fn blocks_are_used_again() {
    let runtime = budget(64 * MIB).build().unwrap();
    runtime.run(|| {
        let mut x = normal(0, &[MIB / 4], Some(&sharding("x=1", "mock", "x")));
        (0..50).for_each(|_| x = &x * 0.5);
    });
    assert!(runtime.gpu_use(mock(0)).unwrap().peak <= 3 * MIB);
}

fn beyond_the_budget(devices: &str) {
    let program = |sharding: Option<&NamedSharding>| {
        let [a, b] = [0, 1].map(|seed| normal(seed, &[400, 400], sharding));
        let rows = Array::randint(Key::new(2), &[300], 0..400, None).unwrap();
        let product = a.matmul(&b.transpose([1, 0])) + &a;
        let moved = product.scatter_add(0, &rows, &b.take(0, &rows)).reshape(&[1600, 100]).sum(0);
        (moved, linalg::cholesky(&dominant(260, sharding)).unwrap()).fingerprint().unwrap()
    };
    let (expected, rows) = (program(None), sharding("x=2", devices, "x, None"));
    // Each array is more than the budget, and under the second runtime it spills from the host too.
    for builder in [budget(MIB / 4), budget(MIB / 4).memory(MIB)] {
        let runtime = builder.build().unwrap();
        assert_eq!(runtime.run(|| program(Some(&rows))), expected);
        let used = runtime.gpu_use(rows.mesh().devices()[0]).unwrap();
        assert!(used.peak <= MIB / 4 && used.downloaded > MIB as u64, "{used:?}");
    }
}

#[test]
fn data_may_exceed_the_budget() {
    beyond_the_budget("mock");
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn data_may_exceed_the_budget_on_opencl() {
    if has_opencl() {
        beyond_the_budget("opencl");
    }
}

#[test]
fn a_card_with_less_than_it_says_evicts_or_names_the_sizes() {
    // The last mock has 1 MiB.
    let crowded = sharding("x=1", "mock:15", "x");
    budget(64 * MIB).build().unwrap().run(|| {
        let arrays: Vec<_> =
            (0..20).map(|seed| normal(seed, &[MIB / 32], Some(&crowded))).collect();
        for (array, seed) in arrays.iter().zip(0..) {
            assert_same(&(array + 1.0), &(normal(seed, &[MIB / 32], None) + 1.0));
        }
        let error = (normal(0, &[3 * MIB / 16], Some(&crowded)) + 1.0).wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(
            error.to_string().starts_with(
                "mock:15 is out of memory: a task that holds 786688 bytes there needs 786432 more"
            ),
            "{error}"
        );
        assert_same(&arrays[0], &normal(0, &[MIB / 32], None));
    });
}

#[test]
fn arrays_outlive_their_runtime_and_pass_to_others() {
    let rows = sharding("x=2", "mock", "x, None");
    let made = budget(64 * MIB)
        .build()
        .unwrap()
        .run(|| normal(0, &[300, 200], Some(&rows)).reshape(&[300, 2, 100]));
    let expected = normal(0, &[300, 200], None).reshape(&[300, 2, 100]).exp();
    assert_same(&budget(MIB / 16).build().unwrap().run(|| made.exp()), &expected);

    // The third call plays a script on the host.
    let (back, twice) =
        (made.device_put(&sharding("x=3", "cpu", "x")).unwrap(), jit(|x: &Array| x.exp()));
    (0..3).for_each(|_| assert_same(&twice.call(&back), &expected));
}

#[test]
fn a_device_that_is_missing_is_an_error_and_never_the_cpu() {
    let mut missing =
        vec![(mock(99), "there is no mock:99: the mock driver has found only 16".to_owned())];
    for (kind, is_built) in
        [(DeviceKind::Cuda, cfg!(feature = "cuda")), (DeviceKind::OpenCl, cfg!(feature = "opencl"))]
    {
        let words = match gpu::list(kind) {
            Ok(_) => format!("there is no {kind}:999"),
            Err(_) if is_built => format!("there is no {kind} device: "),
            Err(_) => format!("this build lacks the cargo feature `{kind}`"),
        };
        missing.push((Device::new(kind, 999), words));
    }
    for (device, words) in missing {
        let mesh = Mesh::with_devices([("x", 2)], [Device::cpu(0), device]).unwrap();
        let rows = NamedSharding::parse(&mesh, "x").unwrap();
        let errors = [
            Runtime::current().open(&mesh),
            Runtime::builder().gpus([device]).build().map(drop),
            Array::zeros(&[8], DType::F32, &rows).and_then(|x| x.sum(0).wait()),
            Array::from_slice(&[2], &[1, 2], &rows).and_then(|x| x.wait()),
            normal(0, &[8], None).device_put(&rows).and_then(|x| x.wait()),
        ];
        for error in errors.map(Result::unwrap_err) {
            assert!(
                error.kind() == ErrorKind::Device && error.to_string().contains(&words),
                "{error}"
            );
        }
    }
}

#[test]
fn an_index_out_of_range_is_the_same_error() {
    let error = |sharding| {
        let indices = Array::from_slice(&[2], &[1_i32, 9], sharding).unwrap();
        normal(0, &[4, 3], sharding).take(0, &indices).wait().unwrap_err()
    };
    assert_eq!(error(Some(&sharding("x=2", "mock", "x"))), error(None));
}
