//! The micro-kernel: one tile of the result, held in registers through one block of terms.
//!
//! It differs from a BLAS kernel in one way. Every 64 terms the accumulators go on a small stack
//! and start again from zero. Those loads, adds and stores use units that the multiply-adds leave
//! idle, and the next leaf does not wait for them.

use std::mem::MaybeUninit;

use super::operand::Strided;
use super::pack::{MAX_DEPTH, packed_row};
use super::schedule::{Leaf, stack_depth};
use crate::Float;
use crate::simd::Simd;

/// A tile has up to this many rows, of this many vectors: twelve accumulators, which with two
/// vectors of `b` and one of `a` is what sixteen registers hold.
pub(super) const ROWS: usize = 6;
pub(super) const VECTORS: usize = 2;

/// The work of one call. Tiles in memory are row-major and full width, unless they have a stride.
pub(super) struct Tile<'a, T> {
    pub(super) rows: usize,
    /// `a[row, term]`.
    pub(super) a: Strided<T>,
    /// `b[column, term]`, with adjacent columns.
    pub(super) b: Strided<T>,
    pub(super) leaves: &'a [Leaf],
    /// What the first leaf starts from, if not from zero.
    pub(super) carry: Option<*const T>,
    /// Values of earlier blocks to add: how many, the last of them, and the distance back to the next.
    pub(super) merges: usize,
    pub(super) earlier: *const T,
    pub(super) plane: usize,
    /// Where the sum goes, and the stride of its rows.
    pub(super) out: *mut T,
    pub(super) out_stride: usize,
    /// Whether the sum is the root of the tree.
    pub(super) is_root: bool,
}

/// Computes `tile`. With `PACKED`, the operands have the strides that `pack` gives them.
///
/// # Safety
/// All that `tile` describes must be readable, at full width, and `out` writable. Its leaves must be
/// those of one block of at most [`MAX_DEPTH`] terms.
#[inline(always)]
pub(super) unsafe fn compute<T: Float, S: Simd<T>, const PACKED: bool>(simd: S, tile: &Tile<T>) {
    macro_rules! by_rows {
        ($($rows:literal)*) => {
            match tile.rows {
                $($rows => simd.enter(
                    #[inline(always)]
                    // SAFETY: the caller's promise.
                    || unsafe { compute_rows::<T, S, $rows, PACKED>(simd, tile) },
                ),)*
                _ => unreachable!("a tile has 1 to {ROWS} rows"),
            }
        };
    }
    by_rows!(1 2 3 4 5 6);
}

/// # Safety
/// As for [`compute`].
#[inline(always)]
unsafe fn compute_rows<T: Float, S: Simd<T>, const R: usize, const PACKED: bool>(
    simd: S,
    tile: &Tile<T>,
) {
    let width = VECTORS * S::LANES;
    let (mut a, mut b) = (tile.a, tile.b);
    if PACKED {
        // Constant strides become displacements in the instructions.
        (a.down, a.across, b.across) = (packed_row::<T>(), 1, width);
    }
    for row in 0..R {
        simd.prefetch(tile.out.wrapping_add(row * tile.out_stride));
        simd.prefetch(tile.out.wrapping_add(row * tile.out_stride + width - 1));
    }
    for merge in 0..tile.merges {
        for row in 0..R {
            simd.prefetch(tile.earlier.wrapping_sub(merge * tile.plane).wrapping_add(row * width));
        }
    }

    let mut stack = MaybeUninit::<[Sums<T, S, R>; stack_depth(MAX_DEPTH)]>::uninit();
    let mut top = stack.as_mut_ptr().cast::<T>();
    let mut leaves = tile.leaves;
    // SAFETY: the caller vouches for the tile. A block's leaves push a value before they merge it,
    // and keep no more than `stack_depth` of them waiting.
    unsafe {
        let mut sums = Sums::<T, S, R>::zero(simd);
        if let Some(carry) = tile.carry {
            sums.add(simd, carry);
        }
        while let [leaf, rest @ ..] = leaves {
            let len = usize::from(leaf.len);
            for _ in 0..len / UNROLL {
                for term in 0..UNROLL {
                    sums.step(simd, a.from(0, term), b.from(0, term));
                }
                (a, b) = (a.from(0, UNROLL), b.from(0, UNROLL));
            }
            for _ in 0..len % UNROLL {
                sums.step(simd, a, b);
                (a, b) = (a.from(0, 1), b.from(0, 1));
            }
            for _ in 0..leaf.merges {
                top = top.sub(R * width);
                sums.add(simd, top);
            }
            if rest.is_empty() {
                break;
            }
            sums.store(simd, top, width);
            (top, sums, leaves) = (top.add(R * width), Sums::zero(simd), rest);
        }
        for merge in 0..tile.merges {
            sums.add(simd, tile.earlier.sub(merge * tile.plane));
        }
        if tile.is_root {
            sums.root(simd);
        }
        sums.store(simd, tile.out, tile.out_stride);
    }
}

const UNROLL: usize = 4;
/// How many terms ahead `b` is fetched from the second-level cache.
const LOOKAHEAD: usize = 12;

/// The accumulators of a tile.
struct Sums<T: Float, S: Simd<T>, const R: usize>([[S::Vector; VECTORS]; R]);

impl<T: Float, S: Simd<T>, const R: usize> Sums<T, S, R> {
    #[inline(always)]
    fn zero(simd: S) -> Self {
        Sums([[simd.splat(T::ZERO); VECTORS]; R])
    }

    /// Takes in the first term of `a` and `b`.
    ///
    /// # Safety
    /// It must be readable, for all rows and columns.
    #[inline(always)]
    unsafe fn step(&mut self, simd: S, a: Strided<T>, b: Strided<T>) {
        simd.prefetch(b.at(0, LOOKAHEAD));
        // SAFETY: the caller's promise.
        unsafe {
            let b = [simd.load(b.first), simd.load(b.first.add(S::LANES))];
            for row in 0..R {
                let a = simd.splat(*a.at(row, 0));
                for (sum, b) in self.0[row].iter_mut().zip(b) {
                    *sum = simd.fma(a, b, *sum);
                }
            }
        }
    }

    /// # Safety
    /// A tile at `from` must be readable.
    #[inline(always)]
    unsafe fn add(&mut self, simd: S, from: *const T) {
        for (index, sum) in self.0.as_flattened_mut().iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *sum = simd.add(unsafe { simd.load(from.add(index * S::LANES)) }, *sum);
        }
    }

    #[inline(always)]
    fn root(&mut self, simd: S) {
        for sum in self.0.as_flattened_mut() {
            *sum = simd.root(*sum);
        }
    }

    /// # Safety
    /// A tile at `to`, with rows `stride` apart, must be writable.
    #[inline(always)]
    unsafe fn store(&self, simd: S, to: *mut T, stride: usize) {
        for row in 0..R {
            for vector in 0..VECTORS {
                // SAFETY: the caller's promise.
                unsafe { simd.store(to.add(row * stride + vector * S::LANES), self.0[row][vector]) }
            }
        }
    }
}
