//! Products of a few rows with a large matrix, which is read once, where it lies.
//!
//! They are bound by memory, and memory is quickest in a handful of long streams. So there is a
//! driver for each way in which the matrix can lie, and both widen 16-bit elements in registers.

mod columns;
mod terms;

use super::Product;
use super::operand::as_stored;
use crate::Float;
use crate::pack::ROWS;
use crate::scratch::with_scratch;
use crate::simd::Simd;
use crate::strided::Strided;

/// Shorter runs of terms would leave the drivers more to set up than to do.
const LEAST_TERMS: usize = 32;

/// A smaller matrix is packed within the first-level cache, which pays from the second row on.
const LEAST_ELEMENTS: usize = 8 << 10;

/// What is adjacent in all slabs of the large operand.
#[derive(Clone, Copy, Debug)]
pub enum Adjacent {
    /// As in weights `[K, N]`.
    Columns,
    /// As in weights `[N, K]`.
    Terms,
}

impl Adjacent {
    /// Whether its driver, with so many `lanes`, takes a product of this shape and is the quickest.
    pub fn suits(self, lanes: usize, rows: usize, columns: usize, terms: &[usize]) -> bool {
        // With more rows, packing the matrix costs less than it saves.
        let (most_rows, least_columns) = match self {
            Adjacent::Columns => (2 * ROWS, columns::VECTORS * lanes),
            Adjacent::Terms => (ROWS, lanes),
        };
        let elements = terms.iter().fold(columns, |count, &len| count.saturating_mul(len));
        rows <= most_rows
            && columns >= least_columns.max(4 * rows)
            && terms[terms.len() - 1] >= LEAST_TERMS
            && (rows == 1 || elements >= LEAST_ELEMENTS)
    }
}

pub(super) fn multiply<T: Float, S: Simd<T>>(simd: S, product: &Product<T>, adjacent: Adjacent) {
    // Both drivers take `a` as one matrix with adjacent terms.
    let stream = |a: Strided<T>| {
        as_stored!(T, product.b, product.b.bytes(0).0, |b| match adjacent {
            Adjacent::Columns => columns::multiply(simd, product, a, b),
            Adjacent::Terms => terms::multiply(simd, product, a, b),
        })
    };
    let (terms, (a, len)) = (product.schedule.len(), product.a.bytes(0));
    if product.rows == 1 && !product.a.is_half() && a.across == size_of::<T>() && len == terms {
        return stream(a.of());
    }
    // A spare cache line after each row keeps the rows off each other's cache sets, and half a page
    // before the first off those that the streams are in.
    let (down, skip) = (terms + 64 / size_of::<T>(), 2048 / size_of::<T>());
    with_scratch(skip + product.rows * down, |scratch: *mut T| {
        let a = Strided { first: scratch.wrapping_add(skip), down, across: 1 };
        // SAFETY: the product has these elements, and the scratch memory room for them.
        unsafe { product.a.widen(simd, 0..product.rows, &(0..terms), a) }
        stream(a);
    });
}
