//! The bounds that generic code states, each a bundle of rules.
//!
//! They need no seal: each is implemented for every type that has its supertraits.

use super::{Broadcast, Distinct, Select, Without};
use crate::Axis;
use crate::type_level::logic::{About, No};
use crate::type_level::spelling::NameEq;

/// The axis named `N`, however it is sharded: the one bound of code that is generic over sharding.
///
/// ```
/// use isoshard::prelude::*;
/// axes!(Batch, Class);
/// mesh_axes!(X);
///
/// fn loss<B: Named<Batch>>(error: &Tensor<(B, Class)>) -> Tensor<()> {
///     error.square().mean((Batch, Class))
/// }
///
/// let error = Tensor::full((Batch.of(8), Class.of(3)), 2.0);
/// let sharded = error.shard(&Mesh::new(X.of(4))?, Batch.over(X));
/// assert_eq!((loss(&error).item()?, loss(&sharded).item()?), (4.0, 4.0));
/// # Ok::<(), Error>(())
/// ```
pub trait Named<N>: Axis<Name = N> {}

impl<A: Axis> Named<A::Name> for A {}

/// Any axis with another name than `B`, for code that is generic over names.
///
/// ```
/// use isoshard::prelude::*;
///
/// fn row_sums<Row: Axis, Column: Unlike<Row>>(x: &Tensor<(Row, Column)>) -> Tensor<Row> {
///     x.sum(Column::default())
/// }
///
/// axes!(Batch, Class);
/// assert_eq!(row_sums(&Tensor::ones((Batch.of(2), Class.of(3)))).to_vec()?, [3.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not an axis with another name than `{B}`")]
pub trait Unlike<B: Axis>:
    Axis<Name: NameEq<B::Name, Equal = No>>
    + About<B::Name, It = B::Name, It: NameEq<<Self as Axis>::Name, Equal = No>>
{
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<A: Axis, B: Axis> Unlike<B> for A
where
    A::Name: NameEq<B::Name, Equal = No>,
    B::Name: NameEq<A::Name, Equal = No>,
{
}

/// Any shape: the one bound of elementwise code.
///
/// ```
/// use isoshard::prelude::*;
///
/// fn logistic_map<S: Shape>(x: &Tensor<S>) -> Tensor<S> {
///     4.0 * x * (1.0 - x)
/// }
///
/// assert_eq!(logistic_map(&Tensor::full((), 0.25)).item()?, 0.75);
/// # Ok::<(), Error>(())
/// ```
pub trait Shape: Distinct + Broadcast<Self, Output = Self> + Broadcast<(), Output = Self> {}

impl<S: Distinct + Broadcast<S, Output = S> + Broadcast<(), Output = S>> Shape for S {}

/// Any shape with the axes `A`, sharded as they are in `A`: the one bound of code along an axis.
///
/// For two axes in turn, write `S: Has<Batch, Rest: Has<Embed>>`.
///
/// ```
/// use isoshard::prelude::*;
///
/// fn center<A: Axis, S: Has<A>>(x: &Tensor<S>, axis: A) -> Tensor<S> {
///     x - x.mean(axis)
/// }
///
/// axes!(Embed);
/// let x = Tensor::from_vec(Embed.of(3), vec![1.0, 2.0, 6.0])?;
/// assert_eq!(center(&x, Embed).to_vec()?, [-2.0, -1.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` does not have `{A}`, sharded that way")]
pub trait Has<A>:
    Shape + Select<A> + Broadcast<A, Output = Self> + Broadcast<Without<Self, A>, Output = Self>
{
}

#[diagnostic::do_not_recommend]
impl<S, A> Has<A> for S where
    S: Shape + Select<A> + Broadcast<A, Output = S> + Broadcast<Without<S, A>, Output = S>
{
}
