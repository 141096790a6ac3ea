//! Reverse-mode differentiation, derived from forward derivatives and transposes.
//!
//! The nodes are visited last to first. Each is linearised only then, so the factors of its derivative
//! are computed where they are used, and fuse with the cotangent instead of waiting in memory.

use super::{Body, Function, add_cotangent, conform, is_traced, transposed};
use crate::array_type::ArrayType;
use crate::error::or_panic;
use crate::graph::{Graph, Id, Node, Trace, recomputed};
use crate::primitive::custom::Mode;
use crate::primitive::{Factor, Mark, Primitive, Tangents};
use crate::{Array, Error};

/// The results of `body`, and the gradient of the first with respect to each argument.
///
/// # Panics
/// Unless the first result is a float of rank 0.
#[track_caller]
pub fn value_and_grad(arguments: &[Array], body: impl Body) -> (Vec<Array>, Vec<Array>) {
    let Function { graph, captured, .. } = Function::trace("grad", arguments, body);
    let loss = graph.types()[*graph.outputs.first().expect("grad: the function returned no array")];
    assert!(
        loss.shape.is_empty() && loss.dtype.is_float(),
        "grad: the function must return a float of rank 0, not {loss}; sum it, or use `vjp` or `jacobian`"
    );
    let both = Trace::graph("grad", graph.inputs.clone(), |trace, inputs| {
        let values = graph.replay(Some(trace), inputs);
        let one = values[graph.outputs[0]].scalar(1.0);
        let gradients = backward(&graph, arguments.len(), &values, &[one])?;
        Ok([graph.pick(&values), gradients].concat())
    });
    let mut results = Function::new(or_panic(both), captured).call(arguments.to_vec());
    let gradients = results.split_off(graph.outputs.len());
    (results, gradients)
}

/// The backward pass of a function, with the values that it needs of the forward one.
#[derive(Debug)]
pub struct Pullback(Function);

impl Pullback {
    /// The cotangents of the function's arguments, given those of its results.
    ///
    /// # Panics
    /// If a cotangent differs from its result in element type or shape.
    #[track_caller]
    pub fn call(&self, cotangents: &[Array]) -> Vec<Array> {
        let Function { graph, captured, .. } = &self.0;
        let types = graph.inputs[..graph.inputs.len() - captured.len()].iter();
        self.0.call(or_panic(conform("vjp: the cotangents", cotangents, types)))
    }
}

/// The results of `body`, and its backward pass.
#[track_caller]
pub fn vjp(arguments: &[Array], body: impl Body) -> (Vec<Array>, Pullback) {
    let Function { graph, captured, .. } = Function::trace("vjp", arguments, body);
    let inputs = [arguments, &captured].concat();
    let results: Vec<_> = graph.pick(&graph.types()).into_iter().cloned().collect();
    let both = Trace::graph("vjp", [&graph.inputs[..], &results].concat(), |trace, mut inputs| {
        let seeds = inputs.split_off(graph.inputs.len());
        let values = graph.replay(Some(trace), inputs);
        Ok([graph.pick(&values), backward(&graph, arguments.len(), &values, &seeds)?].concat())
    });
    // Under another transform, recomputation is left to whoever runs the whole.
    let both = or_panic(both);
    let (both, is_copy) = if is_traced(&inputs) { (both, Vec::new()) } else { recomputed(&both) };
    let originals = (0..).filter(|&number| is_copy.get(number) != Some(&true));
    let cut = originals.take(graph.nodes.len()).last().map_or(0, |last| last + 1);
    let (forward, back) = halves(&both, &graph, cut);
    let mut outputs = Function::new(forward, Vec::new()).call(inputs);
    let residuals = outputs.split_off(results.len());
    (outputs, Pullback(Function::new(back, residuals)))
}

/// Cuts the graph of both passes of `original` before node `cut`. The first half also gives the
/// residuals, which are the last inputs of the second.
fn halves(both: &Graph, original: &Graph, cut: usize) -> (Graph, Graph) {
    let (inputs, results) = (original.inputs.len(), original.outputs.len());
    let (seeds, types) = (inputs..inputs + results, both.types());
    let first_late =
        seeds.end + both.nodes[..cut].iter().map(|n| n.call.results.len()).sum::<usize>();
    let late_uses =
        both.nodes[cut..].iter().flat_map(|node| &node.operands).chain(&both.outputs[results..]);
    let mut residuals: Vec<Id> =
        late_uses.copied().filter(|id| *id < first_late && !seeds.contains(id)).collect();
    residuals.sort_unstable();
    residuals.dedup();

    let half =
        |inputs: Vec<ArrayType>, nodes: &[Node], outputs: &[Id], renumber: &dyn Fn(Id) -> Id| {
            let nodes = nodes.iter().map(|node| node.renumbered(renumber)).collect();
            let outputs = outputs.iter().map(|&id| renumber(id)).collect();
            Graph { inputs, nodes, outputs }
        };
    let early = |id| if id < inputs { id } else { id - results };
    let late = |id| match residuals.binary_search(&id) {
        Ok(place) => results + place,
        Err(_) if seeds.contains(&id) => id - inputs,
        Err(_) => id - first_late + results + residuals.len(),
    };
    let outputs = [&both.outputs[..results], &residuals].concat();
    let taken = seeds.clone().chain(residuals.iter().copied()).map(|id| types[id].clone());
    (
        half(original.inputs.clone(), &both.nodes[..cut], &outputs, &early),
        half(taken.collect(), &both.nodes[cut..], &both.outputs[results..], &late),
    )
}

/// The cotangents of the first `arguments` inputs of `graph`, which has computed `values`, given those
/// of its first outputs.
pub(super) fn backward(
    graph: &Graph,
    arguments: usize,
    values: &[Array],
    seeds: &[Array],
) -> Result<Vec<Array>, Error> {
    let (nodes, roots) = (graph.numbered(), roots(graph, arguments));
    let mut cotangents: Tangents = vec![None; values.len()];
    let add = |cotangents: &mut Tangents, id: Id, term: &Array| match roots[id] {
        Some(root) => add_cotangent(&mut cotangents[root], term, values[root].of()),
        None => Ok(()),
    };
    for (&id, seed) in graph.outputs.iter().zip(Mark::Turn.all(seeds)?).rev() {
        add(&mut cotangents, id, &seed)?;
    }
    for (node, results) in nodes.into_iter().rev() {
        let seeds: Tangents = cotangents[results.clone()].iter_mut().map(Option::take).collect();
        if seeds.iter().any(Option::is_some) {
            let is_active: Vec<_> = node.operands.iter().map(|&id| roots[id].is_some()).collect();
            let terms =
                pull_back(node, (&node.pick(values), &values[results]), &is_active, &seeds)?;
            for (&id, term) in node.operands.iter().zip(&terms).rev() {
                term.iter().try_for_each(|term| add(&mut cotangents, id, term))?;
            }
        }
    }
    let or_zeros = |(cotangent, value): (Option<Array>, &Array)| {
        cotangent.unwrap_or_else(|| value.zeros_like())
    };
    Ok(cotangents.into_iter().zip(&values[..arguments]).map(or_zeros).collect())
}

/// For each value that depends on an argument, the value that collects its cotangents: itself, or what
/// it is only another name for.
fn roots(graph: &Graph, arguments: usize) -> Vec<Option<Id>> {
    let of_input =
        |(id, of): (Id, &ArrayType)| (id < arguments && of.dtype.is_float()).then_some(id);
    let mut roots: Vec<_> = graph.inputs.iter().enumerate().map(of_input).collect();
    for node in &graph.nodes {
        let is_active = node.operands.iter().any(|&id| roots[id].is_some());
        for (number, of) in node.call.results.iter().enumerate() {
            roots.push(match node.call.primitive {
                Primitive::Mark(Mark::StopGradient) => None,
                Primitive::Mark(_) => roots[node.operands[number]],
                _ => (is_active && of.dtype.is_float()).then_some(roots.len()),
            });
        }
    }
    roots
}

/// The cotangents of the active operands of `node`, given the `seeds` of its results.
fn pull_back(
    node: &Node,
    (operands, results): (&[Array], &[Array]),
    is_active: &[bool],
    seeds: &[Option<Array>],
) -> Result<Tangents, Error> {
    if let Primitive::Custom(custom) = &node.call.primitive
        && custom.mode == Mode::Reverse
    {
        if is_active[..custom.outputs].contains(&true) {
            return custom.refuse_captured();
        }
        let derived = custom.derive(Mode::Reverse, (operands, results), seeds)?;
        return Ok([vec![None; custom.outputs], derived].concat());
    }
    let active = || operands.iter().zip(is_active).filter(|(_, is)| **is).map(|(x, _)| x.of());
    let scatter = |mut some: std::vec::IntoIter<Option<Array>>| -> Tangents {
        is_active.iter().map(|&is| if is { some.next().flatten() } else { None }).collect()
    };
    let mut kept = Vec::new();
    let (linear, factors) = Trace::record("grad", active().cloned().collect(), |_, tangents| {
        let tangents = scatter(tangents.into_iter().map(Some).collect::<Vec<_>>().into_iter());
        let moved = node.call.primitive.rules().jvp(operands, results, &tangents)?;
        let (moved, seeds) =
            moved.into_iter().zip(seeds).filter_map(|(t, seed)| Some((t?, seed.clone()))).unzip();
        kept = seeds;
        Ok(moved)
    })?;
    let inputs: Vec<_> =
        active().map(Factor::Linear).chain(factors.iter().map(Factor::Known)).collect();
    Ok(scatter(transposed(&linear, &inputs, &kept)?.into_iter()))
}
