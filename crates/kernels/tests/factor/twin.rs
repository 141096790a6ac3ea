//! The rule as plain loops: one chain for each element.

use isoshard_kernels::factor::{Diagonal, Order, Triangle};
use isoshard_kernels::{Float, View, ViewMut};

fn sides(shape: &[usize]) -> (usize, usize) {
    (shape[0], shape[1])
}

pub(crate) fn eliminate<T: Float>(
    a: &View<T>,
    b: &View<T>,
    order: Order,
    only: Option<Triangle>,
    mut c: ViewMut<T>,
) {
    let ((rows, columns), (_, depth)) = (sides(c.shape()), sides(a.shape()));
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

pub(crate) fn cholesky<T: Float>(mut a: ViewMut<T>) -> Result<(), usize> {
    let (side, _) = sides(a.shape());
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

pub(crate) fn solve<T: Float>(
    t: &View<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    mut b: ViewMut<T>,
) {
    let (side, columns) = sides(b.shape());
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

pub(crate) fn lu<T: Float>(mut a: ViewMut<T>, pivots: &mut [u64]) {
    let (rows, columns) = sides(a.shape());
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

pub(crate) fn swap_rows<T: Float>(pivots: &[u64], mut a: ViewMut<T>) {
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
