//! Forward-mode differentiation.

use super::{Body, Function, conform, settle};
use crate::error::or_panic;
use crate::graph::{Graph, Trace};
use crate::{Array, Error};

/// The results of `body`, and how they change as `arguments` move along `tangents`.
///
/// # Panics
/// If a tangent differs from its argument in element type or shape.
#[track_caller]
pub fn jvp(arguments: &[Array], tangents: &[Array], body: impl Body) -> (Vec<Array>, Vec<Array>) {
    let tangents =
        or_panic(conform("jvp: the tangents", tangents, arguments.iter().map(Array::of)));
    let Function { graph, captured, .. } = Function::trace("jvp", arguments, body);
    let moving: Vec<_> = (0..arguments.len()).collect();
    let both = Function::new(or_panic(with_tangents(&graph, &moving)), tangents);
    let mut results = both.call([arguments, &captured].concat());
    let tangents = results.split_off(graph.outputs.len());
    (results, tangents)
}

/// The graph that also takes tangents of the inputs `moving`, and also gives those of the outputs.
pub(super) fn with_tangents(graph: &Graph, moving: &[usize]) -> Result<Graph, Error> {
    let inputs = graph.inputs.iter().chain(moving.iter().map(|&id| &graph.inputs[id]));
    Trace::graph("jvp", inputs.cloned().collect(), |trace, mut values| {
        let mut tangents = vec![None; graph.inputs.len()];
        for (&id, tangent) in moving.iter().zip(values.split_off(graph.inputs.len())) {
            tangents[id] = tangent.dtype().is_float().then_some(tangent);
        }
        for node in &graph.nodes {
            let (operands, moved) = (node.pick(&values), node.pick(&tangents));
            let results = trace.push(&node.call, &operands.iter().collect::<Vec<_>>());
            let is_float = |result: &Array| result.dtype().is_float();
            if moved.iter().any(Option::is_some) && results.iter().any(is_float) {
                let found = node.call.primitive.rules().jvp(&operands, &results, &moved)?;
                for (tangent, result) in found.iter().zip(&results) {
                    tangents.push(tangent.as_ref().map(|t| settle(t, result.of())).transpose()?);
                }
            } else {
                tangents.extend(results.iter().map(|_| None));
            }
            values.extend(results);
        }
        let tangent = |&id: &usize| tangents[id].clone().unwrap_or_else(|| values[id].zeros_like());
        Ok(graph.pick(&values).into_iter().chain(graph.outputs.iter().map(tangent)).collect())
    })
}
