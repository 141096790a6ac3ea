//! Products in which next to nothing is used twice: batches of vectors, and small matrices times one.
//!
//! They are bound by memory, so nothing is packed. Each lane runs the chain of one result, and the
//! schedule's stack is a few rows of scratch memory.

use super::Product;
use super::operand::Operand;
use super::schedule::{Leaf, push, stack_depth};
use crate::Float;
use crate::scratch::with_scratch;
use crate::simd::{MAX_LANES, Simd};
use crate::strided::Strided;
use crate::tree::LEAF;

/// The bytes of results that are worked on at once where columns are adjacent. Long rows make good
/// streams, and their sums must stay in the first-level cache.
const ROW_BYTES: usize = 16 << 10;
/// The elements of a 16-bit operand that are widened at a time.
const WINDOW: usize = 4096;

pub(super) fn multiply<T: Float, S: Simd<T>>(simd: S, product: &Product<T>) {
    let leaves = product.schedule.leaves(&product.schedule.blocks()[0]);
    // Where terms are adjacent instead, each column is a stream, and a cache follows only a few.
    let is_across =
        product.b.bytes(0).0.down != product.b.dtype.size() && product.schedule.len() > LEAF;
    let window = if product.a.is_half() || product.b.is_half() { WINDOW } else { 0 };
    let most = if window > 0 { WINDOW / LEAF } else { ROW_BYTES / size_of::<T>() };
    let width = product.columns.min(if is_across { S::LANES } else { most });
    let len = (stack_depth(leaves.len()) + 1) * width;
    with_scratch(2 * window + len, |scratch: *mut T| {
        let windows = [scratch, scratch.wrapping_add(window)];
        // SAFETY: the scratch memory is this long, initialised, and ours until the call returns.
        let stack = unsafe { std::slice::from_raw_parts_mut(scratch.add(2 * window), len) };
        simd.enter(
            #[inline(always)]
            || {
                for first in (0..product.columns).step_by(width) {
                    match width.min(product.columns - first) {
                        // Known at compile time, this width turns the loops into single instructions.
                        width if width == S::LANES => {
                            columns(simd, product, leaves, first, S::LANES, windows, stack)
                        }
                        width => columns(simd, product, leaves, first, width, windows, stack),
                    }
                }
            },
        );
    });
}

/// [`Operand::run`] for `width` rows from `first` on. Of a 16-bit operand, it is a copy in `window`,
/// of as many whole leaves as fit.
///
/// # Safety
/// The operand must have these rows, and if it is widened, `window` room for [`WINDOW`] elements.
unsafe fn read<T: Float, S: Simd<T>>(
    simd: S,
    operand: &Operand,
    (first, width): (usize, usize),
    term: usize,
    window: *mut T,
) -> (Strided<T>, usize) {
    let (bytes, len) = operand.bytes(term);
    if !operand.is_half() {
        return (bytes.from(first, 0).of(), len);
    }
    let len = len.min(WINDOW / width / LEAF * LEAF);
    let (rows, down, across) = match bytes.of::<u16>().down {
        0 => (1, 0, 1),
        1 => (width, 1, width),
        _ => (width, len, 1),
    };
    let copy = Strided { first: window, down, across };
    // SAFETY: the caller's promise, and the run has these terms.
    unsafe { operand.widen(simd, first..first + rows, &(term..term + len), copy) }
    (copy, len)
}

/// Computes `width` results from column `first` on.
#[inline(always)]
fn columns<T: Float, S: Simd<T>>(
    simd: S,
    product: &Product<T>,
    mut leaves: &[Leaf],
    first: usize,
    width: usize,
    windows: [*mut T; 2],
    stack: &mut [T],
) {
    let runs = |term| {
        // SAFETY: the product has these columns, and `multiply` made room for the windows.
        let of = |operand, window| unsafe { read(simd, operand, (first, width), term, window) };
        let ((a, a_len), (b, b_len)) = (of(&product.a, windows[0]), of(&product.b, windows[1]));
        (a, b, a_len.min(b_len))
    };
    let (mut term, mut top) = (0, 0);
    let (mut a, mut b, mut left) = runs(0);
    // Leaves that were run ahead of their turn, and the numbers of those not yet taken.
    let (mut ahead, mut unused) = ([T::ZERO; 2 * MAX_LANES], 0..0);
    while let [leaf, rest @ ..] = leaves {
        let sums = &mut stack[top..top + width];
        sums.fill(T::ZERO);
        if let Some(carry) = product.carry.filter(|_| term == 0) {
            for (column, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the product has this column.
                *sum = unsafe { *carry.at(0, first + column) };
            }
        } else if unused.is_empty() {
            // SAFETY: `left` terms are within both runs, and the product has these columns.
            unused = 0..unsafe { run_ahead(simd, a, b, left, width, &mut ahead) };
        }

        let end = term + usize::from(leaf.len);
        while term < end {
            if left == 0 {
                (a, b, left) = runs(term);
            }
            let len = left.min(end - term);
            match unused.next() {
                Some(number) => sums.copy_from_slice(&ahead[number * width..][..width]),
                // SAFETY: these terms are within both runs, and the product has these columns.
                None => unsafe { chain(simd, a, b, len, sums) },
            }
            (a, b, left, term) = (a.from(0, len), b.from(0, len), left - len, term + len);
        }
        (top, leaves) = (push(stack, top, width, leaf.merges), rest);
    }
    for (column, sum) in stack[..width].iter().enumerate() {
        // SAFETY: the product has this column.
        unsafe { *product.out.at(0, first + column).cast_mut() = sum.root() }
    }
}

/// Runs several leaves at once if `width` is one, where one alone would leave the processor waiting
/// for its chain, and returns how many it put in `sums`. They are whole leaves, since a run ends
/// with any short one.
///
/// # Safety
/// `a` and `b` must have a row of `len` terms for each column.
#[inline(always)]
unsafe fn run_ahead<T: Float, S: Simd<T>>(
    simd: S,
    a: Strided<T>,
    b: Strided<T>,
    len: usize,
    width: usize,
    sums: &mut [T; 2 * MAX_LANES],
) -> usize {
    if width == 1 && len >= 2 * S::LANES * LEAF {
        // A single result has no columns to fill a vector with, so its leaves take the lanes.
        let by_leaf = |run: Strided<T>| Strided { down: LEAF * run.across, ..run };
        let sums = &mut sums[..2 * S::LANES];
        sums.fill(T::ZERO);
        // SAFETY: the caller's promise.
        unsafe { chain(simd, by_leaf(a), by_leaf(b), LEAF, sums) }
        sums.len()
    } else {
        0
    }
}

/// How an operand's elements get into lanes.
const SAME: u8 = 0;
const ADJACENT: u8 = 1;
const TRANSPOSED: u8 = 2;

/// Takes `len` more terms into each of `sums`.
///
/// # Safety
/// `a` and `b` must have a row of `len` terms for each sum.
#[inline(always)]
unsafe fn chain<T: Float, S: Simd<T>>(
    simd: S,
    a: Strided<T>,
    b: Strided<T>,
    len: usize,
    sums: &mut [T],
) {
    let kind = |run: Strided<T>| match (run.down, run.across) {
        (0, _) => Some(SAME),
        (1, _) => Some(ADJACENT),
        (_, 1) => Some(TRANSPOSED),
        _ => None,
    };
    macro_rules! by_kinds {
        ($(($a:ident, $b:ident, $step:literal))*) => {
            match (kind(a), kind(b)) {
                _ if sums.len() < S::LANES => (0, 0),
                $((Some($a), Some($b)) => simd.enter(
                    #[inline(always)]
                    // SAFETY: the caller's promise.
                    || unsafe { chain_vectors::<T, S, $a, $b, $step>(simd, a, b, len, sums) },
                ),)*
                _ => (0, 0),
            }
        };
    }
    let (columns, terms) = by_kinds! {
        (SAME, ADJACENT, 8) (SAME, TRANSPOSED, 16) (ADJACENT, ADJACENT, 4)
        (ADJACENT, TRANSPOSED, 8) (TRANSPOSED, ADJACENT, 8) (TRANSPOSED, TRANSPOSED, 16)
    };
    let first = if terms == len { columns } else { 0 };
    for (column, sum) in sums.iter_mut().enumerate().skip(first) {
        for term in if column < columns { terms } else { 0 }..len {
            // SAFETY: the caller's promise.
            *sum = unsafe { (*a.at(column, term)).fma(*b.at(column, term), *sum) };
        }
    }
}

/// Does the part of [`chain`] that fills whole vectors, `STEP` terms at a time, and returns how many
/// columns and terms that is.
///
/// # Safety
/// As for [`chain`]; `A` and `B` must be true of the operands.
#[inline(always)]
unsafe fn chain_vectors<T: Float, S: Simd<T>, const A: u8, const B: u8, const STEP: usize>(
    simd: S,
    a: Strided<T>,
    b: Strided<T>,
    len: usize,
    sums: &mut [T],
) -> (usize, usize) {
    let (columns, terms) = (sums.len() / S::LANES * S::LANES, len / 4 * 4);
    let steps = terms / STEP * STEP;
    // SAFETY: the caller's promise.
    unsafe {
        for term in (0..steps).step_by(STEP) {
            sweep::<T, S, A, B, STEP>(simd, a.from(0, term), b.from(0, term), &mut sums[..columns]);
        }
        for term in (steps..terms).step_by(4) {
            sweep::<T, S, A, B, 4>(simd, a.from(0, term), b.from(0, term), &mut sums[..columns]);
        }
    }
    (columns, terms)
}

/// Takes `STEP` terms into `sums`, which are a whole number of vectors.
///
/// # Safety
/// As for [`chain_vectors`].
#[inline(always)]
unsafe fn sweep<T: Float, S: Simd<T>, const A: u8, const B: u8, const STEP: usize>(
    simd: S,
    a: Strided<T>,
    b: Strided<T>,
    sums: &mut [T],
) {
    for (index, sums) in sums.chunks_exact_mut(S::LANES).enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sum = simd.load(sums.as_ptr());
            for term in (0..STEP).step_by(4) {
                let a = four_terms::<T, S, A>(simd, a, index * S::LANES, term);
                let b = four_terms::<T, S, B>(simd, b, index * S::LANES, term);
                for term in 0..4 {
                    sum = simd.fma(a[term], b[term], sum);
                }
            }
            simd.store(sums.as_mut_ptr(), sum);
        }
    }
}

/// Four terms from `term` on, for a vector of columns from `column` on.
///
/// # Safety
/// `run` must have them, and be of this `KIND`.
#[inline(always)]
unsafe fn four_terms<T: Float, S: Simd<T>, const KIND: u8>(
    simd: S,
    run: Strided<T>,
    column: usize,
    term: usize,
) -> [S::Vector; 4] {
    let mut vectors = [simd.splat(T::ZERO); 4];
    // SAFETY: the caller's promise.
    unsafe {
        if KIND == TRANSPOSED {
            return simd.load_columns(run.at(column, 0).add(term), run.down);
        }
        for (index, vector) in vectors.iter_mut().enumerate() {
            let first = run.at(0, term + index);
            *vector = if KIND == SAME { simd.splat(*first) } else { simd.load(first.add(column)) };
        }
    }
    vectors
}
