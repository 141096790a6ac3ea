//! The axes of a tensor: declared names, their primes, and either of those sharded.

use std::fmt::Debug;

use super::MeshAxes;
use super::info::NameInfo;
use crate::type_level::spelling::{DeclaredAxis, UnlikeItsPrimes};
use crate::type_level::{seal, sealed};

/// An axis of a tensor, sharded or not. It is a unit struct, so both a type and a value.
///
/// Declare axes with [`axes!`](crate::axes). The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor axis",
    note = "declare tensor axes with `axes!`"
)]
pub trait Axis: Copy + Default + Debug + Send + Sync + 'static {
    /// The axis without its sharding: `Batch` for `Sharded<Batch, X>`.
    type Name: Name;
    /// The mesh axes that it is split over, `()` if none.
    type Over: MeshAxes;
    sealed!();

    /// Pairs the axis with a size, which counts all its shards: `Batch.of(8)`.
    fn of(self, size: usize) -> Size<Self> {
        Size(self, size)
    }

    /// The axis of this name, split over one mesh axis or a tuple of them, major first:
    /// `Batch.over(X)` or `Batch.over((X, Y))`.
    fn over<M: MeshAxes>(self, mesh_axes: M) -> Sharded<Self::Name, M> {
        Sharded(Self::Name::default(), mesh_axes)
    }
}

/// An axis that is not sharded: one declared by [`axes!`](crate::axes), or a [`Prime`].
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the name of a tensor axis",
    note = "a name is declared with `axes!` or is the `Prime` of a name, and is not sharded"
)]
pub trait Name: Axis<Name = Self, Over = ()> + UnlikeItsPrimes {
    #[doc(hidden)]
    const INFO: NameInfo;
}

/// A tensor axis or a mesh axis with its size, such as `Batch.of(8)`.
#[derive(Clone, Copy, Debug)]
pub struct Size<A>(pub(crate) A, pub(crate) usize);

impl<A> Size<A> {
    /// The number.
    pub fn get(self) -> usize {
        self.1
    }
}

/// The axis named `N`, split over the mesh axes `M`. Its value is [`N.over(M)`](Axis::over).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sharded<N, M>(N, M);

/// A second name for the axis `N`, for a tensor that has that axis twice.
///
/// It is an axis like any other, with its own sharding, and prints as `N'`. Its value is written
/// like its type, and primes nest: `Prime(Prime(N))`. Generic code needs no bound to tell `N`,
/// `Prime<N>` and `Prime<Prime<N>>` apart, which is enough to multiply square matrices.
///
/// ```
/// use isoshard::prelude::*;
///
/// fn apply<N: Name>(matrix: &Tensor<(N, Prime<N>)>, vector: &Tensor<N>) -> Tensor<N> {
///     let n = N::default();
///     matrix.dot(&vector.rename(n, Prime(n)), Prime(n))
/// }
///
/// axes!(State);
/// let swap = Tensor::from_vec((State.of(2), Prime(State).of(2)), vec![0.0, 1.0, 1.0, 0.0])?;
/// let vector = Tensor::from_vec(State.of(2), vec![3.0, 4.0])?;
/// assert_eq!(swap.to_string(), "[State: 2, State': 2]");
/// assert_eq!(apply(&swap, &vector).to_vec()?, [4.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prime<N>(pub N);

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<N: DeclaredAxis> Axis for N {
    type Name = N;
    type Over = ();
    seal!();
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<N: DeclaredAxis> Name for N {
    const INFO: NameInfo = NameInfo { text: N::TEXT, primes: 0 };
}

impl<N: Name> Axis for Prime<N> {
    type Name = Self;
    type Over = ();
    seal!();
}

#[diagnostic::do_not_recommend]
impl<N: Name> Name for Prime<N> {
    const INFO: NameInfo = NameInfo { text: N::INFO.text, primes: N::INFO.primes + 1 };
}

impl<N: Name, M: MeshAxes> Axis for Sharded<N, M> {
    type Name = N;
    type Over = M;
    seal!();
}
