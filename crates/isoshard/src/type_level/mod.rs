//! Computation on types, from which the rules in [`shape`](crate::shape) are built.
//!
//! None of this is public API. Items are `pub` only because public traits have them in bounds.

pub(crate) mod list;
pub(crate) mod logic;
pub(crate) mod spelling;

/// The type of the constant that a sealed trait demands of its impls. No other crate can name it.
///
/// A private supertrait would not do. Most of our traits relate two types, and a user's label in
/// either place would let another crate add a pair that the rule refuses.
#[derive(Debug)]
pub struct Seal;

/// Goes in the declaration of a sealed trait.
macro_rules! sealed {
    () => {
        #[doc(hidden)]
        const IMPLEMENTED_ONLY_BY_ISOSHARD: $crate::type_level::Seal;
    };
}
pub(crate) use sealed;

/// Goes in each impl of a sealed trait.
macro_rules! seal {
    () => {
        const IMPLEMENTED_ONLY_BY_ISOSHARD: $crate::type_level::Seal = $crate::type_level::Seal;
    };
}
pub(crate) use seal;
