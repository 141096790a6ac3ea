//! LAPACK's scaled residuals, which are of order one for a stable algorithm.

use isoshard_core::{Array, DType, linalg};
use rand::prelude::*;

use crate::dense::{Dense, kinds, orthonormal, roundoff, with_values};

const LIMIT: f64 = 30.0;

const SMALL: [[usize; 2]; 12] = [
    [0, 0],
    [0, 3],
    [3, 0],
    [1, 1],
    [1, 5],
    [5, 1],
    [2, 2],
    [3, 3],
    [33, 33],
    [34, 20],
    [35, 71],
    [97, 97],
];

/// One input, and the checks of what is made of it.
struct Case {
    a: Dense,
    array: Array,
    /// What to divide by, so that the checks themselves neither overflow nor underflow.
    scale: f64,
    name: String,
}

impl Case {
    /// Each kind of matrix in each of the `small` shapes, and random ones in the `large` shapes.
    fn all(small: &[[usize; 2]], large: &[[usize; 2]], is_symmetric: bool) -> Vec<Case> {
        let (mut rng, mut cases) = (SmallRng::seed_from_u64(7), Vec::new());
        for dtype in [DType::F32, DType::F64] {
            let mut all: Vec<_> = small
                .iter()
                .flat_map(|&shape| kinds(&mut rng, shape, dtype, is_symmetric))
                .collect();
            for &[rows, columns] in large {
                let a = Dense::of(&Dense::random(&mut rng, rows, columns).to_array(dtype));
                let symmetric = || Dense::new(rows, columns, |i, j| a.at(i.max(j), i.min(j)));
                all.push(("random", if is_symmetric { symmetric() } else { a.clone() }));
            }
            cases.extend(all.into_iter().map(|(kind, a)| Case {
                array: a.to_array(dtype),
                scale: a.values.iter().fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most)),
                name: format!("{kind} {dtype}[{}, {}]", a.rows, a.columns),
                a,
            }));
        }
        cases
    }

    #[track_caller]
    fn assert_small(&self, error: f64, norm: f64) {
        let bound = norm * self.a.rows.max(self.a.columns) as f64 * roundoff(self.array.dtype());
        assert!(error <= LIMIT * bound, "{}: the ratio is {}", self.name, error / bound);
    }

    /// `product` is already divided by the scale.
    #[track_caller]
    fn assert_restores(&self, product: &Dense) {
        let a = self.a.over(self.scale);
        self.assert_small(a.distance(product), a.norm());
    }

    #[track_caller]
    fn assert_orthonormal(&self, q: &Dense) {
        let rank = self.a.rows.min(self.a.columns);
        self.assert_small(
            q.transposed().times(q).distance(&Dense::diagonal(&vec![1.0; rank])),
            1.0,
        );
    }
}

#[test]
fn qr() {
    // Several panels, a wide matrix that ends within one, and storeys.
    for case in Case::all(&[&SMALL[..], &[[8300, 3]]].concat(), &[[270, 261], [130, 300]], false) {
        let (q, r) = linalg::qr(&case.array).unwrap();
        assert_eq!(linalg::qr_r(&case.array).unwrap().fingerprint(), r.fingerprint());
        let (q, r) = (Dense::of(&q), Dense::of(&r));
        assert!((0..r.rows).all(|i| (0..i).all(|j| r.at(i, j).to_bits() == 0)), "{}", case.name);
        case.assert_restores(&q.times(&r.over(case.scale)));
        case.assert_orthonormal(&q);
    }
}

#[test]
fn eigh() {
    let squares: Vec<_> = SMALL.into_iter().filter(|[rows, columns]| rows == columns).collect();
    for case in Case::all(&squares, &[[32, 32], [64, 64], [65, 65], [66, 66], [200, 200]], true) {
        let (values, vectors) = linalg::eigh(&case.array).unwrap();
        assert_eq!(linalg::eigvalsh(&case.array).unwrap().fingerprint(), values.fingerprint());
        let (values, vectors) = (Dense::of(&values).over(case.scale).values, Dense::of(&vectors));
        assert!(values.is_sorted(), "{}", case.name);
        case.assert_restores(
            &vectors.times(&Dense::diagonal(&values)).times(&vectors.transposed()),
        );
        case.assert_orthonormal(&vectors);
    }
}

#[test]
fn svd() {
    for case in Case::all(&SMALL, &[[64, 64], [66, 66], [150, 140], [8300, 5], [5, 8300]], false) {
        let (u, s, vh) = linalg::svd(&case.array).unwrap();
        assert_eq!(linalg::svdvals(&case.array).unwrap().fingerprint(), s.fingerprint());
        let (u, s, vh) = (Dense::of(&u), Dense::of(&s).over(case.scale).values, Dense::of(&vh));
        assert!(s.iter().chain([&0.0]).rev().is_sorted(), "{}", case.name);
        case.assert_restores(&u.times(&Dense::diagonal(&s)).times(&vh));
        let norm = Dense::of(&linalg::spectral_norm(&case.array).unwrap()).over(case.scale);
        assert_eq!(norm.values, [s.first().copied().unwrap_or(0.0)]);
        case.assert_orthonormal(&u);
        case.assert_orthonormal(&vh.transposed());
    }
}

#[test]
fn values_at_the_ends_of_the_range_keep_their_digits() {
    for unit in [f64::from_bits(1), 2_f64.powi(1021)] {
        let a =
            Dense::new(2, 2, |i, j| [[3.0, 4.0], [4.0, -3.0]][i][j] * unit).to_array(DType::F64);
        let [eigenvalues, singular] = [linalg::eigvalsh(&a), linalg::svdvals(&a)]
            .map(|values| Dense::of(&values.unwrap()).over(unit));
        assert!(eigenvalues.distance(&Dense::new(2, 1, |i, _| [-5.0, 5.0][i])) < 1e-14);
        assert!(singular.distance(&Dense::new(2, 1, |_, _| 5.0)) < 1e-14);
    }
}

/// From `a = u diag(s) vᵀ`, the answer is known: `v diag(1 / s) uᵀ b`.
#[test]
fn lstsq_finds_the_shortest_best_solution() {
    let mut rng = SmallRng::seed_from_u64(8);
    let shapes = SMALL.into_iter().chain([[8300, 6], [6, 8300]]);
    for ([rows, columns], dtype) in
        shapes.flat_map(|shape| [(shape, DType::F32), (shape, DType::F64)])
    {
        let full = rows.min(columns);
        for (rank, count) in [(full, 1), (full, 0), (full / 2, 3), (0, 2)] {
            let [u, v] = [rows, columns].map(|len| orthonormal(&mut rng, len, rank));
            let s: Vec<_> = (0..rank).map(|_| rng.random_range(0.5..1.0)).collect();
            let inverses: Vec<_> = s.iter().map(|s| 1.0 / s).collect();
            let a = u.times(&Dense::diagonal(&s)).times(&v.transposed());
            let b = Dense::random(&mut rng, rows, count);
            let expected = v.times(&Dense::diagonal(&inverses).times(&u.transposed().times(&b)));

            let x =
                Dense::of(&linalg::lstsq(&a.to_array(dtype), &b.to_array(dtype), None).unwrap());
            let bound =
                LIMIT * roundoff(dtype) * (expected.norm() + b.norm()) * (full as f64).sqrt();
            assert!(x.distance(&expected) <= bound, "{dtype}[{rows}, {columns}] of rank {rank}");
        }
    }
}

#[test]
fn lstsq_leaves_a_small_residual_when_ill_conditioned() {
    let mut rng = SmallRng::seed_from_u64(9);
    for (shape, dtype) in [([90, 40], DType::F64), ([40, 90], DType::F64), ([60, 40], DType::F32)] {
        let values: Vec<_> =
            (0..40).map(|k| (1e3 * roundoff(dtype)).powf(f64::from(k) / 40.0)).collect();
        let a = with_values(&mut rng, shape, &values);
        let b = a.times(&Dense::random(&mut rng, shape[1], 2));
        let x = Dense::of(&linalg::lstsq(&a.to_array(dtype), &b.to_array(dtype), None).unwrap());
        assert!(a.times(&x).distance(&b) <= LIMIT * roundoff(dtype) * a.norm() * x.norm());
    }
}

#[test]
fn a_cutoff_of_zero_still_drops_rounding_errors() {
    let a = isoshard_core::Array::from_slice(&[2, 2], &[1e300, 0.0, 0.0, 1e-20], None).unwrap();
    let b = isoshard_core::Array::ones(&[2], DType::F64, None).unwrap();
    let x = linalg::lstsq(&a, &b, Some(0.0)).unwrap().to_vec::<f64>().unwrap();
    assert!((x[0] / 1e-300 - 1.0).abs() < 1e-15 && x[1] == 0.0, "{x:?}");
}

#[test]
fn lstsq_cuts_off_where_it_is_told_and_scales_each_column_by_itself() {
    let a = Dense::diagonal(&[2e10, 1e7]).to_array(DType::F32);
    let b = Dense::new(2, 2, |_, j| [1e38, 1e-25][j]).to_array(DType::F32);
    for (rcond, expected) in
        [(None, [5e27, 5e-36, 1e31, 1e-32]), (Some(1e-3), [5e27, 5e-36, 0.0, 0.0])]
    {
        let x = Dense::of(&linalg::lstsq(&a, &b, rcond).unwrap()).values;
        assert!(x.iter().zip(expected).all(|(x, y)| (x - y).abs() <= 1e-6 * y), "{x:?}");
    }
    let vector = Array::from_slice(&[2], &[4e10_f64, 1e7], None).unwrap();
    let x = linalg::lstsq(&a, &vector, None).unwrap();
    assert_eq!((x.shape(), x.to_vec::<f64>().unwrap()), (&[2][..], vec![2.0, 1.0]));
}
