//! The iteration on diagonals that are hard for it, which dense matrices seldom reduce to.

use isoshard_kernels::orthogonal::{Precision, Problem, Side, rotate, values};
use isoshard_kernels::{Isa, View, ViewMut};
use rand::prelude::*;

/// Pairs of an element of the diagonal and the one below it.
fn hard_diagonals<T: Precision>(rng: &mut SmallRng, size: usize) -> Vec<[T; 2]> {
    let epsilon = T::EPSILON.to_f64();
    let (kind, ratio) = (rng.random_range(0..8), 0.5_f64.powi(rng.random_range(1..40)));
    let middle = rng.random_range(0..size);
    let mut element = |row: usize, which: usize| {
        let (even, away) = (rng.random_range(-1.0..1.0), row.abs_diff(middle) as i32);
        match kind {
            0 => even,
            // Graded: a hill, then a valley.
            1 => even * ratio.powi(away),
            2 => even * ratio.powi(middle.max(size - 1 - middle) as i32 - away),
            // Any magnitudes, down to underflow.
            3 => even * 0.5_f64.powi(rng.random_range(0..1100)),
            4 => even * 0.5_f64.powi(rng.random_range(0..60)),
            // A cluster, with links on either side of negligible.
            5 => [1.0, 0.0][which] + epsilon * (even * 12.0).round() / 2.0,
            // Exact zeros and ties.
            6 => (1.5 * even).round(),
            // Wilkinson's close pairs.
            _ => [f64::from(away), 1.0][which] / size as f64,
        }
    };
    let mut pairs: Vec<_> = (0..size).map(|row| [element(row, 0), element(row, 1)]).collect();
    pairs[size - 1][1] = 0.0;
    let largest = pairs.as_flattened().iter().fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
    pairs.iter().map(|pair| pair.map(|x| T::from_f64(x / largest))).collect()
}

/// The largest error in the decomposition or in orthogonality, in units of the size times epsilon.
fn worst_error<T: Precision>(problem: Problem, pairs: &[[T; 2]]) -> f64 {
    let (isa, n) = (Isa::best(), pairs.len());
    let diagonals = View::new(pairs.as_flattened(), &[n, 2]);
    let mut found = vec![T::ZERO; n];
    values(isa, problem, &diagonals, ViewMut::new(&mut found, &[n, 1])).unwrap();
    match problem {
        Problem::Symmetric => assert!(found.is_sorted()),
        Problem::Singular => assert!(found.iter().rev().is_sorted() && found[n - 1] >= T::ZERO),
    }
    let [left, right] = [Side::Left, Side::Right].map(|side| {
        let mut rows: Vec<_> =
            (0..n * n).map(|at| T::from_f64(f64::from(at % (n + 1) == 0))).collect();
        rotate(isa, problem, side, &diagonals, ViewMut::new(&mut rows, &[n, n])).unwrap();
        rows.into_iter().map(T::to_f64).collect::<Vec<_>>()
    });
    let mut worst = 0.0_f64;
    for (i, j) in (0..n * n).map(|at| (at / n, at % n)) {
        let element = match i as isize - j as isize {
            0 => pairs[i][0],
            1 => pairs[j][1],
            -1 if problem == Problem::Symmetric => pairs[i][1],
            _ => T::ZERO,
        };
        let sum = |term: &dyn Fn(usize) -> f64| (0..n).map(term).sum::<f64>();
        for error in [
            sum(&|k| left[k * n + i] * found[k].to_f64() * right[k * n + j]) - element.to_f64(),
            sum(&|k| left[k * n + i] * left[k * n + j]) - f64::from(i == j),
            sum(&|k| right[k * n + i] * right[k * n + j]) - f64::from(i == j),
        ] {
            assert!(error.is_finite());
            worst = worst.max(error.abs());
        }
    }
    worst / (n as f64 * T::EPSILON.to_f64())
}

fn converges<T: Precision>() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..600 {
        let most = *[3, 6, 12, 40].choose(&mut rng).unwrap();
        let size = rng.random_range(1..=most);
        let pairs = hard_diagonals::<T>(&mut rng, size);
        for problem in [Problem::Symmetric, Problem::Singular] {
            let error = worst_error(problem, &pairs);
            assert!(error < 10.0, "{problem:?} is off by {error} for {pairs:?}");
        }
    }
}

#[test]
fn hard_diagonals_converge_in_f32() {
    converges::<f32>();
}

#[test]
fn hard_diagonals_converge_in_f64() {
    converges::<f64>();
}

#[test]
fn an_iteration_that_cannot_converge_gives_up() {
    let (diagonals, mut found) = ([1.0, f64::NAN, 2.0, 1.0, 3.0, 0.0], [0.0; 3]);
    for problem in [Problem::Symmetric, Problem::Singular] {
        let (diagonals, found) =
            (View::new(&diagonals, &[3, 2]), ViewMut::new(&mut found, &[3, 1]));
        assert!(values(Isa::best(), problem, &diagonals, found).is_err());
    }
}
