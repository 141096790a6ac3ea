//! Gradients, and derivatives along one direction.

use std::fmt;
use std::marker::PhantomData;

use isoshard_core::transform as core;

use super::flat::{Flat, arrays_like};
use crate::tree::node::Structure;
use crate::type_level::{seal, sealed};
use crate::{Arguments, Array, Float, Tensor, Tree};

/// What has a gradient: a float tensor without axes, or an [`Array`] of rank 0.
#[diagnostic::on_unimplemented(
    message = "cannot take the gradient of `{Self}`",
    label = "the function must return a float tensor without axes",
    note = "reduce it with `sum` or `mean`, or use `value_and_grad`, `vjp` or `jacobian`"
)]
pub trait Loss: Tree {
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<T: Float> Loss for Tensor<(), T> {
    seal!();
}

#[diagnostic::do_not_recommend]
impl Loss for Array {
    seal!();
}

/// A [`Loss`], or a pair of one and any tree of auxiliary outputs.
#[diagnostic::on_unimplemented(
    message = "cannot take the gradient of `{Self}`",
    label = "the function must return a float tensor without axes, or a pair that starts with one",
    note = "reduce it with `sum` or `mean`, or use `vjp` or `jacobian`"
)]
pub trait Objective: Tree {
    sealed!();
}

#[diagnostic::do_not_recommend]
impl<L: Loss> Objective for L {
    seal!();
}

#[diagnostic::do_not_recommend]
impl<L: Loss, Auxiliary: Tree> Objective for (L, Auxiliary) {
    seal!();
}

/// The gradient of `f` at `arguments`: a tree of their type, and sharded as they are.
///
/// What `f` captures is held constant. Leaves that are not floats get zeros.
///
/// # Panics
///
/// If `f` returns an [`Array`] that is not a float of rank 0.
#[track_caller]
pub fn grad<A: Arguments, L: Loss>(arguments: A, f: impl FnOnce(A::Traced<'_>) -> L) -> A::Owned {
    value_and_grad(arguments, f).1
}

/// What `f` returns, and its [gradient](grad).
///
/// `f` may return a pair: the loss, and a tree of auxiliary outputs that are not differentiated.
///
/// ```
/// # use isoshard::prelude::*;
/// let (x, y) = (Tensor::full((), 3.0), Tensor::full((), 2.0));
/// let ((loss, sum), (dx, dy)) = value_and_grad((&x, &y), |(x, y)| (x.square() * y, x + y));
/// assert_eq!([loss.item()?, sum.item()?, dx.item()?, dy.item()?], [18.0, 5.0, 12.0, 9.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
///
/// As [`grad`].
#[track_caller]
pub fn value_and_grad<A: Arguments, R: Objective>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> (R, A::Owned) {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let (results, gradients) = core::value_and_grad(&arrays, flat.body(f));
    (flat.to_results(results), flat.to_arguments(gradients))
}

/// What `f` returns, and how that changes as `arguments` move along `tangents`: forward mode.
///
/// # Panics
///
/// If `tangents` differ from `arguments` in structure, element types or sizes.
#[track_caller]
pub fn jvp<A: Arguments, R: Tree>(
    arguments: A,
    tangents: impl Arguments<Owned = A::Owned>,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> (R, R) {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let tangents = arrays_like(&flat.arguments, tangents, "jvp");
    let (results, tangents) = core::jvp(&arrays, &tangents, flat.body(f));
    (flat.to_results(results), flat.to_results(tangents))
}

/// What `f` returns, and its backward pass: reverse mode.
#[track_caller]
pub fn vjp<A: Arguments, R: Tree>(
    arguments: A,
    f: impl FnOnce(A::Traced<'_>) -> R,
) -> (R, Pullback<R, A::Owned>) {
    let (flat, arrays) = Flat::<A, R>::new(arguments);
    let (values, pass) = core::vjp(&arrays, flat.body(f));
    let (values, results) = (flat.to_results(values), flat.results().clone());
    (values, Pullback { pass, results, arguments: flat.arguments, types: PhantomData })
}

/// The backward pass of a function from `A` to `R`. It holds what it needs of the forward pass.
pub struct Pullback<R, A> {
    pass: core::Pullback,
    results: Structure,
    arguments: Structure,
    types: PhantomData<fn(R) -> A>,
}

impl<R: Tree, A: Tree> Pullback<R, A> {
    /// The cotangents of the function's arguments, given those of its results.
    ///
    /// # Panics
    ///
    /// If `cotangents` differ from the results in structure, element types or sizes.
    #[track_caller]
    pub fn call(&self, cotangents: impl Arguments<Owned = R>) -> A {
        let cotangents = arrays_like(&self.results, cotangents, "vjp");
        A::from_node(self.arguments.fill(self.pass.call(&cotangents)))
    }
}

impl<R, A> fmt::Debug for Pullback<R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pullback").finish_non_exhaustive()
    }
}
