//! Mapping a function over a dimension, by giving each of its operations that dimension.

use isoshard_kernels::Dims;

use super::{Body, Function, settle};
use crate::array_type::ArrayType;
use crate::error::{or_panic, refuse};
use crate::graph::{Graph, Trace};
use crate::primitive::{Batch, Mark, Primitive};
use crate::{Array, Error};

/// The results of `body` for each index of one dimension of the arguments, along a new first dimension.
/// `dims` has that dimension for each argument, or `None` for one that all examples share.
///
/// # Panics
/// If no argument is mapped, or the dimensions are out of range or differ in size.
#[track_caller]
pub fn vmap(arguments: &[Array], dims: &[Option<usize>], body: impl Body) -> Vec<Array> {
    vmap_with_clash(arguments, dims, body).0
}

/// [`vmap`], and a description of the first mapped value of `body` that leaves no room for the mesh axes
/// of the mapped dimension, which is therefore gathered there.
#[track_caller]
pub fn vmap_with_clash(
    arguments: &[Array],
    dims: &[Option<usize>],
    body: impl Body,
) -> (Vec<Array>, Option<String>) {
    let batch = or_panic(batch_of("vmap", arguments, dims));
    let example = |(array, dim): (&Array, &Option<usize>)| match *dim {
        Some(dim) => or_panic(without(array.of(), dim)),
        None => array.of().clone(),
    };
    let examples = arguments.iter().zip(dims).map(example).collect();
    let Function { graph, captured, .. } = Function::of_types("vmap", examples, body);
    let dim_of = |number: usize| dims.get(number).copied().flatten();
    let is_mapped: Vec<_> =
        (0..graph.inputs.len()).map(|number| dim_of(number).is_some()).collect();
    let types = arguments.iter().chain(&captured).map(|array| array.of().clone()).collect();
    let whole = Trace::graph("vmap", types, |_, inputs| {
        let mapped = batched(&graph, &batch, &is_mapped)?;
        let arrange = |(number, (array, of)): (usize, (&Array, &ArrayType))| {
            let leading = dim_of(number).map_or_else(|| array.clone(), |dim| to_front(array, dim));
            leading.placed(&of.sharding)
        };
        let inputs = inputs.iter().zip(&mapped.inputs).enumerate().map(arrange);
        Ok(mapped.inline(inputs.collect::<Result<_, _>>()?))
    });
    let results = Function::new(or_panic(whole), captured).call(arguments.to_vec());
    (results, clash(&graph, &batch, is_mapped).map(ToString::to_string))
}

/// The first type, among the values of `graph` that get the batch's dimension, that cannot keep its split.
fn clash<'a>(graph: &'a Graph, batch: &Batch, mut is_mapped: Vec<bool>) -> Option<&'a ArrayType> {
    for node in &graph.nodes {
        let mapped = node.pick(&is_mapped);
        if let Primitive::Mark(_) = node.call.primitive {
            // Arrays that are marked together do not mix.
            is_mapped.extend(mapped);
        } else {
            is_mapped.resize(is_mapped.len() + node.call.results.len(), mapped.contains(&true));
        }
    }
    graph.outputs.iter().for_each(|&id| is_mapped[id] = true);
    let mut types = graph.types().into_iter().zip(is_mapped);
    types.find_map(|(of, is_mapped)| (is_mapped && !batch.stays_split(of)).then_some(of))
}

/// The graph that does the work of `graph` for a whole batch. Its mapped inputs, and all its outputs,
/// have the batch's dimension first.
pub(crate) fn batched(graph: &Graph, batch: &Batch, is_mapped: &[bool]) -> Result<Graph, Error> {
    let input = |(of, &is_mapped): (&ArrayType, &bool)| {
        if is_mapped { batch.type_of(of) } else { Ok(of.clone()) }
    };
    let inputs = graph.inputs.iter().zip(is_mapped).map(input).collect::<Result<_, _>>()?;
    Trace::graph("vmap", inputs, |trace, mut values| {
        let mut is_mapped = is_mapped.to_vec();
        for node in &graph.nodes {
            let (call, operands, mapped) = (&node.call, node.pick(&values), node.pick(&is_mapped));
            if !mapped.contains(&true) {
                values.extend(trace.push(call, &operands.iter().collect::<Vec<_>>()));
                is_mapped.resize(values.len(), false);
                continue;
            }
            let results = call.primitive.rules().batch(call, batch, &operands, &mapped)?;
            if matches!(&call.primitive, Primitive::Mark(mark) if !matches!(mark, Mark::Place(_))) {
                values.extend(results);
                is_mapped.extend(mapped);
                continue;
            }
            for (result, of) in results.iter().zip(&call.results) {
                values.push(settle(result, &batch.type_of(of)?)?);
                is_mapped.push(true);
            }
        }
        graph.outputs.iter().map(|&id| batch.mapped(&values[id], is_mapped[id])).collect()
    })
}

/// The mapped dimension, split as it is in the first argument that splits it.
pub(super) fn batch_of(
    name: &str,
    arguments: &[Array],
    dims: &[Option<usize>],
) -> Result<Batch, Error> {
    let mapped: Vec<_> =
        arguments.iter().zip(dims).filter_map(|(x, dim)| Some((x, (*dim)?))).collect();
    let Some(&first) = mapped.first() else {
        refuse!(Shape, "{name}: no argument has a dimension to go along")
    };
    for &(array, dim) in &mapped {
        if dim >= array.rank() {
            refuse!(Shape, "{name}: {array} has no dimension {dim}");
        } else if array.shape()[dim] != first.0.shape()[first.1] {
            return Err(crate::array::size_mismatch(first, (array, dim)).about(name));
        }
    }
    let is_split = |(array, dim): &&(&Array, usize)| !array.sharding().spec().axes(*dim).is_empty();
    let &(array, dim) = mapped.iter().find(is_split).unwrap_or(&first);
    Ok(Batch::along(array.of(), dim))
}

/// The type of one index of dimension `dim`.
pub(super) fn without(of: &ArrayType, dim: usize) -> Result<ArrayType, Error> {
    let others = of.dims().enumerate().filter(|(other, _)| *other != dim).map(|(_, other)| other);
    ArrayType::from_dims(of.dtype, of.mesh(), others)
}

fn to_front(array: &Array, dim: usize) -> Array {
    let order: Dims = [dim].into_iter().chain((0..array.rank()).filter(|&d| d != dim)).collect();
    if dim == 0 { array.clone() } else { array.transpose(&order[..]) }
}
