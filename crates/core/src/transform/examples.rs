//! The rules of a primitive, for each example of a batch.

use super::vmap::{batch_of, without};
use super::{batched, settle};
use crate::array_type::ArrayType;
use crate::graph::Trace;
use crate::primitive::{Factor, Rules, Tangents};
use crate::{Array, Error};

/// [`Rules::jvp`] for each index of the first dimension of all arrays.
pub(crate) fn jvp_of_examples(
    rules: &dyn Rules,
    operands: &[Array],
    results: &[Array],
    tangents: &[Option<Array>],
) -> Result<Tangents, Error> {
    let known = operands.iter().chain(results).cloned().map(Some);
    for_each_example(known.chain(tangents.iter().cloned()).collect(), |arrays| {
        let (known, tangents) = arrays.split_at(operands.len() + results.len());
        let known: Vec<_> = known.iter().flatten().cloned().collect();
        rules.jvp(&known[..operands.len()], &known[operands.len()..], tangents)
    })
}

/// [`Rules::transpose`] for each index of the first dimension of all arrays.
pub(crate) fn transpose_of_examples(
    rules: &dyn Rules,
    operands: &[Factor],
    cotangents: &[Option<Array>],
) -> Result<Tangents, Error> {
    let split = |factor: &Factor| match *factor {
        Factor::Known(array) => Ok((Some(array.clone()), without(array.of(), 0)?)),
        Factor::Linear(of) => Ok((None, without(of, 0)?)),
    };
    let (known, types): (Vec<_>, Vec<_>) =
        operands.iter().map(split).collect::<Result<_, Error>>()?;
    for_each_example([known, cotangents.to_vec()].concat(), |arrays| {
        let (known, cotangents) = arrays.split_at(operands.len());
        let factors = known.iter().zip(&types);
        let factors = factors.map(|(x, of)| x.as_ref().map_or(Factor::Linear(of), Factor::Known));
        rules.transpose(&factors.collect::<Vec<_>>(), cotangents)
    })
}

/// Maps `rule` over the first dimension of the `arrays` that are there.
fn for_each_example(
    arrays: Tangents,
    rule: impl FnOnce(Tangents) -> Result<Tangents, Error>,
) -> Result<Tangents, Error> {
    let refill = |like: &Tangents, some: Vec<Array>| -> Tangents {
        let mut some = some.into_iter();
        like.iter().map(|array| array.as_ref().and_then(|_| some.next())).collect()
    };
    let given: Vec<_> = arrays.iter().flatten().cloned().collect();
    let batch = batch_of("vmap", &given, &vec![Some(0); given.len()])?;
    let examples = given.iter().map(|array| without(array.of(), 0)).collect::<Result<_, _>>()?;
    let mut found = Tangents::new();
    let graph = Trace::graph("vmap", examples, |_, examples| {
        found = rule(refill(&arrays, examples))?;
        Ok(found.iter().flatten().cloned().collect())
    })?;
    let graph = batched(&graph, &batch, &vec![true; given.len()])?;
    let placed = |(array, of): (&Array, &ArrayType)| settle(array, of);
    let inputs = given.iter().zip(&graph.inputs).map(placed).collect::<Result<_, _>>()?;
    Ok(refill(&found, graph.inline(inputs)))
}
