//! Which rank runs a task, and which holds a tile.

use isoshard::cluster::{rank, ranks};
use isoshard::flow::{self, CostModel, Flow, Future, Tiled, Tiling, read, write};
use isoshard::layout::Device;
use isoshard::{Error, Runtime};

use crate::support::on_ranks;

fn take_all<'f>(
    f: Flow<'f, '_>,
    futures: Vec<Result<Future<'f, usize>, Error>>,
) -> Result<Vec<usize>, Error> {
    futures.into_iter().map(|future| f.take(future?)).collect()
}

#[test]
fn tiles_live_with_their_owners_who_write_them() {
    let tiling = Tiling::new([2, 3]);
    let cases = [
        (tiling, [[0, 1, 0, 1], [2, 3, 2, 3], [0, 1, 0, 1], [2, 3, 2, 3]]),
        (tiling.cyclic([1, 3]), [[0, 1, 2, 0]; 4]),
        (tiling.block([2, 2]), [[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [2, 2, 3, 3]]),
        (tiling.block([2, 4]), [[0, 1, 2, 3]; 4]),
    ];
    on_ranks([4], || {
        for (tiling, owners) in cases {
            let tiled = Tiled::from_fn([8, 12], tiling, |_| rank() as u8).unwrap();
            let own =
                owners.as_flattened().iter().filter(|&&owner| usize::from(owner) == rank()).count();
            assert_eq!(tiled.resident_bytes(), 6 * own, "{tiling:?}");
            let expected: Vec<u8> = (0..96).map(|at| owners[at / 24][at % 12 / 3]).collect();
            assert_eq!(tiled.to_vec().unwrap(), expected, "{tiling:?}");
            assert_eq!(tiled.owner([3, 2]).id() % 4, u32::from(owners[3][2]));
        }
    });
}

#[test]
fn a_placed_task_runs_on_its_device_and_sends_its_writes_home() {
    on_ranks([3], || {
        let mut tiled = Tiled::<u8, 1>::zeros([3], [1]).unwrap();
        flow::run(|f| {
            let all = f.bind_tiled(&mut tiled);
            f.task().on(Device::cpu(5)).spawn(write(all), |mut all| all.fill(rank() as u8))
        })
        .unwrap();
        assert_eq!((tiled.resident_bytes(), tiled.to_vec().unwrap()), (1, vec![2; 3]));
    });
}

#[test]
fn free_tasks_spread_evenly_and_follow_large_inputs() {
    on_ranks(2..=4, || {
        let spread =
            flow::run(|f| take_all(f, (0..24).map(|_| f.future((), |()| rank())).collect()))
                .unwrap();
        assert!(
            (0..ranks())
                .all(|rank| spread.iter().filter(|&&at| at == rank).count() == 24 / ranks()),
            "{spread:?}"
        );

        let tiled = Tiled::<u8, 1>::zeros([ranks() << 20], [1 << 20]).unwrap();
        let readers = flow::run(|f| {
            let all = f.bind_tiled_ref(&tiled);
            let reader = |number| f.future(read(all.tile([1 << 20], [number])), |_| rank());
            take_all(f, (0..ranks()).rev().map(reader).collect())
        });
        assert_eq!(readers, Ok((0..ranks()).rev().collect()));
    });
}

#[test]
fn costs_that_one_rank_knows_guide_all() {
    on_ranks([2], || {
        let cost = |name, seconds| {
            let device = format!("cpu/{}", Runtime::current().instruction_set());
            serde_json::json!({ "device": device, "name": name, "size": 0, "seconds": seconds, "runs": 100 })
        };
        let tasks =
            if rank() == 1 { vec![cost("long", 3.5), cost("short", 1.0)] } else { Vec::new() };
        let model = serde_json::json!({ "format": "isoshard-costs", "version": 1, "tasks": tasks, "links": [] });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, model.to_string()).unwrap();
        let runtime =
            Runtime::builder().cost_model(CostModel::load(&file).unwrap()).build().unwrap();
        let names = ["long", "short", "short", "short", "short", "short"];
        let places = runtime.run(|| {
            flow::run(|f| {
                take_all(f, names.map(|name| f.task().name(name).future((), |()| rank())).into())
            })
        });
        assert_eq!(places, Ok(vec![0, 1, 1, 1, 1, 0]));
    });
}
