//! The product of a sparse matrix and a dense one. Each result is a `dot` over the stored entries of a row.

use std::ops::Range;

use crate::simd::{Kernel, Simd};
use crate::tree::LEAF;
use crate::{Float, Isa};

/// A vector's element is asked for so many entries before its turn, which bridges the end of a row.
const AHEAD: usize = 24;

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
        starts.is_sorted()
            && starts.last().is_none_or(|&end| end as usize <= columns.len())
            && weights.is_none_or(|weights| weights.len() == columns.len()),
        "sparse_dot: the starts, columns and weights do not fit together"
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
        simd.enter(
            #[inline(always)]
            || match (width, matrix.weights) {
                (0, _) => {}
                (1, None) => times_vector(simd, matrix, x, out, |_| std::iter::repeat(T::ONE)),
                (1, Some(weights)) => {
                    times_vector(simd, matrix, x, out, |leaf| weights[leaf].iter().copied())
                }
                _ => times_matrix(matrix, (x, width), out),
            },
        );
    }
}

/// Its time goes to fetching elements of `x`, so a short row takes as few other instructions as it can.
#[inline(always)]
fn times_vector<T: Float, W: Iterator<Item = T>>(
    simd: impl Simd<T>,
    Rows { starts, columns, .. }: Rows<T>,
    x: &[T],
    out: &mut [T],
    weights: impl Fn(Range<usize>) -> W,
) {
    let mut nodes = Vec::new();
    for (out, row) in out.iter_mut().zip(starts.windows(2)) {
        let (start, end) = (row[0] as usize, row[1] as usize);
        if end - start <= LEAF {
            *out = leaf_sum(simd, (columns, start..end), weights(start..end), x);
            continue;
        }
        for (number, leaf) in leaves(row).enumerate() {
            nodes.push(leaf_sum(simd, (columns, leaf.clone()), weights(leaf), x));
            merge(&mut nodes, 1, number.trailing_ones() as usize);
        }
        finish(&mut nodes, std::slice::from_mut(out));
    }
    out.iter_mut().for_each(|sum| *sum = sum.root());
}

#[inline(always)]
fn leaf_sum<T: Float>(
    simd: impl Simd<T>,
    (columns, leaf): (&[u32], Range<usize>),
    mut weights: impl Iterator<Item = T>,
    x: &[T],
) -> T {
    let (mut sum, own) = (T::ZERO, &columns[leaf.clone()]);
    let coming = columns.get(leaf.start + AHEAD..leaf.end + AHEAD).unwrap_or(own);
    for (&column, &coming) in own.iter().zip(coming) {
        simd.prefetch(x.as_ptr().wrapping_add(coming as usize));
        sum = weights.next().unwrap_or(T::ZERO).fma(x[column as usize], sum);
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
            merge(&mut nodes, width, number.trailing_ones() as usize);
        }
        finish(&mut nodes, out);
    }
}

/// The entries of each leaf of the row between two starts.
#[inline(always)]
fn leaves(row: &[u32]) -> impl Iterator<Item = Range<usize>> {
    let (start, end) = (row[0] as usize, row[1] as usize);
    (start..end).step_by(LEAF).map(move |first| first..end.min(first + LEAF))
}

/// Replaces the top two of a stack of `nodes` by their sum, so many `times`.
#[inline(always)]
fn merge<T: Float>(nodes: &mut Vec<T>, width: usize, times: usize) {
    for _ in 0..times {
        let top = nodes.len() - width;
        let (left, right) = nodes[top - width..].split_at_mut(width);
        left.iter_mut().zip(right).for_each(|(left, right)| *left = *left + *right);
        nodes.truncate(top);
    }
}

/// Empties the stack of `nodes` into their root.
#[inline(always)]
fn finish<T: Float>(nodes: &mut Vec<T>, out: &mut [T]) {
    merge(nodes, out.len(), (nodes.len() / out.len()).saturating_sub(1));
    nodes.resize(out.len(), T::ZERO);
    out.iter_mut().zip(nodes.drain(..)).for_each(|(out, node)| *out = node.root());
}
