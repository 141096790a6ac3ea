//! Flows whose tasks run on GPUs and on the host by turns.

use isoshard::flow::{self, CostModel, Part, Schedule, Tiled, read, rw, write};
use isoshard::layout::Device;
use isoshard::{ErrorKind, Runtime};
use rand::prelude::*;

use crate::support::*;

const SIDE: usize = 24;

/// Any box of this shape in `whole`, at times with steps or turned.
fn random_part<'f>(
    rng: &mut SmallRng,
    whole: Part<'f, f32>,
    mut shape: [usize; 2],
) -> Part<'f, f32> {
    let is_turned = rng.random();
    shape.rotate_left(usize::from(is_turned));
    let steps = shape.map(|len| if 2 * len <= SIDE && rng.random_bool(0.2) { 2 } else { 1 });
    let starts = [0, 1].map(|axis| rng.random_range(0..=SIDE - steps[axis] * shape[axis]));
    let part = whole
        .slice([0, 1].map(|axis| starts[axis]..starts[axis] + steps[axis] * shape[axis]))
        .step_by(steps);
    if is_turned { part.transposed() } else { part }
}

/// All the bits that the program of this `seed` reads and leaves, with tasks placed on `devices` or left free.
pub(crate) fn random_program(seed: u64, devices: [Device; 3], tasks: usize) -> Vec<u32> {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let start = |at: usize| (at * at % 23) as f32 / 50.0 - 0.2;
    let mut borrowed: Vec<_> = (0..SIDE * SIDE).map(start).collect();
    let mut tiled = [[5, 7], [SIDE; 2]]
        .map(|tile| Tiled::from_fn([SIDE; 2], tile, |[i, j]| start(i * 31 + j)).unwrap());
    let mut seen = Vec::new();
    flow::run(|f| {
        let [first, second] = &mut tiled;
        let mut buffers =
            [f.bind(&mut borrowed, [SIDE; 2]), f.bind_tiled(first), f.bind_tiled(second)];
        for salt in 0..tasks {
            buffers.shuffle(rng);
            let most = *[3, 10, SIDE].choose(rng).unwrap();
            let [m, k, n] = [(); 3].map(|()| rng.random_range(1..=most));
            let [a, b, c] = [(0, [m, k]), (1, [k, n]), (2, [m, n])]
                .map(|(at, shape)| random_part(rng, buffers[at], shape));
            let task =
                devices.get(rng.random_range(0..4)).map_or(f.task(), |&device| f.task().on(device));
            match rng.random_range(0..16) {
                0..3 => task.dot(a, b, c)?,
                3..6 => task.eliminate(a, b, c)?,
                6 => task.eliminate(a, b, c.lower())?,
                7 => task.eliminate(a, b, c.upper())?,
                8 => seen.extend(f.get(a.diagonals(-2..4))?),
                9 => task.spawn(write(c.strictly_lower()), |mut c| c.fill(0.25))?,
                // It keeps the numbers small, and any wrong bit shows.
                turn => task.spawn(
                    (read(a), rw(if turn < 13 { c } else { c.diagonals(-3..2) })),
                    move |(a, mut c)| {
                        let mut hash = a.to_vec().iter().fold(salt as u32, |hash, x| {
                            (hash ^ x.to_bits()).wrapping_mul(0x9e37_79b9)
                        });
                        c.for_each_mut(|_, x| {
                            hash = (hash ^ x.to_bits()).wrapping_mul(0x9e37_79b9).rotate_left(7);
                            *x = (hash % 1000) as f32 / 2500.0 - 0.2;
                        });
                    },
                )?,
            }
        }
        Ok(())
    })
    .unwrap();
    let all = [seen, borrowed, tiled[0].to_vec().unwrap(), tiled[1].to_vec().unwrap()].concat();
    assert!(all.iter().all(|x| x.is_finite()));
    all.into_iter().map(f32::to_bits).collect()
}

fn random_programs(seeds: u64, gpus: [Device; 2]) {
    let serial = Runtime::builder().threads(1).schedule(Schedule::Serial).build().unwrap();
    for seed in 0..seeds {
        let expected = serial.run(|| random_program(seed, [Device::cpu(0); 3], 300));
        // The smaller budget holds five of the largest parts.
        let builder = budget(if seed % 2 == 0 { 12 << 10 } else { 1 << 20 })
            .threads(1 + seed as usize % 4)
            .gpus(gpus);
        let builder =
            if seed % 3 == 0 { builder.schedule(Schedule::Random(seed)) } else { builder };
        let runtime =
            if seed % 5 == 0 { builder.memory(12 << 10) } else { builder }.build().unwrap();
        let found = runtime.run(|| random_program(seed, [gpus[0], gpus[1], Device::cpu(0)], 300));
        assert!(found == expected, "seed {seed}");
        assert!(gpus.iter().all(|&gpu| {
            runtime.gpu_use(gpu).is_ok_and(|used| used.tasks > 10 && used.resident == 0)
        }));
    }
}

#[test]
fn random_programs_give_the_serial_result() {
    random_programs(120, [mock(0), mock(1)]);
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn random_programs_give_the_serial_result_on_opencl() {
    if has_opencl() {
        random_programs(6, [0, 1].map(Device::opencl));
    }
}

#[test]
fn one_tiling_writes_and_another_updates() {
    let run = |devices: [Device; 3]| {
        let mut values = [0.3_f64, -0.2, 0.0]
            .map(|x| (0..1600).map(|at| x / f64::from(1 + at % 7)).collect::<Vec<_>>());
        let mut sums = Vec::new();
        flow::run(|f| {
            let [a, b, c] = values.each_mut().map(|values| f.bind(values, [40, 40]));
            for round in 0..4 {
                let on = |turn: usize| f.task().on(devices[(round + turn) % 3]);
                (0..5).try_for_each(|i| {
                    on(i).dot(a.tile([8, 40], [i, 0]), b, c.tile([8, 40], [i, 0]))
                })?;
                sums.push(f.get(c)?.iter().sum::<f64>());
                (0..4).try_for_each(|j| {
                    on(j).eliminate(b, c.tile([40, 10], [0, j]), a.tile([40, 10], [0, j]))
                })?;
            }
            Ok(())
        })
        .unwrap();
        (values, sums)
    };
    assert!(run([mock(0), mock(1), Device::cpu(0)]) == run([Device::cpu(0); 3]));
}

/// What a runtime knows after a task called "update" has taken so many seconds on the CPU and on a mock.
fn costs(on_cpu: f32, on_gpu: f32) -> CostModel {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), 3 * 32 * 32 * 4_usize);
    let cost = |device: String, seconds| serde_json::json!({ "device": device, "name": "update", "size": bytes.ilog2() + 1, "seconds": seconds, "runs": 100 });
    let tasks = [
        cost(format!("cpu/{}", Runtime::current().instruction_set()), on_cpu),
        cost("mock/the CPU's kernels".into(), on_gpu),
    ];
    let model = serde_json::json!({ "format": "isoshard-costs", "version": 1, "tasks": tasks, "links": [] });
    std::fs::write(folder.path().join("costs.json"), model.to_string()).unwrap();
    CostModel::load(folder.path().join("costs.json")).unwrap()
}

#[test]
fn the_learned_costs_pick_the_place() {
    let run = |builder: isoshard::RuntimeBuilder| {
        let runtime = builder.gpus([mock(0)]).build().unwrap();
        let (factor, mut c) = ([0.01_f32; 32 * 32], [1.0_f32; 32 * 32]);
        let update = || {
            flow::run(|f| {
                let (factor, c) = (f.bind_ref(&factor, [32, 32]), f.bind(&mut c, [32, 32]));
                (0..20).try_for_each(|_| f.task().name("update").eliminate(factor, factor, c))
            })
        };
        runtime.run(update).unwrap();
        assert_eq!(c, [(0..640).fold(1.0, |c, _| (-0.01_f32).mul_add(0.01, c)); 32 * 32]);
        let used = runtime.gpu_use(mock(0)).unwrap();
        ([used.tasks, used.uploaded, used.downloaded], runtime.cost_model())
    };
    let roomy = || budget(1 << 20);
    assert_eq!(run(roomy().cost_model(costs(1e6, 1e-6))).0, [20, 2 * 4096, 4096]);
    assert_eq!(run(roomy().cost_model(costs(1e-6, 1e6))).0, [0; 3]);
    assert_eq!(run(budget(8192).cost_model(costs(1e6, 1e-6))).0, [0; 3], "it has no room there");

    // Knowing nothing, it tries both.
    let (([tasks, ..], learned), file) = (run(roomy()), tempfile::NamedTempFile::new().unwrap());
    learned.save(file.path()).unwrap();
    let saved = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        (1..20).contains(&tasks)
            && ["\"cpu/", "\"mock/", "to_gpu"].iter().all(|word| saved.contains(word)),
        "{saved}"
    );
}

#[test]
fn the_cholesky_example_has_its_bits_with_a_gpu() {
    let factor = || {
        let mut matrix = dominant(100, None).to_vec().unwrap();
        crate::cholesky::factor(&mut matrix, 100, 16).map(|()| matrix).unwrap()
    };
    let runtime = budget(1 << 20).gpus([mock(0)]).build().unwrap();
    assert!(runtime.run(factor) == factor() && runtime.gpu_use(mock(0)).unwrap().tasks > 0);
}

#[test]
fn a_task_runs_on_the_gpu_whose_shard_it_writes() {
    budget(1 << 20).build().unwrap().run(|| {
        let rows = sharding("x=2", "mock", "x, None");
        let (a, b, mut c) = (
            normal(0, &[40, 30], Some(&rows)),
            normal(1, &[30, 20], None),
            normal(2, &[40, 20], Some(&rows)),
        );
        let factor = b.to_vec::<f32>().unwrap();
        let multiply = || {
            flow::run(|f| {
                let (shards, b) = (
                    f.bind_shards_ref::<f32, 2>(&a)?.into_iter().zip(f.bind_shards(&mut c)?),
                    f.bind_ref(&factor, [30, 20]),
                );
                shards.into_iter().try_for_each(|(a, c)| f.task().dot(a.part, b, c.part))
            })
        };
        let (result, [up, down, _]) = traffic(mock(1), multiply);
        assert_eq!((result, up, down), (Ok(()), 30 * 20 * 4, 0));
        assert_same(&(&c + 1.0), &(a.matmul(&b) + 1.0));
    });
}

#[test]
fn a_task_that_its_gpu_cannot_take_fails_the_flow() {
    let run = |device, band: isize| {
        let (factor, mut c) = ([1.0_f32; 64 * 64], [0.0_f32; 64 * 64]);
        flow::run(|f| {
            let (factor, c) = (f.bind_ref(&factor, [64, 64]), f.bind(&mut c, [64, 64]));
            f.task().on(device).dot(factor.diagonals(-band..), factor, c)
        })
        .unwrap_err()
    };
    let full = budget(20_000).build().unwrap().run(|| run(mock(0), 99));
    assert_eq!(full.kind(), ErrorKind::OutOfMemory);
    assert!(
        full.to_string()
            .ends_with("holds 16384 bytes there needs 16384 more, and the limit is 20000"),
        "{full}"
    );
    assert_eq!(run(mock(99), 99).kind(), ErrorKind::Device);
    assert_eq!(run(mock(0), 1), run(Device::cpu(0), 1), "a band is refused in the same words");
}
