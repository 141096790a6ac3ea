//! No bit depends on tiles, meshes, threads or modes, and none ever changes.

use isoshard_core::{
    Array, DType, Error, Fingerprint, Key, Runtime, RuntimeBuilder, internal, linalg,
};
use isoshard_layout::NamedSharding;
use rand::prelude::*;

use crate::dense::Dense;

const ROUTINES: [&str; 4] = ["qr", "eigh", "svd", "lstsq"];

/// The results of a routine, for the operands `a` and `b`.
fn call(routine: &str, operands: &[Array]) -> Vec<Array> {
    let a = &operands[0];
    let results: Result<_, Error> = match routine {
        "qr" => linalg::qr(a).map(|(q, r)| vec![q, r]),
        "eigh" => linalg::eigh(a).map(|(values, vectors)| vec![values, vectors]),
        "svd" => linalg::svd(a).map(|(u, s, vh)| vec![u, s, vh]),
        _ => linalg::lstsq(a, &operands[1], None).map(|x| vec![x]),
    };
    results.unwrap()
}

fn operands([rows, columns]: [usize; 2], dtype: DType, on: &NamedSharding) -> [Array; 2] {
    [(1, columns), (2, 5)].map(|(seed, columns)| {
        let (key, shape) = (Key::new(seed), [rows, columns]);
        match dtype {
            DType::F32 => Array::uniform(key, &shape, -1.0_f32..1.0, on).unwrap(),
            _ => Array::uniform(key, &shape, -1.0_f64..1.0, on).unwrap(),
        }
    })
}

fn sharding(mesh: &str, spec: &str) -> NamedSharding {
    NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap()
}

fn fingerprints(results: &[Array]) -> Vec<Fingerprint> {
    results.iter().map(|result| result.fingerprint().unwrap()).collect()
}

/// Checks the bits against one device's, each device's shard, and the bytes that are copied.
fn check(
    routine: &str,
    shape: [usize; 2],
    dtype: DType,
    on: &NamedSharding,
    runtime: RuntimeBuilder,
    is_isolated: bool,
) -> u64 {
    let runtime = runtime.isolated(is_isolated).build().unwrap();
    let context = format!("{routine} of {dtype}{shape:?} as {on}");
    let expected = call(routine, &operands(shape, dtype, &NamedSharding::unplaced()));
    runtime.run(|| {
        let operands = operands(shape, dtype, on);
        let plan = internal::explain(&operands, |traced| call(routine, &traced)).unwrap();
        let before = runtime.bytes_copied();
        let results = call(routine, &operands);
        let copied = runtime.bytes_copied() - before;
        assert_eq!(copied, if is_isolated { plan.bytes_moved() } else { 0 }, "{context}");
        assert_eq!(fingerprints(&results), fingerprints(&expected), "{context}");
        for (result, expected) in results.iter().zip(&expected) {
            assert_eq!(result.sharding().mesh(), on.mesh());
            let placed = expected.device_put(result.sharding()).unwrap();
            let [own, wanted] = [result, &placed].map(|array| {
                let shards = array.local_shards().unwrap();
                shards.iter().map(|shard| shard.data().fingerprint().unwrap()).collect::<Vec<_>>()
            });
            assert_eq!(own, wanted, "{context}");
        }
        copied
    })
}

#[test]
fn any_tiles_mesh_threads_and_mode_give_the_same_bits() {
    let mut rng = SmallRng::seed_from_u64(3);
    let shapes = [[1, 1], [7, 7], [70, 70], [45, 37], [36, 75], [140, 131], [8250, 3], [3, 8250]];
    for (routine, shape) in
        ROUTINES.into_iter().flat_map(|routine| shapes.map(|shape| (routine, shape)))
    {
        let shape = if routine == "eigh" { [shape[0].min(shape[1]); 2] } else { shape };
        for is_isolated in [false, true] {
            let mesh =
                *["x=1,y=1", "x=2,y=1", "x=3,y=2", "x=5,y=1", "x=2,y=7"].choose(&mut rng).unwrap();
            let spec =
                *["P()", "x", "None,x", "x,y", "y,x", "(x,y),None"].choose(&mut rng).unwrap();
            let runtime = Runtime::builder()
                .threads(rng.random_range(1..=4))
                .portable(rng.random_bool(0.4))
                .tile(*[0, 13, 32, 50, 1000].choose(&mut rng).unwrap());
            let dtype = *[DType::F32, DType::F64].choose(&mut rng).unwrap();
            check(routine, shape, dtype, &sharding(mesh, spec), runtime, is_isolated);
        }
    }
}

#[test]
fn qr_works_in_one_tile_on_two_devices() {
    for spec in ["x", "None,x"] {
        let (on, runtime) = (sharding("x=2", spec), Runtime::builder().tile(200));
        assert!(check("qr", [200, 200], DType::F64, &on, runtime, true) > 0);
    }
}

#[test]
fn a_very_tall_matrix_split_by_rows_stays_where_it_is() {
    let (shape, on) = ([4 * 4096, 6], sharding("x=4", "x"));
    for routine in ["qr", "svd", "lstsq"] {
        let runtime = Runtime::builder().forbid_gathers(true);
        let moved = check(routine, shape, DType::F64, &on, runtime, true);
        assert!(0 < moved && moved < 8 * 4096, "{routine} moved {moved} bytes");
    }
}

#[test]
fn a_budget_below_the_matrix_gives_the_same_bits() {
    for (routine, shape) in
        [("qr", [200, 700]), ("eigh", [400, 400]), ("svd", [300, 290]), ("lstsq", [8192, 16])]
    {
        let expected = call(routine, &operands(shape, DType::F64, &NamedSharding::unplaced()));
        let runtime = Runtime::builder().threads(2).memory(1 << 20).build().unwrap();
        let results =
            runtime.run(|| call(routine, &operands(shape, DType::F64, &sharding("x=2", "x"))));
        assert_eq!(fingerprints(&results), fingerprints(&expected), "{routine}");
        assert!(runtime.memory_use().unwrap().read > 0, "{routine} did not spill");
    }
}

#[test]
fn a_budget_does_not_multiply_the_tasks_of_a_tall_matrix() {
    let results = || {
        let given = operands([50_000, 4], DType::F64, &NamedSharding::unplaced());
        let lu = linalg::lu(&given[0]).unwrap();
        [call("qr", &given), call("lstsq", &given), lu.into()].map(|arrays| fingerprints(&arrays))
    };
    let (actual, timeline) =
        Runtime::builder().threads(2).memory(4 << 20).build().unwrap().record(results);
    assert!(actual == results() && timeline.tasks() < 5000, "{timeline}");
}

#[test]
fn a_solution_does_not_depend_on_the_other_columns() {
    let mut rng = SmallRng::seed_from_u64(4);
    let (a, b) =
        (Dense::random(&mut rng, 90, 70).to_array(DType::F32), Dense::random(&mut rng, 90, 40));
    let solve = |b: &Dense| Dense::of(&linalg::lstsq(&a, &b.to_array(DType::F32), None).unwrap());
    let (all, one) = (solve(&b), solve(&Dense::new(90, 1, |i, _| b.at(i, 37))));
    assert!((0..70).all(|i| all.at(i, 37) == one.at(i, 0)));
}

/// The start of each result's fingerprint. These are part of the numerics contract.
#[test]
fn golden_fingerprints() {
    let golden = [
        ("qr", [300, 270], DType::F32, "5b5084b2a1d9 c7309ff6a3b9"),
        ("qr", [150, 170], DType::F64, "deac353470c0 2422fda49e04"),
        ("qr", [13000, 20], DType::F64, "b703a70434d1 d74211eb0f0b"),
        ("qr", [8400, 260], DType::F32, "915e36f6728b 815267e304de"),
        ("eigh", [130, 130], DType::F32, "a14490114bb0 0cc2f6b94d4a"),
        ("eigh", [130, 130], DType::F64, "392017dbadf7 afcd533b5e1a"),
        ("svd", [100, 100], DType::F32, "a2671983c8e0 0b42cba39947 59c88d59d1d1"),
        ("svd", [90, 120], DType::F64, "d0ff4188249b 0a942817df2a ff7d73ab1d1d"),
        ("lstsq", [120, 90], DType::F32, "a63c59d7f6d0"),
        ("lstsq", [90, 120], DType::F64, "c61eb7989389"),
    ];
    let found = golden.map(|(routine, shape, dtype, _)| {
        let results = call(routine, &operands(shape, dtype, &NamedSharding::unplaced()));
        let starts: Vec<_> =
            fingerprints(&results).iter().map(|all| all.to_string()[..12].to_owned()).collect();
        starts.join(" ")
    });
    assert_eq!(found, golden.map(|(.., fingerprints)| fingerprints));
}
