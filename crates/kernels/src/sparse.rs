//! The product of a sparse matrix and a dense one. Each result is a `dot` over the stored entries of a row.

use std::ops::Range;

use crate::simd::{Kernel, Simd};
use crate::tree::{LEAF, merge_top};
use crate::{Float, Isa};

/// A vector's element is asked for so many entries before its turn, which bridges the end of a row.
const AHEAD: usize = 24;
/// The weights are asked for so many entries ahead, and the columns twice as many. Amid the random reads, the
/// processor's own prefetching falls behind.
const STREAM_AHEAD: usize = 128;
/// The results of so many rows are still in the cache for a second pass.
const BATCH: usize = 1024;

/// A matrix in compressed rows.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, T> {
    /// Row `i` has the entries `starts[i]..starts[i + 1]`.
    pub starts: &'a [u32],
    /// The column of each entry.
    pub columns: &'a [u32],
    /// The value of each entry, unless all are one.
    pub weights: Option<&'a [T]>,
}

/// Stores `matrix x` in `out`. Both `x` and `out` are row-major, with `width` columns.
///
/// # Panics
/// If the sizes do not fit, or an entry lies outside `x`.
#[track_caller]
pub fn dot<T: Float>(isa: Isa, matrix: Rows<T>, (x, width): (&[T], usize), out: &mut [T]) {
    let Rows { starts, columns, weights } = matrix;
    let rows = starts.len().saturating_sub(1);
    assert!(
        out.len() == rows * width,
        "sparse_dot: {} results for {rows} rows of {width}",
        out.len()
    );
    assert!(
        weights.is_none_or(|weights| weights.len() == columns.len()),
        "sparse_dot: each entry needs a weight"
    );
    T::dispatch(isa, Product { matrix, x, width, out });
}

struct Product<'a, T> {
    matrix: Rows<'a, T>,
    x: &'a [T],
    width: usize,
    out: &'a mut [T],
}

impl<T: Float> Kernel<T> for Product<'_, T> {
    fn run<S: Simd<T>>(self, simd: S) {
        let Product { matrix, x, width, out } = self;
        if width == 1 {
            for (number, out) in out.chunks_mut(BATCH).enumerate() {
                let rows = Rows { starts: &matrix.starts[number * BATCH..], ..matrix };
                match matrix.weights {
                    Some(_) => simd.enter(
                        #[inline(always)]
                        || short_rows::<T, true>(simd, rows, x, out),
                    ),
                    None => simd.enter(
                        #[inline(always)]
                        || short_rows::<T, false>(simd, rows, x, out),
                    ),
                }
                simd.enter(
                    #[inline(always)]
                    || long_rows(simd, rows, x, out),
                );
            }
        } else if width > 1 {
            simd.enter(
                #[inline(always)]
                || times_matrix(matrix, (x, width), out),
            );
        }
    }
}

/// Sums the rows that are one leaf. Its time goes to fetching elements of `x`, and the fewer other instructions it has,
/// the more of those overlap.
#[inline(always)]
fn short_rows<T: Float, const HAS_WEIGHTS: bool>(
    simd: impl Simd<T>,
    matrix: Rows<T>,
    x: &[T],
    out: &mut [T],
) {
    let matrix =
        Rows { weights: HAS_WEIGHTS.then(|| matrix.weights.unwrap_or_default()), ..matrix };
    for (out, row) in out.iter_mut().zip(matrix.starts.windows(2)) {
        let coming = row[0] as usize + STREAM_AHEAD;
        simd.prefetch(matrix.columns.as_ptr().wrapping_add(coming + STREAM_AHEAD).cast());
        if let Some(weights) = matrix.weights {
            simd.prefetch(weights.as_ptr().wrapping_add(coming));
            simd.prefetch(weights.as_ptr().wrapping_add(coming).wrapping_byte_add(64));
        }
        if row[1].wrapping_sub(row[0]) <= LEAF as u32 {
            *out = leaf_sum(simd, matrix, x, row[0] as usize..row[1] as usize);
        }
    }
}

/// Sums the other rows, and makes roots of all.
#[inline(always)]
fn long_rows<T: Float>(simd: impl Simd<T>, matrix: Rows<T>, x: &[T], out: &mut [T]) {
    let (mut nodes, is_long) =
        (Vec::new(), |row: &[u32]| row[1].wrapping_sub(row[0]) > LEAF as u32);
    for (out, row) in out.iter_mut().zip(matrix.starts.windows(2)).filter(|(_, row)| is_long(row)) {
        for (number, leaf) in leaves(row).enumerate() {
            nodes.push(leaf_sum(simd, matrix, x, leaf));
            merge_top((&mut nodes, 1), number.trailing_ones() as usize, T::add);
        }
        finish(&mut nodes, std::slice::from_mut(out));
    }
    out.iter_mut().for_each(|sum| *sum = sum.root());
}

#[inline(always)]
fn leaf_sum<T: Float>(simd: impl Simd<T>, matrix: Rows<T>, x: &[T], leaf: Range<usize>) -> T {
    let (mut sum, own) = (T::ZERO, &matrix.columns[leaf.clone()]);
    let coming = matrix.columns.get(leaf.start + AHEAD..leaf.end + AHEAD).unwrap_or(own);
    let terms = own.iter().zip(coming);
    if let Some(weights) = matrix.weights {
        for ((&column, &coming), weight) in terms.zip(&weights[leaf]) {
            simd.prefetch(x.as_ptr().wrapping_add(coming as usize));
            sum = weight.fma(x[column as usize], sum);
        }
    } else {
        for (&column, &coming) in terms {
            simd.prefetch(x.as_ptr().wrapping_add(coming as usize));
            sum = sum + x[column as usize];
        }
    }
    sum
}

#[inline(always)]
fn times_matrix<T: Float>(matrix: Rows<T>, (x, width): (&[T], usize), out: &mut [T]) {
    let mut nodes = Vec::new();
    for (out, row) in out.chunks_exact_mut(width).zip(matrix.starts.windows(2)) {
        for (number, leaf) in leaves(row).enumerate() {
            let top = nodes.len();
            nodes.resize(top + width, T::ZERO);
            for entry in leaf {
                let weight = matrix.weights.map_or(T::ONE, |weights| weights[entry]);
                let terms = &x[matrix.columns[entry] as usize * width..][..width];
                for (sum, &term) in nodes[top..].iter_mut().zip(terms) {
                    *sum = weight.fma(term, *sum);
                }
            }
            merge_top((&mut nodes, width), number.trailing_ones() as usize, T::add);
        }
        finish(&mut nodes, out);
    }
}

/// The entries of each leaf of the row between two starts.
#[inline(always)]
fn leaves(row: &[u32]) -> impl Iterator<Item = Range<usize>> {
    let (start, end) = (row[0] as usize, row[1] as usize);
    assert!(start <= end, "sparse_dot: the starts must ascend");
    (start..end).step_by(LEAF).map(move |first| first..end.min(first + LEAF))
}

/// Empties the stack of `nodes` into their root.
#[inline(always)]
fn finish<T: Float>(nodes: &mut Vec<T>, out: &mut [T]) {
    let times = (nodes.len() / out.len()).saturating_sub(1);
    merge_top((nodes, out.len()), times, T::add);
    nodes.resize(out.len(), T::ZERO);
    out.iter_mut().zip(nodes.drain(..)).for_each(|(out, node)| *out = node.root());
}
