//! Optimised graphs, and running them.

use isoshard_runtime::Access;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::optimise::optimised;
use super::{Graph, Id, pace};
use crate::{Array, Runtime};

/// An optimised graph that knows how long each value lives.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) graph: Graph,
    /// For each value, the last node that needs it. Outputs outlive all nodes.
    pub(crate) last_use: Vec<Option<usize>>,
    /// For each node, the value that it waits for so as not to run ahead.
    fences: Vec<Option<Id>>,
    /// For each node, whether another waits for its first result.
    is_awaited: Vec<bool>,
    /// Whether any of its values lies on a mesh with axes.
    pub(super) is_placed: bool,
    pub(super) has_gpus: bool,
}

impl Program {
    pub(crate) fn new(graph: &Graph) -> Self {
        let graph = optimised(graph);
        let mut last_use = vec![None; graph.types().len()];
        for (number, node) in graph.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&id| last_use[id] = Some(number));
        }
        graph.outputs.iter().for_each(|&id| last_use[id] = Some(graph.nodes.len()));
        let fences = pace::fences(&graph, &last_use);
        let awaited: FxHashSet<_> = fences.iter().flatten().collect();
        let is_awaited =
            graph.numbered().iter().map(|(_, ids)| awaited.contains(&ids.start)).collect();
        let is_placed = graph.types().iter().any(|of| !of.sharding.is_unplaced());
        let has_gpus = graph.types().iter().any(|of| of.mesh().has_gpus());
        Program { graph, last_use, fences, is_awaited, is_placed, has_gpus }
    }

    /// Queues the work. Each value is let go after its last use, so that its memory is reused.
    pub(crate) fn run(&self, inputs: Vec<Array>, runtime: &Runtime) -> Vec<Array> {
        let mut values: Vec<Option<Array>> = Vec::with_capacity(self.last_use.len());
        let keep =
            |values: &mut Vec<_>, array| values.push(self.last_use[values.len()].and(Some(array)));
        fn live(values: &[Option<Array>], id: Id) -> &Array {
            values[id].as_ref().expect("it is still needed")
        }
        let mut awaited = FxHashMap::<Id, Vec<_>>::default();
        inputs.into_iter().for_each(|array| keep(&mut values, array));
        for (number, node) in self.graph.nodes.iter().enumerate() {
            if let Some(parts) = self.fences[number].and_then(|id| awaited.remove(&id)) {
                // A failure reaches the outputs through the poison.
                let _ = Access::new(parts, []).wait();
            }
            let operands: SmallVec<[_; 4]> =
                node.operands.iter().map(|&id| live(&values, id)).collect();
            let is_spent = |slot: usize| {
                let id = node.operands[slot];
                self.last_use[id] == Some(number)
                    && node.operands.iter().filter(|&&other| other == id).count() == 1
            };
            let results = Array::run(&node.call, &operands, runtime, is_spent);
            drop(operands);
            for &id in node.operands.iter().filter(|&&id| self.last_use[id] == Some(number)) {
                values[id] = None;
            }
            if self.is_awaited[number] && !runtime.executor().is_recorder() {
                awaited.insert(values.len(), results[0].parts().cloned().collect());
            }
            results.into_iter().for_each(|array| keep(&mut values, array));
        }
        self.graph.outputs.iter().map(|&id| live(&values, id).clone()).collect()
    }
}
