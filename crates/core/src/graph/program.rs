//! Optimised graphs, and running them.

use smallvec::SmallVec;

use super::{Graph, Id};
use crate::Array;

/// An optimised graph that knows how long each value lives.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) graph: Graph,
    /// For each value, the last node that needs it. Outputs outlive all nodes.
    pub(crate) last_use: Vec<Option<usize>>,
}

impl Program {
    pub(crate) fn new(graph: &Graph) -> Self {
        let graph = graph.clone();
        let mut last_use = vec![None; graph.types().len()];
        for (number, node) in graph.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&id| last_use[id] = Some(number));
        }
        graph.outputs.iter().for_each(|&id| last_use[id] = Some(graph.nodes.len()));
        Program { graph, last_use }
    }

    /// Queues the work. Each value is let go after its last use, so that its memory is reused.
    pub(crate) fn run(&self, inputs: Vec<Array>) -> Vec<Array> {
        let mut values: Vec<Option<Array>> = Vec::with_capacity(self.last_use.len());
        let keep =
            |values: &mut Vec<_>, array| values.push(self.last_use[values.len()].and(Some(array)));
        fn live(values: &[Option<Array>], id: Id) -> &Array {
            values[id].as_ref().expect("it is still needed")
        }
        inputs.into_iter().for_each(|array| keep(&mut values, array));
        for (number, node) in self.graph.nodes.iter().enumerate() {
            let operands: SmallVec<[_; 4]> =
                node.operands.iter().map(|&id| live(&values, id)).collect();
            let results = Array::perform(&node.call, &operands, None);
            drop(operands);
            for &id in node.operands.iter().filter(|&&id| self.last_use[id] == Some(number)) {
                values[id] = None;
            }
            results.into_iter().for_each(|array| keep(&mut values, array));
        }
        self.graph.outputs.iter().map(|&id| live(&values, id).clone()).collect()
    }
}
