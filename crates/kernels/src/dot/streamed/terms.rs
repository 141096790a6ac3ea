//! Streaming a matrix whose terms are adjacent, such as weights `[N, K]`.
//!
//! Each lane runs the chains of one column, whose terms reach it through a transposition in
//! registers. Neighbouring lanes take columns that lie far apart, and then move on to the next
//! column each: so every lane reads one long stream, where neighbouring columns would give short ones.

use crate::Float;
use crate::dot::Product;
use crate::dot::schedule::stack_depth;
use crate::pack::{ROWS, with_rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, Stored};
use crate::strided::Strided;
use crate::tree::LEAF;

/// Up to this many rows have too few chains to hide their latency, and run two leaves side by side.
const MOST_ROWS_ABREAST: usize = 4;
/// How far each stream is prefetched.
const AHEAD_BYTES: usize = 256;

/// Computes `product`, whose first operand is `a`. The other starts with `b`.
pub(super) fn multiply<T: Float, S: Simd<T>, E: Stored<T>>(
    simd: S,
    product: &Product<T>,
    a: Strided<T>,
    b: Strided<E>,
) {
    let leaves = product.schedule.leaves(&product.schedule.blocks()[0]);
    let run = (b, product.b.bytes(0).1);
    with_scratch((stack_depth(leaves.len()) + 1) * ROWS * S::LANES, |stack: *mut T| {
        let spacing = product.columns / S::LANES;
        // The columns that are left over go with enough of their neighbours to fill a vector.
        let rest =
            (spacing * S::LANES < product.columns).then_some((product.columns - S::LANES, 1));
        for (column, spacing) in (0..spacing).map(|column| (column, spacing)).chain(rest) {
            let tile = Tile { product, column, spacing };
            with_rows!(R = product.rows => simd.enter(
                #[inline(always)]
                // SAFETY: the product has these rows and columns, and the stack is deep enough.
                move || unsafe { tile.run::<S, E, R>(simd, a, run, stack.cast()) },
            ));
        }
    });
}

/// A column of the result for each lane.
#[derive(Clone, Copy)]
struct Tile<'a, T> {
    product: &'a Product<'a, T>,
    column: usize,
    /// From one lane's column to the next's.
    spacing: usize,
}

impl<T: Float> Tile<'_, T> {
    /// Computes the product's `R` rows. Its first operand is `a`, and the other starts with `run`.
    ///
    /// # Safety
    /// The product must have the tile, and `stack` room for the schedule's stack.
    #[inline(always)]
    unsafe fn run<S: Simd<T>, E: Stored<T>, const R: usize>(
        self,
        simd: S,
        a: Strided<T>,
        run: (Strided<E>, usize),
        stack: *mut [S::Vector; R],
    ) {
        let Tile { product, column, spacing } = self;
        let by_lane = |(run, len): (Strided<E>, usize)| {
            (Strided { first: run.at(column, 0), down: spacing * run.down, across: 1 }, len)
        };
        let mut leaves = product.schedule.leaves(&product.schedule.blocks()[0]);
        let (mut b, mut left) = by_lane(run);
        let (mut term, mut top, zeros) = (0, stack, [simd.splat(T::ZERO); R]);
        // Past the end of a short run, a stream goes on in the next column.
        let ahead = AHEAD_BYTES / size_of::<E>();
        let ahead = if left < 2 * ahead { (2 * ahead).div_ceil(left) * run.0.down } else { ahead };
        // SAFETY: the caller's promise; `left` terms are within the run, and leaves push a value
        // before they merge it.
        unsafe {
            while let [leaf, rest @ ..] = leaves {
                if left == 0 {
                    (b, left) = by_lane(product.b.run(term));
                }
                let carry = product.carry.filter(|_| term == 0);
                // These are whole leaves, since a run ends with any short one.
                if const { R <= MOST_ROWS_ABREAST } && left >= 2 * LEAF && carry.is_none() {
                    let mut pair = [zeros; 2];
                    chains(simd, a.from(0, term), b, LEAF, ahead, &mut pair);
                    top = push(simd, top, pair[0], leaf.merges);
                    top = push(simd, top, pair[1], rest[0].merges);
                    (b, left, term) = (b.from(0, 2 * LEAF), left - 2 * LEAF, term + 2 * LEAF);
                    leaves = &rest[1..];
                    continue;
                }
                let mut sums = [zeros];
                if let Some(carry) = carry {
                    for (row, sum) in sums[0].iter_mut().enumerate() {
                        *sum = simd.gather(carry.at(row, column), spacing * carry.across);
                    }
                }
                let end = term + usize::from(leaf.len);
                while term < end {
                    if left == 0 {
                        (b, left) = by_lane(product.b.run(term));
                    }
                    let len = left.min(end - term);
                    chains(simd, a.from(0, term), b, len, ahead, &mut sums);
                    (b, left, term) = (b.from(0, len), left - len, term + len);
                }
                (top, leaves) = (push(simd, top, sums[0], leaf.merges), rest);
            }
            for (row, &sum) in (*stack).iter().enumerate() {
                let to = product.out.at(row, column).cast_mut();
                simd.scatter(to, spacing * product.out.across, simd.root(sum));
            }
        }
    }
}

/// Adds `sums` to the `merges` values below `top`, puts the total in their place, and returns the
/// new top.
///
/// # Safety
/// The stack must hold that many values, and have room for one more.
#[inline(always)]
unsafe fn push<T: Float, S: Simd<T>, const R: usize>(
    simd: S,
    mut top: *mut [S::Vector; R],
    mut sums: [S::Vector; R],
    merges: u8,
) -> *mut [S::Vector; R] {
    // SAFETY: the caller's promise.
    unsafe {
        for _ in 0..merges {
            top = top.sub(1);
            for (sum, &earlier) in sums.iter_mut().zip(&*top) {
                *sum = simd.add(earlier, *sum);
            }
        }
        *top = sums;
        top.add(1)
    }
}

/// Takes `len` terms into the sums of each of `N` leaves, which start [`LEAF`] terms apart, and
/// prefetches what lies so many elements `ahead`.
///
/// # Safety
/// `a` must have these terms in `R` rows, and `b` in a row for each lane, all adjacent.
#[inline(always)]
unsafe fn chains<T: Float, S: Simd<T>, E: Stored<T>, const R: usize, const N: usize>(
    simd: S,
    a: Strided<T>,
    b: Strided<E>,
    len: usize,
    ahead: usize,
    sums: &mut [[S::Vector; R]; N],
) {
    let (line, whole) = (64 / size_of::<E>(), len / E::COLUMNS * E::COLUMNS);
    // SAFETY: the caller's promise.
    unsafe {
        let mut start = 0;
        while start < whole {
            if start % line == 0 {
                for lane in 0..S::LANES {
                    for leaf in 0..N {
                        let next = b.at(lane, 0).wrapping_add(N * start + leaf * line);
                        simd.prefetch(next.wrapping_add(ahead).cast());
                    }
                }
            }
            let mut columns = [[simd.splat(T::ZERO); 8]; N];
            for (leaf, columns) in columns.iter_mut().enumerate() {
                *columns = E::load_columns(simd, b.first.add(leaf * LEAF + start), b.down);
            }
            // The chains take turns, since the processor looks only so far for independent work.
            for index in 0..E::COLUMNS {
                for (leaf, (sums, columns)) in sums.iter_mut().zip(&columns).enumerate() {
                    for (row, sum) in sums.iter_mut().enumerate() {
                        let a = *a.at(row, 0).add(leaf * LEAF + start + index);
                        *sum = simd.fma(simd.splat(a), columns[index], *sum);
                    }
                }
            }
            start += E::COLUMNS;
        }
        for start in whole..len {
            for (leaf, sums) in sums.iter_mut().enumerate() {
                let term = leaf * LEAF + start;
                let b = simd.gather(b.first.add(term), b.down);
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum = simd.fma(simd.splat(*a.at(row, 0).add(term)), b, *sum);
                }
            }
        }
    }
}
