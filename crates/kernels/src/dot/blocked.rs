//! The loops around the micro-kernel, which keep its operands in the caches.
//!
//! From the outside in: a *patch* of the result; a block of terms; a *strip* of columns, whose
//! packed `b` stays in the second-level cache; a tile's rows, whose packed `a` stays in the first;
//! a tile. Values of finished blocks wait in *planes*, one for each level of the schedule's stack,
//! with each tile contiguous. A block stores one plane and loads one on average, which is what
//! `C +=` costs in an ordinary GEMM.

use std::ops::Range;

use super::Product;
use super::micro::{self, ROWS, Tiles, VECTORS};
use super::operand::Strided;
use super::pack::{MAX_DEPTH, pack_columns, pack_rows, packed_row};
use super::schedule::{Block, stack_depth};
use super::scratch::with_scratch;
use crate::simd::Simd;
use crate::{Float, Isa};

pub(super) fn tune(i: usize) -> usize {
    static T: std::sync::LazyLock<Vec<usize>> = std::sync::LazyLock::new(|| {
        std::env::var("TUNE")
            .unwrap_or("512,256,256,1026,1024,24,0".into())
            .split(',')
            .map(|s| s.parse().unwrap())
            .collect()
    });
    T[i]
}

/// The most terms in a block.
pub(super) fn depth<T>() -> usize {
    tune(size_of::<T>() / 8).min(MAX_DEPTH)
}

/// Operands of up to this many bytes are used where they lie.
const SMALL: usize = 16 << 10;

pub(super) fn multiply<T: Float, S: Simd<T>>(simd: S, isa: Isa, product: &Product<T>) {
    let width = VECTORS * S::LANES;
    let blocks = product.schedule.blocks();
    let depth = product.schedule.len().min(depth::<T>());
    let rows = even_share(product.rows, tune(3), ROWS);
    let columns =
        even_share(product.columns, if blocks.len() > 1 { tune(4) } else { usize::MAX }, width);
    let strip = even_share(columns, ((tune(2) << 10) / (depth * size_of::<T>())).min(1024), width);

    // The odd line after each panel and plane keeps them off each other's cache sets.
    let (panel, plane) = ((depth + 1) * width, (rows * columns) + 5 * width);
    let (a_len, b_len) = (rows * packed_row::<T>(), strip / width * panel);
    with_scratch(b_len + a_len + stack_depth(blocks.len()) * plane, |scratch: *mut T| {
        let (b, a) = (scratch, scratch.wrapping_add(b_len));
        let planes = a.wrapping_add(a_len);
        let driver = Driver { simd, isa, product, a, b, panel, planes, plane, strip };
        for rows in pieces(0..product.rows, rows) {
            for columns in pieces(0..product.columns, columns) {
                driver.patch(&rows, &columns);
            }
        }
    });
}

/// The least multiple of `unit` that cuts `len` in as few pieces as `most` would.
fn even_share(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

/// A product, and scratch memory that is large enough for one of its patches.
struct Driver<'a, T, S> {
    simd: S,
    isa: Isa,
    product: &'a Product<'a, T>,
    /// The packed rows of a patch.
    a: *mut T,
    /// The packed columns of a strip, in panels this far apart.
    b: *mut T,
    panel: usize,
    /// The planes, this far apart.
    planes: *mut T,
    plane: usize,
    /// The width of a strip.
    strip: usize,
}

impl<T: Float, S: Simd<T>> Driver<'_, T, S> {
    const WIDTH: usize = VECTORS * S::LANES;

    fn patch(&self, rows: &Range<usize>, columns: &Range<usize>) {
        let mut waiting = 0;
        for block in self.product.schedule.blocks() {
            self.block(block, waiting, rows, columns);
            waiting = waiting + 1 - block.merges;
        }
    }

    /// Adds `block` to a patch, for which `waiting` planes are in use.
    fn block(&self, block: &Block, waiting: usize, rows: &Range<usize>, columns: &Range<usize>) {
        let Product { a, b, schedule, .. } = self.product;
        let terms = &block.terms;
        // Packing pays only for an operand that is read several times, and not from the first cache.
        let is_small = |len: usize| len * terms.len() * size_of::<T>() <= SMALL;
        let a_in_place = a.in_place(terms).filter(|a| {
            is_small(rows.len())
                || (a.across == 1 && (columns.len() <= 2 * Self::WIDTH || tune(6) & 1 == 1))
        });
        let b_in_place = (b.in_place(terms))
            .filter(|b| b.down == 1 && (is_small(columns.len()) || tune(6) & 2 == 2));
        let packed_a = Strided { first: self.a, down: packed_row::<T>(), across: 1 };
        let a_rows = a_in_place.map_or(packed_a, |a| a.from(rows.start, 0));

        let is_root = terms.end == schedule.len();
        let carry = self.product.carry.filter(|_| terms.start == 0);
        let mut top = self.planes.wrapping_add(waiting * self.plane);
        for strip in pieces(columns.clone(), self.strip) {
            // A last, narrow panel is always packed, since the micro-kernel reads a full width.
            let whole = strip.len() / Self::WIDTH;
            let in_place = b_in_place.map_or(0, |_| whole);
            let packed = strip.start + in_place * Self::WIDTH..strip.end;
            // SAFETY: the product has these elements, and `multiply` made room for a strip.
            unsafe { pack_columns(self.simd, self.isa, b, packed, terms, self.b, self.panel) }

            // Tiles go in one call, but for those that need a spare to stand in for memory.
            let is_plain = carry.is_none() && (!is_root || self.product.out.across == 1);
            let together = if is_plain { whole } else { 0 };
            for group in pieces(rows.clone(), tune(5)) {
                if a_in_place.is_none() && strip.start == columns.start {
                    let to = packed_a.at(group.start - rows.start, 0).cast_mut();
                    // SAFETY: the product has these elements, and `multiply` made room for a patch.
                    unsafe { pack_rows(self.isa, a, group.clone(), terms, to) }
                }
                for tile_rows in pieces(group, ROWS) {
                    let mut index = 0;
                    while index * Self::WIDTH < strip.len() {
                        let (row, column) = (tile_rows.start, strip.start + index * Self::WIDTH);
                        let lying = b_in_place.filter(|_| index < in_place);
                        let tiles = Tiles {
                            count: if index < together { together } else { 1 },
                            rows: tile_rows.len(),
                            a: a_rows.from(row - rows.start, 0),
                            b: lying.map_or_else(|| self.packed_panel(index - in_place), |b| b.from(column, 0)),
                            panel: if lying.is_some() { Self::WIDTH } else { self.panel },
                            leaves: schedule.leaves(block),
                            carry: None,
                            top,
                            plane: self.plane,
                            merges: block.merges,
                            root: is_root.then(|| self.product.out.from(row, column)),
                        };
                        let is_packed = a_in_place.is_none() && lying.is_none();
                        if index < together {
                            self.compute(&tiles, is_packed);
                        } else {
                            let carry = carry.map(|carry| carry.from(row, column));
                            self.compute_through_spare(tiles, is_packed, carry, Self::WIDTH.min(strip.end - column));
                        }
                        index += tiles.count;
                        top = top.wrapping_add(tiles.count * ROWS * Self::WIDTH);
                    }
                }
            }
        }
    }

    fn packed_panel(&self, index: usize) -> Strided<T> {
        Strided { first: self.b.wrapping_add(index * self.panel), down: 1, across: Self::WIDTH }
    }

    fn compute(&self, tiles: &Tiles<T>, is_packed: bool) {
        // SAFETY: `block` names whole tiles of the product or of a spare, has packed what is not in
        // place, and keeps within the planes, which hold a tile for each of the patch's.
        unsafe {
            if is_packed {
                micro::compute::<T, S, true>(self.simd, tiles);
            } else {
                micro::compute::<T, S, false>(self.simd, tiles);
            }
        }
    }

    /// Computes one tile with so many `columns`, whose carry and root may have any strides.
    fn compute_through_spare(&self, mut tile: Tiles<T>, is_packed: bool, carry: Option<Strided<T>>, columns: usize) {
        let mut spare = [[self.simd.splat(T::ZERO); VECTORS]; ROWS];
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
