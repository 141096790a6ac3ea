//! Several ranks, each with several GPUs. The command's tests do the same under `mpirun`.

use isoshard::cluster::{self, Simulation};
use isoshard::layout::Device;
use isoshard::{ErrorKind, Runtime, Tree, linalg};

use crate::flows::random_program;
use crate::model::{Meshes, train};
use crate::support::*;

#[test]
fn each_rank_works_on_its_own_gpus() {
    let program = |devices| {
        let tiles = sharding("x=2,y=2", devices, "x, y");
        let (x, factor) =
            (normal(0, &[200, 200], Some(&tiles)), linalg::cholesky(&dominant(300, Some(&tiles)))?);
        let state = train(&Meshes::new(&mesh("data=2,model=2", devices))?, 2, |_, _| ())?;
        (x.matmul(&x), factor, state).fingerprint()
    };
    let expected = program("cpu");
    for (ranks, at_a_time, devices) in [(2, 2, "mock"), (2, 1, "mock"), (3, 1, "mock,cpu")] {
        let results = Simulation::new(ranks).devices_per_rank(at_a_time).run(|| {
            let runtime = budget(8 << 20).tile(32).build()?;
            let found = runtime.run(|| program(devices))?;
            let all = mesh("x=4", devices).devices().to_vec();
            for device in all
                .into_iter()
                .filter(|&device| device.is_gpu() && cluster::rank_of(device) == cluster::rank())
            {
                assert!(runtime.gpu_use(device)?.tasks > 20, "{device}");
            }
            Ok(found)
        });
        assert_eq!(results, vec![expected.clone(); ranks]);
    }
}

#[test]
fn flows_give_the_serial_result() {
    for seed in 0..8 {
        let expected = random_program(seed, [Device::cpu(0); 3], 120);
        let results = Simulation::new(2).seed(seed).run(|| {
            let runtime = budget(16 << 10).gpus([mock(0), mock(1)]).build()?;
            Ok(runtime.run(|| random_program(seed, [mock(0), mock(1), Device::cpu(1)], 120))
                == expected)
        });
        assert_eq!(results, [Ok(true), Ok(true)], "seed {seed}");
    }
}

#[test]
fn a_gpu_that_one_rank_lacks_is_an_error_on_all() {
    let results = Simulation::new(2).run(|| {
        let rows = sharding("x=2", "mock:0,mock:99", "x");
        Ok([Runtime::current().open(rows.mesh()), normal(0, &[8], Some(&rows)).sum(0).wait()])
    });
    for error in results.into_iter().flat_map(Result::unwrap).map(Result::unwrap_err) {
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (ErrorKind::Device, "there is no mock:99: rank 1 would need 50, and has 16")
        );
    }
}

#[test]
fn ranks_that_share_a_card_share_its_memory() {
    let budgets = |at_a_time| {
        Simulation::new(2).devices_per_rank(at_a_time).run(|| {
            Ok(Runtime::current().gpu_use(mock((cluster::rank() * at_a_time) as u32))?.budget)
        })
    };
    // There are 16 mocks.
    assert_eq!((budgets(8), budgets(16)), (vec![Ok(1 << 30); 2], vec![Ok(1 << 29); 2]));
}
