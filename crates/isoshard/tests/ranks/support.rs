use isoshard::cluster::{self, Simulation};
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType, Key, Runtime};

/// Runs `test` on each of these numbers of simulated ranks. Under `mpirun`, it runs on the real ones if they
/// are such a number.
pub(crate) fn on_ranks(counts: impl IntoIterator<Item = usize>, test: impl Fn() + Sync) {
    for ranks in counts {
        if !crate::mpirun::is_launched() {
            let results = Simulation::new(ranks).seed(ranks as u64).run(|| {
                test();
                Ok(())
            });
            assert_eq!(results, vec![Ok(()); ranks]);
        } else if ranks == cluster::ranks() {
            test();
        }
    }
}

/// Checks that all ranks have this `value`.
pub(crate) fn assert_same_on_all(value: impl std::fmt::Debug) {
    let all = cluster::all_gather(format!("{value:?}")).unwrap();
    assert!(all.iter().all(|other| *other == all[0]), "{all:#?}");
}

/// The bytes that each rank is sent while it calls `work`.
pub(crate) fn received<R>(work: impl FnOnce() -> R) -> (R, Vec<u64>) {
    let before = Runtime::current().bytes_received();
    let result = work();
    (result, cluster::all_gather(Runtime::current().bytes_received() - before).unwrap())
}

pub(crate) fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}

/// `spec` on a mesh whose axis `x` has a device on each rank.
pub(crate) fn over_ranks(spec: &str) -> NamedSharding {
    sharding(&format!("x={}", cluster::ranks()), spec)
}

pub(crate) fn normal(seed: u64, shape: &[usize], sharding: Option<&NamedSharding>) -> Array {
    Array::normal(Key::new(seed), shape, DType::F32, sharding).unwrap()
}

/// A positive definite matrix.
pub(crate) fn dominant(n: usize, sharding: Option<&NamedSharding>) -> Array {
    let element =
        |at: &[usize]| if at[0] == at[1] { n as f32 } else { 1.0 / (1 + at[0] + at[1]) as f32 };
    Array::from_fn(&[n, n], sharding, element).unwrap()
}
