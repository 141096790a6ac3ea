//! Telling differentiation what to ignore, what to forget, and what to use instead.

use isoshard_core::transform as core;

use super::flat::{Flat, arrays_like};
use crate::{Arguments, Array, Tree};

/// The same values, with a derivative of zero.
pub fn stop_gradient<A: Arguments>(arguments: A) -> A::Owned {
    let (structure, arrays) = arguments.into_node().flatten();
    Tree::from_node(structure.fill(arrays.iter().map(core::stop_gradient)))
}

/// `f(arguments)`, of which a backward pass keeps only the arguments, and computes the rest again.
///
/// This trades time for memory, and changes no bit. Pass what is being differentiated as an argument:
/// if `f` captures all of that, nothing is saved.
pub fn recompute<A: Arguments, R: Tree>(arguments: A, f: impl FnOnce(A::Traced<'_>) -> R) -> R {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    flat.to_results(core::recompute(&arrays, flat.body(f)))
}

/// `f(arguments)`, with a derivative given in forward mode.
///
/// `rule(arguments, results, tangents)` returns the tangents of the results, and is linear in those
/// of the arguments. Reverse mode transposes it.
///
/// # Panics
///
/// If what `rule` returns differs from the results in structure, element types or sizes.
/// Differentiating with respect to a value that `f` captured panics too: pass it as an argument.
/// So does a `rule` that calls the function that it belongs to.
#[track_caller]
pub fn custom_jvp<A: Arguments, R: Tree>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
    rule: impl FnOnce(A::Traced<'_>, &R, A::Traced<'_>) -> R,
) -> R {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let rule = |x: &[Array], y: &[Array], tangents: &[Array]| {
        let (x, tangents) = (flat.to_arguments(x.into()), flat.to_arguments(tangents.into()));
        let moved = rule(A::lend(&x), &flat.to_results(y.into()), A::lend(&tangents));
        arrays_like(flat.results(), &moved, "custom_jvp")
    };
    flat.to_results(core::custom_jvp(&arrays, flat.body(f), rule))
}

/// `f(arguments)`, with a derivative given in reverse mode.
///
/// `rule(arguments, results, cotangents)` returns the cotangents of the arguments. Forward mode
/// transposes it, if it is linear in those of the results.
///
/// ```
/// # use isoshard::prelude::*;
/// let reversed = |x: &Tensor<()>| custom_vjp(x, |x| x.clone(), |_, _, cotangent| -cotangent);
/// assert_eq!(grad(Tensor::full((), 3.0), |x| reversed(&x).square()).item()?, -6.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
///
/// If what `rule` returns differs from the arguments in structure, element types or sizes.
/// Differentiating with respect to a value that `f` captured panics too: pass it as an argument.
/// So does a `rule` that calls the function that it belongs to.
#[track_caller]
pub fn custom_vjp<A: Arguments, R: Tree>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
    rule: impl FnOnce(A::Traced<'_>, &R, &R) -> A::Owned,
) -> R {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let rule = |x: &[Array], y: &[Array], cotangents: &[Array]| {
        let (y, cotangents) = (flat.to_results(y.into()), flat.to_results(cotangents.into()));
        let pulled = rule(A::lend(&flat.to_arguments(x.into())), &y, &cotangents);
        arrays_like(&flat.arguments, &pulled, "custom_vjp")
    };
    flat.to_results(core::custom_vjp(&arrays, flat.body(f), rule))
}
