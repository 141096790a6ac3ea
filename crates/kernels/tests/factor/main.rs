//! The factorisation kernels against their naive twins, bit for bit, on every instruction set.

#[cfg(target_os = "linux")]
mod guarded;
mod matrix;
mod twin;

use isoshard_kernels::factor::{self, Diagonal, Order, Triangle};
use isoshard_kernels::{Isa, View, ViewMut};
use rand::prelude::*;

use crate::matrix::{Element, Matrix, Values};

/// Runs a check for both element types.
macro_rules! both {
    ($check:ident($($argument:expr),*)) => {{
        $check::<f32>($($argument),*);
        $check::<f64>($($argument),*);
    }};
}

/// A length on either side of the tiles' edges.
fn len(rng: &mut SmallRng) -> usize {
    let most = *[2, 8, 20, 70, 140].choose(rng).unwrap();
    if rng.random_ratio(1, 50) { 0 } else { rng.random_range(1..=most) }
}

fn triangle(rng: &mut SmallRng) -> Triangle {
    if rng.random() { Triangle::Lower } else { Triangle::Upper }
}

fn check_eliminate<T: Element>(rng: &mut SmallRng, [rows, columns, terms]: [usize; 3]) {
    let values = Values::any(rng);
    let [a, b, c] = [[rows, terms], [terms, columns], [rows, columns]]
        .map(|shape| Matrix::<T>::new(rng, shape, values));
    let (mut a, b) = (a.view(), b.view());
    if rows > 0 && rng.random_ratio(1, 20) {
        a = a.at(0, 0).spread(&[Some(1)], &[rows, terms]);
    }
    let order = if rng.random() { Order::Ascending } else { Order::Descending };
    let only = Some(triangle(rng)).filter(|_| rng.random());
    c.check(
        &format!("{terms} terms, {order:?}, {only:?}, by {:?} {:?}", a.strides(), b.strides()),
        |c| twin::eliminate(&a, &b, order, only, c),
        |isa, c| factor::eliminate(isa, &a, &b, order, only, c),
    );
}

#[test]
fn eliminate() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for _ in 0..500 {
        let sides = [len(rng), len(rng), len(rng)];
        both!(check_eliminate(rng, sides));
    }
}

#[test]
fn eliminate_across_each_block_size() {
    let rng = &mut SmallRng::seed_from_u64(2);
    let thin = [[1, 1100, 30], [1100, 2, 30], [7, 1, 17_000], [1, 1, 17_000]];
    for sides in
        thin.into_iter().chain([[1040, 1050, 2], [8, 320, 530], [1030, 9, 20], [70, 64, 600]])
    {
        for _ in 0..4 {
            both!(check_eliminate(rng, sides));
        }
    }
}

#[test]
fn eliminate_by_rows_that_collide_in_the_cache() {
    fn check<T: Element>(rng: &mut SmallRng, order: Order) {
        let ([rows, columns, terms], values) = ([14, 270, 1024], Values::any(rng));
        let [a, b, c] = [[rows, terms], [terms, columns], [rows, columns]]
            .map(|shape| Matrix::<T>::new(rng, shape, values));
        let (a, b) = (a.view(), b.view());
        let dense = Vec::from_iter((0..rows * terms).map(|at| a.get(&[at / terms, at % terms])));
        c.check(
            &format!("{order:?}"),
            |c| twin::eliminate(&a, &b, order, None, c),
            |isa, c| factor::eliminate(isa, &View::new(&dense, a.shape()), &b, order, None, c),
        );
    }
    let rng = &mut SmallRng::seed_from_u64(3);
    for order in [Order::Ascending, Order::Descending].repeat(3) {
        both!(check(rng, order));
    }
}

fn check_solve<T: Element>(rng: &mut SmallRng, side: usize, columns: usize) {
    let (values, triangle) = (Values::any(rng), triangle(rng));
    let diagonal = if rng.random() { Diagonal::Stored } else { Diagonal::Unit };
    let mut t = Matrix::<T>::new(rng, [side, side], values);
    // Small elements keep the solution finite, and a NaN shows if it is read.
    t.map(|row, column, value| match (row.cmp(&column).is_gt(), triangle) {
        _ if row == column && diagonal == Diagonal::Unit => T::NAN,
        _ if row == column => value + T::from(3.0),
        (true, Triangle::Lower) | (false, Triangle::Upper) => value / T::from(8.0),
        _ => T::NAN,
    });
    let t = t.view();
    Matrix::new(rng, [side, columns], values).check(
        &format!("{triangle:?}, {diagonal:?}, by {:?}", t.strides()),
        |b| twin::solve(&t, triangle, diagonal, b),
        |isa, b| factor::solve(isa, &t, triangle, diagonal, b),
    );
}

#[test]
fn solve() {
    let rng = &mut SmallRng::seed_from_u64(3);
    for _ in 0..300 {
        let (side, columns) = (len(rng), len(rng));
        both!(check_solve(rng, side, columns));
    }
    for (side, columns) in [(257, 3), (300, 1), (530, 7), (270, 64)].repeat(3) {
        both!(check_solve(rng, side, columns));
    }
}

fn definite<T: Element>(rng: &mut SmallRng, side: usize, values: Values) -> Matrix<T> {
    let mut a = Matrix::<T>::new(rng, [side, side], values);
    a.map(
        |row, column, value| if row == column { value + T::from(2.0 * side as f32) } else { value },
    );
    a
}

fn check_cholesky<T: Element>(rng: &mut SmallRng, side: usize) {
    let values = if rng.random() { Values::Ordinary } else { Values::Whole };
    let mut a = definite::<T>(rng, side, values);
    a.check("definite", |a| twin::cholesky(a).unwrap(), |isa, a| factor::cholesky(isa, a).unwrap());
    if side > 0 {
        let at = rng.random_range(0..side);
        let bad = *[0.0, -0.0, -1.0, f32::NAN, f32::NEG_INFINITY].choose(rng).unwrap();
        a.view_mut().set(&[at, at], bad.into());
        for isa in Isa::available() {
            assert_eq!(factor::cholesky(isa, a.clone().view_mut()), Err(at), "{bad} on {isa}");
        }
    }
    let a = definite::<T>(rng, side, Values::Special);
    let outcome = twin::cholesky(a.clone().view_mut());
    for isa in Isa::available() {
        assert_eq!(factor::cholesky(isa, a.clone().view_mut()), outcome, "special values on {isa}");
    }
}

#[test]
fn cholesky() {
    let rng = &mut SmallRng::seed_from_u64(4);
    for side in (0..70).chain([127, 128, 129, 200]) {
        both!(check_cholesky(rng, side));
    }
}

fn check_lu<T: Element>(rng: &mut SmallRng, rows: usize, columns: usize) {
    let values = Values::any(rng);
    let with_pivots = |lu: &mut dyn FnMut(&mut [u64])| {
        let mut pivots = vec![u64::MAX; rows.min(columns)];
        lu(&mut pivots);
        pivots
    };
    Matrix::<T>::new(rng, [rows, columns], values).check(
        &format!("{values:?}"),
        |mut a| with_pivots(&mut |pivots| twin::lu(a.reborrow(), pivots)),
        |isa, mut a| with_pivots(&mut |pivots| factor::lu(isa, a.reborrow(), pivots)),
    );
}

#[test]
fn lu() {
    let rng = &mut SmallRng::seed_from_u64(5);
    for _ in 0..300 {
        let (rows, columns) = (len(rng), len(rng));
        both!(check_lu(rng, rows, columns));
    }
    // Too large to be copied whole.
    for (rows, columns) in [(4000, 37), (5000, 16), (3, 30_000)].repeat(2) {
        check_lu::<f64>(rng, rows, columns);
    }
}

#[test]
fn a_zero_pivot_leaves_its_column_and_ties_go_to_the_lowest_row() {
    for isa in Isa::available() {
        let (mut a, mut pivots) = ([0.0, 1.0, -0.0, -2.0, 0.0, 2.0_f64], [9; 2]);
        factor::lu(isa, ViewMut::new(&mut a, &[3, 2]), &mut pivots);
        assert_eq!(pivots, [0, 1]);
        assert_eq!(a.map(f64::to_bits), [0.0, 1.0, -0.0, -2.0, 0.0, -1.0].map(f64::to_bits));
    }
}

fn check_swap_rows<T: Element>(rng: &mut SmallRng, rows: usize, columns: usize) {
    let pivots: Vec<_> =
        (0..rng.random_range(0..=rows)).map(|_| rng.random_range(0..rows as u64)).collect();
    Matrix::<T>::new(rng, [rows, columns], Values::Special).check(
        &format!("{pivots:?}"),
        |a| twin::swap_rows(&pivots, a),
        |isa, a| factor::swap_rows(isa, &pivots, a),
    );
}

#[test]
fn swap_rows() {
    let rng = &mut SmallRng::seed_from_u64(6);
    for _ in 0..200 {
        let (rows, columns) = (len(rng), len(rng));
        both!(check_swap_rows(rng, rows, columns));
    }
}

#[test]
#[should_panic(expected = "a pivot is out of bounds")]
fn a_pivot_beyond_the_rows_is_refused() {
    factor::swap_rows(Isa::best(), &[2], ViewMut::new(&mut [0.0_f32; 4], &[2, 2]));
}
