//! Putting the micro-batches of each accumulation in the place of its whole batch.
//!
//! This comes after sharing and fusion, which would merge what the micro-batches repeat to save memory.
//! They see the function once, however many micro-batches there are.

use super::{Rewrite, optimised};
use crate::graph::{Graph, Node};
use crate::primitive::{Mark, Primitive};

/// `graph` without marks of accumulations. The work on whole batches is left for pruning.
pub(super) fn unrolled(graph: Graph) -> Graph {
    if !graph.nodes.iter().any(is_accumulated) {
        return graph;
    }
    let mut rewrite = Rewrite::of(&graph);
    for node in &graph.nodes {
        let Primitive::Mark(Mark::Accumulated(accumulation)) = &node.call.primitive else {
            rewrite.emit(node);
            continue;
        };
        let inner = accumulation.unrolled(&optimised(&unmarked(&accumulation.graph)));
        let mut values = node.pick(&rewrite.new)[inner.outputs.len()..].to_vec();
        for node in &inner.nodes {
            let made = node.renumbered(|id| values[id]);
            values.extend(rewrite.push(made));
        }
        rewrite.new.extend(inner.pick(&values));
        rewrite.new.extend(&values[..inner.inputs.len()]);
    }
    rewrite.finish()
}

/// `graph` with its accumulations left whole: of those that nest, only the outermost cuts.
fn unmarked(graph: &Graph) -> Graph {
    let mut rewrite = Rewrite::of(graph);
    for node in &graph.nodes {
        if is_accumulated(node) {
            rewrite.new.extend(node.pick(&rewrite.new));
        } else {
            rewrite.emit(node);
        }
    }
    rewrite.finish()
}

fn is_accumulated(node: &Node) -> bool {
    matches!(node.call.primitive, Primitive::Mark(Mark::Accumulated(_)))
}
