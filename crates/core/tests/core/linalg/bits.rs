//! No layout, tile size or mode changes a bit, and each copies the bytes that `explain` lists.

use isoshard_core::linalg::{self, MatrixNorm, Triangular, VectorNorm};
use isoshard_core::{Array, DType, Runtime};
use rand::prelude::*;
use serde_json::{Value, from_value};

use super::{FLOATS, identity, matrix, normal, positive_definite, random_runtime, tiled};
use crate::golden::values;
use crate::support::{assert_holds, random_mesh, random_sharding, run_and_explain, sharding};

/// A function of a matrix and a right-hand side.
type Function = fn(&Array, &Array) -> Array;

const ON_SQUARES: [(&str, Function); 11] = [
    ("cholesky", |a, _| linalg::cholesky(a).unwrap()),
    ("cho_solve", |a, b| linalg::cho_solve(a, b).unwrap()),
    ("lower", |a, b| linalg::solve_triangular(a, b, Triangular::LOWER).unwrap()),
    ("upper", |a, b| linalg::solve_triangular(a, b, Triangular::UPPER).unwrap()),
    ("transposed", |a, b| linalg::solve_triangular(a, b, Triangular::UPPER.transposed()).unwrap()),
    ("unit", |a, b| linalg::solve_triangular(a, b, Triangular::UPPER.unit_diagonal()).unwrap()),
    ("solve", |a, b| linalg::solve(a, b).unwrap()),
    ("inv", |a, _| linalg::inv(a).unwrap()),
    ("det", |a, _| linalg::det(a).unwrap()[0].clone()),
    ("sign", |a, _| linalg::det(a).unwrap()[1].clone()),
    ("log", |a, _| linalg::det(a).unwrap()[2].clone()),
];

const ON_RECTANGLES: [(&str, Function); 7] = [
    ("factors", |a, _| linalg::lu(a).unwrap()[0].clone()),
    ("permutation", |a, _| linalg::lu(a).unwrap()[1].clone()),
    ("l", |a, _| linalg::unit_lower(a).unwrap()),
    ("u", |a, _| linalg::upper(a).unwrap()),
    ("one", |a, _| linalg::matrix_norm(a, MatrixNorm::One)),
    ("frobenius", |a, _| linalg::matrix_norm(a, MatrixNorm::Frobenius)),
    ("two", |_, b| linalg::vector_norm(b, VectorNorm::Two)),
];

fn assert_same(actual: &Array, expected: &Array, context: &str) {
    let shape = expected.shape();
    match expected.dtype() {
        DType::F32 => assert_holds::<f32>(actual, shape, &expected.to_vec().unwrap(), context),
        DType::F64 => assert_holds::<f64>(actual, shape, &expected.to_vec().unwrap(), context),
        _ => assert_holds::<u64>(actual, shape, &expected.to_vec().unwrap(), context),
    }
}

#[test]
fn any_layout_gives_the_bits_of_one_tile_on_one_device() {
    let rng = &mut SmallRng::seed_from_u64(11);
    for trial in 0..540 {
        let (name, function) = *ON_SQUARES.iter().chain(&ON_RECTANGLES).cycle().nth(trial).unwrap();
        let is_square = ON_SQUARES.iter().any(|(square, _)| *square == name);
        let [rows, columns, sides] =
            [(); 3].map(|()| *[0, 1, 2, 7, 13, 24, 45].choose(rng).unwrap());
        let dtype = *FLOATS.choose(rng).unwrap();
        let a = match name {
            "cholesky" => positive_definite(rows, dtype),
            _ => normal(1, &[rows, if is_square { rows } else { columns }], dtype),
        };
        let b = normal(2, &[rows, sides][..rng.random_range(1..=2)], dtype);
        let expected = tiled(1000, false).run(|| function(&a, &b));

        let tiles = [if rows.max(columns).max(sides) <= 13 { 1 } else { 5 }, 8, 19, 1000];
        let (mesh, (runtime, is_isolated)) = (random_mesh(rng), random_runtime(rng, &tiles));
        let shardings = [&a, &b].map(|x| random_sharding(rng, &mesh, x.rank()));
        let context = format!("trial {trial}: {name} of {a} and {b} as {shardings:?}");
        runtime.run(|| {
            let placed =
                [a.device_put(&shardings[0]).unwrap(), b.device_put(&shardings[1]).unwrap()];
            let (actual, _) = run_and_explain(&placed, is_isolated, |x| function(&x[0], &x[1]));
            assert_same(&actual, &expected, &context);
            assert_same(&placed[0], &a, &context);
            assert_same(&placed[1], &b, &context);
        });
    }
}

#[test]
fn a_budget_far_below_the_matrix_changes_no_bit() {
    let (a, b) = (positive_definite(200, DType::F64), normal(2, &[200, 70], DType::F64));
    for (number, (name, function)) in ON_SQUARES.iter().chain(&ON_RECTANGLES).enumerate() {
        let (builder, is_split) =
            (Runtime::builder().threads(2).memory(128 << 10), number % 2 == 0);
        let runtime = builder.isolated(is_split).build().unwrap();
        let layout = sharding(if is_split { "x=3" } else { "x=1" }, "x");
        let actual = runtime.run(|| {
            // Only what a runtime makes is under its budget.
            let copy = |x: &Array| Array::from_slice(x.shape(), &x.to_vec::<f64>()?, &layout);
            function(&copy(&a)?, &copy(&b)?).fingerprint()
        });
        assert_eq!(actual, function(&a, &b).fingerprint(), "{name}");
        let used = runtime.memory_use().unwrap();
        assert!(used.peak <= 128 << 10 && used.written > 0, "{name}: {used:?}");
    }
}

#[test]
fn every_layout_gives_the_golden_fingerprints() {
    let text = include_str!("../../../../../tests/reference/golden_linalg.json");
    let rng = &mut SmallRng::seed_from_u64(12);
    for case in serde_json::from_str::<Vec<Value>>(text).unwrap() {
        let [rows, columns]: [usize; 2] = from_value(case["shape"].clone()).unwrap();
        let dtype = if case["dtype"] == "float32" { DType::F32 } else { DType::F64 };
        let (numbers, sides) = (values(1, &[rows, columns]), values(2, &[rows, 3]));
        let shift = if case["routine"] == "cholesky" { rows as f64 } else { 0.0 };
        let a = matrix(rows, columns, |i, j| numbers[i * columns + j] + shift * f64::from(i == j));
        let b = matrix(rows, 3, |i, j| sides[i * 3 + j]);
        for _ in 0..5 {
            let mesh = random_mesh(rng);
            let results = random_runtime(rng, &[0, 19, 64, 1000]).0.run(|| {
                let [a, b] = [&a, &b]
                    .map(|x| x.cast(dtype).device_put(&random_sharding(rng, &mesh, 2)).unwrap());
                match case["routine"].as_str().unwrap() {
                    "cholesky" => vec![linalg::cholesky(&a).unwrap()],
                    "lu" => linalg::lu(&a).unwrap().into(),
                    _ => vec![linalg::solve(&a, &b).unwrap()],
                }
            });
            let found: Value =
                results.iter().map(|x| x.fingerprint().unwrap().to_string()).collect();
            assert_eq!(found, case["fingerprints"], "{case}");
        }
    }
}

#[test]
fn a_cholesky_factor_of_378_rows_in_tiles_of_19_on_four_devices_is_that_of_one() {
    let a = positive_definite(378, DType::F32);
    let expected = tiled(378, false).run(|| linalg::cholesky(&a).unwrap());
    for (mesh, spec) in [("x=4", "x"), ("x=4", "None,x"), ("x=2,y=2", "x,y")] {
        tiled(19, true).run(|| {
            let l = linalg::cholesky(&a.device_put(&sharding(mesh, spec)).unwrap()).unwrap();
            assert_eq!(l.sharding(), &sharding(mesh, spec));
            assert_same(&l, &expected, spec);
        });
    }
}

#[test]
fn an_inverse_is_the_solution_for_the_identity() {
    let unit = identity(30, DType::F64);
    let spoiled = |value| matrix(30, 30, move |i, j| if (i, j) == (20, 3) { value } else { 0.0 });
    for value in [0.0, f64::INFINITY, f64::NAN] {
        let a = normal(1, &[30, 30], DType::F64) + spoiled(value);
        let inverse = tiled(7, false).run(|| linalg::inv(&a).unwrap());
        assert_same(&inverse, &linalg::solve(&a, &unit).unwrap(), &value.to_string());
    }
}

#[test]
fn a_mixed_solve_takes_the_same_steps_on_any_mesh() {
    let rng = &mut SmallRng::seed_from_u64(13);
    let (a, b) = (normal(1, &[70, 70], DType::F64), normal(2, &[70, 3], DType::F64));
    let (expected, refinement) = linalg::solve_mixed(&a, &b).unwrap();
    for _ in 0..10 {
        let mesh = random_mesh(rng);
        random_runtime(rng, &[19, 1000]).0.run(|| {
            let [a, b] = [&a, &b].map(|x| x.device_put(&random_sharding(rng, &mesh, 2)).unwrap());
            let (x, steps) = linalg::solve_mixed(&a, &b).unwrap();
            assert_eq!(
                (steps, x.sharding()),
                (refinement, linalg::solve(&a, &b).unwrap().sharding())
            );
            assert_same(&x, &expected, "solve_mixed");
        });
    }
}
