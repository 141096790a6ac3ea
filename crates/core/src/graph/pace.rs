//! Keeping work that needs nothing recent from running far ahead of its turn.
//!
//! Every gather of a fully sharded weight, and every recomputation, could start as soon as it is
//! submitted. Idle threads would then fill the memory that those were meant to save.

use super::{Graph, Id};
use crate::array_type::ArrayType;

/// How many operations of the longest chain a node may run ahead. That is its time to overlap them.
const LEAD: usize = 4;

/// For each node, the value that must be complete before the node is submitted, if there is one.
pub(super) fn fences(graph: &Graph, last_use: &[Option<usize>]) -> Vec<Option<Id>> {
    let types = graph.types();
    // The length of the longest chain that leads to each value, and the first value at each length.
    let (mut depths, mut front) = (vec![0; graph.inputs.len()], Vec::new());
    let fence = |(number, (node, results)): (usize, (&super::Node, std::ops::Range<Id>))| {
        let depth = node.operands.iter().map(|&id| depths[id]).max().unwrap_or(0);
        let spent = node.operands.iter().filter(|&&id| last_use[id] == Some(number));
        let grows = || {
            results.clone().map(|id| share(types[id])).sum::<u128>()
                > spent.map(|&id| share(types[id])).sum()
        };
        let is_early = depth + LEAD < front.len() && grows();
        let depth = if is_early { front.len() - LEAD } else { depth };
        depths.resize(results.end, depth + 1);
        if depth == front.len() {
            front.extend(results.take(1));
        }
        is_early.then(|| front[depth - 1])
    };
    graph.numbered().into_iter().enumerate().map(fence).collect()
}

/// The bytes in the largest shard.
fn share(of: &ArrayType) -> u128 {
    let size = |axis: &String| of.mesh().axis_size(axis).expect("the axis belongs to the mesh");
    let piece = |(len, axes): (usize, &[String])| axes.iter().map(size).fold(len, usize::div_ceil);
    of.dims().map(|dim| piece(dim) as u128).product::<u128>() * of.dtype.size() as u128
}
