//! The Cholesky factorisation of one tile, by halves.

use super::{Diagonal, Order, Triangle, eliminate, half, sides, solve, target};
use crate::strided::Strided;
use crate::{Float, Isa, ViewMut};

/// Up to this side, a matrix is not halved.
const SMALL: usize = 16;

/// Overwrites the lower triangle of a symmetric matrix with `l`, where `l lᵀ = a`.
///
/// # Errors
/// The index of the first pivot that is not positive, or is NaN. The triangle then holds
/// unspecified values.
///
/// # Panics
/// If `a` is not square.
pub fn cholesky<T: Float>(isa: Isa, mut a: ViewMut<T>) -> Result<(), usize> {
    let (side, columns) = sides(a.shape());
    assert_eq!(side, columns, "the matrix is not square");
    if side <= SMALL {
        let a = target(&mut a);
        return isa.enter(
            #[inline(always)]
            // SAFETY: the view has these elements, and is exclusive.
            || unsafe { small(a, side) },
        );
    }
    let middle = half(side);
    let (top, bottom) = a.split_at(0, middle);
    let (mut first, (mut below, mut rest)) = (top.narrow(1, 0..middle), bottom.split_at(1, middle));
    cholesky(isa, first.reborrow())?;
    solve(isa, &first.as_view(), Triangle::Lower, Diagonal::Stored, below.reborrow().transposed());
    let (l, only) = (below.as_view(), Some(Triangle::Lower));
    eliminate(isa, &l, &l.clone().transposed(), Order::Ascending, only, rest.reborrow());
    cholesky(isa, rest).map_err(|pivot| middle + pivot)
}

/// Works on whole columns of a copy, which the compiler turns into vectors. What that puts above the
/// diagonal is never used.
///
/// # Safety
/// The lower triangle of `a` must be writable, and `side` at most [`SMALL`].
#[inline(always)]
unsafe fn small<T: Float>(a: Strided<T>, side: usize) -> Result<(), usize> {
    let mut columns = [[T::ZERO; SMALL]; SMALL];
    for (index, column) in columns[..side].iter_mut().enumerate() {
        for (row, value) in column[..side].iter_mut().enumerate().skip(index) {
            // SAFETY: the caller's promise.
            *value = unsafe { *a.at(row, index) };
        }
    }
    for step in 0..side {
        let mut l = columns[step];
        let pivot = Some(l[step]).filter(|&pivot| pivot > T::ZERO).ok_or(step)?.sqrt();
        for value in &mut l {
            *value = *value / pivot;
        }
        for (column, &factor) in columns[..side].iter_mut().zip(&l).skip(step + 1) {
            for (chain, &value) in column.iter_mut().zip(&l) {
                *chain = (-value).fma(factor, *chain);
            }
        }
        for (row, &value) in l[..side].iter().enumerate().skip(step) {
            // SAFETY: the caller's promise.
            unsafe { *a.at(row, step).cast_mut() = if row == step { pivot } else { value } }
        }
    }
    Ok(())
}
