//! The rules for merging, dividing and exchanging axes.

use super::{Axes, Distinct, MeshAxes, Rename, Select, Unsharded};
use crate::type_level::list::{Cons, List, Match, Nil, Splice, Tuple};
use crate::type_level::{seal, sealed};
use crate::{Axis, Name};

/// Shapes whose axes `A` can merge into one named `N`.
pub trait Flatten<A, N>: Axes {
    /// The shape with `N` in place of the first of `A`, sharded as that was, and without the others.
    type Output: Axes;
    sealed!();
}

#[doc(hidden)]
impl<S, A, N: Name, Key, Major, Minors, Kept> Flatten<A, N> for S
where
    A: Distinct<List = Cons<Key, Major, Minors>>,
    Minors: Tuple,
    S: Select<Minors::Axes, Picked: Minor, Rest = Kept>,
    Kept: Rename<Major, N>,
{
    type Output = Kept::Output;
    seal!();
}

/// Shapes whose axis `A` can divide into the axes `Z`.
pub trait Unflatten<A, Z>: Axes {
    /// The shape with `Z` in place of `A`. The first of them is sharded as that was.
    type Output: Axes;
    sealed!();
}

#[doc(hidden)]
impl<S, A, Z: Minor, Found, New: Distinct> Unflatten<A, Z> for S
where
    S: Select<A, Picked = Found> + Divide<Found, Z, Divided = New>,
{
    type Output = New;
    seal!();
}

/// Shapes that have the axes `A` and `B`, which can change places.
pub trait Swap<A, B>: Axes {
    /// The shape with each in the place of the other.
    type Output: Axes;
    sealed!();
}

#[doc(hidden)]
impl<S, A: Axis, B: Axis, First, Second, New: Tuple> Swap<A, B> for S
where
    (A, B): Distinct,
    S: Select<(A, B), Picked = (First, Second)>,
    S::List: Match<Cons<A::Name, Second, Cons<B::Name, First, Nil>>, Updated = New>,
{
    type Output = New::Axes;
    seal!();
}

/// Axes that have no sharding of their own while they are part of a larger one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sharded here",
    label = "only the major axis carries a sharding, and `unflatten` hands that on by itself",
    note = "`unshard` a minor axis before flattening it"
)]
pub trait Minor: Axes {}

#[diagnostic::do_not_recommend]
impl<S: Unsharded> Minor for S {}

/// The step of [`Unflatten`] at which a shape can grow too long.
#[diagnostic::on_unimplemented(
    message = "cannot divide `{A}` of `{Self}` into `{Z}`",
    label = "that takes at least one new axis, and a tensor has at most six"
)]
pub trait Divide<A, Z> {
    type Divided;
}

#[diagnostic::do_not_recommend]
impl<S: Axes, A: Axis, Z, Major: Name, Key, Minors: List, New: Tuple> Divide<A, Z> for S
where
    Z: Axes<List = Cons<Key, Major, Minors>>,
    S::List: Splice<A::Name, Cons<Key, <A::Over as MeshAxes>::Split<Major>, Minors>, Output = New>,
{
    type Divided = New::Axes;
}
