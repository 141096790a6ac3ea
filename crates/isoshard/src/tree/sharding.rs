//! What the sharding rules need to know of each kind of tree.

use crate::shape::Axes;
use crate::type_level::list::{Cons, Find, List, Nil, Repeats, Splits};
use crate::type_level::logic::{No, Same};
use crate::{Axis, Tensor};

/// Replaces each axis in a type by the axis of that name in `P`, if there is one.
///
/// Axes, shapes and trees all implement it, so the derive need not know which of them a struct's
/// type parameter stands for.
pub trait Substitute<P> {
    /// The type afterwards.
    type Output;
    /// The axes that could be replaced.
    type Axes: List;
}

impl<A: Axis, P: Axes, New: Axis<Name: Same<A::Name>>> Substitute<P> for A
where
    P::List: Find<A::Name, A, Item = New>,
{
    type Output = New;
    type Axes = Cons<A::Name, A, Nil>;
}

impl<S: Substitute<P>, T, P> Substitute<P> for Tensor<S, T> {
    type Output = Tensor<S::Output, T>;
    type Axes = S::Axes;
}

/// A type in which no tensor is split twice over one mesh axis. Unlike the public
/// [`WellSharded`](crate::shape::WellSharded), it is open to the derive.
pub trait SplitOnce {}

impl<S: Axes<List: Splits<Over: Repeats<Any: Same<No>>>>, T> SplitOnce for Tensor<S, T> {}
