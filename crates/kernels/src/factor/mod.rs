//! Cholesky, LU and triangular solves on tiles, and the update that they spend their time in.
//!
//! Each element has one chain. It starts from the element's input value, takes
//! `acc = fma(-l, u, acc)` in elimination order, and ends in a true division or a root. So a
//! factorisation that is put together from these kernels has the same bits for every tile size.
//!
//! All views are matrices, with any strides. A kernel that is given a triangle neither reads nor
//! writes outside it. Where a result is NaN, its sign and payload are unspecified.

use crate::{Float, Isa, View, ViewMut};

/// The elements on one side of a matrix's diagonal, and those on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The row is at least the column.
    Lower,
    /// The row is at most the column.
    Upper,
}

/// The order in which a chain takes its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// From the first to the last.
    Ascending,
    /// From the last to the first.
    Descending,
}

/// What stands on a triangle's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diagonal {
    /// The elements that are stored there.
    Stored,
    /// Ones. The stored elements are not read.
    Unit,
}

fn sides(shape: &[usize]) -> (usize, usize) {
    let &[rows, columns] = shape else { panic!("the shape {shape:?} is not a matrix's") };
    (rows, columns)
}

/// Takes `c[i, j] = fma(-a[i, k], b[k, j], c[i, j])` for each `k` in `order`. With `only`, the rest
/// of `c` is left alone.
///
/// # Panics
/// If the shapes do not fit.
pub fn eliminate<T: Float>(
    _isa: Isa,
    a: &View<T>,
    b: &View<T>,
    order: Order,
    only: Option<Triangle>,
    mut c: ViewMut<T>,
) {
    let ((rows, columns), (_, depth)) = (sides(c.shape()), sides(a.shape()));
    assert!(a.shape() == [rows, depth] && b.shape() == [depth, columns], "the shapes do not fit");
    for i in 0..rows {
        let columns = match only {
            None => 0..columns,
            Some(Triangle::Lower) => 0..columns.min(i + 1),
            Some(Triangle::Upper) => i..columns,
        };
        for j in columns {
            let mut sum = c.as_view().get(&[i, j]);
            for k in 0..depth {
                let k = if order == Order::Ascending { k } else { depth - 1 - k };
                sum = (-a.get(&[i, k])).fma(b.get(&[k, j]), sum);
            }
            c.set(&[i, j], sum);
        }
    }
}

/// Overwrites the lower triangle of a symmetric matrix with `l`, where `l lᵀ = a`.
///
/// # Errors
/// The index of the first pivot that is not positive, or is NaN. The triangle then holds
/// unspecified values.
///
/// # Panics
/// If `a` is not square.
pub fn cholesky<T: Float>(_isa: Isa, mut a: ViewMut<T>) -> Result<(), usize> {
    let (side, columns) = sides(a.shape());
    assert_eq!(side, columns, "the matrix is not square");
    for i in 0..side {
        for j in 0..=i {
            let l = a.as_view();
            let sum =
                (0..j).fold(l.get(&[i, j]), |sum, k| (-l.get(&[i, k])).fma(l.get(&[j, k]), sum));
            let value = if j < i {
                sum / l.get(&[j, j])
            } else if sum > T::ZERO {
                sum.sqrt()
            } else {
                return Err(i);
            };
            a.set(&[i, j], value);
        }
    }
    Ok(())
}

/// Overwrites `b` with `x`, where `t x = b`. A lower triangle is worked through in ascending order,
/// and an upper one in descending order. For `x t = b`, transpose both views.
///
/// # Panics
/// If the shapes do not fit.
pub fn solve<T: Float>(
    _isa: Isa,
    t: &View<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    mut b: ViewMut<T>,
) {
    let (side, columns) = sides(b.shape());
    assert_eq!(t.shape(), [side, side], "the shapes do not fit");
    let place = |step| if triangle == Triangle::Lower { step } else { side - 1 - step };
    for j in 0..columns {
        for step in 0..side {
            let (i, x) = (place(step), b.as_view());
            let sum = (0..step)
                .map(place)
                .fold(x.get(&[i, j]), |sum, k| (-t.get(&[i, k])).fma(x.get(&[k, j]), sum));
            b.set(&[i, j], if diagonal == Diagonal::Unit { sum } else { sum / t.get(&[i, i]) });
        }
    }
}

/// Overwrites a matrix with `l`, whose unit diagonal is not stored, and `u`, where `l u` is `a`
/// after [`swap_rows`] with the `pivots` that this writes.
///
/// A pivot has the largest magnitude in its column, as `argmax` has it: a NaN wins, and ties go to
/// the lowest row. A pivot of zero leaves its column unscaled.
///
/// # Panics
/// If `pivots` is not as long as the shorter side of `a`.
pub fn lu<T: Float>(_isa: Isa, mut a: ViewMut<T>, pivots: &mut [u64]) {
    let (rows, columns) = sides(a.shape());
    assert_eq!(pivots.len(), rows.min(columns), "there is one pivot for each step");
    for (k, pivot) in pivots.iter_mut().enumerate() {
        let size = |row| a.as_view().get(&[row, k]).abs();
        let beats = |new: T, old: T| new > old || (new.is_nan() && !old.is_nan());
        let best =
            (k..rows).fold(k, |best, row| if beats(size(row), size(best)) { row } else { best });
        *pivot = best as u64;
        swap(&mut a, k, best);
        let divisor = a.as_view().get(&[k, k]);
        for i in k + 1..rows {
            let l = a.as_view().get(&[i, k]);
            let l = if divisor == T::ZERO { l } else { l / divisor };
            a.set(&[i, k], l);
            for j in k + 1..columns {
                let view = a.as_view();
                a.set(&[i, j], (-l).fma(view.get(&[k, j]), view.get(&[i, j])));
            }
        }
    }
}

/// Swaps row `k` with row `pivots[k]`, in ascending `k`.
///
/// # Panics
/// If `a` lacks one of these rows.
pub fn swap_rows<T: Float>(_isa: Isa, pivots: &[u64], mut a: ViewMut<T>) {
    for (k, &pivot) in pivots.iter().enumerate() {
        swap(&mut a, k, pivot as usize);
    }
}

fn swap<T: Float>(a: &mut ViewMut<T>, one: usize, other: usize) {
    for j in 0..sides(a.shape()).1 {
        let (x, y) = (a.as_view().get(&[one, j]), a.as_view().get(&[other, j]));
        a.set(&[one, j], y);
        a.set(&[other, j], x);
    }
}
