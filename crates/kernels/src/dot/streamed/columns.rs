//! Streaming a matrix whose columns are adjacent, such as weights `[K, N]`.
//!
//! A *band* of a few terms is swept from side to side, which makes a stream of each term. The
//! running sums wait in the cache between bands, and so does the schedule's stack. The streams of a
//! narrow matrix are too short for the processor to pick up. So a single row, which has time to store
//! its sums after each term, makes a stream of each of several whole leaves instead.

use std::ops::Range;

use crate::Float;
use crate::dot::Product;
use crate::dot::schedule::{push, stack_depth};
use crate::pack::{ROWS, with_rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, Stored};
use crate::strided::{Strided, even_share, pieces};
use crate::tree::LEAF;

/// The vectors in each row of a tile.
pub(super) const VECTORS: usize = 2;
/// The terms in a band: no more streams than a cache has ways.
const BAND: usize = 8;
/// The leaves that are run side by side...
const ABREAST: usize = 4;
/// ...if each has up to this many bytes of sums, so that all stay in the first-level cache.
const NARROW_BYTES: usize = 6 << 10;
/// The most bytes in a set of sums. Long streams are worth keeping it in the second-level cache.
const SUM_BYTES: usize = 64 << 10;
/// How far each stream is prefetched.
const AHEAD_BYTES: usize = 512;

/// Computes `product`, whose first operand is `a`. The other starts with `b`.
pub(super) fn multiply<T: Float, S: Simd<T>, E: Stored<T>>(
    simd: S,
    product: &Product<T>,
    a: Strided<T>,
    b: Strided<E>,
) {
    let leaves = product.schedule.leaves(&product.schedule.blocks()[0]);
    let most = SUM_BYTES / (product.rows * size_of::<T>());
    let width = even_share(product.columns, most, VECTORS * S::LANES);
    let len = (stack_depth(leaves.len()) + ABREAST) * product.rows * width;
    with_scratch(len, |scratch| {
        // SAFETY: the scratch memory is this long, initialised, and ours until the call returns.
        let stack = unsafe { std::slice::from_raw_parts_mut(scratch, len) };
        for columns in pieces(0..product.columns, width) {
            let sweep = Sweep::new::<T, S, E>(product, columns);
            simd.enter(
                #[inline(always)]
                || sweep.run::<T, S, E>(simd, product, a, b, stack),
            );
        }
    });
}

/// Some columns of the result, as tiles. In a set of sums, each tile is contiguous and row-major.
#[derive(Clone, Copy)]
struct Sweep {
    rows: usize,
    first: usize,
    tiles: usize,
    /// The first column of the last tile, which steps back over its neighbour if it has to.
    last: usize,
    /// The tile to prefetch is so many bands and tiles on.
    ahead: (usize, usize),
}

impl Sweep {
    fn new<T: Float, S: Simd<T>, E>(product: &Product<T>, columns: Range<usize>) -> Self {
        let width = VECTORS * S::LANES;
        let (tiles, ahead) =
            (columns.len().div_ceil(width), AHEAD_BYTES / (width * size_of::<E>()));
        Sweep {
            rows: product.rows,
            first: columns.start,
            tiles,
            last: columns.end - width,
            ahead: (ahead / tiles, ahead % tiles),
        }
    }

    /// The first column of `tile`.
    #[inline(always)]
    fn column(&self, tile: usize, width: usize) -> usize {
        (self.first + tile * width).min(self.last)
    }

    #[inline(always)]
    fn run<T: Float, S: Simd<T>, E: Stored<T>>(
        &self,
        simd: S,
        product: &Product<T>,
        a: Strided<T>,
        mut b: Strided<E>,
        stack: &mut [T],
    ) {
        let width = VECTORS * S::LANES;
        let (set, group) = (self.tiles * self.rows * width, even_share(self.rows, ROWS, 1));
        // The row and column of the result at which each row of each tile starts.
        let places = || {
            let rows = move |column| (0..self.rows).map(move |row| (row, column));
            (0..self.tiles).flat_map(move |tile| rows(self.column(tile, width)))
        };
        let (mut term, mut top) = (0, 0);
        let mut left = product.b.bytes(0).1;
        // A leaf is one stream only if the sweep skips next to nothing between its terms.
        let goes_abreast =
            self.rows == 1 && set * size_of::<T>() <= NARROW_BYTES && b.across <= set + width;
        let mut leaves = product.schedule.leaves(&product.schedule.blocks()[0]);
        while let [leaf, rest @ ..] = leaves {
            if left == 0 {
                (b, left) = product.b.run(term);
            }
            let carry = product.carry.filter(|_| term == 0);
            // These are whole leaves, since a run ends with any short one.
            if goes_abreast && left >= ABREAST * LEAF && carry.is_none() {
                let (first, len) = (top, ABREAST * LEAF);
                let sums = &mut stack[first..first + ABREAST * set];
                sums.fill(T::ZERO);
                let (a, sums) = (a.at(0, term), sums.as_mut_ptr());
                simd.enter(
                    #[inline(always)]
                    // SAFETY: both operands have these terms, and there is a set for each leaf.
                    move || unsafe { self.abreast(simd, a, b, sums) },
                );
                for (index, leaf) in leaves[..ABREAST].iter().enumerate() {
                    stack.copy_within(first + index * set..first + (index + 1) * set, top);
                    top = push(stack, top, set, leaf.merges);
                }
                (b, left, term, leaves) =
                    (b.from(0, len), left - len, term + len, &leaves[ABREAST..]);
                continue;
            }
            let sums = &mut stack[top..top + set];
            sums.fill(T::ZERO);
            if let Some(carry) = carry {
                for (sums, (row, column)) in sums.chunks_mut(width).zip(places()) {
                    for (index, sum) in sums.iter_mut().enumerate() {
                        // SAFETY: the product has this row and column.
                        *sum = unsafe { *carry.at(row, column + index) };
                    }
                }
            }
            let end = term + usize::from(leaf.len);
            while term < end {
                if left == 0 {
                    (b, left) = product.b.run(term);
                }
                let len = BAND.min(left).min(end - term);
                for rows in pieces(0..self.rows, group) {
                    let (a, sums) =
                        (a.from(rows.start, term), sums[rows.start * width..].as_mut_ptr());
                    with_rows!(R = rows.len() => simd.enter(
                        #[inline(always)]
                        // SAFETY: both operands have these terms, and the set these rows.
                        move || unsafe { self.band::<T, S, E, R>(simd, a, b, len, sums) },
                    ));
                }
                (b, left, term) = (b.from(0, len), left - len, term + len);
            }
            (top, leaves) = (push(stack, top, set, leaf.merges), rest);
        }
        for (sums, (row, column)) in stack.chunks(width).zip(places()) {
            for lane in (0..width).step_by(S::LANES) {
                let to = product.out.at(row, column + lane).cast_mut();
                // SAFETY: the chunk has this vector, and the product this row and these columns.
                unsafe {
                    let roots = simd.root(simd.load(sums.as_ptr().add(lane)));
                    simd.scatter(to, product.out.across, roots);
                }
            }
        }
    }

    /// Runs [`ABREAST`] leaves of a single row side by side, each a term at a time.
    ///
    /// # Safety
    /// `a` must have their terms and `b` too, for the sweep's columns. `sums` must be a set for each.
    #[inline(always)]
    unsafe fn abreast<T: Float, S: Simd<T>, E: Stored<T>>(
        self,
        simd: S,
        a: *const T,
        b: Strided<E>,
        sums: *mut T,
    ) {
        let width = VECTORS * S::LANES;
        // SAFETY: the caller's promise.
        unsafe {
            for term in 0..LEAF {
                let mut factors = [simd.splat(T::ZERO); ABREAST];
                for (leaf, factor) in factors.iter_mut().enumerate() {
                    *factor = simd.splat(*a.add(leaf * LEAF + term));
                }
                for tile in 0..self.tiles {
                    for (leaf, &factor) in factors.iter().enumerate() {
                        let from = b.at(0, leaf * LEAF + term).add(self.column(tile, width));
                        let sums = sums.add((leaf * self.tiles + tile) * width);
                        for lane in (0..VECTORS).map(|vector| vector * S::LANES) {
                            let (b, sum) = (E::load(simd, from.add(lane)), sums.add(lane));
                            simd.store(sum, simd.fma(factor, b, simd.load(sum)));
                        }
                    }
                }
            }
        }
    }

    /// Takes `len` terms, at most a band, into `R` rows of each tile.
    ///
    /// # Safety
    /// `a` must have them in `R` rows and `b` for the sweep's columns, and `sums` must be the first
    /// of those rows in the first tile of a set.
    #[inline(always)]
    unsafe fn band<T: Float, S: Simd<T>, E: Stored<T>, const R: usize>(
        self,
        simd: S,
        a: Strided<T>,
        b: Strided<E>,
        len: usize,
        sums: *mut T,
    ) {
        let width = VECTORS * S::LANES;
        let near = self.ahead.0 * BAND * b.across + self.ahead.1 * width;
        let wrapped = (near + BAND * b.across).wrapping_sub(self.tiles * width);
        // Side by side, they need one register for their addresses.
        let mut factors = [[T::ZERO; R]; BAND];
        for (term, factors) in factors[..len].iter_mut().enumerate() {
            for (row, factor) in factors.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *factor = unsafe { *a.at(row, 0).add(term) };
            }
        }
        for tile in 0..self.tiles {
            let ahead = if tile + self.ahead.1 < self.tiles { near } else { wrapped };
            let mut from = b.first.wrapping_add(self.column(tile, width));
            let mut held = [[simd.splat(T::ZERO); VECTORS]; R];
            // SAFETY: the caller's promise.
            unsafe {
                let sums = sums.add(tile * self.rows * width);
                for (index, sum) in held.as_flattened_mut().iter_mut().enumerate() {
                    *sum = simd.load(sums.add(index * S::LANES));
                }
                for factors in &factors[..len] {
                    simd.prefetch(from.wrapping_add(ahead).cast());
                    let vectors = [E::load(simd, from), E::load(simd, from.add(S::LANES))];
                    for (held, &factor) in held.iter_mut().zip(factors) {
                        for (sum, b) in held.iter_mut().zip(vectors) {
                            *sum = simd.fma(simd.splat(factor), b, *sum);
                        }
                    }
                    from = from.wrapping_add(b.across);
                }
                for (index, &sum) in held.as_flattened().iter().enumerate() {
                    simd.store(sums.add(index * S::LANES), sum);
                }
            }
        }
    }
}
