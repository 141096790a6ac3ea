//! Recording the operations of a function instead of running them.
//!
//! A traced array carries its trace, so there is no global state: an operation is recorded exactly
//! when one of its operands is traced.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Error;
use crate::linalg::{Call, Movement};
use crate::operation::ArrayType;
use crate::plan::Plan;

/// A value of a graph, by its number.
pub(crate) type NodeId = usize;

#[derive(Debug)]
pub(crate) enum Node {
    /// An argument of the function, or an array that it captured.
    Input(ArrayType),
    Apply(Arc<Plan>, SmallVec<[NodeId; 2]>),
    /// A routine of linear algebra, with its transfers. If it has just one result, this is its node.
    Call {
        call: Call,
        operands: SmallVec<[NodeId; 2]>,
        movements: Vec<Movement>,
    },
    /// One of several results of a call.
    Result {
        call: NodeId,
        index: usize,
        of: ArrayType,
    },
}

/// A graph in the making. Its nodes are in program order.
#[derive(Debug, Default)]
pub(crate) struct Trace(Mutex<Recorded>);

#[derive(Debug, Default)]
struct Recorded {
    nodes: Vec<Node>,
    failure: Option<Error>,
}

impl Trace {
    pub(crate) fn push(&self, node: Node) -> NodeId {
        let nodes = &mut self.0.lock().nodes;
        nodes.push(node);
        nodes.len() - 1
    }

    /// Notes that an operation could not be recorded. The first such error is the trace's result.
    pub(crate) fn fail(&self, error: &Error) {
        self.0.lock().failure.get_or_insert_with(|| error.clone());
    }

    pub(crate) fn finish(&self) -> Result<Vec<Node>, Error> {
        let Recorded { nodes, failure } = std::mem::take(&mut *self.0.lock());
        failure.map_or(Ok(nodes), Err)
    }
}
