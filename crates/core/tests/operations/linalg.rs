//! Factorisations and solves.

use isoshard_core::linalg::{self, Triangular, VectorNorm};
use isoshard_core::transform::{custom_jvp, value_and_grad, vmap};
use isoshard_core::{Array, ErrorKind, internal};
use rand::prelude::*;

use crate::harness::{Case, case, several};
use crate::inputs::{Input, floats};
use crate::layouts::{isolated, sharding};

/// A well conditioned matrix whose large elements lie `shift` rows off the diagonal, and differ.
fn dominant(shape: &[usize], shift: usize) -> Input {
    let shape = shape.to_vec();
    Box::new(move |rng, dtype| {
        let element = |index: &[usize]| {
            let [.., row, column] = *index else { unreachable!() };
            let is_large = (row + shift) % shape[shape.len() - 2] == column;
            rng.random_range(-0.4..0.4) + if is_large { 3.0 + 1.5 * column as f64 } else { 0.0 }
        };
        Array::from_fn(&shape, None, element).unwrap().cast(dtype)
    })
}

pub(crate) fn cases() -> Vec<Case> {
    let (definite, pivoted) = (|| dominant(&[5, 5], 0), || dominant(&[5, 5], 2));
    let mut cases = vec![
        case("cholesky", [definite()], |x| linalg::cholesky(&x[0]).unwrap()),
        case("cho_solve", [definite(), floats(&[5])], |x| linalg::cho_solve(&x[0], &x[1]).unwrap()),
        case("solve", [pivoted(), floats(&[5, 3])], |x| linalg::solve(&x[0], &x[1]).unwrap()),
        case("lu_solve", [pivoted(), floats(&[5])], |x| {
            let [factors, permutation] = linalg::lu(&x[0]).unwrap();
            linalg::lu_solve(&factors, &permutation, &x[1]).unwrap()
        }),
        several("solve in a rule", [pivoted(), floats(&[5])], |x| {
            let a = isoshard_core::transform::stop_gradient(&x[0]);
            let [factors, permutation] = linalg::lu(&a).unwrap();
            let solve = |b: &Array| vec![linalg::lu_solve(&factors, &permutation, b).unwrap()];
            custom_jvp(&x[1..], |b| solve(&b[0]), |_, _, db| solve(&db[0]))
        })
        .rough(),
        case("inv", [pivoted()], |x| linalg::inv(&x[0]).unwrap()),
        several("det", [pivoted()], |x| linalg::det(&x[0]).unwrap().to_vec()),
        case("norm", [floats(&[7])], |x| linalg::vector_norm(&x[0], VectorNorm::Two)),
        several("eigh", [definite()], |x| {
            let (values, vectors) = linalg::eigh(&x[0]).unwrap();
            vec![values, vectors.square(), linalg::eigvalsh(&x[0]).unwrap()]
        }),
        several("batch", [dominant(&[4, 3, 3], 0), floats(&[4, 3])], |x| {
            vmap(x, &[Some(0); 2], |x| {
                vec![linalg::cho_solve(&linalg::cholesky(&x[0]).unwrap(), &x[1]).unwrap()]
            })
        }),
        several("second derivatives", [pivoted(), floats(&[5])], |x| {
            let loss = |x: Vec<Array>| {
                let l = linalg::cholesky(&x[0].matmul(&x[0].transpose([1, 0]))).unwrap();
                let solved = linalg::solve(&x[0], &l.matmul(&x[1])).unwrap();
                vec![(solved.square() + linalg::inv(&x[0]).unwrap()).sum(..)]
            };
            value_and_grad(x, loss).1
        }),
    ];
    let parts =
        [Triangular::LOWER, Triangular::UPPER.unit_diagonal(), Triangular::UPPER.transposed()];
    cases.extend(parts.map(|part| {
        case(format!("solve {part:?}"), [definite(), floats(&[5, 2])], move |x| {
            linalg::solve_triangular(&x[0], &x[1], part).unwrap()
        })
    }));
    for shape in [[5, 3], [3, 5]] {
        let (a, b) = (|| dominant(&shape, 1), floats(&shape[..1]));
        cases.extend([
            several(format!("lu {shape:?}"), [a()], |x| {
                let [factors, permutation] = linalg::lu(&x[0]).unwrap();
                let [l, u] = [linalg::unit_lower, linalg::upper].map(|f| f(&factors).unwrap());
                vec![l, u, permutation]
            }),
            several(format!("qr {shape:?}"), [a()], |x| {
                let (q, r) = linalg::qr(&x[0]).unwrap();
                vec![q, r, linalg::qr_r(&x[0]).unwrap()]
            }),
            several(format!("svd {shape:?}"), [a()], |x| {
                let (u, s, vh) = linalg::svd(&x[0]).unwrap();
                vec![u.square(), s, vh.square(), linalg::svdvals(&x[0]).unwrap()]
            }),
            case(format!("lstsq {shape:?}"), [a(), b], |x| {
                linalg::lstsq(&x[0], &x[1], None).unwrap()
            }),
        ]);
    }
    cases
}

#[test]
fn a_split_batch_is_factored_where_it_lies() {
    let a = dominant(&[7, 4, 4], 0)(&mut SmallRng::seed_from_u64(0), isoshard_core::DType::F32);
    let split = a.device_put(&sharding("x=4,y=2", "x")).unwrap();
    let factor = |x: Vec<Array>| vmap(&x, &[Some(0)], |a| vec![linalg::cholesky(&a[0]).unwrap()]);
    let plan = internal::explain(std::slice::from_ref(&split), factor).unwrap();
    // The two devices that hold the same examples may share the work, and no others talk.
    let mesh = split.sharding().mesh();
    let team = |device| mesh.coordinate(mesh.position(device).unwrap(), "x");
    assert!(plan.transfers().all(|transfer| team(transfer.from) == team(transfer.to)));

    let split = a.device_put(&sharding("x=4", "x")).unwrap();
    let runtime = isolated();
    let placed = runtime.run(|| &split * 1.0);
    let l = runtime.run(|| factor(vec![placed])).remove(0);
    assert_eq!((runtime.bytes_copied(), l.sharding()), (0, split.sharding()));
    assert_eq!(l.fingerprint(), factor(vec![a])[0].fingerprint());
}

#[test]
fn the_first_example_that_fails_gives_the_error() {
    let element = |index: &[usize]| match *index {
        [2, 1, 1] | [3, 0, 0] => -1.0,
        _ => f64::from(index[1] == index[2]),
    };
    for mesh in ["x=1", "x=2", "x=4"] {
        let a = Array::from_fn(&[4, 2, 2], &sharding(mesh, "x"), element).unwrap();
        let l = vmap(&[a], &[Some(0)], |a| vec![linalg::cholesky(&a[0]).unwrap()]);
        let error = l[0].wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotPositiveDefinite);
        assert!(error.to_string().contains("pivot 1 "), "{error}");
    }
}
