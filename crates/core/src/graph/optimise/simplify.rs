//! Removing repeated and dead work.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Rewrite;
use super::recompute::{is_gather, is_turn};
use crate::graph::{Graph, Node};
use crate::primitive::operation::{Form, in_order};
use crate::primitive::{Mark, Primitive};

/// `graph` without marks, and with each distinct node once. What is computed or gathered again to save
/// memory stays apart from the first time.
pub(super) fn shared(graph: &Graph, is_copy: &[bool]) -> Graph {
    let (mut rewrite, mut seen, mut turns) = (Rewrite::of(graph), FxHashMap::default(), 0);
    for (node, &is_copy) in graph.nodes.iter().zip(is_copy) {
        turns += usize::from(is_turn(node));
        let operands = node.pick(&rewrite.new);
        if is_identity(node) {
            rewrite.new.extend(&operands[..node.call.results.len()]);
            continue;
        }
        let pass = if is_copy || is_gather(node) { turns } else { 0 };
        let results = match seen.entry((&*node.call, operands.clone(), pass)) {
            Entry::Occupied(known) => std::ops::Range::clone(known.get()),
            Entry::Vacant(new) => {
                new.insert(rewrite.push(Node { call: Arc::clone(&node.call), operands })).clone()
            }
        };
        rewrite.new.extend(results);
    }
    rewrite.finish()
}

fn is_identity(Node { call, .. }: &Node) -> bool {
    match &call.primitive {
        Primitive::Mark(Mark::Place(_)) => call.operands[0] == call.results[0],
        Primitive::Mark(Mark::Accumulated(_)) => false,
        Primitive::Mark(_) | Primitive::Custom(_) => true,
        Primitive::Operation(copy) if copy.form == Form::Copy => {
            copy.indices[0] == in_order(copy.rank) && call.operands[0] == call.results[0]
        }
        _ => false,
    }
}

/// `graph` without the nodes that no output depends on.
pub(super) fn pruned(graph: &Graph) -> Graph {
    let nodes = graph.numbered();
    let mut is_live =
        vec![false; nodes.last().map_or(graph.inputs.len(), |(_, results)| results.end)];
    graph.outputs.iter().for_each(|&id| is_live[id] = true);
    for (node, results) in nodes.iter().rev() {
        if is_live[results.clone()].contains(&true) {
            node.operands.iter().for_each(|&id| is_live[id] = true);
        }
    }
    let mut rewrite = Rewrite::of(graph);
    for (node, results) in nodes {
        if is_live[results.clone()].contains(&true) {
            rewrite.emit(node);
        } else {
            rewrite.new.resize(results.end, usize::MAX);
        }
    }
    rewrite.finish()
}
