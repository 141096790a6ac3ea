//! Running a linear graph backwards.

use smallvec::SmallVec;

use super::add_cotangent;
use crate::graph::{Graph, innermost};
use crate::primitive::{Factor, Primitive, Tangents};
use crate::{Array, Error};

/// The cotangents of the linear `inputs` of `graph`, given those of its outputs.
pub(crate) fn transposed(
    graph: &Graph,
    inputs: &[Factor],
    seeds: &[Option<Array>],
) -> Result<Tangents, Error> {
    let trace = innermost(seeds.iter().flatten());
    let as_known = |input: &Factor| match *input {
        Factor::Known(array) => Some(array.clone()),
        Factor::Linear(_) => None,
    };
    // What depends on no linear input is computed forwards.
    let mut known: Vec<_> = inputs.iter().map(as_known).collect();
    for node in &graph.nodes {
        let operands = node.operands.iter().map(|&id| known[id].as_ref());
        match operands.collect::<Option<Vec<_>>>() {
            Some(operands) => {
                let results = Array::perform(&node.call, &operands, trace);
                known.extend(results.into_iter().map(Some));
            }
            // Arrays that are marked together do not mix.
            None if matches!(node.call.primitive, Primitive::Mark(_)) => {
                known.extend(node.pick(&known));
            }
            None => known.extend(node.call.results.iter().map(|_| None)),
        }
    }

    let (types, mut cotangents) = (graph.types(), vec![None; known.len()]);
    let add = |cotangents: &mut Tangents, id: usize, term: &Option<Array>| match (term, &known[id])
    {
        (Some(term), None) => add_cotangent(&mut cotangents[id], term, types[id]),
        _ => Ok(()),
    };
    for (&id, seed) in graph.outputs.iter().zip(seeds).rev() {
        add(&mut cotangents, id, seed)?;
    }
    for (node, results) in graph.numbered().into_iter().rev() {
        if cotangents[results.clone()].iter().any(Option::is_some) {
            let factor =
                |&id: &usize| known[id].as_ref().map_or(Factor::Linear(types[id]), Factor::Known);
            let factors: SmallVec<[_; 3]> = node.operands.iter().map(factor).collect();
            let terms = node.call.primitive.rules().transpose(&factors, &cotangents[results])?;
            for (&id, term) in node.operands.iter().zip(&terms).rev() {
                add(&mut cotangents, id, term)?;
            }
        }
    }
    cotangents.truncate(inputs.len());
    Ok(cotangents)
}
