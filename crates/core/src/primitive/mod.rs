//! The few operations from which all others are composed, and their rules.
//!
//! Each family of primitives implements [`Rules`]: the types of its results, its plan on a mesh, its
//! forward derivative, its transpose if it is linear, and its form on a batch. Reverse mode is
//! derived from those. A [`Call`] is a primitive with the types of its operands.

mod batch;
mod call;
pub(crate) mod custom;
mod derivative;
mod indexed;
pub(crate) mod lookup;
mod mark;
pub(crate) mod operation;
pub(crate) mod order;
pub(crate) mod rearrange;
pub(crate) mod section;
pub(crate) mod windows;

use smallvec::SmallVec;

pub(crate) use self::batch::Batch;
pub(crate) use self::call::{Call, Work};
use self::custom::Custom;
use self::lookup::Lookup;
pub(crate) use self::mark::Mark;
use self::operation::Operation;
use self::order::Order;
use self::rearrange::Rearrange;
use self::windows::Windows;
use crate::array_type::ArrayType;
use crate::error::refuse;
use crate::linalg::{Batched, Routine};
use crate::{Array, Error};

/// The types of a primitive's results.
pub(crate) type Types = SmallVec<[ArrayType; 1]>;

/// A tangent or a cotangent for each of some values. `None` is zero, and costs nothing.
pub(crate) type Tangents = Vec<Option<Array>>;

/// An operand of a primitive that is being transposed.
#[derive(Clone, Copy)]
pub(crate) enum Factor<'a> {
    Known(&'a Array),
    /// The primitive is linear in it, and its cotangent is wanted.
    Linear(&'a ArrayType),
}

/// What a family of primitives knows of itself.
///
/// The rules for transforms are written with ordinary operations on arrays. What they return needs
/// the right element type and shape, and is then placed where it belongs.
pub(crate) trait Rules {
    fn name(&self) -> &'static str;

    /// The types of the results. Their shardings follow from those of the operands, never from costs.
    fn results(&self, operands: &[ArrayType]) -> Result<Types, Error>;

    /// How the mesh carries out `call`. With `forbid_gathers`, a plan that gathers is the last resort.
    fn plan(&self, call: &Call, forbid_gathers: bool) -> Result<Work, Error>;

    /// The tangents of the results. Some operand has one, and some result is of a float type.
    fn jvp(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Result<Tangents, Error>;

    /// The cotangents of the linear operands, and `None` for the others. Some result has one.
    fn transpose(
        &self,
        _operands: &[Factor],
        _cotangents: &[Option<Array>],
    ) -> Result<Tangents, Error> {
        not_linear(self.name())
    }

    /// The results of `call` for each example of a batch, along a new first dimension. The operands
    /// that are mapped have it too, and there is one.
    fn batch(
        &self,
        call: &Call,
        batch: &Batch,
        operands: &[Array],
        is_mapped: &[bool],
    ) -> Result<Vec<Array>, Error>;
}

/// The error for a custom derivative that has to be transposed, and cannot be.
pub(crate) fn not_linear<T>(name: &str) -> Result<T, Error> {
    refuse!(Argument, "a custom derivative must be linear to be transposed, and {name} is not")
}

macro_rules! families {
    ($($(#[$doc:meta])* $Family:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Primitive {
            $($(#[$doc])* $Family($Family),)*
        }

        impl Primitive {
            pub(crate) fn rules(&self) -> &dyn Rules {
                match self { $(Primitive::$Family(family) => family,)* }
            }

            /// The variant that it is of its family, by which the tests know what they have covered.
            pub(crate) fn variant(&self) -> &'static str {
                match self { $(Primitive::$Family(family) => family.into(),)* }
            }

            /// Every [`variant`](Primitive::variant).
            pub(crate) fn variants() -> Vec<&'static str> {
                [$(<$Family as strum::VariantNames>::VARIANTS),*].concat()
            }
        }

        $(impl From<$Family> for Primitive {
            fn from(family: $Family) -> Self {
                Primitive::$Family(family)
            }
        })*
    };
}
families! {
    /// Elementwise functions, reductions and products.
    Operation,
    /// Reshaping, reversing, slicing and joining.
    Rearrange,
    /// The patches of convolutions and pooling.
    Windows,
    /// Rows that indices name.
    Lookup,
    /// Running sums and sorts.
    Order,
    /// Linear algebra.
    Routine,
    /// Linear algebra under `vmap`.
    Batched,
    /// The identity, with a meaning for placement or for a transform.
    Mark,
    /// The identity, with a derivative of its own.
    Custom,
}
