//! An expression reduced along an axis, a tile at a time.
//!
//! A tile holds some terms of a strip of results. Their number is a power of two, so each tile
//! reduces to nodes of the tree, and a tile of such nodes reduces in the same way.

use super::compile::Compiled;
use super::evaluate::{Leaves, Numbers};
use super::fold::reduce_raw;
use super::machine::{Machine, dense};
use super::operand::{Input, Output, Raw};
use crate::loops::Axis;
use crate::scratch::with_scratch;
use crate::strided::pieces;
use crate::{Isa, ReduceOp};

/// The bytes in a tile. One that fits the first-level cache gains less than its more frequent calls cost.
const TILE_BYTES: usize = 64 << 10;
/// The fewest terms that a tile has room for.
const FEWEST_TERMS: usize = 8;

/// Reduces `expression` over the last axis of `shape`, without storing all of its values.
///
/// The inputs have that shape, and `out` has its other axes. The bits are those of
/// [`evaluate`](super::evaluate) followed by [`reduce_any`](super::reduce_any).
///
/// # Panics
/// Where those would, or for [`Input::Output`].
pub fn evaluate_reduced(
    isa: Isa,
    expression: &Compiled,
    op: ReduceOp,
    inputs: &[Input],
    (corner, shape): (&[usize], &[usize]),
    mut out: Output,
) {
    let (out, size) = (out.raw(), expression.dtype.size());
    let (&len, kept) = shape.split_last().expect("reduce: there is no axis to reduce");
    assert_eq!(kept, out.shape, "reduce: the shapes differ");
    assert_eq!(out.size, size, "reduce: the result has another size");
    let leaves = Leaves::new(expression, inputs, (corner, shape), None);
    if len == 0 {
        // SAFETY: there is nothing to read, and the output is exclusive.
        return unsafe {
            reduce_raw(isa, expression.dtype, op, Raw { shape, strides: shape, ..out }, out)
        };
    }
    let Some(mut outer) = leaves.loops(kept, out.strides) else { return };
    let strides = (0..expression.leaves.len()).map(|leaf| leaves.strides(leaf)[kept.len()]);
    let terms = Axis { len, strides: [0].into_iter().chain(strides).collect::<Numbers>() };
    let crossed = (1..terms.strides.len()).find(|&leaf| terms.strides[leaf] > 1);
    let results =
        crossed.and_then(|leaf| outer.take_contiguous(leaf)).unwrap_or_else(|| outer.pop());

    // Rows follow the axis along which fewer leaves have gaps.
    let gaps =
        |axis: &Axis<Numbers>| axis.strides[1..].iter().filter(|&&stride| stride > 1).count();
    let by_rows = results.len == 1 || (len > 1 && gaps(&terms) <= gaps(&results));
    let room = TILE_BYTES / size;
    let (width, fan) = if by_rows {
        ((room / len).max(1).min(results.len), room)
    } else {
        let width = results.len.min(room / FEWEST_TERMS);
        (width, 1 << (room / width).ilog2())
    };
    let (down, along) = if by_rows { (&results, &terms) } else { (&terms, &results) };

    Machine::with(isa, expression, &mut leaves.sources(down, along), |machine| {
        outer.for_each(|offsets| {
            for strip in pieces(0..results.len, width) {
                let offset =
                    |operand: usize| offsets[operand] + strip.start * results.strides[operand];
                let width = strip.len();
                let mut evaluate = |start: usize, count: usize, tile: *mut u8| {
                    leaves.aim(machine, |leaf| offset(1 + leaf) + start * terms.strides[1 + leaf]);
                    let extent = if by_rows { [width, count] } else { [count, width] };
                    // SAFETY: these terms lie in every leaf, and a tile has room for them.
                    unsafe { machine.plane(dense(tile, size, extent), extent) };
                };
                let tree = Tree { isa, expression, op, width, fan, by_rows };
                let first = out.first.wrapping_add(offset(0) * size);
                // SAFETY: the strip lies in the output, which is exclusive.
                unsafe { tree.node(0, len, &mut evaluate, first, results.strides[0]) };
            }
        });
    });
}

/// The trees of a strip of results.
struct Tree<'a> {
    isa: Isa,
    expression: &'a Compiled,
    op: ReduceOp,
    /// The number of results.
    width: usize,
    /// The most terms or nodes that a tile has for each result: a power of two.
    fan: usize,
    /// Whether the terms of one result are neighbours in a tile.
    by_rows: bool,
}

impl Tree<'_> {
    /// Writes the nodes over `len` terms from `start`, which `evaluate` puts in a tile on request.
    ///
    /// # Safety
    /// A strip of elements `stride` apart must be writable at `out`.
    unsafe fn node(
        &self,
        start: usize,
        len: usize,
        evaluate: &mut dyn FnMut(usize, usize, *mut u8),
        out: *const u8,
        stride: usize,
    ) {
        let Tree { isa, expression, op, width, fan, by_rows } = *self;
        let size = expression.dtype.size();
        let mut child = 1;
        while len.div_ceil(child) > fan {
            child *= fan;
        }
        let count = len.div_ceil(child);
        let strides = if by_rows { [count, 1] } else { [1, width] };
        with_scratch(TILE_BYTES / size_of::<f64>(), |tile: *mut f64| {
            let tile = tile.cast::<u8>();
            if child == 1 {
                evaluate(start, len, tile);
            } else {
                for (index, terms) in pieces(start..start + len, child).enumerate() {
                    let nodes = tile.wrapping_add(index * strides[1] * size);
                    // SAFETY: the tile has room for `count` nodes of each result.
                    unsafe { self.node(terms.start, terms.len(), evaluate, nodes, strides[0]) };
                }
            }
            let tile = Raw { first: tile, size, shape: &[width, count], strides: &strides };
            let out = Raw { first: out, size, shape: &[width], strides: &[stride] };
            // SAFETY: the tile has just been filled, and the caller vouches for `out`.
            unsafe { reduce_raw(isa, expression.dtype, op, tile, out) };
        });
    }
}
