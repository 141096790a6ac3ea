//! The typed tensor. Its methods are in the submodules, by subject.
//!
//! They compute nothing. Each turns names into dimensions, checks what the types cannot know, and
//! calls [`Array`].

mod arithmetic;
mod compare;
pub(crate) mod convert;
mod convolve;
mod counting;
mod create;
mod diagonals;
mod dot;
mod functions;
mod layout;
mod like;
mod lookup;
mod normalize;
mod npy;
pub(crate) mod operand;
mod order;
mod random;
mod read;
mod rearrange;
mod reduce;
mod reshape;
mod slice;

use std::fmt;
use std::marker::PhantomData;

pub use create::{Construct, Unsigned};
pub use layout::{IntoLayout, Layout};
pub use like::TensorLike;

use self::operand::Operand;
use crate::layout::NamedSharding;
use crate::shape::{Axes, Select};
use crate::{Array, Axis};

/// A tensor with the axes `S` and elements of type `T`.
///
/// It is an [`Array`] and nothing more, seen through a type that names its axes and says how they
/// are sharded. Where an `Array` would reshard an operand, a `Tensor` does not compile, or panics
/// if only the running program can tell. Only [`shard`](crate::Tree::shard) and
/// [`unshard`](crate::Tree::unshard) change how an axis is split.
///
/// Tensors are immutable, and cloning one shares its data. Operations return before their work is
/// done; a failure comes back from [`to_vec`](Tensor::to_vec) and the other readers.
///
/// # Arithmetic
///
/// `+`, `-`, `*` and `/` take tensors, references to tensors, and scalars on either side. Axes
/// meet by name, whatever their order. One side must have all the axes of the other, so there is
/// no outer product by accident. Integers also have `%`, `<<` and `>>`, and with `bool` share `&`,
/// `|`, `^` and `!`. Both sides have one element type; only [`cast`](Tensor::cast) changes it.
/// `x += y` and the like replace `x`, and change no clone of it.
///
/// ```
/// use isoshard::prelude::*;
/// axes!(Batch, Embed);
///
/// let x = Tensor::from_vec((Batch.of(2), Embed.of(2)), vec![1.0, 2.0, 3.0, 4.0])?;
/// let scale = Tensor::from_vec(Batch.of(2), vec![10.0, 100.0])?;
/// assert_eq!((&x * scale + 1.0).to_vec()?, [11.0, 21.0, 301.0, 401.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Operands that do not fit
///
/// An operation on two tensors panics at the caller's line if
///
/// - an axis that both have differs in size;
/// - they are on different meshes (a tensor that was never placed adopts the other's mesh); or
/// - their mesh axes were [bound](crate::Mesh::bind) in ways that disagree.
#[must_use]
#[repr(transparent)]
pub struct Tensor<S, T = f32> {
    array: Array,
    marker: PhantomData<fn() -> (S, T)>,
}

impl<S, T> Tensor<S, T> {
    /// Gives `array` a type, which the caller knows to describe it.
    pub(crate) fn unchecked(array: Array) -> Self {
        Tensor { array, marker: PhantomData }
    }

    /// The size of each axis, in order and over all shards.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The number of elements, over all shards.
    pub fn len(&self) -> usize {
        self.array.len()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.array.is_empty()
    }

    /// The mesh, and the axes of it that split each dimension.
    pub fn sharding(&self) -> &NamedSharding {
        self.array.sharding()
    }
}

impl<S: Axes, T> Tensor<S, T> {
    /// The size of an axis, over all its shards.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed);
    /// assert_eq!(Tensor::zeros((Batch.of(8), Embed.of(16))).size(Embed), 16);
    /// ```
    pub fn size<A: Axis>(&self, _axis: A) -> usize
    where
        S: Select<A>,
    {
        self.array.shape()[Self::dimension::<A>()]
    }

    /// The sizes and the sharding, from which a constructor makes another tensor like this one.
    pub fn layout(&self) -> Layout<S> {
        Layout::new(self.array.shape().to_vec(), self.sharding().clone())
    }

    /// The dimensions of the array that have the names of `A`, in the order of `A`.
    fn dimensions<A: Axes>() -> Vec<usize> {
        operand::positions(A::INFO, S::INFO)
    }

    /// The dimension that has the name of `A`.
    fn dimension<A: Axis>() -> usize {
        Self::dimensions::<A>()[0]
    }

    fn operand(&self) -> Operand<'_> {
        Operand::new(S::INFO, &self.array)
    }
}

/// Methods that apply the method of [`Array`] with the same name to each element.
macro_rules! elementwise {
    ($($(#[$doc:meta])* $name:ident -> $T:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Tensor<S, $T> {
            Tensor::unchecked(self.array.$name())
        }
    )*};
}
use elementwise;

impl<S, T> AsRef<Array> for Tensor<S, T> {
    fn as_ref(&self) -> &Array {
        &self.array
    }
}

impl<S, T> Clone for Tensor<S, T> {
    fn clone(&self) -> Self {
        Self::unchecked(self.array.clone())
    }
}

/// Shows the axes, as in `[Batch@X: 8, Embed: 16]`. It neither waits nor communicates.
impl<S: Axes, T> fmt::Display for Tensor<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.operand().to_string())
    }
}

/// Shows the element type, the axes and the mesh. It neither waits nor communicates.
impl<S: Axes, T> fmt::Debug for Tensor<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:#}", std::any::type_name::<T>(), self.operand())
    }
}
