//! Trees over contiguous terms.
//!
//! Neighbours in memory must be combined first, which lanes cannot do among themselves. So vectors
//! are loaded transposed: each lane holds a run of its own, be it a short row or part of a long
//! one.

use std::mem::MaybeUninit;

use super::combine::Combine;
use crate::Float;
use crate::loops::{Axis, covering};
use crate::simd::{MAX_LANES, SCALAR, Simd};
use crate::tree::left_len;

/// The terms in a run, whose tree a lane builds in registers.
const RUN: usize = 16;
/// The most terms whose runs are combined in one sweep.
const BLOCK: usize = 4096;
/// Rows of this length are read one at a time, as a single stream is kinder to the memory system.
const LONG: usize = 2048;
/// From this length on, rows that are read side by side would meet in the same cache sets.
const MIDDLING: usize = 512;
/// How far ahead of a sweep to ask for memory, in bytes.
const AHEAD: usize = 2048;
/// The bytes in a cache line.
const LINE: usize = 64;

/// A reduction of rows of `len` terms, at least one.
#[derive(Clone, Copy)]
pub(super) struct Rows<S, C> {
    pub(super) simd: S,
    pub(super) op: C,
    pub(super) len: usize,
}

impl<S: Copy, C: Combine> Rows<S, C> {
    /// Reduces a row for each step along `rows`, which has the strides of `x` and `out`.
    ///
    /// # Safety
    /// The rows must be readable, and the results writable.
    pub(super) unsafe fn reduce<T: Float>(self, x: *const T, out: *mut T, rows: Axis<[usize; 2]>)
    where
        S: Simd<T>,
    {
        let Rows { simd, op, len } = self;
        let [x_stride, out_stride] = rows.strides;
        if len >= LONG || rows.len < S::LANES {
            for row in 0..rows.len {
                // SAFETY: the caller's promise.
                unsafe {
                    let total = one_row(simd, op, x.add(row * x_stride), len);
                    [*out.add(row * out_stride)] = op.root(SCALAR, total);
                }
            }
            return;
        }
        let is_swept = len >= MIDDLING && len.is_multiple_of(RUN * S::LANES);
        let mut nodes = [MaybeUninit::<T>::uninit(); MAX_LANES * LONG / RUN];
        let (nodes, runs) = (nodes.as_mut_ptr().cast::<T>(), len / RUN);
        simd.enter(
            #[inline(always)]
            move || {
                for row in covering(rows.len, S::LANES) {
                    // SAFETY: `LANES` rows from this one are among the caller's, and `nodes` has room
                    // for their runs.
                    unsafe {
                        let mut terms = (x.add(row * x_stride), x_stride, len);
                        if is_swept {
                            for lane in 0..S::LANES {
                                sweep(
                                    simd,
                                    op,
                                    terms.0.add(lane * x_stride),
                                    len,
                                    nodes.add(lane * runs),
                                );
                            }
                            terms = (nodes, runs, runs);
                        }
                        let totals = row_per_lane(simd, op, terms.0, terms.1, terms.2);
                        simd.scatter(out.add(row * out_stride), out_stride, op.root(simd, totals));
                    }
                }
            },
        );
    }
}

/// The tree over `len` terms.
///
/// # Safety
/// They must be readable, and there must be one or more.
unsafe fn one_row<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    len: usize,
) -> [T; 1] {
    let step = RUN * S::LANES;
    if len < step {
        // SAFETY: the caller's promise.
        return unsafe { row_per_lane(SCALAR, op, x, 0, len) };
    }
    if len > BLOCK || !len.is_multiple_of(step) {
        let left = left_len(len, 1);
        // SAFETY: both children lie within the terms, and neither is empty.
        return unsafe {
            op.pair(SCALAR, one_row(simd, op, x, left), one_row(simd, op, x.add(left), len - left))
        };
    }
    let mut nodes = [MaybeUninit::<T>::uninit(); BLOCK / RUN];
    let nodes = nodes.as_mut_ptr().cast::<T>();
    simd.enter(
        #[inline(always)]
        // SAFETY: the caller's promise, and `nodes` has room for each run.
        move || unsafe { sweep(simd, op, x, len, nodes) },
    );
    // SAFETY: the sweep wrote this many nodes.
    unsafe { one_row(simd, op, nodes, len / RUN) }
}

/// Reduces `len` terms, a multiple of `RUN * LANES`, to `len / RUN` nodes with the same root.
///
/// # Safety
/// The terms must be readable, and the nodes writable.
#[inline(always)]
unsafe fn sweep<T: Float, S: Simd<T>, C: Combine>(
    simd: S,
    op: C,
    x: *const T,
    len: usize,
    nodes: *mut T,
) {
    let step = RUN * S::LANES;
    for start in (0..len / step).map(|index| index * step) {
        prefetch(simd, x.wrapping_add(start).wrapping_byte_add(AHEAD), step);
        // SAFETY: the caller's promise.
        unsafe {
            let node = if C::IS_ORDERED {
                run(simd, op, x.add(start), RUN)
            } else {
                let mut vectors = [simd.load(x.add(start)); RUN];
                for (index, vector) in vectors.iter_mut().enumerate().skip(1) {
                    *vector = simd.load(x.add(start + index * S::LANES));
                }
                op.tree(simd, vectors)
            };
            simd.store(nodes.add(start / RUN), node);
        }
    }
}

/// The trees over `LANES` rows that start `stride` apart and have `len` terms, from 1 to `LONG`.
///
/// # Safety
/// Those terms must be readable.
#[inline(always)]
unsafe fn row_per_lane<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    stride: usize,
    len: usize,
) -> S::Vector {
    // Entry `level` holds a node of `2^level` runs whenever that bit is set in the count of runs.
    let mut pending = [MaybeUninit::<S::Vector>::uninit(); (LONG / RUN).ilog2() as usize + 1];
    // The rows end with a node that is a whole run or less, and no earlier node is shorter.
    let runs = (len - 1) / RUN;
    // Rows that are read side by side defeat the processor's own prefetching.
    let later = x.wrapping_add((S::LANES * stride).max(AHEAD / size_of::<T>()));
    let prefetch_run = {
        #[inline(always)]
        move |index: usize| {
            for row in 0..S::LANES {
                prefetch(simd, later.wrapping_add(row * stride + index * RUN), RUN);
            }
        }
    };
    if len >= RUN / 2 {
        prefetch_run(runs);
    }
    // SAFETY: each run lies within the rows, and only levels that the count has set are read.
    unsafe {
        for index in 0..runs {
            prefetch_run(index);
            let mut node = run(simd, op, x.add(index * RUN), stride);
            let level = index.trailing_ones() as usize;
            for left in &pending[..level] {
                node = op.pair(simd, left.assume_init(), node);
            }
            pending[level].write(node);
        }
        let mut node = last_run(simd, op, x, stride, len);
        let mut levels = runs;
        while levels != 0 {
            node = op.pair(simd, pending[levels.trailing_zeros() as usize].assume_init(), node);
            levels &= levels - 1;
        }
        node
    }
}

/// The trees over the last 1 to `RUN` terms of the rows, from a multiple of `RUN` on.
///
/// # Safety
/// As for [`row_per_lane`].
#[inline(always)]
unsafe fn last_run<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    stride: usize,
    len: usize,
) -> S::Vector {
    // SAFETY: no load starts before the rows or ends after them.
    unsafe {
        let mut node = if len < 4 {
            let mut node = simd.gather(x, stride);
            for index in 1..len {
                node = op.pair(simd, node, simd.gather(x.add(index), stride));
            }
            node
        } else {
            let [a, b, c, d] = simd.load_columns(x.add(len - 4), stride);
            match len % 4 {
                1 => d,
                2 => op.tree(simd, [c, d]),
                3 => op.tree(simd, [b, c, d]),
                _ => op.tree(simd, [a, b, c, d]),
            }
        };
        // The bits of the last term's index tell which nodes on its way up have a left sibling.
        let last = len - 1;
        if last & 4 != 0 {
            node = op.pair(simd, four(simd, op, x.add(last / 8 * 8), stride), node);
        }
        if last & 8 != 0 {
            node = op.pair(simd, eight(simd, op, x.add(last / RUN * RUN), stride), node);
        }
        node
    }
}

/// The trees over the first [`RUN`] terms of `LANES` rows.
///
/// # Safety
/// Those terms must be readable.
#[inline(always)]
unsafe fn run<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    stride: usize,
) -> S::Vector {
    // SAFETY: the caller's promise.
    unsafe { op.pair(simd, eight(simd, op, x, stride), eight(simd, op, x.add(8), stride)) }
}

/// [`run`], for eight terms.
///
/// # Safety
/// The same.
#[inline(always)]
unsafe fn eight<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    stride: usize,
) -> S::Vector {
    // SAFETY: the caller's promise.
    unsafe { op.pair(simd, four(simd, op, x, stride), four(simd, op, x.add(4), stride)) }
}

/// [`run`], for four terms.
///
/// # Safety
/// The same.
#[inline(always)]
unsafe fn four<T: Float, S: Simd<T>>(
    simd: S,
    op: impl Combine,
    x: *const T,
    stride: usize,
) -> S::Vector {
    // SAFETY: the caller's promise.
    op.tree(simd, unsafe { simd.load_columns(x, stride) })
}

/// Asks for `len` elements, which need not exist.
#[inline(always)]
fn prefetch<T: Float>(simd: impl Simd<T>, start: *const T, len: usize) {
    for line in 0..len * size_of::<T>() / LINE {
        simd.prefetch(start.wrapping_byte_add(line * LINE));
    }
}
