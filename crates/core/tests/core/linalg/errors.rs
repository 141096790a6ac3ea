//! What the data, or an operand's type, does not allow.

use isoshard_core::linalg::{self, Flaws, Triangular};
use isoshard_core::{Array, DType, Error, ErrorKind, internal};
use rand::prelude::*;

use super::{diagonal, identity, matrix, normal, positive_definite, random_runtime};
use crate::support::{random_mesh, random_sharding, sharding};

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = result else { panic!("no error with {words}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[test]
fn the_first_bad_pivot_is_named_under_any_layout_and_the_runtime_goes_on() {
    let rng = &mut SmallRng::seed_from_u64(21);
    let (good, b) = (positive_definite(40, DType::F64), normal(2, &[40], DType::F64));
    for _ in 0..40 {
        let (first, mesh) = (rng.random_range(0..40), random_mesh(rng));
        let is_bad = |i| i == first || (i > first && i % 3 == 0);
        let spoiler = *[-1e6, f64::NAN].choose(rng).unwrap();
        let indefinite = &good + diagonal(40, |i| if is_bad(i) { spoiler } else { 0.0 });
        let singular = &good * matrix(1, 40, |_, j| f64::from(!is_bad(j)));
        let (sharding, pivot) = (random_sharding(rng, &mesh, 2), format!("pivot {first} "));
        random_runtime(rng, &[3, 19, 1000]).0.run(|| {
            let [indefinite, singular, good] =
                [&indefinite, &singular, &good].map(|a| a.device_put(&sharding).unwrap());
            assert_fails(linalg::cholesky(&indefinite), ErrorKind::NotPositiveDefinite, &pivot);
            assert_fails(linalg::solve(&singular, &b), ErrorKind::Singular, &pivot);
            assert_fails(linalg::solve_mixed(&singular, &b), ErrorKind::Singular, &pivot);
            assert_fails(linalg::inv(&singular), ErrorKind::Singular, &pivot);
            assert_fails(linalg::cho_solve(&singular, &b), ErrorKind::Singular, &pivot);
            let upper = |part| linalg::solve_triangular(&singular, &b, part);
            assert_fails(upper(Triangular::UPPER), ErrorKind::Singular, &pivot);
            assert_eq!(upper(Triangular::UPPER.unit_diagonal()).err(), None);
            assert_eq!(linalg::cholesky(&good).err(), None);
        });
    }
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let of = |shape: &[usize]| normal(1, shape, DType::F32);
    let a = identity(3, DType::F32);
    assert_fails(linalg::cholesky(&of(&[3, 4])), ErrorKind::Shape, "is not square");
    assert_fails(linalg::det(&of(&[3])), ErrorKind::Shape, "det: float32[3]");
    assert_fails(linalg::inv(&of(&[2, 3, 3])), ErrorKind::Shape, "`vmap` for a batch");
    assert_fails(linalg::solve(&a, &of(&[4])), ErrorKind::Shape, "has size 4");
    assert_fails(linalg::solve(&a, &of(&[])), ErrorKind::Shape, "right-hand side");
    assert_fails(linalg::solve_mixed(&a, &a), ErrorKind::DType, "use solve");
    let bytes = Array::zeros(&[3, 3], DType::U8, None).unwrap();
    assert_fails(linalg::lu(&bytes), ErrorKind::DType, "uint8");
    let [here, there] = ["x=2", "x=3"].map(|mesh| a.device_put(&sharding(mesh, "x")).unwrap());
    assert_fails(linalg::solve(&here, &there), ErrorKind::Layout, "different meshes");
    internal::explain(&[a.cast(DType::F64)], |x| {
        assert_fails(linalg::solve_mixed(&x[0], &x[0]), ErrorKind::Traced, "depend on values");
        x
    })
    .unwrap();
    assert_eq!(linalg::solve(&a, &a.cast(DType::F64)).unwrap().dtype(), DType::F64);
}

#[test]
fn the_first_flaw_in_row_major_order_is_found_under_any_layout() {
    let rng = &mut SmallRng::seed_from_u64(22);
    for count in (0..4).cycle().take(40) {
        let places: Vec<_> =
            (0..count).map(|_| [(); 2].map(|()| rng.random_range(0..12))).collect();
        let with = |flaw: f64| {
            matrix(12, 12, |i, j| if places.contains(&[i, j]) { flaw } else { (i * j) as f64 })
        };
        let unpaired = places.iter().filter(|&&[i, j]| !places.contains(&[j, i]));
        let asymmetric = unpaired.map(|&[i, j]| [i.min(j), i.max(j)]).min();
        let mesh = random_mesh(rng);
        let sharding = random_sharding(rng, &mesh, 2);
        random_runtime(rng, &[1, 5, 1000]).0.run(|| {
            for flaw in [f64::NAN, f64::NEG_INFINITY, 0.5] {
                let flaws = Flaws::of(&with(flaw).device_put(&sharding).unwrap()).unwrap();
                assert_eq!(flaws.not_finite, places.iter().copied().min().filter(|_| flaw != 0.5));
                assert!(flaw.is_nan() || flaws.asymmetric == asymmetric, "{places:?} {flaws:?}");
            }
        });
    }
}

#[test]
fn an_empty_matrix_may_have_any_number_of_columns() {
    let wide = Array::zeros(&[0, 1 << 50], DType::F32, None).unwrap();
    assert_eq!(linalg::lu(&wide).unwrap()[0].shape(), wide.shape());
    assert_eq!(linalg::solve(&identity(0, DType::F32), &wide).unwrap().shape(), wide.shape());
}
