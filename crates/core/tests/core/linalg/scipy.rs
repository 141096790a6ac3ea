//! The answers that SciPy gave, from `tests/data/linalg.json`.

use std::collections::BTreeMap;

use isoshard_core::linalg::{self, MatrixNorm, Triangular};
use isoshard_core::{Array, Error};
use serde_json::{Value, from_value};

use super::{elements, number, tiled};
use crate::support::{sharding, test_data_or_bundled};

pub(super) type Case = BTreeMap<String, Array>;
/// A shape, and row-major elements.
type Recorded = (Vec<usize>, Vec<f64>);

/// Calls `check` with each case of `section`, in small tiles, with the matrix `a` on four devices.
pub(super) fn for_each_case(section: &str, check: impl Fn(&Case) -> Result<(), Error>) {
    let text = test_data_or_bundled("linalg.json");
    let cases = serde_json::from_slice::<Value>(&text).unwrap()[section].take();
    let cases: Vec<BTreeMap<String, Recorded>> = from_value(cases).unwrap();
    assert!(!cases.is_empty());
    tiled(3, true).run(|| {
        for case in cases {
            let array = |(key, (shape, values)): (String, Recorded)| {
                let sharding = sharding("x=2,y=2", if key == "a" { "x,y" } else { "" });
                (key, Array::from_slice(&shape, &values, &sharding).unwrap())
            };
            check(&case.into_iter().map(array).collect()).unwrap();
        }
    });
}

#[track_caller]
pub(super) fn assert_close(actual: &Array, expected: &Array) {
    assert_eq!(actual.shape(), expected.shape());
    let (error, size) = ((actual - expected).abs().max(..), expected.abs().max(..));
    assert!(number(&error) <= 1e-11 * number(&size), "{:?}", [actual, expected].map(elements));
}

#[test]
fn positive_definite_matrices() {
    for_each_case("positive_definite", |case| {
        let l = linalg::cholesky(&case["a"])?;
        assert_close(&l, &case["cholesky"]);
        assert_close(&linalg::cho_solve(&l, &case["b"])?, &case["cho_solve"]);
        Ok(())
    });
}

#[test]
fn rectangular_matrices() {
    for_each_case("rectangular", |case| {
        let [factors, permutation] = linalg::lu(&case["a"])?;
        let order = permutation.to_vec::<u64>()?.into_iter().map(|row| row as f64);
        assert_eq!(order.collect::<Vec<_>>(), elements(&case["permutation"]));
        assert_close(&linalg::unit_lower(&factors)?, &case["l"]);
        assert_close(&linalg::upper(&factors)?, &case["u"]);
        let norms = [MatrixNorm::One, MatrixNorm::Infinity, MatrixNorm::Frobenius];
        for (norm, key) in norms.into_iter().zip(["one", "infinity", "frobenius"]) {
            assert_close(&linalg::matrix_norm(&case["a"], norm), &case[key]);
        }
        Ok(())
    });
}

#[test]
fn square_matrices() {
    for_each_case("square", |case| {
        let (a, b) = (&case["a"], &case["b"]);
        assert_close(&linalg::solve(a, b)?, &case["solve"]);
        assert_close(&linalg::solve_mixed(a, b)?.0, &case["solve"]);
        assert_close(&linalg::inv(a)?, &case["inv"]);
        let [det, sign, log] = linalg::det(a)?;
        assert_close(&det, &case["det"]);
        assert_close(&(sign * number(&log).exp()), &case["det"]);
        for (part, key) in [
            (Triangular::LOWER, "lower"),
            (Triangular::LOWER.transposed(), "lower_transposed"),
            (Triangular::UPPER.unit_diagonal(), "upper_unit"),
        ] {
            assert_close(&linalg::solve_triangular(a, b, part)?, &case[key]);
        }
        Ok(())
    });
}

/// The signs that make the columns of `vectors` those of `expected`, since either sign is right.
fn signs(vectors: &Array, expected: &Array) -> Array {
    let overlaps = (vectors * expected).sum(0);
    &overlaps / overlaps.abs()
}

#[test]
fn qr_svd_and_least_squares() {
    for_each_case("orthogonal", |case| {
        let ((q, r), (u, s, vh)) = (linalg::qr(&case["a"])?, linalg::svd(&case["a"])?);
        let signs = signs(&u, &case["u"]);
        assert_close(&q, &case["q"]);
        assert_close(&r, &case["r"]);
        assert_close(&s, &case["s"]);
        assert_close(&(u * &signs), &case["u"]);
        assert_close(&(vh.transpose([1, 0]) * signs).transpose([1, 0]), &case["vh"]);
        assert_close(&linalg::lstsq(&case["a"], &case["b"], None)?, &case["lstsq"]);
        Ok(())
    });
    for_each_case("deficient", |case| {
        assert_close(&linalg::lstsq(&case["a"], &case["b"], None)?, &case["lstsq"]);
        Ok(())
    });
}

#[test]
fn symmetric_matrices() {
    for_each_case("symmetric", |case| {
        let (values, vectors) = linalg::eigh(&case["a"])?;
        assert_close(&values, &case["values"]);
        assert_close(&(&vectors * signs(&vectors, &case["vectors"])), &case["vectors"]);
        Ok(())
    });
}
