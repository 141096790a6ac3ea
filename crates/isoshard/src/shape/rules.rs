//! How the shapes of an operation's operands give the shape of its result.
//!
//! Each rule has one impl. `do_not_recommend` on it keeps the lists out of compiler messages, and
//! `doc(hidden)` keeps them out of the documentation.

use super::info::ShapeInfo;
use super::{Axes, MeshAxes};
use crate::type_level::list::{AsTuple, Concat, Cons, List, Match, Nil, Repeats, Rest, Tuple};
use crate::type_level::list::{Updated, Within};
use crate::type_level::logic::{If, Inferred, No, Or, Same, Yes};
use crate::type_level::{seal, sealed};
use crate::{Axis, Name};

/// Axes that all have different names.
#[diagnostic::on_unimplemented(
    message = "`{Self}` names an axis twice",
    label = "each axis needs its own name",
    note = "`Prime<A>` is a second name for `A`",
    note = "a generic axis needs a bound: `Named<..>`, or `Unlike<..>` for each axis that it meets"
)]
pub trait Distinct: Axes {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes<List: Repeats<Any: Same<No>>>> Distinct for S {
    seal!();
}

/// Shapes that have the axes `A`, found by name however they are sharded.
#[diagnostic::on_unimplemented(
    message = "cannot find `{A}` in `{Self}`",
    label = "no such axis",
    note = "a generic axis needs a bound: `Named<..>`, or `Unlike<..>` for each axis that it meets"
)]
pub trait Select<A>: Axes {
    /// The axes found, in the order of `A`.
    type Picked: Axes;
    /// The others.
    type Rest: Axes;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes, A: Axes + Inferred<S::List, Then = Own>, Own> Select<A> for S
where
    // Comparing the names as types rules out hash collisions and lookalikes.
    A::List: Match<S::List, Within: Same<Yes>, Updated: Tuple<Axes: Axes<Names: Same<A::Names>>>>,
    Own: Match<A::List, Rest: Tuple>,
{
    type Picked = AsTuple<Updated<A::List, S::List>>;
    type Rest = AsTuple<Rest<Own, A::List>>;
    seal!();
}

/// The shape `S` without the axes `A`.
pub type Without<S, A> = <S as Select<A>>::Rest;

/// Shapes whose axes are those of `A`, in any order.
#[diagnostic::on_unimplemented(
    message = "`{A}` is not a reordering of `{Self}`",
    label = "name every axis once"
)]
pub trait Transpose<A>: Axes {
    /// The same axes, in the order of `A`.
    type Output: Axes;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Select<A, Rest: Same<()>>, A: Distinct> Transpose<A> for S {
    type Output = S::Picked;
    seal!();
}

/// Shapes whose axis `A` can take the name `N`.
pub trait Rename<A, N>: Axes {
    /// The shape with `N` in place of `A`, sharded as that was.
    type Output: Axes;
    sealed!();
}

/// A list that, as an update, puts `N` in place of the axis `A`.
type Renaming<A, N> = Cons<<A as Axis>::Name, <<A as Axis>::Over as MeshAxes>::Split<N>, Nil>;

#[doc(hidden)]
impl<S, A, N: Name, Own, Found: Axis, Renamed: Tuple<Axes: Distinct>> Rename<A, N> for S
where
    S: Select<A, Picked = Found>,
    A: Inferred<S::List, Then = Own>,
    Own: Match<Renaming<Found, N>, Updated = Renamed>,
{
    type Output = Renamed::Axes;
    seal!();
}

/// Shapes whose common axes are sharded alike.
#[diagnostic::on_unimplemented(
    message = "`{Self}` and `{R}` shard an axis differently",
    label = "`shard` or `unshard` one side first",
    note = "if a shape is generic, it needs a bound for each operation, such as `S: Dot<(Embed, Hidden), Embed>`"
)]
pub trait Agree<R> {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes, R: Axes + Inferred<S::List, Then = Own>, Own> Agree<R> for S
where
    Own: Match<R::List, Updated: Same<S::List>>,
{
    seal!();
}

/// Shapes of which one has all the axes of the other, sharded alike.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` with `{R}`",
    label = "one side must have every axis of the other, sharded the same way"
)]
pub trait Broadcast<R>: Axes {
    /// The shape with more axes, or else the left one.
    type Output: Axes;
    // Carried here so that generic code needs no bound on `R`.
    #[doc(hidden)]
    const RIGHT: ShapeInfo;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes + Agree<R>, R: Axes> Broadcast<R> for S
where
    S::List: Match<R::List>,
    R::List: Match<S::List>,
    Or<Within<R::List, S::List>, Within<S::List, R::List>>: Same<Yes>,
    If<Within<R::List, S::List>, S, R>: Axes,
{
    type Output = If<Within<R::List, S::List>, S, R>;
    const RIGHT: ShapeInfo = R::INFO;
    seal!();
}

/// Shapes that can be contracted with `R` over the axes `A`. Other common axes are batch axes.
pub trait Dot<R, A>: Axes {
    /// What is left of `Self`, then the axes that only `R` has.
    type Output: Axes;
    #[doc(hidden)]
    const RIGHT: ShapeInfo;
    sealed!();
}

#[doc(hidden)]
impl<S, R, A, Kept: Append<Added>, Added> Dot<R, A> for S
where
    S: Select<A, Rest = Kept> + Agree<R>,
    R: Select<A, List: Match<S::List, Rest: Tuple<Axes = Added>>>,
{
    type Output = Kept::Output;
    const RIGHT: ShapeInfo = R::INFO;
    seal!();
}

/// Shapes that have no name in common with `R`.
pub trait Join<R>: Distinct {
    /// The axes of `Self`, then those of `R`.
    type Output: Axes;
    sealed!();
}

#[doc(hidden)]
impl<S: Distinct + Append<R, Output = Both>, R, Both: Distinct> Join<R> for S {
    type Output = Both;
    seal!();
}

/// The axes of `S`, then those of `R`.
pub type Joined<S, R> = <S as Join<R>>::Output;

/// The one step at which a shape can grow too long.
#[diagnostic::on_unimplemented(
    message = "a tensor has at most six axes",
    label = "this would put `{R}` after `{Self}`",
    note = "a generic shape needs a bound for each operation, such as `S: Dot<(Embed, Hidden), Embed>`"
)]
pub trait Append<R> {
    type Output: Axes;
}

#[diagnostic::do_not_recommend]
impl<S: Axes, R: Axes + Inferred<S::List, Then = Own>, Own: List> Append<R> for S
where
    Concat<Own, R::List>: Tuple,
{
    type Output = AsTuple<Concat<Own, R::List>>;
}
