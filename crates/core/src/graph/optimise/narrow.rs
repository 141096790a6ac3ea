//! Computing only the share of a result that each device goes on to keep.
//!
//! This is what turns the all-reduce of a fully sharded weight's gradient into a reduce-scatter.

use super::{Rewrite, holds, node};
use crate::array_type::ArrayType;
use crate::graph::Graph;
use crate::primitive::operation::{Form, Operation, in_order};
use crate::primitive::{Mark, Primitive};

/// `graph` with each `device_put` that only drops elements pushed into the operations before it, where
/// nothing else uses those. It remains as a copy, which fuses.
pub(super) fn narrowed(graph: &Graph) -> Graph {
    let (nodes, old_types) = (graph.numbered(), graph.types());
    let mut uses = vec![0_usize; old_types.len()];
    graph
        .nodes
        .iter()
        .flat_map(|node| &node.operands)
        .chain(&graph.outputs)
        .for_each(|&id| uses[id] += 1);

    // The type that would do for each value, if it is another than its own.
    let mut wanted: Vec<Option<ArrayType>> = vec![None; uses.len()];
    let mut operations = vec![None; nodes.len()];
    for (number, (node, results)) in nodes.iter().enumerate().rev() {
        let (call, id) = (&node.call, results.start);
        let operation =
            match (&call.primitive, results.clone().next().and_then(|id| wanted[id].as_ref())) {
                (Primitive::Operation(operation), Some(of)) => {
                    Operation { sharding: Some(of.sharding.clone()), ..operation.clone() }
                }
                (Primitive::Mark(Mark::Place(_)), of)
                    if holds(&call.operands[0], &call.results[0]) =>
                {
                    Operation::onto(Form::Copy, 1, of.unwrap_or(&call.results[0]))
                }
                _ => {
                    wanted[results.clone()].fill(None);
                    continue;
                }
            };
        let result = wanted[id].clone().unwrap_or_else(|| call.results[0].clone());
        for (&operand, indices) in node.operands.iter().zip(&operation.indices) {
            let of = old_types[operand];
            let is_alike = operation.fold().is_none() && *indices == in_order(operation.rank);
            if operand >= graph.inputs.len() && uses[operand] == 1 && is_alike && holds(of, &result)
            {
                wanted[operand] = Some(ArrayType { dtype: of.dtype, ..result.clone() });
            }
        }
        operations[number] = Some(operation);
    }

    let types: Vec<_> =
        wanted.iter().zip(old_types).map(|(new, old)| new.as_ref().unwrap_or(old)).collect();
    let mut rewrite = Rewrite::of(graph);
    for (old, operation) in graph.nodes.iter().zip(operations) {
        match operation {
            Some(copy)
                if copy.form == Form::Copy
                    && copy.indices[0] == in_order(copy.rank)
                    && types[old.operands[0]] == types[rewrite.new.len()] =>
            {
                rewrite.new.push(rewrite.new[old.operands[0]]);
            }
            Some(operation) => rewrite.emit(&node(operation, &old.operands, &types)),
            None => rewrite.emit(old),
        }
    }
    rewrite.finish()
}
