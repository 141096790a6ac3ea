//! Triangular solves.
//!
//! A large triangle is halved, which leaves most of the work to [`eliminate`]. A small one is packed,
//! and the right-hand sides go through it a panel at a time. The panel is both operand and result
//! of the micro-kernel, whose tiles each take in the finished rows before them.

use super::coming::Coming;
use super::micro::{self, Tiles};
use super::{Diagonal, Order, Triangle, eliminate, half, sides, source, target};
use crate::pack::{Panels, ROWS, TileColumns, copy_matrix, is_well_filled};
use crate::scratch::with_scratch;
use crate::simd::{Kernel, Simd};
use crate::strided::{Strided, pieces};
use crate::{Float, Isa, View, ViewMut};

/// The longest side of a triangle that is packed.
const PACKED_SIDE: usize = 256;
/// Up to this many right-hand sides are not worth packing for...
const FEW: usize = 2;
/// ...and are solved one element at a time, in triangles of up to this side.
const SCALAR_SIDE: usize = 32;

/// Overwrites `b` with `x`, where `t x = b`. A lower triangle is worked through in ascending order,
/// and an upper one in descending order. For `x t = b`, transpose both views.
///
/// # Panics
/// If the shapes do not fit.
pub fn solve<T: Float>(
    isa: Isa,
    t: &View<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    mut b: ViewMut<T>,
) {
    let (side, columns) = sides(b.shape());
    assert_eq!(t.shape(), [side, side], "the shapes do not fit");
    if b.is_empty() {
        return;
    }
    if side <= if columns <= FEW { SCALAR_SIDE } else { PACKED_SIDE } {
        let (t, b) = (source(t), target(&mut b));
        let t = if triangle == Triangle::Lower { t } else { t.upside_down(side).mirrored(side) };
        return T::dispatch_widest(isa, Solve { isa, side, columns, t, triangle, diagonal, b });
    }
    let middle = half(side);
    let (top, bottom) = b.split_at(0, middle);
    let (order, (early, mut solved), (late, mut rest)) = match triangle {
        Triangle::Lower => (Order::Ascending, (0..middle, top), (middle..side, bottom)),
        Triangle::Upper => (Order::Descending, (middle..side, bottom), (0..middle, top)),
    };
    let block = |rows, columns| t.clone().narrow(0, rows).narrow(1, columns);
    solve(isa, &block(early.clone(), early.clone()), triangle, diagonal, solved.reborrow());
    eliminate(isa, &block(late.clone(), early), &solved.as_view(), order, None, rest.reborrow());
    solve(isa, &block(late.clone(), late), triangle, diagonal, rest);
}

/// A small system. Whoever makes one vouches that the triangle can be read, and `b` written.
struct Solve<T> {
    isa: Isa,
    side: usize,
    columns: usize,
    /// With its rows and columns in the order of solving, which makes it a lower triangle.
    t: Strided<T>,
    /// What the triangle was before that.
    triangle: Triangle,
    diagonal: Diagonal,
    b: Strided<T>,
}

impl<T: Float> Kernel<T> for Solve<T> {
    fn run<S: Simd<T>>(self, simd: S) {
        if self.columns <= FEW || self.side * self.columns <= 64 {
            self.isa.enter(
                #[inline(always)]
                || self.by_elements(),
            );
        } else if is_well_filled::<T, S>(self.columns) {
            self.by_panels(simd);
        } else {
            self.by_panels(simd.narrow());
        }
    }
}

impl<T: Float> Solve<T> {
    /// The rows of `b`, or of a copy of it, in the order of solving.
    #[inline(always)]
    fn in_order(&self, b: Strided<T>) -> Strided<T> {
        if self.triangle == Triangle::Lower { b } else { b.upside_down(self.side) }
    }

    #[inline(always)]
    fn by_elements(&self) {
        let (t, x) = (self.t, self.in_order(self.b));
        for column in 0..self.columns {
            for row in 0..self.side {
                // SAFETY: these elements lie in the triangle and in `b`.
                unsafe {
                    let mut chain = *x.at(row, column);
                    for term in 0..row {
                        chain = (-*t.at(row, term)).fma(*x.at(term, column), chain);
                    }
                    if self.diagonal == Diagonal::Stored {
                        chain = chain / *t.at(row, row);
                    }
                    *x.at(row, column).cast_mut() = chain;
                }
            }
        }
    }

    fn by_panels<S: Simd<T>>(&self, simd: S) {
        let Solve { isa, side, columns, .. } = *self;
        let width = S::VECTORS * S::LANES;
        let panel_len = Panels::<T, TileColumns<T, S>>::len(width, side);
        with_scratch(panel_len + start_of(side.next_multiple_of(ROWS)), |scratch: *mut T| {
            let panels = Panels::<T, TileColumns<T, S>>::new(scratch, side);
            let panel = panels.panel(0).transposed();
            let (x, packed) = (self.in_order(panel), scratch.wrapping_add(panel_len));
            for strip in pieces(0..columns, width) {
                let (b, count) = (self.b.from(0, strip.start), strip.len());
                let later = Coming::new(b.from(0, width), side, width.min(columns - strip.end));
                let mut coming = [Coming::NOTHING, later];
                // SAFETY: `b` has these columns, and the scratch memory has room for them and for
                // the triangle. A tile reads the rows of `x` before its own, and its rows of `t`.
                unsafe {
                    panels.pack(simd, b.transposed(), count, count, side);
                    for rows in pieces(0..side, ROWS) {
                        let first = packed.add(start_of(rows.start));
                        let a = Strided { first, down: 1, across: ROWS };
                        if strip.start == 0 {
                            self.pack_rows(simd, rows.start, rows.len(), a);
                        }
                        let tile = Tiles {
                            count: 1,
                            rows: rows.len(),
                            terms: rows.start,
                            a,
                            b: x.transposed(),
                            panel: 0,
                            c: x.from(rows.start, 0),
                            following: None,
                            triangle: Some(self.diagonal),
                        };
                        micro::update(simd, &tile, &mut coming);
                    }
                    copy_matrix(isa, panel, b, side, count);
                }
            }
        });
    }

    /// Copies what the triangle has of `count` rows from `first` on.
    ///
    /// # Safety
    /// It must have these rows, and there must be room for them.
    unsafe fn pack_rows(&self, simd: impl Simd<T>, first: usize, count: usize, to: Strided<T>) {
        let from = self.t.from(first, 0);
        // SAFETY: the caller's promise, and the loops keep to the triangle.
        let copy = |row, term| unsafe { *to.at(row, term).cast_mut() = *from.at(row, term) };
        let whole = if count == ROWS { first } else { 0 };
        for term in 0..whole {
            // Whichever way the triangle lies, this reaches each cache line of the next rows.
            simd.prefetch(from.at(ROWS + term % ROWS, term));
            (0..ROWS).for_each(|row| copy(row, term));
        }
        let diagonal = usize::from(self.diagonal == Diagonal::Stored);
        for row in 0..count {
            (whole..first + row + diagonal).for_each(|term| copy(row, term));
        }
    }
}

/// Where the panel that starts at `row` lies in a packed triangle. Each ends with its diagonal.
fn start_of(row: usize) -> usize {
    row * (row + ROWS) / 2
}
