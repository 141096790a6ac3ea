//! The loops around the micro-kernel, which keep its operands in the caches.
//!
//! From the outside in: a *patch* of the result; a block of terms; a *strip* of columns, whose
//! packed `b` stays in the second-level cache; a tile's rows, whose packed `a` stays in the first;
//! a tile. Values of finished blocks wait in *planes*, one for each level of the schedule's stack,
//! with each tile contiguous. A block stores one plane and loads one on average, which is what
//! `C +=` costs in an ordinary GEMM.

use std::ops::Range;

use super::Product;
use super::micro::{self, MAX_DEPTH, Tiles, UNROLL};
use super::schedule::{Block, stack_depth};
use crate::Float;
use crate::pack::{Panels, ROWS, TileColumns, TileRows};
use crate::scratch::with_scratch;
use crate::simd::{MAX_VECTORS, Simd};
use crate::strided::{Strided, even_share, pieces};

/// The bytes of one row's terms in a block. A tile's six rows fill less than half of a first-level
/// cache of 32 KiB.
pub const BLOCK_BYTES: usize = 2 << 10;
/// The most rows and columns in a patch: enough for packing to cost a few percent.
pub const PATCH: usize = 1024;
/// Up to this many bytes of an operand are used where they lie.
pub const SMALL_BYTES: usize = 16 << 10;

/// The most terms in a block.
pub(super) fn depth<T>() -> usize {
    MAX_DEPTH.min(BLOCK_BYTES / size_of::<T>())
}

pub(super) fn multiply<T: Float, S: Simd<T>>(simd: S, product: &Product<T>) {
    let width = S::VECTORS * S::LANES;
    let blocks = product.schedule.blocks();
    let depth = product.schedule.len().min(depth::<T>());
    let rows = even_share(product.rows, PATCH, ROWS);
    // With one block there are no planes, which are what limits a patch's width.
    let columns =
        even_share(product.columns, if blocks.len() > 1 { PATCH } else { usize::MAX }, width);
    let strip = even_share(columns, PATCH.min(S::STRIP_BYTES / (depth * size_of::<T>())), width);

    let a_len = Panels::<T, TileRows>::len(rows, depth);
    let b_len = Panels::<T, TileColumns<T, S>>::len(strip, depth);
    // A few spare cache lines after each plane keep them off each other's cache sets.
    let plane = rows * columns + 5 * width;
    with_scratch(b_len + a_len + stack_depth(blocks.len()) * plane, |scratch: *mut T| {
        let (b, a) = (Panels::new(scratch, depth), Panels::new(scratch.wrapping_add(b_len), depth));
        let planes = scratch.wrapping_add(b_len + a_len);
        let driver = Driver { simd, product, a, b, planes, plane, strip };
        for rows in pieces(0..product.rows, rows) {
            for columns in pieces(0..product.columns, columns) {
                let mut waiting = 0;
                for block in blocks {
                    Pass::new(&driver, block, &rows, &columns).run(waiting);
                    waiting = waiting + 1 - block.merges;
                }
            }
        }
    });
}

/// A product, and scratch memory that is large enough for one of its patches.
struct Driver<'a, T, S> {
    simd: S,
    product: &'a Product<'a, T>,
    /// For the rows of a patch, and the columns of a strip.
    a: Panels<T, TileRows>,
    b: Panels<T, TileColumns<T, S>>,
    /// The planes, this far apart.
    planes: *mut T,
    plane: usize,
    /// The width of a strip.
    strip: usize,
}

/// One block of terms, over one patch.
struct Pass<'a, T, S> {
    driver: &'a Driver<'a, T, S>,
    block: &'a Block,
    rows: &'a Range<usize>,
    columns: &'a Range<usize>,
    /// The bytes of the operands' first run of these terms.
    a: Strided<u8>,
    b: Strided<u8>,
    /// Whether `a` is packed panel by panel, since its rows are not adjacent.
    is_a_turned: bool,
    packs_a: bool,
    packs_b: bool,
    is_root: bool,
    carry: Option<Strided<T>>,
}

impl<'a, T: Float, S: Simd<T>> Pass<'a, T, S> {
    const WIDTH: usize = S::VECTORS * S::LANES;

    fn new(
        driver: &'a Driver<T, S>,
        block: &'a Block,
        rows: &'a Range<usize>,
        columns: &'a Range<usize>,
    ) -> Self {
        let (product, terms) = (driver.product, &block.terms);
        let ((a, a_len), (b, b_len)) = (product.a.bytes(terms.start), product.b.bytes(terms.start));
        // Packing pays only for an operand that is read several times, and not from the first cache.
        let is_small = |len: usize| len * terms.len() * size_of::<T>() <= SMALL_BYTES;
        let a_can_stay = is_small(rows.len())
            || (a.across == size_of::<T>() && columns.len() <= 2 * Self::WIDTH);
        let packs_a = product.a.is_half() || a_len < terms.len() || !a_can_stay;
        let b_can_stay = b.down == size_of::<T>() && is_small(columns.len());
        let packs_b = product.b.is_half() || b_len < terms.len() || !b_can_stay;
        let is_a_turned = packs_a && a.down != product.a.dtype.size();
        let is_root = terms.end == product.schedule.len();
        let carry = product.carry.filter(|_| terms.start == 0);
        Pass { driver, block, rows, columns, a, b, is_a_turned, packs_a, packs_b, is_root, carry }
    }

    /// Adds the block to the patch, for which `waiting` planes are in use.
    fn run(&self, waiting: usize) {
        let Driver { simd, product, a, b, planes, plane, .. } = self.driver;
        let pack_a = |rows: Range<usize>| {
            let first = (rows.start - self.rows.start) / ROWS;
            // SAFETY: the product has these elements, and `multiply` made room for a patch.
            unsafe { product.a.pack(simd.narrow(), rows, &self.block.terms, a.from(first, 0)) }
        };
        if self.packs_a && !self.is_a_turned {
            pack_a(self.rows.clone());
        }
        let mut top = planes.wrapping_add(waiting * plane);
        for strip in pieces(self.columns.clone(), self.driver.strip) {
            // A last, narrow panel is always packed, since the micro-kernel reads a full width.
            let lying = if self.packs_b { 0 } else { strip.len() / Self::WIDTH };
            let packed = strip.start + lying * Self::WIDTH..strip.end;
            // SAFETY: the product has these elements, and `multiply` made room for a strip.
            unsafe { product.b.pack(*simd, packed, &self.block.terms, b.from(lying, 0)) }
            for rows in pieces(self.rows.clone(), ROWS) {
                if self.packs_late(&strip) {
                    pack_a(rows.clone());
                }
                self.row_of_tiles(&rows, &strip, lying, top);
                top = top.wrapping_add(ROWS * strip.len().next_multiple_of(Self::WIDTH));
            }
        }
    }

    /// Whether `a` is packed in `strip`, each panel just before its first use.
    fn packs_late(&self, strip: &Range<usize>) -> bool {
        self.is_a_turned && strip.start == self.columns.start
    }

    /// Computes `rows` of `strip`, whose first `lying` panels are not packed.
    fn row_of_tiles(&self, rows: &Range<usize>, strip: &Range<usize>, lying: usize, top: *mut T) {
        let Driver { product, a, b, plane, .. } = self.driver;
        // The tiles go in one call, but for those that need a spare to stand in for memory.
        let is_plain = self.carry.is_none() && (!self.is_root || product.out.across == 1);
        let together = if is_plain { strip.len() / Self::WIDTH } else { 0 };
        let mut index = 0;
        while index * Self::WIDTH < strip.len() {
            let (row, column) = (rows.start, strip.start + index * Self::WIDTH);
            let tiles = Tiles {
                count: if index < together { together } else { 1 },
                rows: rows.len(),
                a: if self.packs_a {
                    a.panel((row - self.rows.start) / ROWS)
                } else {
                    self.a.from(row, 0).of()
                },
                b: if index < lying { self.b.from(column, 0).of() } else { b.panel(index) },
                panel: if index < lying { Self::WIDTH } else { b.stride },
                leaves: product.schedule.leaves(self.block),
                carry: None,
                top: top.wrapping_add(index * ROWS * Self::WIDTH),
                plane: *plane,
                merges: self.block.merges,
                root: self.is_root.then(|| product.out.from(row, column)),
                coming: [self.coming_a(rows, strip), self.coming_b(rows, strip)],
            };
            let is_packed = self.packs_a && index >= lying;
            if index < together {
                self.compute(&tiles, is_packed);
            } else {
                let carry = self.carry.map(|carry| carry.from(row, column));
                self.compute_through_spare(
                    tiles,
                    is_packed,
                    carry,
                    Self::WIDTH.min(strip.end - column),
                );
            }
            index += tiles.count;
        }
    }

    /// The next tiles' `a`, in one stretch for each of their rows.
    fn coming_a(&self, rows: &Range<usize>, strip: &Range<usize>) -> Strided<u8> {
        let next = if rows.end < self.rows.end { rows.end } else { self.rows.start };
        if self.packs_late(strip) && next > rows.start {
            return Strided { across: UNROLL * self.a.across, ..self.a.from(next, 0) };
        }
        let first = self.driver.a.panel((next - self.rows.start) / ROWS).first;
        Strided { first, down: self.block.terms.len(), across: UNROLL }.bytes()
    }

    /// Some terms of the next strip's `b`, by panel. The last rows of this strip cover them all, so
    /// that packing finds them near; earlier ones would only crowd the cache.
    fn coming_b(&self, rows: &Range<usize>, strip: &Range<usize>) -> Strided<u8> {
        let terms = &self.block.terms;
        let each = terms.len().div_ceil(UNROLL);
        let later = (self.rows.end - rows.end).div_ceil(ROWS) * each;
        let next = if later >= terms.len() || (self.is_root && strip.end == self.columns.end) {
            return Strided { first: self.driver.b.panel(0).first, down: 0, across: 0 }.bytes();
        } else if strip.end < self.columns.end {
            self.b.from(strip.end, 0)
        } else {
            self.driver.product.b.bytes(terms.end).0.from(self.columns.start, 0)
        };
        Strided {
            down: Self::WIDTH * next.down,
            ..next.from(0, terms.len().saturating_sub(later + each))
        }
    }

    fn compute(&self, tiles: &Tiles<T>, is_packed: bool) {
        // SAFETY: these are whole tiles of the product or of a spare. `run` has packed what does not
        // lie in place, and keeps within the planes, which hold a tile for each of the patch's.
        unsafe {
            if is_packed {
                micro::compute::<T, S, true>(self.driver.simd, tiles);
            } else {
                micro::compute::<T, S, false>(self.driver.simd, tiles);
            }
        }
    }

    /// Computes one tile with so many `columns`, whose carry and root may have any strides.
    fn compute_through_spare(
        &self,
        mut tile: Tiles<T>,
        is_packed: bool,
        carry: Option<Strided<T>>,
        columns: usize,
    ) {
        let mut spare = [[self.driver.simd.splat(T::ZERO); MAX_VECTORS]; ROWS];
        let spare = Strided { first: spare.as_mut_ptr().cast::<T>(), down: Self::WIDTH, across: 1 };
        let rows = tile.rows;
        let copy = |from: Strided<T>, to: Strided<T>| {
            for row in 0..rows {
                for column in 0..columns {
                    // SAFETY: the product has these rows and columns, and so has a whole tile.
                    unsafe { *to.at(row, column).cast_mut() = *from.at(row, column) }
                }
            }
        };
        if let Some(carry) = carry {
            copy(carry, spare);
            tile.carry = Some(spare.first);
        }
        let root = tile.root;
        tile.root = root.map(|_| spare);
        self.compute(&tile, is_packed);
        if let Some(root) = root {
            copy(spare, root);
        }
    }
}
