//! The time of one task of a product, which depends on the driver that the kernel would choose.

use isoshard_kernels::Dims;
use isoshard_kernels::tree::LEAF;
use isoshard_kernels::tuning::{self, Adjacent};
use smallvec::{SmallVec, smallvec};

use super::{Rates, Unit};
use crate::primitive::operation::Indices;

/// The bytes of a vector, and of a row of a register tile.
const VECTOR_BYTES: f64 = 32.0;
const TILE_BYTES: f64 = 64.0;
/// The rows of a register tile, and the fewest that keep the multipliers busy.
const TILE_ROWS: f64 = tuning::ROWS as f64;
const BUSY_ROWS: f64 = 4.0;
/// An operand is packed again for every so many rows or columns of the other.
const PATCH: f64 = tuning::PATCH as f64;
/// Up to this many bytes of a block of terms are used where they lie.
const SMALL_BYTES: f64 = tuning::SMALL_BYTES as f64;
const BLOCK_BYTES: f64 = tuning::BLOCK_BYTES as f64;
/// Addresses this far apart share a set of the first-level cache.
const CACHE_WAY_BYTES: f64 = 4096.0;

/// How an operand or the result lies in memory.
pub(super) struct Matrix {
    /// For each index of the space, and zero for those that it lacks.
    strides: Dims,
    /// The bytes of an element.
    pub(super) size: f64,
}

impl Matrix {
    /// A row-major block of the given shape, whose dimensions run along `indices` of so many.
    pub(super) fn new(shape: &[usize], indices: &Indices, space: usize, size: usize) -> Self {
        let (mut strides, mut stride): (Dims, _) = (smallvec![0; space], 1);
        for (len, index) in shape.iter().zip(indices).rev() {
            index.iter().for_each(|&index| strides[index] += stride);
            stride *= len;
        }
        Matrix { strides, size: size as f64 }
    }

    fn has(&self, axis: &Axis) -> bool {
        self.strides[axis.index] != 0
    }

    fn is_adjacent(&self, axis: &Axis) -> bool {
        self.strides[axis.index] == 1
    }

    fn has_adjacent_terms(&self) -> bool {
        self.strides.last() == Some(&1)
    }
}

/// Indices of the result that everything steps through as if they were the innermost of them.
#[derive(Clone, Copy)]
struct Axis {
    index: usize,
    len: f64,
}

pub(super) struct Product<'a> {
    /// The task's box of the space. The first `rank` indices are kept.
    pub(super) lens: &'a [usize],
    pub(super) rank: usize,
    /// For each result.
    pub(super) leaves: f64,
    pub(super) operands: [Matrix; 2],
    pub(super) out: Matrix,
    /// The number of tasks that share each row of the result.
    pub(super) row_pieces: f64,
}

impl Product<'_> {
    pub(super) fn seconds(&self, rates: &Rates) -> f64 {
        let ([lhs, rhs], axes) = (&self.operands, self.axes());
        let longest = |own: &Matrix, other: &Matrix| {
            let only = axes.iter().copied().filter(|axis| own.has(axis) && !other.has(axis));
            only.max_by_key(|axis| axis.len as u64)
        };
        let (results, seconds) = match longest(lhs, rhs).zip(longest(rhs, lhs)) {
            Some((left, right)) => {
                let mut sides = [(lhs, left), (rhs, right)];
                let [(_, few), matrix] =
                    if left.len > right.len { [sides[1], sides[0]] } else { sides };
                let merit = |axis: Axis| {
                    (2.0 * axis.len > self.lanes(), self.out.is_adjacent(&axis), axis.len as u64)
                };
                if merit(left) > merit(right) {
                    sides.reverse();
                }
                let streamed = self.streamed(few.len, matrix, rates);
                (left.len * right.len, streamed.unwrap_or_else(|| self.blocked(sides, rates)))
            }
            None => {
                let merit = |axis: &Axis| {
                    let is_shared = lhs.has(axis) && rhs.has(axis);
                    (axis.len >= self.lanes(), self.loads_well(axis), !is_shared, axis.len as u64)
                };
                let columns = axes.iter().copied().max_by_key(merit);
                let streamed =
                    columns.filter(|axis| lhs.has(axis) != rhs.has(axis)).and_then(|axis| {
                        self.streamed(1.0, (if lhs.has(&axis) { lhs } else { rhs }, axis), rates)
                    });
                let seconds = streamed.unwrap_or_else(|| self.in_lanes(columns, rates));
                (columns.map_or(1.0, |axis| axis.len), seconds)
            }
        };
        let batches = axes.iter().map(|axis| axis.len).product::<f64>() / results;
        batches * (rates[Unit::Product] + seconds)
    }

    /// One batch, in which `a` has the rows and `b` the columns.
    fn blocked(&self, [(a, rows), (b, columns)]: [(&Matrix, Axis); 2], rates: &Rates) -> f64 {
        let (terms, size) = (self.terms(), self.out.size);
        let width = TILE_BYTES / size;
        let padded_columns = (columns.len / width).ceil() * width;
        let spare_rows = rows.len % TILE_ROWS;
        let padded_rows =
            rows.len + if spare_rows > 0.0 { BUSY_ROWS - spare_rows } else { 0.0 }.max(0.0);
        let each = terms * rates[Unit::MultiplyAdd] + self.leaves * rates[Unit::Leaf];
        let arithmetic = padded_rows * padded_columns * size / 4.0 * each;

        let is_small = |len: f64| len * (terms * size).min(BLOCK_BYTES) <= SMALL_BYTES;
        let packing = |of: &Matrix, along: &Axis, len: f64, across: f64| {
            let unit = if of.is_adjacent(along) { Unit::PackedByte } else { Unit::TurnedByte };
            len * terms * of.size * (across / PATCH).ceil() * rates[unit]
        };
        let a_stays = is_small(rows.len) || (a.has_adjacent_terms() && columns.len <= 2.0 * width);
        let b_stays = is_small(columns.len) && b.is_adjacent(&columns);
        // An operand that stays is still read, though half of that hides behind the arithmetic.
        let reading = |of: &Matrix, len: f64| len * terms * of.size * rates[Unit::AlongByte] / 2.0;
        let packing =
            if a_stays { reading(a, rows.len) } else { packing(a, &rows, rows.len, columns.len) }
                + if b_stays {
                    reading(b, columns.len)
                } else {
                    packing(b, &columns, padded_columns, rows.len)
                };

        // Threads that write pieces of the same rows take cache lines from each other, which shows
        // when there is little else to do.
        let sharing = 1.0 + if terms < LEAF as f64 { self.row_pieces.log2() } else { 0.0 };
        let alone = if self.out.is_adjacent(&columns) { columns.len % width } else { columns.len };
        let row = sharing * columns.len * size * rates[Unit::StoredByte]
            + alone * rates[Unit::ScatteredResult];
        arithmetic + packing + rows.len * row
    }

    /// One batch in which `b` is read once, where it lies, if it has few enough `rows` to meet.
    fn streamed(&self, rows: f64, (b, columns): (&Matrix, Axis), rates: &Rates) -> Option<f64> {
        let (terms, lanes) = (self.terms(), self.lanes());
        // The driver, the columns in a tile, and the short streams that are begun.
        let (driver, width, streams, [byte, row]) = if b.is_adjacent(&columns) {
            (Adjacent::Columns, 2.0 * lanes, terms, [Unit::AlongByte, Unit::AlongRow])
        } else if b.has_adjacent_terms() {
            (Adjacent::Terms, lanes, columns.len, [Unit::AcrossByte, Unit::AcrossRow])
        } else {
            return None;
        };
        let contracted = &self.lens[self.rank..];
        let suits = driver.suits(lanes as usize, rows as usize, columns.len as usize, contracted);
        let each = b.size * rates[byte] + (rows - 1.0) * self.out.size / 4.0 * rates[row];
        suits.then(|| {
            (columns.len / width).ceil() * width * terms * each
                + streams * rows * rates[Unit::Stream]
                + rows * columns.len * self.out.size * rates[Unit::StoredByte]
        })
    }

    /// One batch in which no element is used twice. Each lane has the chain of one of the `columns`.
    fn in_lanes(&self, columns: Option<Axis>, rates: &Rates) -> f64 {
        let (terms, lanes) = (self.terms(), self.lanes());
        let Some(columns) = columns else {
            // The leaves of a single result take the lanes, if there are enough.
            let is_long = self.lens[self.lens.len() - 1] as f64 >= 128.0 * lanes
                && self.operands.iter().all(Matrix::has_adjacent_terms);
            let bytes = self.operands.iter().map(|operand| operand.size).sum::<f64>();
            return terms
                * if is_long { bytes * rates[Unit::LoneByte] } else { rates[Unit::ScalarTerm] };
        };
        // Vectors take whole fours of terms, for whole vectors of columns.
        let last = self.lens[self.lens.len() - 1];
        let filling =
            if self.loads_well(&columns) { columns.len - columns.len % lanes } else { 0.0 };
        let in_vectors = filling * terms * (last / 4 * 4) as f64 / last as f64;
        let read = self.operands.iter().filter(|operand| operand.has(&columns));
        let term = read.map(|operand| {
            if operand.is_adjacent(&columns) {
                return operand.size * rates[Unit::AlongByte];
            }
            let power = operand.strides[columns.index].trailing_zeros();
            let aliasing = (f64::from(power).exp2() * operand.size / CACHE_WAY_BYTES).min(1.0);
            operand.size * (rates[Unit::AcrossByte] + aliasing * rates[Unit::AliasedByte])
        });
        in_vectors * term.sum::<f64>()
            + (columns.len * terms - in_vectors) * rates[Unit::ScalarTerm]
            + terms / 8.0 * rates[Unit::Run]
            + columns.len * rates[Unit::ScatteredResult]
    }

    fn loads_well(&self, axis: &Axis) -> bool {
        self.operands.iter().all(|of| of.strides[axis.index] <= 1 || of.has_adjacent_terms())
    }

    /// Those that are longer than one, outermost first.
    fn axes(&self) -> SmallVec<[Axis; 4]> {
        let all = self.lens[..self.rank].iter().enumerate().filter(|(_, len)| **len > 1);
        let mut axes: SmallVec<[Axis; 4]> =
            all.map(|(index, &len)| Axis { index, len: len as f64 }).collect();
        axes.dedup_by(|inner, outer| {
            let follows = |of: &Matrix| {
                of.strides[outer.index] as f64 == of.strides[inner.index] as f64 * inner.len
            };
            let merges = self.operands.iter().chain([&self.out]).all(follows);
            if merges {
                *outer = Axis { index: inner.index, len: outer.len * inner.len };
            }
            merges
        });
        axes
    }

    fn terms(&self) -> f64 {
        self.lens[self.rank..].iter().map(|&len| len as f64).product()
    }

    fn lanes(&self) -> f64 {
        VECTOR_BYTES / self.out.size
    }
}
