//! The rules about which shardings are possible, and the types that resharding gives.

use super::{Axes, MeshAxes};
use crate::tree::sharding::{SplitOnce, Substitute};
use crate::type_level::list::{Find, Match, Repeats, Splits};
use crate::type_level::logic::{No, Same, Yes};
use crate::type_level::{seal, sealed};
use crate::{MeshAxis, Tree};

/// Shapes with no sharded axis, which need no mesh.
#[diagnostic::on_unimplemented(message = "`{Self}` is sharded, so it needs a mesh")]
pub trait Unsharded: Axes {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<S: Axes<Names: Same<S>>> Unsharded for S {
    seal!();
}

/// Mesh axes that all have different names.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a list of distinct mesh axes")]
pub trait DistinctMeshAxes: MeshAxes {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<M: MeshAxes<List: Repeats<Any: Same<No>>>> DistinctMeshAxes for M {
    seal!();
}

/// Mesh axes that include `A`.
#[diagnostic::on_unimplemented(message = "`Mesh<{Self}>` has no axis `{A}`")]
pub trait HasMeshAxis<A>: MeshAxes {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<M: MeshAxes<List: Find<A, Item: Same<A>>>, A: MeshAxis> HasMeshAxis<A> for M {
    seal!();
}

/// Mesh axes that include all those that the axes `P` are split over.
#[diagnostic::on_unimplemented(
    message = "`{P}` is split over an axis that `Mesh<{Self}>` does not have",
    label = "no such mesh axis"
)]
pub trait Covers<P>: MeshAxes {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<M: MeshAxes, P: Axes<List: Splits<Over = Used>>, Used> Covers<P> for M
where
    Used: Match<M::List, Within: Same<Yes>, Updated: Same<Used>>,
{
    seal!();
}

/// Trees in which no tensor is split twice over one mesh axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` uses a mesh axis twice",
    label = "a mesh axis can split only one axis of a tensor",
    note = "with generic axes, state `WellSharded` as a bound"
)]
pub trait WellSharded {
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<T: SplitOnce> WellSharded for T {
    seal!();
}

/// Trees that have each axis of `P` somewhere, and can shard it as `P` does.
#[diagnostic::on_unimplemented(
    message = "cannot find `{P}` among the axes of `{Self}`",
    label = "no such axis",
    note = "a struct can be sharded only along its type parameters, and within their bounds"
)]
pub trait Reshard<P>: Tree {
    /// The type of the tree afterwards.
    type Output: Tree;
    sealed!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<T: Tree + Substitute<P, Output: Tree>, P: Axes> Reshard<P> for T
where
    P::List: Match<T::Axes, Within: Same<Yes>>,
{
    type Output = <T as Substitute<P>>::Output;
    seal!();
}
