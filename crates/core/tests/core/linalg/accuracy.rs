//! Scaled residuals, which LAPACK's own tests want below 30, and the ends of the range of floats.

use isoshard_core::linalg::{self, MatrixNorm, Refinement, Residual, Triangular, VectorNorm};
use isoshard_core::{Array, DType, Key};
use isoshard_layout::NamedSharding;

use super::{
    FLOATS, diagonal, elements, identity, matrix, normal, number, positive_definite, tiled,
};

const SIDES: [usize; 4] = [1, 2, 37, 150];

fn roundoff(dtype: DType) -> f64 {
    if dtype == DType::F32 { f64::from(f32::EPSILON) / 2.0 } else { f64::EPSILON / 2.0 }
}

fn norm(a: &Array) -> f64 {
    number(&linalg::matrix_norm(a, MatrixNorm::One))
}

#[track_caller]
fn assert_small(error: &Array, scale: f64) {
    let ratio = norm(error) / (scale * roundoff(error.dtype()));
    assert!(ratio < 30.0 || norm(error) == 0.0, "{error} has the ratio {ratio}");
}

#[track_caller]
fn assert_solves(a: &Array, x: &Array, b: &Array) {
    assert_small(&(b - a.matmul(x)), norm(a) * norm(x));
}

/// A symmetric positive definite matrix with this condition number, as a reflection of a diagonal.
fn conditioned(side: usize, condition: f64) -> Array {
    let v = normal(4, &[side, 1], DType::F64);
    let q = identity(side, DType::F64) - v.matmul(&v.transpose([1, 0])) * 2.0 / v.square().sum(..);
    let spectrum = diagonal(side, |i| condition.powf(-(i as f64) / (side.max(2) - 1) as f64));
    q.matmul(&spectrum).matmul(&q)
}

fn ill_conditioned(side: usize, dtype: DType) -> Array {
    conditioned(side, 0.01 / roundoff(dtype)).cast(dtype)
}

#[test]
fn cholesky_and_its_solves() {
    for (dtype, side) in FLOATS.into_iter().flat_map(|dtype| SIDES.map(|side| (dtype, side))) {
        let (plain, b) = (positive_definite(side, dtype), normal(2, &[side, 3], dtype));
        for a in [&plain * 1e30, &plain * 1e-30, plain, ill_conditioned(side, dtype)] {
            tiled(19, false).run(|| {
                let l = linalg::cholesky(&a).unwrap();
                assert_small(&(l.matmul(&l.transpose([1, 0])) - &a), side as f64 * norm(&a));
                assert_solves(&a, &linalg::cho_solve(&l, &b).unwrap(), &b);
            });
        }
    }
}

#[test]
fn lu_of_any_shape_and_rank() {
    for dtype in FLOATS {
        for [rows, columns] in [[1, 1], [1, 40], [40, 1], [90, 90], [101, 43], [43, 101]] {
            let full = normal(1, &[rows, columns], dtype);
            let thin = normal(2, &[rows, 3], dtype).matmul(&normal(3, &[3, columns], dtype));
            let gaps = &full * matrix(1, columns, |_, j| f64::from(j % 4 != 0)).cast(dtype);
            let hilbert = matrix(rows, columns, |i, j| 1.0 / (i + j + 1) as f64).cast(dtype);
            for a in [&full * 0.0, full, thin, gaps, hilbert] {
                let [factors, permutation] = tiled(19, false).run(|| linalg::lu(&a).unwrap());
                let (order, values) = (permutation.to_vec::<u64>().unwrap(), elements(&a));
                let permuted =
                    matrix(rows, columns, |i, j| values[order[i] as usize * columns + j]);
                let (l, u) =
                    (linalg::unit_lower(&factors).unwrap(), linalg::upper(&factors).unwrap());
                assert_small(&(l.matmul(&u) - permuted.cast(dtype)), columns as f64 * norm(&a));
                assert_eq!(number(&linalg::matrix_norm(&l, MatrixNorm::Max)), 1.0);
            }
        }
    }
}

#[test]
fn solves_and_inverses() {
    for (dtype, side) in FLOATS.into_iter().flat_map(|dtype| SIDES.map(|side| (dtype, side))) {
        let b = normal(2, &[side, 21], dtype);
        for a in [normal(1, &[side, side], dtype), ill_conditioned(side, dtype)] {
            tiled(19, false).run(|| {
                assert_solves(&a, &linalg::solve(&a, &b).unwrap(), &b);
                let inverse = linalg::inv(&a).unwrap();
                let error = identity(side, dtype) - a.matmul(&inverse);
                assert_small(&error, side as f64 * norm(&a) * norm(&inverse));
            });
        }
    }
}

#[test]
fn a_triangular_solve_reads_only_its_triangle() {
    let (side, b) = (41, normal(2, &[41, 4], DType::F64));
    let values = elements(&normal(1, &[side, side], DType::F64));
    for flags in 0..8 {
        let [is_lower, is_unit, is_transposed] = [1, 2, 4].map(|bit| flags & bit != 0);
        let is_read = |i, j| if i == j { !is_unit } else { (i > j) == is_lower };
        let with = |other: fn(usize, usize) -> f64| {
            matrix(
                side,
                side,
                |i, j| if is_read(i, j) { values[i * side + j] } else { other(i, j) },
            )
        };
        let (a, t) = (with(|_, _| f64::NAN), with(|i, j| f64::from(i == j)));
        let part = if is_lower { Triangular::LOWER } else { Triangular::UPPER };
        let part = if is_unit { part.unit_diagonal() } else { part };
        let (part, t) =
            if is_transposed { (part.transposed(), t.transpose([1, 0])) } else { (part, t) };
        assert_solves(
            &t,
            &tiled(8, false).run(|| linalg::solve_triangular(&a, &b, part).unwrap()),
            &b,
        );
    }
}

#[test]
fn cholesky_reads_only_the_lower_triangle() {
    let a = positive_definite(30, DType::F64);
    let spoiled = &a + matrix(30, 30, |i, j| if i < j { f64::NAN } else { 0.0 });
    let l = tiled(8, false).run(|| linalg::cholesky(&spoiled).unwrap());
    assert_eq!(l.fingerprint(), linalg::cholesky(&a).unwrap().fingerprint());
}

#[test]
fn a_mixed_solve_is_accurate_whichever_way_it_goes() {
    let (plain, b) = (normal(1, &[150, 150], DType::F64), normal(2, &[150, 3], DType::F64));
    let uneven = &b * Array::from_slice(&[3], &[1e-200, 0.0, 1e200], None).unwrap();
    for (a, b) in [(&plain, &b), (&plain, &uneven), (&conditioned(150, 1e5), &b)] {
        let (x, refinement) = linalg::solve_mixed(a, b).unwrap();
        assert!(matches!(refinement, Refinement::Converged { steps: 1..=8, .. }), "{refinement:?}");
        for column in 0..3 {
            let pick = matrix(3, 1, |i, _| f64::from(i == column));
            assert_solves(a, &x.matmul(&pick), &b.matmul(&pick));
        }
    }
    for (a, expected) in [
        (&plain * 1e50, Refinement::Overflowed),
        (&plain * 1e-50, Refinement::Singular),
        (conditioned(150, 1e13), Refinement::Stalled),
    ] {
        let (x, refinement) = linalg::solve_mixed(&a, &b).unwrap();
        assert_eq!(
            (refinement, x.fingerprint()),
            (expected, linalg::solve(&a, &b).unwrap().fingerprint())
        );
    }
    let (x, refinement) =
        linalg::solve_mixed(&diagonal(0, |_| 1.0), &matrix(0, 2, |_, _| 1.0)).unwrap();
    assert_eq!((x.shape(), refinement.fell_back()), (&[0, 2][..], false));
}

#[test]
fn a_determinant_leaves_the_range_only_if_its_value_does() {
    let of = |pivots: &[f64], dtype| {
        let a = diagonal(pivots.len(), |i| pivots[i]).cast(dtype);
        tiled(2, false).run(|| linalg::det(&a).unwrap().map(|x| number(&x)))
    };
    let (huge, tiny, least) = (2_f64.powi(1000), 2_f64.powi(-1000), f64::from_bits(1));
    assert_eq!(of(&[huge, huge, -3.0, tiny, tiny], DType::F64)[..2], [-3.0, -1.0]);
    assert_eq!(of(&[least, least, huge, huge, 2_f64.powi(148)], DType::F64), [1.0, 1.0, 0.0]);
    assert_eq!(of(&[tiny, 2_f64.powi(-74)], DType::F64)[0], least);
    assert_eq!(
        of(&[2_f64.powi(100), 2_f64.powi(100), 2_f64.powi(-120)], DType::F32)[0],
        2_f64.powi(80)
    );
    assert_eq!(of(&[-1.0, 0.0, 5.0], DType::F64), [0.0, 0.0, f64::NEG_INFINITY]);
    assert_eq!(of(&[], DType::F32), [1.0, 1.0, 0.0]);
    assert!(of(&[1.0, f64::NAN], DType::F64).iter().all(|value| value.is_nan()));
    for (pivot, det) in [(huge, f64::INFINITY), (tiny, 0.0), (1.0 - 1e-12, 1.0 - 1e-12)] {
        let count = if pivot == det { 1 } else { 5 };
        let [value, _, log] = of(&vec![pivot; count], DType::F64);
        assert!(value == det && (log / (count as f64 * pivot.ln()) - 1.0).abs() < 1e-15, "{log}");
    }
}

#[test]
fn a_norm_leaves_the_range_only_if_its_value_does() {
    let two = |values: &[f64], dtype| {
        let x = Array::from_slice(&[values.len()], values, None).unwrap().cast(dtype);
        number(&linalg::vector_norm(&x, VectorNorm::Two))
    };
    for (dtype, powers) in
        [(DType::F32, [-149, -100, 0, 125]), (DType::F64, [-1074, -600, 0, 1021])]
    {
        for scale in powers.map(|power| 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2)) {
            assert_eq!(two(&[3.0 * scale, 0.0, -4.0 * scale], dtype), 5.0 * scale);
        }
        assert_eq!([two(&[], dtype), two(&[0.0, -0.0], dtype)].map(f64::to_bits), [0, 0]);
        assert_eq!(two(&[1.0, f64::NEG_INFINITY], dtype), f64::INFINITY);
        assert!(two(&[f64::INFINITY, f64::NAN], dtype).is_nan());
    }
    let x = Array::from_slice(&[2], &[3.0, -4.0], None).unwrap();
    let norms =
        [VectorNorm::One, VectorNorm::Infinity].map(|norm| number(&linalg::vector_norm(&x, norm)));
    assert_eq!(norms, [7.0, 4.0]);
    assert_eq!(number(&linalg::vector_norm(&x.sum(0), VectorNorm::Two)), 1.0);
}

#[test]
fn the_command_s_residual_sees_one_wrong_element() {
    for side in [60, 1030] {
        let whole = NamedSharding::unplaced();
        let a = linalg::seeded_positive_definite(Key::new(0), side, DType::F64, &whole).unwrap();
        let l = linalg::cholesky(&a).unwrap();
        let wrong = &l + matrix(side, side, |i, j| if (i, j) == (50, 7) { 1e-3 } else { 0.0 });
        let [right, wrong] = [l, wrong].map(|l| Residual::of(&a, true, &l).unwrap());
        assert!(
            right.ratio > 0.0 && right.ratio < 1.0 && wrong.ratio > 30.0,
            "{right:?} {wrong:?}"
        );
        assert_eq!(right.sampled_columns.is_some(), side > 1024);
    }
}
