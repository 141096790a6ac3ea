//! The micro-kernel: tiles of the result, each held in registers through one block of terms.
//!
//! It differs from a BLAS kernel in one way: every 64 terms the accumulators go on a small stack and
//! start again. Done all at once, that leaves the multipliers idle behind a queue of stores. So each
//! accumulator is stored just as the next leaf's first product takes its place.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use super::schedule::{Leaf, stack_depth};
use crate::Float;
use crate::pack::{ROWS, with_rows};
use crate::simd::{MAX_VECTORS, Simd};
use crate::strided::Strided;

/// It divides the 63 terms of a leaf that follow the first.
pub(super) const UNROLL: usize = 7;
/// The most terms in a block.
pub(super) const MAX_DEPTH: usize = 512;

/// The work of one call: `count` tiles side by side. On the stack, in a plane and in a carry, a tile
/// is row-major and takes the room of a whole one.
#[derive(Clone, Copy)]
pub(super) struct Tiles<'a, T> {
    pub(super) count: usize,
    pub(super) rows: usize,
    /// `a[row, term]`.
    pub(super) a: Strided<T>,
    /// `b[column, term]` for the first tile, with adjacent columns, and the distance to the next's.
    pub(super) b: Strided<T>,
    pub(super) panel: usize,
    pub(super) leaves: &'a [Leaf],
    /// What the first leaf starts from, if not from zero. Then there is one tile.
    pub(super) carry: Option<*const T>,
    /// The tiles' place in the first free plane, the distance between planes, and how many of those
    /// below it to add. The sum takes the place of the last that is added...
    pub(super) top: *mut T,
    pub(super) plane: usize,
    pub(super) merges: usize,
    /// ...unless it is the root, which goes here, with adjacent columns.
    pub(super) root: Option<Strided<T>>,
    /// What later calls will need from far away, to prefetch bit by bit: a row for each tile, and
    /// an element of it for every [`UNROLL`] terms.
    pub(super) coming: [Strided<u8>; 2],
}

/// Computes `tiles`. With `PACKED`, the operands have the strides of panels.
///
/// # Safety
/// All that `tiles` describes must be readable, at full width, and the sums' place writable. The
/// leaves must be those of one block of at most [`MAX_DEPTH`] terms.
#[inline(always)]
pub(super) unsafe fn compute<T: Float, S: Simd<T>, const PACKED: bool>(simd: S, tiles: &Tiles<T>) {
    with_rows!(R = tiles.rows => simd.enter(
        #[inline(always)]
        // SAFETY: the caller's promise.
        || unsafe { compute_rows::<T, S, R, PACKED>(simd, tiles) },
    ));
}

/// # Safety
/// As for [`compute`].
#[inline(always)]
unsafe fn compute_rows<T: Float, S: Simd<T>, const R: usize, const PACKED: bool>(
    simd: S,
    tiles: &Tiles<T>,
) {
    let width = S::VECTORS * S::LANES;
    for index in 0..tiles.count {
        let (mut a, mut b) = (tiles.a, tiles.b);
        b.first = b.first.wrapping_add(index * tiles.panel);
        if PACKED {
            // Constant strides become displacements in the instructions.
            (a.down, a.across, b.across) = (1, ROWS, width);
        }
        let top = tiles.top.wrapping_add(index * ROWS * width);
        let below = |planes: usize| top.wrapping_sub(planes * tiles.plane);
        let root = tiles
            .root
            .map(|root| Strided { first: root.first.wrapping_add(index * width), ..root });
        let out = root.unwrap_or(Strided { first: below(tiles.merges), down: width, across: 1 });

        // Wider tiles are fewer, so each asks for more rows of `a`.
        let share = S::VECTORS / 2;
        let coming = [
            tiles.coming[0].from((index * share).min(ROWS - share), 0),
            tiles.coming[1].from(index, 0),
        ];
        // These lie far away, and have a whole block's time to arrive.
        for row in 0..R {
            simd.prefetch_row(out.at(row, 0));
        }
        for planes in 1..tiles.merges + usize::from(root.is_some()) {
            for row in 0..R {
                simd.prefetch_row(below(planes).wrapping_add(row * width));
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = Sums::<T, S, R>::of_block::<PACKED>(simd, tiles, a, b, coming);
            for planes in 1..tiles.merges + 1 {
                sums.add(simd, below(planes));
            }
            if root.is_some() {
                sums.root(simd);
            }
            sums.store(simd, out.first.cast_mut(), out.down);
        }
    }
}

/// Stops the compiler from moving loads and stores past this point. Left to itself it bunches them,
/// and runs out of registers.
#[inline(always)]
fn keep_order() {
    compiler_fence(Ordering::SeqCst);
}

/// The accumulators of a tile: the first [`Simd::VECTORS`] of each row.
struct Sums<T: Float, S: Simd<T>, const R: usize>([[S::Vector; MAX_VECTORS]; R]);

impl<T: Float, S: Simd<T>, const R: usize> Sums<T, S, R> {
    /// Runs the leaves of a block.
    ///
    /// # Safety
    /// As for [`compute`], with `a` and `b` being one tile's.
    #[inline(always)]
    unsafe fn of_block<const PACKED: bool>(
        simd: S,
        tiles: &Tiles<T>,
        mut a: Strided<T>,
        mut b: Strided<T>,
        mut coming: [Strided<u8>; 2],
    ) -> Self {
        let mut stack = MaybeUninit::<[Self; stack_depth(MAX_DEPTH)]>::uninit();
        let mut top = stack.as_mut_ptr().cast::<Self>();
        let mut sums = Sums([[simd.splat(T::ZERO); MAX_VECTORS]; R]);
        let mut leaves = tiles.leaves.iter();
        let Some(mut leaf) = leaves.next() else { return sums };
        // SAFETY: the caller vouches for the terms, of which each leaf has at least one. Leaves push
        // a value before they merge it, and keep no more than `stack_depth` of them waiting.
        unsafe {
            if let Some(carry) = tiles.carry {
                sums.add(simd, carry);
            }
            sums.step(simd, a, b);
            loop {
                (a, b) = (a.from(0, 1), b.from(0, 1));
                let mut left = usize::from(leaf.len) - 1;
                // With strides in registers, an unrolled loop would run out of them.
                while PACKED && left >= UNROLL {
                    for row in 0..S::VECTORS / 2 {
                        simd.prefetch(coming[0].at(row, 0).cast());
                    }
                    simd.prefetch_row(coming[1].first.cast());
                    coming = [coming[0].from(0, 1), coming[1].from(0, 1)];
                    for term in 0..UNROLL {
                        sums.step(simd, a.from(0, term), b.from(0, term));
                    }
                    (a, b, left) = (a.from(0, UNROLL), b.from(0, UNROLL), left - UNROLL);
                }
                for _ in 0..left {
                    sums.step(simd, a, b);
                    (a, b) = (a.from(0, 1), b.from(0, 1));
                }

                // If another leaf follows, the last merge is left to the turn.
                let next = leaves.next();
                for _ in u8::from(next.is_some())..leaf.merges {
                    top = top.sub(1);
                    sums.add(simd, top.cast());
                }
                let Some(next) = next else { return sums };
                if leaf.merges == 0 {
                    sums.turn::<false>(simd, top.cast(), a, b);
                    top = top.add(1);
                } else {
                    sums.turn::<true>(simd, top.sub(1).cast(), a, b);
                }
                leaf = next;
            }
        }
    }

    /// Takes in the first term of `a` and `b`.
    ///
    /// # Safety
    /// It must be readable, for all rows and columns.
    #[inline(always)]
    unsafe fn step(&mut self, simd: S, a: Strided<T>, b: Strided<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            let b = simd.load_row(b.first);
            for row in 0..R {
                let a = simd.splat(*a.at(row, 0));
                for (sum, b) in self.0[row][..S::VECTORS].iter_mut().zip(b) {
                    *sum = simd.fma(a, b, *sum);
                }
            }
        }
        keep_order();
    }

    /// Ends a leaf and begins the next. The sums are stored at `slot`, or with `MERGE` added to it,
    /// and become the products of the first term. A product differs from a multiply-add with +0 only
    /// in the sign of a zero, which the root removes.
    ///
    /// # Safety
    /// As for `step`, and a tile at `slot` must be writable, and with `MERGE` readable.
    #[inline(always)]
    unsafe fn turn<const MERGE: bool>(
        &mut self,
        simd: S,
        slot: *mut T,
        a: Strided<T>,
        b: Strided<T>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let b = simd.load_row(b.first);
            for row in 0..R {
                let a = simd.splat(*a.at(row, 0));
                for (vector, (sum, b)) in self.0[row][..S::VECTORS].iter_mut().zip(b).enumerate() {
                    let slot = slot.add((row * S::VECTORS + vector) * S::LANES);
                    simd.store(slot, if MERGE { simd.add(simd.load(slot), *sum) } else { *sum });
                    *sum = simd.mul(a, b);
                }
                keep_order();
            }
        }
    }

    /// # Safety
    /// A tile at `from` must be readable.
    #[inline(always)]
    unsafe fn add(&mut self, simd: S, from: *const T) {
        for row in 0..R {
            for (vector, sum) in self.0[row][..S::VECTORS].iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let other = unsafe { simd.load(from.add((row * S::VECTORS + vector) * S::LANES)) };
                *sum = simd.add(other, *sum);
            }
        }
    }

    #[inline(always)]
    fn root(&mut self, simd: S) {
        for row in 0..R {
            for sum in &mut self.0[row][..S::VECTORS] {
                *sum = simd.root(*sum);
            }
        }
    }

    /// # Safety
    /// A tile at `to`, with rows `stride` apart, must be writable.
    #[inline(always)]
    unsafe fn store(&self, simd: S, to: *mut T, stride: usize) {
        for row in 0..R {
            for vector in 0..S::VECTORS {
                // SAFETY: the caller's promise.
                unsafe { simd.store(to.add(row * stride + vector * S::LANES), self.0[row][vector]) }
            }
        }
    }
}
