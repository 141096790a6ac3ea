//! Plain `f64` matrices to judge results with, and the kinds of matrix that are tried.

use isoshard_core::{Array, DType};
use rand::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Dense {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) values: Vec<f64>,
}

impl Dense {
    pub(crate) fn new(
        rows: usize,
        columns: usize,
        mut element: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        let values = (0..rows * columns).map(|at| element(at / columns, at % columns)).collect();
        Dense { rows, columns, values }
    }

    pub(crate) fn random(rng: &mut SmallRng, rows: usize, columns: usize) -> Self {
        Dense::new(rows, columns, |_, _| rng.random_range(-1.0..1.0))
    }

    pub(crate) fn diagonal(values: &[f64]) -> Self {
        Dense::new(values.len(), values.len(), |i, j| if i == j { values[i] } else { 0.0 })
    }

    /// A vector becomes a column, and a scalar its one element.
    pub(crate) fn of(array: &Array) -> Self {
        let values = match array.dtype() {
            DType::F32 => array.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
            _ => array.to_vec().unwrap(),
        };
        let [rows, columns] = [0, 1].map(|dim| *array.shape().get(dim).unwrap_or(&1));
        Dense { rows, columns, values }
    }

    pub(crate) fn to_array(&self, dtype: DType) -> Array {
        let (shape, narrow) = ([self.rows, self.columns], self.values.iter().map(|&x| x as f32));
        match dtype {
            DType::F32 => Array::from_slice(&shape, &narrow.collect::<Vec<_>>(), None).unwrap(),
            _ => Array::from_slice(&shape, &self.values, None).unwrap(),
        }
    }

    pub(crate) fn at(&self, i: usize, j: usize) -> f64 {
        self.values[i * self.columns + j]
    }

    pub(crate) fn over(&self, divisor: f64) -> Self {
        Dense::new(self.rows, self.columns, |i, j| self.at(i, j) / divisor)
    }

    pub(crate) fn transposed(&self) -> Self {
        Dense::new(self.columns, self.rows, |i, j| self.at(j, i))
    }

    pub(crate) fn times(&self, other: &Dense) -> Self {
        assert_eq!(self.columns, other.rows);
        let element = |i, j| (0..self.columns).map(|k| self.at(i, k) * other.at(k, j)).sum();
        Dense::new(self.rows, other.columns, element)
    }

    /// The largest sum of a column's magnitudes. It is never NaN.
    pub(crate) fn norm(&self) -> f64 {
        assert!(self.values.iter().all(|x| x.is_finite()));
        let sum = |j| (0..self.rows).map(|i| self.at(i, j).abs()).sum();
        (0..self.columns).map(sum).fold(0.0, f64::max)
    }

    pub(crate) fn distance(&self, other: &Dense) -> f64 {
        assert_eq!((self.rows, self.columns), (other.rows, other.columns));
        Dense::new(self.rows, self.columns, |i, j| self.at(i, j) - other.at(i, j)).norm()
    }
}

/// The unit roundoff, as LAPACK has it.
pub(crate) fn roundoff(dtype: DType) -> f64 {
    if dtype == DType::F32 { f64::from(f32::EPSILON) / 2.0 } else { f64::EPSILON / 2.0 }
}

/// Random orthonormal columns: those of the identity, after three reflections.
pub(crate) fn orthonormal(rng: &mut SmallRng, rows: usize, columns: usize) -> Dense {
    (0..3).fold(Dense::new(rows, columns, |i, j| f64::from(i == j)), |q, _| {
        let v = Dense::random(rng, 1, rows);
        let (overlaps, squares) = (v.times(&q), v.values.iter().map(|x| x * x).sum::<f64>());
        Dense::new(rows, columns, |i, j| {
            q.at(i, j) - 2.0 * v.values[i] * overlaps.values[j] / squares
        })
    })
}

/// A random matrix with these singular values.
pub(crate) fn with_values(
    rng: &mut SmallRng,
    [rows, columns]: [usize; 2],
    values: &[f64],
) -> Dense {
    let [u, v] = [rows, columns].map(|len| orthonormal(rng, len, values.len()));
    u.times(&Dense::diagonal(values).times(&v.transposed()))
}

/// One matrix of each kind, with its name. Square ones can be had symmetric.
pub(crate) fn kinds(
    rng: &mut SmallRng,
    [rows, columns]: [usize; 2],
    dtype: DType,
    is_symmetric: bool,
) -> Vec<(&'static str, Dense)> {
    let (rank, roundoff) = (rows.min(columns), roundoff(dtype));
    let random = Dense::random(rng, rows, columns);
    let mut spectrum = |value: &dyn Fn(usize) -> f64| {
        let values: Vec<_> = (0..rank).map(value).collect();
        if !is_symmetric {
            return with_values(rng, [rows, columns], &values);
        }
        let q = orthonormal(rng, rows, rows);
        q.times(&Dense::diagonal(&values)).times(&q.transposed())
    };
    let decay = |index: usize| roundoff.powf(index as f64 / rank as f64);
    let (largest, least) = match dtype {
        DType::F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::MAX, f64::MIN_POSITIVE),
    };
    let each = |element: &dyn Fn(usize, usize) -> f64| Dense::new(rows, columns, element);
    let all = [
        ("ill-conditioned", spectrum(&decay)),
        (
            "rank-deficient",
            spectrum(&|index| if index < rank / 3 { 1.0 + index as f64 } else { 0.0 }),
        ),
        ("repeated values", spectrum(&|index| [2.0, -2.0, 1.0][index % 3])),
        ("clustered values", spectrum(&|index| 1.0 + roundoff * index as f64)),
        ("zero", each(&|_, _| 0.0)),
        ("ones", each(&|_, _| 1.0)),
        ("identity", each(&|i, j| f64::from(i == j))),
        ("shift", each(&|i, j| f64::from(i == j + 1))),
        ("graded", each(&|i, j| random.at(i, j) * decay(i + j).powi(8))),
        ("very large", each(&|i, j| random.at(i, j) * (largest / 4.0 / (rows + columns) as f64))),
        ("very small", each(&|i, j| random.at(i, j) * least * 4.0)),
        ("random", random.clone()),
    ];
    let finish = |(name, a): (_, Dense)| {
        let mirrored =
            |i: usize, j: usize| if is_symmetric { a.at(i.max(j), i.min(j)) } else { a.at(i, j) };
        (name, Dense::of(&each(&mirrored).to_array(dtype)))
    };
    all.into_iter().map(finish).collect()
}
