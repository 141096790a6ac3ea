//! The loops around the micro-kernel, which keep its operands in the caches.
//!
//! From the outside in: a *patch* of the result; a block of terms; a *strip* of columns, whose
//! packed `b` stays in the second-level cache; a tile's rows, whose packed `a` stays in the first;
//! a tile. Values of finished blocks wait in *planes*, one for each level of the schedule's stack,
//! with each tile contiguous. A block stores one plane and loads one on average, which is what
//! `C +=` costs in an ordinary GEMM.

use std::ops::Range;

use super::Product;
use super::micro::{self, ROWS, Tile, VECTORS};
use super::operand::Strided;
use super::pack::{MAX_DEPTH, copy_matrix, pack_columns, pack_rows, packed_row};
use super::schedule::{Block, stack_depth};
use super::scratch::with_scratch;
use crate::simd::Simd;
use crate::{Float, Isa};

pub(super) fn tune(i: usize) -> usize {
    static T: std::sync::LazyLock<Vec<usize>> = std::sync::LazyLock::new(|| {
        std::env::var("TUNE")
            .unwrap_or("512,512,256,1026,1024,24,0".into())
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

        let mut tile = Tile {
            rows: ROWS,
            a: a_rows,
            b: a_rows,
            leaves: schedule.leaves(block),
            carry: None,
            merges: block.merges,
            earlier: self.planes.wrapping_add(waiting * self.plane).wrapping_sub(self.plane),
            plane: self.plane,
            out: self.planes.wrapping_add((waiting - block.merges) * self.plane),
            out_stride: Self::WIDTH,
            is_root: terms.end == schedule.len(),
        };
        for strip in pieces(columns.clone(), self.strip) {
            // A last, narrow panel is always packed, since the micro-kernel reads a full width.
            let in_place = b_in_place.map_or(0, |_| strip.len() / Self::WIDTH * Self::WIDTH);
            let packed = strip.start + in_place..strip.end;
            // SAFETY: the product has these elements, and `multiply` made room for a strip.
            unsafe {
                pack_columns(self.simd, self.isa, b, packed.clone(), terms, self.b, self.panel)
            }

            for group in pieces(rows.clone(), tune(5)) {
                if a_in_place.is_none() && strip.start == columns.start {
                    // Rows are packed at their first use, which finds them still in the cache.
                    let to = packed_a.at(group.start - rows.start, 0).cast_mut();
                    // SAFETY: the product has these elements, and `multiply` made room for a patch.
                    unsafe { pack_rows(self.isa, a, group.clone(), terms, to) }
                }
                for tile_rows in pieces(group, ROWS) {
                    (tile.rows, tile.a) =
                        (tile_rows.len(), a_rows.from(tile_rows.start - rows.start, 0));
                    for tile_columns in pieces(strip.clone(), Self::WIDTH) {
                        let column = tile_columns.start;
                        let is_packed = column >= packed.start;
                        tile.b = match b_in_place {
                            Some(b) if !is_packed => b.from(column, 0),
                            _ => self.packed_panel((column - packed.start) / Self::WIDTH),
                        };
                        let is_packed = is_packed && a_in_place.is_none();
                        self.tile(
                            &tile,
                            is_packed,
                            terms.start == 0,
                            tile_rows.start,
                            tile_columns,
                        );
                        tile.earlier = tile.earlier.wrapping_add(ROWS * Self::WIDTH);
                        tile.out = tile.out.wrapping_add(ROWS * Self::WIDTH);
                    }
                }
            }
        }
    }

    fn packed_panel(&self, index: usize) -> Strided<T> {
        Strided { first: self.b.wrapping_add(index * self.panel), down: 1, across: Self::WIDTH }
    }

    /// Runs the micro-kernel, connecting it to the carry in the first block and to the result in
    /// the last. Where those are not whole tiles with adjacent columns, a spare tile stands between.
    #[inline(always)]
    fn tile(
        &self,
        tile: &Tile<T>,
        is_packed: bool,
        is_first: bool,
        row: usize,
        columns: Range<usize>,
    ) {
        let mut tile = Tile { ..*tile };
        let mut spare = std::mem::MaybeUninit::<[[S::Vector; VECTORS]; ROWS]>::uninit();
        let spare = Strided { first: spare.as_mut_ptr().cast::<T>(), down: Self::WIDTH, across: 1 };
        let out = self.product.out.from(row, columns.start);
        let is_direct = out.across == 1 && columns.len() == Self::WIDTH;
        if tile.is_root {
            let to = if is_direct { out } else { spare };
            (tile.out, tile.out_stride) = (to.first.cast_mut(), to.down);
        }
        // SAFETY: the product has these rows and columns; `block` packed what is not in place, and
        // the planes hold a tile for each of the patch's. The spare is written before it is read.
        unsafe {
            if let Some(carry) = self.product.carry.filter(|_| is_first) {
                spare.first.cast_mut().write_bytes(0, ROWS * Self::WIDTH);
                copy_matrix(
                    self.isa,
                    carry.from(row, columns.start),
                    spare,
                    tile.rows,
                    columns.len(),
                );
                tile.carry = Some(spare.first);
            }
            if is_packed {
                micro::compute::<T, S, true>(self.simd, &tile);
            } else {
                micro::compute::<T, S, false>(self.simd, &tile);
            }
            if tile.is_root && !is_direct {
                for row in 0..tile.rows {
                    for column in 0..columns.len() {
                        *out.at(row, column).cast_mut() = *spare.at(row, column);
                    }
                }
            }
        }
    }
}
