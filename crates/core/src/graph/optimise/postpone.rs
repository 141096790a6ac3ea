//! Gathering a value only when it is first needed.
//!
//! A program may `unshard` all of its weights in its first line, and still holds one layer at a time.

use super::Rewrite;
use super::recompute::is_gather;
use crate::graph::{Graph, Id, Node};

pub(super) fn postponed(graph: &Graph) -> Graph {
    let mut rewrite = Rewrite::of(graph);
    // For each value, the gather that is still to make it. Its operand is a new value.
    let mut waiting: Vec<Option<Node>> = vec![None; graph.inputs.len()];
    let demand = |rewrite: &mut Rewrite, waiting: &mut [Option<Node>], values: &[Id]| {
        for &id in values {
            if let Some(gather) = waiting[id].take() {
                rewrite.new[id] = rewrite.push(gather).start;
            }
        }
    };
    for node in &graph.nodes {
        demand(&mut rewrite, &mut waiting, &node.operands);
        if is_gather(node) {
            waiting.push(Some(node.renumbered(|id| rewrite.new[id])));
            rewrite.new.push(Id::MAX);
        } else {
            rewrite.emit(node);
            waiting.resize(rewrite.new.len(), None);
        }
    }
    demand(&mut rewrite, &mut waiting, &graph.outputs);
    rewrite.finish()
}
