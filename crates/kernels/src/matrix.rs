//! The small steps around a factorisation, which take time in proportion to their elements.

use crate::factor::{Diagonal, Triangle};
use crate::{Float, ViewMut, fill};

/// Makes all of `a` outside `triangle` zero, and with [`Diagonal::Unit`] the diagonal one.
pub fn keep_triangle<T: Float>(triangle: Triangle, diagonal: Diagonal, mut a: ViewMut<T>) {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    for i in 0..rows {
        let outside = match triangle {
            Triangle::Lower => columns.min(i + 1)..columns,
            Triangle::Upper => 0..columns.min(i),
        };
        fill(T::ZERO, a.reborrow().at(0, i).narrow(0, outside));
        if diagonal == Diagonal::Unit && i < columns {
            a.set(&[i, i], T::ONE);
        }
    }
}
