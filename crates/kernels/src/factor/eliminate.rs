//! The update `c -= a b`, one term at a time: the loops around the micro-kernel.
//!
//! From the outside in: a block of terms; a *patch* of rows; a *strip* of columns, whose packed `b`
//! stays in the second-level cache; a tile's rows; a tile. `a` is packed only if its terms are not
//! adjacent or its rows collide in the cache, and `b` only if more than one row of tiles reads it.

use std::ops::Range;

use super::coming::Coming;
use super::lanes::{self, GROUP};
use super::micro::{self, Tiles};
use super::{Order, Triangle, sides, source, target};
use crate::pack::{Panels, ROWS, TileColumns, TileRows, copy_matrix, is_well_filled};
use crate::scratch::with_scratch;
use crate::simd::{Kernel, MAX_VECTORS, Simd};
use crate::strided::{Strided, even_share, pieces};
use crate::{Float, Isa, View, ViewMut};

/// The terms in a block, unless a strip has room for more. Each block loads and stores all of `c`.
const DEPTH: usize = 512;
/// Rows that are a multiple of so many bytes apart share one set of the first-level cache.
const CACHE_PERIOD: usize = 4 << 10;
/// The fewest columns that repay packing such rows.
const WIDE: usize = 256;
/// The terms in a block if `b` is not packed. Each is a stream, and a cache follows only a few.
const STREAMS: usize = 8;
/// The most rows that are packed at once, and the most columns.
const PATCH: usize = 1024;

/// Takes `c[i, j] = fma(-a[i, k], b[k, j], c[i, j])` for each `k` in `order`. With `only`, the rest
/// of `c` is left alone.
///
/// # Panics
/// If the shapes do not fit.
pub fn eliminate<T: Float>(
    isa: Isa,
    a: &View<T>,
    b: &View<T>,
    order: Order,
    only: Option<Triangle>,
    mut c: ViewMut<T>,
) {
    let ((rows, columns), (_, terms)) = (sides(c.shape()), sides(a.shape()));
    assert!(a.shape() == [rows, terms] && b.shape() == [terms, columns], "the shapes do not fit");
    if c.is_empty() || terms == 0 {
        return;
    }
    let (a, b, c) = (source(a), source(b).transposed(), target(&mut c));
    let update = Update { isa, rows, columns, terms, a, b, c, order, only };
    let transposed = update.transposed();
    T::dispatch_widest(isa, if transposed.merit() > update.merit() { transposed } else { update });
}

/// The update of `c[i, j]` by `a[i, k]` and `b[j, k]`, none of which is empty.
///
/// Whoever makes one vouches that these can be read, and `only` of `c` written.
#[derive(Clone, Copy)]
struct Update<T> {
    isa: Isa,
    rows: usize,
    columns: usize,
    terms: usize,
    a: Strided<T>,
    b: Strided<T>,
    c: Strided<T>,
    order: Order,
    only: Option<Triangle>,
}

impl<T: Float> Update<T> {
    /// The same update with the same bits, since multiplication commutes exactly.
    fn transposed(&self) -> Self {
        let Update { rows, columns, a, b, c, only, .. } = *self;
        let only = only.map(Triangle::transposed);
        Update { rows: columns, columns: rows, a: b, b: a, c: c.transposed(), only, ..*self }
    }

    /// A thin update is bound by memory, so above all its large operand should not be copied.
    /// Otherwise vectors go where they can be stored whole.
    fn merit(&self) -> impl Ord + use<T> {
        let streams_a = self.columns <= ROWS && self.rows > ROWS && !self.packs_a();
        let has_rows = self.a.across == 1 || self.rows <= ROWS;
        (self.streams_b() || streams_a, self.columns > ROWS, self.c.across == 1, has_rows)
    }

    fn streams_b(&self) -> bool {
        self.rows <= ROWS && self.columns > ROWS && self.b.down == 1
    }

    fn packs_a(&self) -> bool {
        let collides = self.a.down.is_multiple_of(CACHE_PERIOD / size_of::<T>());
        self.rows > ROWS && (self.a.across != 1 || collides && self.columns >= WIDE)
    }

    /// The columns of `row` to update. Neither end falls from one row to the next.
    fn span(&self, row: usize) -> Range<usize> {
        match self.only {
            None => 0..self.columns,
            Some(Triangle::Lower) => 0..self.columns.min(row + 1),
            Some(Triangle::Upper) => row.min(self.columns)..self.columns,
        }
    }

    /// Updates a single column, by an `a` with adjacent terms.
    fn by_lanes<S: Simd<T>>(&self, simd: S) {
        let Update { rows, terms, a, b, c, order, .. } = *self;
        let whole = rows / GROUP * GROUP;
        // A column of a wide matrix would crowd into one cache set.
        with_scratch(terms, |first| {
            let vector = Strided { first, down: 0, across: 1 };
            // SAFETY: the update has these elements, and narrow vectors have four or eight lanes.
            unsafe {
                copy_matrix(self.isa, b, vector, 1, terms);
                for (row, next) in (0..whole).step_by(GROUP).map(|row| (row, row + GROUP)) {
                    let coming = Coming::new(a.from(next, 0), GROUP.min(rows - next), terms);
                    lanes::update(
                        simd,
                        [a.from(row, 0), vector, c.from(row, 0)],
                        terms,
                        order,
                        coming,
                    );
                }
            }
        });
        if whole < rows {
            let (a, c) = (a.from(whole, 0), c.from(whole, 0));
            Driver::run(simd, &Update { rows: rows - whole, a, c, ..*self });
        }
    }

    /// The block of up to `depth` terms that follows `done` others, which may be empty.
    fn block(&self, done: usize, depth: usize) -> Range<usize> {
        let end = self.terms.min(done + depth);
        match self.order {
            Order::Ascending => done..end,
            Order::Descending => self.terms - end..self.terms - done,
        }
    }
}

impl<T: Float> Kernel<T> for Update<T> {
    fn run<S: Simd<T>>(self, simd: S) {
        let Update { isa, rows, columns, c, .. } = self;
        if self.streams_b() && c.across != 1 && self.only.is_none() {
            // So few terms at a time would not pay for gathering each tile.
            with_scratch(rows * columns, |first| {
                let copy = Strided { first, down: columns, across: 1 };
                // SAFETY: the update has all of `c`, and the scratch memory has room for it.
                unsafe {
                    copy_matrix(isa, c, copy, rows, columns);
                    Update { c: copy, ..self }.run(simd);
                    copy_matrix(isa, copy, c, rows, columns);
                }
            });
        } else if columns == 1 && rows >= GROUP && self.a.across == 1 && self.only.is_none() {
            self.by_lanes(simd.narrow());
        } else if is_well_filled::<T, S>(columns) {
            Driver::run(simd, &self);
        } else {
            Driver::run(simd.narrow(), &self);
        }
    }
}

/// An update, and scratch memory for a patch of `a` and a strip of `b`.
struct Driver<'a, T, S> {
    simd: S,
    update: &'a Update<T>,
    a: Panels<T, TileRows>,
    b: Panels<T, TileColumns<T, S>>,
    /// The terms in a block, the rows in a patch and the columns in a strip.
    depth: usize,
    patch: usize,
    strip: usize,
    /// The next rows of `a`, and the next strip of `b`.
    coming: [Coming<T>; 2],
}

impl<T: Float, S: Simd<T>> Driver<'_, T, S> {
    const WIDTH: usize = S::VECTORS * S::LANES;

    fn run(simd: S, update: &Update<T>) {
        let Update { rows, columns, terms, .. } = *update;
        let room = S::STRIP_BYTES / size_of::<T>();
        let depth = match (update.streams_b(), update.packs_a()) {
            (true, _) => terms.min(STREAMS),
            (false, true) => even_share(terms, DEPTH, 1),
            // Long rows make better streams.
            (false, false) => {
                even_share(terms, DEPTH.max(room / columns.next_multiple_of(Self::WIDTH)), 1)
            }
        };
        let (strip, packed_columns) = if update.streams_b() {
            (columns, Self::WIDTH)
        } else {
            let strip = even_share(columns, PATCH.min(room / depth), Self::WIDTH);
            (strip, strip)
        };
        let patch = if update.packs_a() { even_share(rows, PATCH, ROWS) } else { rows };

        let a_len = if update.packs_a() { Panels::<T, TileRows>::len(patch, depth) } else { 0 };
        let b_len = Panels::<T, TileColumns<T, S>>::len(packed_columns, depth);
        with_scratch(b_len + a_len, |scratch: *mut T| {
            let (b, a) =
                (Panels::new(scratch, depth), Panels::new(scratch.wrapping_add(b_len), depth));
            let coming = [Coming::NOTHING; 2];
            let mut driver = Driver { simd, update, a, b, depth, patch, strip, coming };
            for done in (0..terms).step_by(depth) {
                for rows in pieces(0..rows, driver.patch) {
                    driver.pass(done, rows);
                }
            }
        });
    }

    /// Updates a patch by the block of terms that follows `done` others.
    fn pass(&mut self, done: usize, patch: Range<usize>) {
        let Driver { simd, update, .. } = *self;
        let terms = update.block(done, self.depth);
        let (a, b) = (update.a.from(0, terms.start), update.b.from(0, terms.start));
        if update.packs_a() {
            let (from, rows) = (a.from(patch.start, 0), patch.len());
            // SAFETY: the update has these elements, and `run` made room for a patch.
            unsafe { self.a.pack(simd.narrow(), from, rows, rows, terms.len()) }
        }
        let columns = update.span(patch.start).start..update.span(patch.end - 1).end;
        for strip in pieces(columns.clone(), self.strip) {
            // A last, narrow panel is always packed, since the micro-kernel reads a full width.
            let lying = if update.streams_b() { strip.len() / Self::WIDTH } else { 0 };
            let first = strip.start + lying * Self::WIDTH;
            let (from, count) = (b.from(first, 0), strip.end - first);
            // SAFETY: the update has these elements, and `run` made room for what does not lie.
            unsafe { self.b.pack(simd, from, count, count, terms.len()) }

            let (next, next_terms) = if strip.end < columns.end {
                (strip.end, terms.clone())
            } else {
                (columns.start, update.block(done + terms.len(), self.depth))
            };
            if !update.streams_b() {
                let (from, count) = (update.b.from(next, next_terms.start), columns.end - next);
                self.coming[1] = Coming::new(from, count.min(self.strip), next_terms.len());
            }
            for (index, rows) in pieces(patch.clone(), ROWS).enumerate() {
                let later = ROWS.min(patch.end - rows.end);
                let a = if update.packs_a() {
                    let next = Strided { down: 0, across: 1, ..self.a.panel(index + 1) };
                    self.coming[0] = Coming::new(next, later.min(1), ROWS * terms.len());
                    self.a.panel(index)
                } else {
                    self.coming[0] = Coming::new(a.from(rows.end, 0), later, terms.len());
                    a.from(rows.start, 0)
                };
                self.row_of_tiles(a, b, terms.len(), rows, &strip, lying);
            }
        }
    }

    /// Updates `rows` of `strip`. Its first `lying` panels are read from `b`, and the rest are packed.
    fn row_of_tiles(
        &mut self,
        a: Strided<T>,
        b: Strided<T>,
        terms: usize,
        rows: Range<usize>,
        strip: &Range<usize>,
        lying: usize,
    ) {
        let Update { c, order, .. } = *self.update;
        let in_order = |operand: Strided<T>| match order {
            Order::Ascending => operand,
            Order::Descending => operand.mirrored(terms),
        };
        let (top, bottom) = (self.update.span(rows.start), self.update.span(rows.end - 1));
        let (end, whole_end) = (strip.end.min(bottom.end), strip.end.min(top.end));
        let first = top.start.saturating_sub(strip.start) / Self::WIDTH;
        let mut index = first;
        while strip.start + index * Self::WIDTH < end {
            let column = strip.start + index * Self::WIDTH;
            // Tiles go in one call, but for those that need a spare to stand in for memory.
            let is_plain = c.across == 1 && column >= bottom.start;
            let whole = if is_plain { whole_end.saturating_sub(column) / Self::WIDTH } else { 0 };
            let count = whole.max(1);
            let following = match column + count * Self::WIDTH {
                next if next < end => c.from(rows.start, next),
                _ => c.from(rows.end, strip.start + first * Self::WIDTH),
            };
            let (b, panel) = match index.checked_sub(lying) {
                None => (b.from(column, 0), Self::WIDTH),
                Some(packed) => (self.b.panel(packed), self.b.stride),
            };
            let tiles = Tiles {
                count,
                rows: rows.len(),
                terms,
                a: in_order(a),
                b: in_order(b),
                panel,
                c: c.from(rows.start, column),
                following: (lying == 0).then_some(following),
                triangle: None,
            };
            if whole > 0 {
                self.compute(&tiles);
            } else {
                self.compute_through_spare(tiles, &rows, column..end.min(column + Self::WIDTH));
            }
            index += count;
        }
    }

    fn compute(&mut self, tiles: &Tiles<T>) {
        // SAFETY: these are whole tiles of the update or of a spare, and `pass` has packed the
        // operands that do not lie in place.
        unsafe { micro::update(self.simd, tiles, &mut self.coming) }
    }

    /// Updates one tile that is narrow, cut by the diagonal, or without adjacent columns.
    fn compute_through_spare(
        &mut self,
        tile: Tiles<T>,
        rows: &Range<usize>,
        columns: Range<usize>,
    ) {
        let Driver { simd, update, .. } = *self;
        let mut spare = [[simd.splat(T::ZERO); MAX_VECTORS]; ROWS];
        let spare = Strided { first: spare.as_mut_ptr().cast::<T>(), down: Self::WIDTH, across: 1 };
        let copy = |from: Strided<T>, to: Strided<T>| {
            for (row, span) in rows.clone().map(|row| update.span(row)).enumerate() {
                let [start, end] = [span.start, span.end]
                    .map(|edge| edge.clamp(columns.start, columns.end) - columns.start);
                // SAFETY: the update has these elements, and so has a whole tile.
                unsafe {
                    if update.c.across == 1 && end > start + 4 {
                        let to = to.at(row, start).cast_mut();
                        from.at(row, start).copy_to_nonoverlapping(to, end - start);
                        continue;
                    }
                    for column in start..end {
                        *to.at(row, column).cast_mut() = *from.at(row, column);
                    }
                }
            }
        };
        copy(tile.c, spare);
        self.compute(&Tiles { c: spare, ..tile });
        copy(spare, tile.c);
    }
}
