//! Whole derivatives: one pass, mapped over the dimensions of a basis.

use isoshard_kernels::expression::Op;

use super::forward::with_tangents;
use super::reverse::backward;
use super::{Body, Function, batched};
use crate::array_type::ArrayType;
use crate::error::or_panic;
use crate::graph::{Graph, Trace};
use crate::primitive::Batch;
use crate::{Array, DType, Error};

/// For each result of `body`, its derivative with respect to each argument: the result's dimensions,
/// then the argument's. The work grows with the size of the results.
#[track_caller]
pub fn jacobian_reverse(arguments: &[Array], body: impl Body) -> Vec<Vec<Array>> {
    let Function { graph, captured, .. } = Function::trace("jacobian", arguments, body);
    let (inputs, types) = ([arguments, &captured].concat(), graph.types());
    let rows = |&output: &usize| {
        let single = Graph { outputs: vec![output], ..graph.clone() };
        let seeded = graph.inputs.iter().chain([types[output]]).cloned().collect();
        let pass = Trace::graph("jacobian", seeded, |trace, mut inputs| {
            let seed = inputs.split_off(graph.inputs.len());
            backward(&single, arguments.len(), &single.replay(Some(trace), inputs), &seed)
        });
        Function::new(or_panic(pass.and_then(over_basis)), Vec::new()).call(inputs.clone())
    };
    graph.outputs.iter().map(rows).collect()
}

/// The same as [`jacobian_reverse`] but for rounding. The work grows with the size of the arguments.
#[track_caller]
pub fn jacobian_forward(arguments: &[Array], body: impl Body) -> Vec<Vec<Array>> {
    let Function { graph, captured, .. } = Function::trace("jacobian", arguments, body);
    let (inputs, mut rows) =
        ([arguments, &captured].concat(), vec![Vec::new(); graph.outputs.len()]);
    for (number, argument) in arguments.iter().enumerate() {
        let mut pass = or_panic(with_tangents(&graph, &[number]));
        pass.outputs.drain(..graph.outputs.len());
        let column = Function::new(or_panic(over_basis(pass)), Vec::new()).call(inputs.clone());
        for (row, block) in rows.iter_mut().zip(column) {
            let order: Vec<_> = (argument.rank()..block.rank()).chain(0..argument.rank()).collect();
            row.push(block.transpose(&order[..]));
        }
    }
    rows
}

/// The graph that runs `pass` with each unit array for its last input, whose dimensions then lead in
/// all outputs. It takes the other inputs.
fn over_basis(mut pass: Graph) -> Result<Graph, Error> {
    let seed = pass.inputs.last().expect("the pass takes a seed").clone();
    let is_mapped: Vec<_> = (0..pass.inputs.len()).map(|n| n + 1 == pass.inputs.len()).collect();
    for dim in (0..seed.shape.len()).rev() {
        pass = batched(&pass, &Batch::along(&seed, dim), &is_mapped)?;
    }
    let (basis, others) = pass.inputs.split_last().expect("the pass takes a seed");
    Trace::graph("jacobian", others.to_vec(), |_, mut inputs| {
        let Some(anchor) = inputs.first() else { return Ok(Vec::new()) };
        let (grid, rank) = (anchor.zeros_of(basis), seed.shape.len());
        let agree = |dim| {
            Array::elementwise(
                Op::Equal,
                &[&grid.indices_along(dim), &grid.indices_along(rank + dim)],
            )
        };
        let start = grid.full_of(1.0, &ArrayType { dtype: DType::Bool, ..basis.clone() });
        let is_unit =
            (0..rank).map(agree).fold(start, |all, one| Array::elementwise(Op::And, &[&all, &one]));
        inputs.push(is_unit.convert(basis.dtype).placed(&basis.sharding)?);
        Ok(pass.inline(inputs))
    })
}
