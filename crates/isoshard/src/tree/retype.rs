//! The types of trees whose tensors gain or lose axes in a transform.
//!
//! A [`Node`](super::node::Node) keeps its form through all of these but [`Rows`].

use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::{Arguments, Stacked, Tree};
use crate::shape::info::share_a_mesh_axis;
use crate::shape::{Axes, Join, Select};
use crate::type_level::list::{Cons, Nil};
use crate::{Array, Axis, Element, Key, Prime, Tensor};

/// The type of a tree after `Change` has been made to each of its leaves.
pub trait Retype<Change> {
    /// The type afterwards.
    type Output: Tree;
    /// Whether a tensor of it would use a mesh axis twice.
    const CLASHES: bool = false;
}

/// A change to the struct `T`, whose fields cannot have other types.
pub trait RetypeStruct<T> {
    /// What stands for the struct afterwards.
    type Output: Tree;
}

/// The change that puts the axis `A` before all others.
#[derive(Debug)]
pub struct Stack<A>(PhantomData<A>);

impl<A: Axis + Join<S>, S, T: Element> Retype<Stack<A>> for Tensor<S, T> {
    type Output = Tensor<A::Output, T>;
    const CLASHES: bool = share_a_mesh_axis(A::Output::INFO);
}

impl<A> Retype<Stack<A>> for Array {
    type Output = Array;
}

impl<A: Axis> Retype<Stack<A>> for Key {
    type Output = Stacked<A, Key>;
}

impl<A: Axis, T: Tree> RetypeStruct<T> for Stack<A> {
    type Output = Stacked<A, T>;
}

/// A list of axes that can go before all others in the tree `T`.
pub trait StackAll<T> {
    type Output: Tree;
    const CLASHES: bool;
}

impl<T: Tree> StackAll<T> for Nil {
    type Output = T;
    const CLASHES: bool = false;
}

impl<N, A, Tail: StackAll<T, Output: Retype<Stack<A>>>, T> StackAll<T> for Cons<N, A, Tail> {
    type Output = <Tail::Output as Retype<Stack<A>>>::Output;
    const CLASHES: bool = Tail::CLASHES || <Tail::Output as Retype<Stack<A>>>::CLASHES;
}

/// The change that replaces each leaf by its derivative with respect to the tree `X`. The leaf's own
/// axes come first, as `How` relabels them.
#[derive(Debug)]
pub struct Rows<X, How>(PhantomData<(X, How)>);

impl<S: Axes, T, X, How: Relabel<S::List, Output: StackAll<X>>> Retype<Rows<X, How>>
    for Tensor<S, T>
{
    type Output = <How::Output as StackAll<X>>::Output;
    const CLASHES: bool = How::Output::CLASHES;
}

impl<X: Tree, How> Retype<Rows<X, How>> for Array {
    type Output = X;
}

impl<X, How, T> RetypeStruct<T> for Rows<X, How> {
    type Output = Table;
}

/// The derivatives of a struct, by the path of its leaf and then by that of the argument's.
pub(crate) type Table = BTreeMap<String, BTreeMap<String, Array>>;

/// A function on the list of axes `L`.
pub trait Relabel<L> {
    type Output;
}

/// Leaves axes as they are.
#[derive(Debug)]
pub struct Unchanged;

impl<L> Relabel<L> for Unchanged {
    type Output = L;
}

/// Replaces each axis by the prime of its name, unsharded.
#[derive(Debug)]
pub struct Primed;

impl Relabel<Nil> for Primed {
    type Output = Nil;
}

impl<N, A, Tail> Relabel<Cons<N, A, Tail>> for Primed
where
    Primed: Relabel<Tail>,
{
    type Output = Cons<Prime<N>, Prime<N>, <Primed as Relabel<Tail>>::Output>;
}

/// Arguments in which every tensor has the axes `P`, sharded alike.
pub trait Unstack<P> {
    /// The arguments without those axes.
    type Output: Arguments;
    /// The axes, as they are sharded.
    type Picked: Axes;
}

impl<S: Select<P>, T: Element, P> Unstack<P> for Tensor<S, T> {
    type Output = Tensor<S::Rest, T>;
    type Picked = S::Picked;
}

// The lifetime is no promise: `Arguments::Traced` replaces it.
impl<T: Unstack<P, Output: Tree>, P> Unstack<P> for &T {
    type Output = &'static T::Output;
    type Picked = T::Picked;
}
