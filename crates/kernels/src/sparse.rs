//! The product of a sparse matrix and a dense one. Each result is a `dot` over the stored entries of a row.

use std::ops::Range;

use crate::tree::LEAF;
use crate::{Float, Isa};

/// The elements of a vector that are fetched in one go. Their loads then overlap, where the end of each short
/// row would otherwise cut them off.
const WINDOW: usize = 16 * LEAF;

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
    match width {
        0 => {}
        1 => isa.enter(
            #[inline(always)]
            || times_vector(matrix, x, out),
        ),
        _ => isa.enter(
            #[inline(always)]
            || times_matrix(matrix, (x, width), out),
        ),
    }
}

#[inline(always)]
fn times_vector<T: Float>(Rows { starts, columns, weights }: Rows<T>, x: &[T], out: &mut [T]) {
    let (mut fetched, mut window, mut nodes) = ([T::ZERO; WINDOW], 0..0, Vec::new());
    for (out, row) in out.iter_mut().zip(starts.windows(2)) {
        let is_short = row[1] - row[0] <= LEAF as u32;
        *out = T::ZERO;
        for (number, leaf) in leaves(row).enumerate() {
            if leaf.end > window.end {
                window = leaf.start..columns.len().min(leaf.start + WINDOW);
                for (slot, &column) in fetched.iter_mut().zip(&columns[window.clone()]) {
                    *slot = x[column as usize];
                }
            }
            let mut sum = T::ZERO;
            let terms = &fetched[leaf.start - window.start..leaf.end - window.start];
            match weights {
                Some(weights) => {
                    for (weight, &term) in weights[leaf].iter().zip(terms) {
                        sum = weight.fma(term, sum);
                    }
                }
                None => terms.iter().for_each(|&term| sum = sum + term),
            }
            if is_short {
                *out = sum.root();
            } else {
                nodes.push(sum);
                merge(&mut nodes, 1, number.trailing_ones() as usize);
            }
        }
        if !is_short {
            finish(&mut nodes, std::slice::from_mut(out));
        }
    }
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
