//! Functions as data: how they are recorded, replayed, optimised and run.

mod function;
mod optimise;
mod pace;
mod program;
mod replay;
mod trace;

use std::sync::Arc;

use smallvec::SmallVec;

pub use self::function::Function;
pub(crate) use self::optimise::recomputed;
pub(crate) use self::program::Program;
pub(crate) use self::trace::{Trace, innermost};
use crate::Array;
use crate::array_type::ArrayType;
use crate::primitive::Call;

/// A value of a graph. The inputs come first, and then the results of each node in turn.
pub(crate) type Id = usize;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) call: Arc<Call>,
    pub(crate) operands: SmallVec<[Id; 2]>,
}

/// Calls of primitives in program order. It is flat, so nothing that walks one recurses.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub(crate) inputs: Vec<ArrayType>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<Id>,
}

impl Node {
    /// The same call, on the value that `new` gives for each of its operands.
    pub(crate) fn renumbered(&self, new: impl Fn(Id) -> Id) -> Node {
        let operands = self.operands.iter().map(|&id| new(id)).collect();
        Node { call: Arc::clone(&self.call), operands }
    }

    /// Its operands among `values`.
    pub(crate) fn pick<T: Clone>(&self, values: &[T]) -> SmallVec<[T; 2]> {
        self.operands.iter().map(|&id| values[id].clone()).collect()
    }
}

impl Graph {
    /// The type of each value.
    pub(crate) fn types(&self) -> Vec<&ArrayType> {
        self.inputs.iter().chain(self.nodes.iter().flat_map(|node| &node.call.results)).collect()
    }

    /// Each node with its results.
    pub(crate) fn numbered(&self) -> Vec<(&Node, std::ops::Range<Id>)> {
        let mut end = self.inputs.len();
        let number = |node: &Node| {
            let start = end;
            end += node.call.results.len();
            start..end
        };
        self.nodes.iter().zip(self.nodes.iter().map(number)).collect()
    }

    /// Its outputs among `values`.
    pub(crate) fn pick<T: Clone>(&self, values: &[T]) -> Vec<T> {
        self.outputs.iter().map(|&id| values[id].clone()).collect()
    }

    /// Repeats every node on `inputs`, in `trace` if there is one, and returns all values.
    pub(crate) fn replay(&self, trace: Option<&Arc<Trace>>, inputs: Vec<Array>) -> Vec<Array> {
        let mut values = inputs;
        for node in &self.nodes {
            let operands: SmallVec<[_; 2]> = node.operands.iter().map(|&id| &values[id]).collect();
            let results = Array::perform(&node.call, &operands, trace);
            drop(operands);
            values.extend(results);
        }
        values
    }

    /// Its outputs, as if its nodes stood in the caller's place.
    pub(crate) fn inline(&self, inputs: Vec<Array>) -> Vec<Array> {
        let trace = innermost(&inputs).cloned();
        self.pick(&self.replay(trace.as_ref(), inputs))
    }
}
