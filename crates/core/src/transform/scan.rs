//! Loops that carry a state along a dimension.

use super::vmap::{batch_of, without};
use super::{Function, is_traced};
use crate::Array;
use crate::array_type::ArrayType;
use crate::error::or_panic;

/// Calls `body` with the carry and each index of one dimension of `xs`, which `dims` has for each.
/// Returns the last carry, and the other results along a new first dimension.
///
/// It has the bits of a loop, and so have its derivatives. On its own it runs one optimised program
/// for every step. Under another transform it is unrolled.
///
/// # Panics
/// If there are no `xs`, their dimensions are out of range or differ in size, or `body` changes an
/// element type or a shape of the carry.
#[track_caller]
pub fn scan(
    carry: &[Array],
    xs: &[Array],
    dims: &[usize],
    mut body: impl FnMut(Vec<Array>, Vec<Array>) -> (Vec<Array>, Vec<Array>),
) -> (Vec<Array>, Vec<Array>) {
    let along: Vec<_> = dims.iter().copied().map(Some).collect();
    let (steps, count) = (or_panic(batch_of("scan", xs, &along)).size, carry.len());
    let mut step = |mut arguments: Vec<Array>| {
        let x = arguments.split_off(count);
        let (next, y) = body(arguments, x);
        check_carry(carry, &next);
        [next, y].concat()
    };
    if steps == 0 {
        let examples = xs.iter().zip(dims).map(|(x, &dim)| or_panic(without(x.of(), dim)));
        let types = carry.iter().map(|array| array.of().clone()).chain(examples).collect();
        let Function { graph, .. } = Function::of_types("scan", types, step);
        let none = |of: &&ArrayType| {
            let dims = [(0, &[][..])].into_iter().chain(of.dims());
            xs[0].zeros_of(&or_panic(ArrayType::from_dims(of.dtype, of.mesh(), dims)))
        };
        return (carry.to_vec(), graph.pick(&graph.types())[count..].iter().map(none).collect());
    }

    let mut slices: Vec<_> = xs.iter().zip(dims).map(|(x, &d)| x.unstack(d).into_iter()).collect();
    let (mut state, mut ys, mut program) = (carry.to_vec(), Vec::new(), None::<Function>);
    for _ in 0..steps {
        state.extend(slices.iter_mut().filter_map(Iterator::next));
        // The carry may take a step or two to settle on a sharding.
        if !is_traced(&state) && !program.as_ref().is_some_and(|known| known.takes(&state)) {
            program = Some(Function::trace("scan", &state, &mut step));
        }
        state = match &program {
            Some(program) if !is_traced(&state) && !program.captures_traced() => {
                program.call(state)
            }
            _ => step(state),
        };
        ys.resize(state.len() - count, Vec::with_capacity(steps));
        ys.iter_mut().zip(state.drain(count..)).for_each(|(all, y)| all.push(y));
    }
    (state, ys.iter().map(|all| Array::stack(all, 0)).collect())
}

fn check_carry(first: &[Array], next: &[Array]) {
    let (before, after) = (first.len(), next.len());
    assert!(
        before == after,
        "scan: the carry had {before} arrays, and the function returned {after}"
    );
    for (first, next) in first.iter().zip(next) {
        assert!(
            first.dtype() == next.dtype() && first.shape() == next.shape(),
            "scan: the carry was {first}, and the function returned {next} for it"
        );
    }
}
