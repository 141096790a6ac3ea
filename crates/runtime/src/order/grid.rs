//! An index of extents, which finds those that overlap a given one without looking at most others.
//!
//! Extents are sorted into classes by their size along two axes, rounded up to powers of two. Each
//! class has a hash grid with cells of that size, and an extent is filed in the cell of its corner. So
//! it reaches at most into the next cell, and a query looks only at the cells around it.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::extent::{Extent, Outline, Steps};

/// Up to this many entries are kept in a list, which is quicker than any grid.
const LISTED: usize = 8;

#[derive(Debug)]
pub(crate) struct Grid<T> {
    /// The axes that the cells divide: the buffer's two longest.
    axes: [usize; 2],
    list: Vec<(Extent, T)>,
    classes: Vec<Class<T>>,
    len: usize,
}

#[derive(Debug)]
struct Class<T> {
    /// The logarithms of a cell's sides.
    shifts: [u32; 2],
    /// Whether an entry has reached into the next cell. Aligned tiles never do.
    reaches: [bool; 2],
    cells: FxHashMap<[usize; 2], Vec<(Extent, T)>>,
}

impl<T> Grid<T> {
    /// An empty index for a buffer of the given shape.
    pub(crate) fn new(shape: &[usize]) -> Self {
        let mut axes: SmallVec<[usize; 6]> = (0..shape.len().max(2)).collect();
        axes.sort_by_key(|&axis| Reverse(shape.get(axis)));
        Grid { axes: [axes[0], axes[1]], list: Vec::new(), classes: Vec::new(), len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds an entry for `outline`, which is not empty.
    pub(crate) fn insert(&mut self, outline: Outline, value: T) {
        self.len += 1;
        if self.list.len() < LISTED && self.classes.is_empty() {
            return self.list.push((outline.to_extent(), value));
        }
        let spans = self.spans(outline);
        let shifts = spans.map(|(first, last)| usize::BITS - (last - first).leading_zeros());
        let known = self.classes.iter().position(|class| class.shifts == shifts);
        let index = known.unwrap_or_else(|| {
            self.classes.push(Class { shifts, reaches: [false; 2], cells: FxHashMap::default() });
            self.classes.len() - 1
        });
        let class = &mut self.classes[index];
        let cell = [0, 1].map(|d| {
            let (first, last) = (spans[d].0 >> shifts[d], spans[d].1 >> shifts[d]);
            class.reaches[d] |= first != last;
            first
        });
        let entries = class.cells.entry(cell).or_insert_with(|| Vec::with_capacity(1));
        entries.push((outline.to_extent(), value));
    }

    /// Shows `keep` every entry that overlaps `outline`, which is not empty, and some that are near
    /// it. Those that it refuses are removed.
    pub(crate) fn retain_near(
        &mut self,
        outline: Outline,
        mut keep: impl FnMut(Outline, &T) -> bool,
    ) {
        let (spans, len) = (self.spans(outline), &mut self.len);
        sift(&mut self.list, len, &mut keep);
        for Class { shifts, reaches, cells } in &mut self.classes {
            let [rows, columns] = [0, 1].map(|d| {
                let first = (spans[d].0 >> shifts[d]).saturating_sub(reaches[d].into());
                first..(spans[d].1 >> shifts[d]) + 1
            });
            if rows.len().saturating_mul(columns.len()) > cells.len() {
                let is_near =
                    |[row, column]: &[usize; 2]| rows.contains(row) && columns.contains(column);
                cells.retain(|cell, entries| !is_near(cell) || sift(entries, len, &mut keep));
                continue;
            }
            for cell in rows.flat_map(|row| columns.clone().map(move |column| [row, column])) {
                if cells.get_mut(&cell).is_some_and(|entries| !sift(entries, len, &mut keep)) {
                    cells.remove(&cell);
                }
            }
        }
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(Outline, &T) -> bool) {
        sift(&mut self.list, &mut self.len, &mut keep);
        self.classes.retain_mut(|Class { cells, .. }| {
            cells.retain(|_, entries| sift(entries, &mut self.len, &mut keep));
            cells.shrink_to(4 * cells.len());
            !cells.is_empty()
        });
    }

    /// The first and last index along each of the two axes.
    fn spans(&self, outline: Outline) -> [(usize, usize); 2] {
        let span = |steps: &Steps| (steps.start, steps.end() - 1);
        self.axes.map(|axis| outline.axes.get(axis).map_or((0, 0), span))
    }
}

/// Removes the entries that `keep` refuses, takes them off `len`, and tells whether any are left.
fn sift<T>(
    entries: &mut Vec<(Extent, T)>,
    len: &mut usize,
    keep: &mut impl FnMut(Outline, &T) -> bool,
) -> bool {
    *len -= entries.len();
    entries.retain(|(extent, value)| keep(extent.outline(), value));
    *len += entries.len();
    !entries.is_empty()
}
