//! A loop along an axis that carries a state from each index to the next.

use isoshard_core::transform as core;

use super::along::{Along, Lead, Mapped};
use super::flat::Flat;
use crate::tree::node::{At, Structure};
use crate::{Arguments, Array, Tree};

/// Calls `f(carry, x)` for each index of `axis` in turn, where `x` is `inputs`
/// [at that index](Along), and `f` returns the next carry and an output.
///
/// Returns the last carry, and the outputs along `axis`, which comes first as in
/// [`vmap`](super::vmap). Use `()` for an output that is not needed.
///
/// ```
/// # use isoshard::prelude::*;
/// # axes!(Time);
/// let deposits = Tensor::from_vec(Time.of(3), vec![1.0, 2.0, 3.0])?;
/// let (last, balances) = scan(Time, Tensor::zeros(()), &deposits, |balance, deposit| {
///     let balance = balance * 2.0 + deposit;
///     (balance.clone(), balance)
/// });
/// assert_eq!((last.item()?, balances.to_vec()?), (11.0, vec![1.0, 4.0, 11.0]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
///
/// If `f` changes the structure, a constant, an element type or a size of the carry, if `axis` is
/// more or less than one axis, and if the inputs do not fit each other, as for `vmap`.
#[track_caller]
pub fn scan<D: Along<X, Axes: Lead<Y>>, C: Arguments, X: Arguments, Y: Tree>(
    axis: D,
    carry: C,
    inputs: X,
    mut f: impl FnMut(C::Owned, <D::Example as Arguments>::Traced<'_>) -> (C::Owned, Y),
) -> (C::Owned, <D::Axes as Lead<Y>>::Output) {
    const { assert!(!D::Axes::CLASHES, "the result uses a mesh axis twice") };
    let (state, first) = Flat::<C, ()>::new(carry);
    let (structure, arrays) = inputs.into_node().flatten();
    let mapped = Mapped::find("scan", axis.selection(), (&structure, &arrays));
    let dimensions = mapped.dimensions.concat();
    assert!(dimensions.len() == arrays.len(), "scan: it runs along one axis; nest it for more");

    let (flat, mut changed) = (Flat::<D::Example, Y>::of(structure), None);
    let (last, outputs) = core::scan(&first, &arrays, &dimensions, |mut carry, x| {
        let step = flat.body(|x| {
            let (next, output) = f(state.to_arguments(carry.clone()), x);
            let (structure, next) = next.to_node().flatten();
            // A panic in here could not point at the caller.
            match change(&state.arguments, &carry, &structure, &next) {
                Some(how) => changed = Some(how),
                None => carry = next,
            }
            output
        });
        let output = step(x);
        (carry, output)
    });
    if let Some(how) = changed {
        panic!("scan: the function changed the carry, and {how}");
    }
    let outputs = flat.results().fill(mapped.settle(flat.results(), outputs));
    (state.to_arguments(last), Tree::from_node(outputs))
}

/// How the carry before a step and the one after differ, if in more than values and sharding.
fn change(before: &Structure, old: &[Array], after: &Structure, new: &[Array]) -> Option<String> {
    if let Some(difference) = before.difference(after) {
        return Some(difference.to_string());
    }
    let differ = |(a, b): (&Array, &Array)| (a.dtype(), a.shape()) != (b.dtype(), b.shape());
    let leaf = old.iter().zip(new).position(differ)?;
    let at = At(&before.slots()[leaf].path).to_string();
    Some(format!("the trees differ{at}: {} and {}", old[leaf], new[leaf]))
}
