//! Updating a vector by a matrix whose terms are adjacent.
//!
//! A tile would use one lane of each vector, and fall behind memory. So here the matrix is loaded
//! transposed, and each lane runs the chain of one row.

use super::Order;
use super::coming::Coming;
use crate::Float;
use crate::simd::Simd;
use crate::strided::Strided;

/// The rows that are read side by side: as many streams as a cache has ways.
pub(super) const GROUP: usize = 8;

/// Updates the first [`GROUP`] rows of the first column of `c` by `a[row, term]` and `b[0, term]`,
/// and meanwhile asks for as much of what is `coming`.
///
/// # Safety
/// Those elements must be readable, and `c`'s writable. `a` and `b` must have adjacent terms, and `S` four or
/// eight lanes.
pub(super) unsafe fn update<T: Float, S: Simd<T>>(
    simd: S,
    [a, b, c]: [Strided<T>; 3],
    terms: usize,
    order: Order,
    coming: Coming<T>,
) {
    simd.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe {
            match order {
                Order::Ascending => chains::<T, S, false>(simd, [a, b, c], terms, coming),
                Order::Descending => chains::<T, S, true>(simd, [a, b, c], terms, coming),
            }
        },
    );
}

/// # Safety
/// As for [`update`].
#[inline(always)]
unsafe fn chains<T: Float, S: Simd<T>, const DESCENDS: bool>(
    simd: S,
    [a, b, c]: [Strided<T>; 3],
    terms: usize,
    mut coming: Coming<T>,
) {
    // The first of the `len` places, out of `all`, that follow `done` others.
    let place = |done, len, all: usize| if DESCENDS { all - done - len } else { done };
    let (a, b) = (Strided { across: 1, ..a }, Strided { across: 1, ..b });
    let mut chains = [simd.splat(T::ZERO); GROUP / 4];
    let chains = &mut chains[..GROUP / S::LANES];
    // SAFETY: the caller's promise.
    unsafe {
        for (index, chain) in chains.iter_mut().enumerate() {
            *chain = simd.gather(c.at(index * S::LANES, 0), c.down);
        }
        for quad in 0..terms / 4 {
            let first = place(4 * quad, 4, terms);
            for _ in 0..GROUP * 4 * size_of::<T>() / 64 {
                coming.step(simd);
            }
            for (index, chain) in chains.iter_mut().enumerate() {
                let columns = simd.load_columns(a.at(index * S::LANES, first), a.down);
                for step in 0..4 {
                    let term = place(step, 1, 4);
                    *chain = simd.fnma(columns[term], simd.splat(*b.at(0, first + term)), *chain);
                }
            }
        }
        for (index, chain) in chains.iter_mut().enumerate() {
            for done in terms / 4 * 4..terms {
                let term = place(done, 1, terms);
                let column = simd.gather(a.at(index * S::LANES, term), a.down);
                *chain = simd.fnma(column, simd.splat(*b.at(0, term)), *chain);
            }
            simd.scatter(c.at(index * S::LANES, 0).cast_mut(), c.down, *chain);
        }
    }
}
