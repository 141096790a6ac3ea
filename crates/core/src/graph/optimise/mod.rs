//! Rewrites that change how much is computed, stored and moved, and never a bit.
//!
//! They run after all transforms, and each takes time linear in the graph.

mod fuse;
mod narrow;
mod postpone;
mod recompute;
mod simplify;
mod unroll;
mod widen;

pub(crate) use self::recompute::recomputed;
use super::{Graph, Id, Node};
use crate::array_type::ArrayType;
use crate::primitive::{Call, Primitive};

pub(super) fn optimised(graph: &Graph) -> Graph {
    let (graph, is_copy) = recomputed(graph);
    let graph = simplify::pruned(&simplify::shared(&graph, &is_copy));
    let graph = simplify::pruned(&widen::widened_late(&graph));
    let graph = unroll::unrolled(fuse::fused(&narrow::narrowed(&graph)));
    postpone::postponed(&simplify::pruned(&graph))
}

/// A graph that is being made from another, with the same inputs.
struct Rewrite<'a> {
    old: &'a Graph,
    nodes: Vec<Node>,
    values: usize,
    /// What has become of each old value so far.
    new: Vec<Id>,
}

impl<'a> Rewrite<'a> {
    fn of(old: &'a Graph) -> Self {
        let values = old.inputs.len();
        Rewrite { old, nodes: Vec::new(), values, new: (0..values).collect() }
    }

    /// Appends `node`, whose operands are new values, and returns its results.
    fn push(&mut self, node: Node) -> std::ops::Range<Id> {
        let first = self.values;
        self.values += node.call.results.len();
        self.nodes.push(node);
        first..self.values
    }

    /// The next old node becomes `node`, whose operands are old values.
    fn emit(&mut self, node: &Node) {
        let results = self.push(node.renumbered(|id| self.new[id]));
        self.new.extend(results);
    }

    fn finish(self) -> Graph {
        Graph {
            inputs: self.old.inputs.clone(),
            nodes: self.nodes,
            outputs: self.old.pick(&self.new),
        }
    }
}

/// The node that applies `primitive`, which is known to fit, to values of the given `types`.
fn node(primitive: impl Into<Primitive>, operands: &[Id], types: &[&ArrayType]) -> Node {
    let call = Call::new(primitive.into(), operands.iter().map(|&id| types[id]));
    Node { call: call.expect("a rewrite keeps types"), operands: operands.into() }
}

/// Whether each device already holds what `fine` gives it, of an array that lies as `coarse`.
fn holds(coarse: &ArrayType, fine: &ArrayType) -> bool {
    coarse.mesh() == fine.mesh()
        && coarse.dims().zip(fine.dims()).all(|(a, b)| b.1.starts_with(a.1))
}
