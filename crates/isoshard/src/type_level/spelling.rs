//! Asking whether two names are the same, and getting [`Yes`] or [`No`].
//!
//! Stable Rust can demand that two types are equal but cannot ask. So each label carries a hash
//! of its spelling as type-level digits, which a table compares. The rules then compare names that
//! matched as types, so a collision or a lookalike from another module is a compile error.

use super::logic::{And, Bool, No, Yes};
use crate::Prime;

/// Implemented by `axes!` and `mesh_axes!`.
#[diagnostic::on_unimplemented(
    message = "the name of `{Self}` is not known here",
    note = "a generic axis needs a bound: `Named<..>`, or `Unlike<..>` for each axis that it meets"
)]
pub trait Spelled: Copy + Default + std::fmt::Debug + Send + Sync + 'static {
    /// The label as written.
    const TEXT: &'static str;
    /// Nested pairs of [`Digit`]s.
    type Hash;
}

/// Implemented by `axes!`.
pub trait DeclaredAxis: Spelled + NameEq<Self, Equal = Yes> {}

/// Implemented by `mesh_axes!`.
pub trait DeclaredMeshAxis: Spelled + NameEq<Self, Equal = Yes> {}

/// A hexadecimal digit of a hash.
#[derive(Debug)]
pub struct Digit<const VALUE: u8>;

pub trait HashEq<H> {
    type Equal: Bool;
}

impl<A: HashEq<C>, B: HashEq<D>, C, D> HashEq<(C, D)> for (A, B) {
    type Equal = And<A::Equal, B::Equal>;
}

macro_rules! digit_table {
    () => {};
    ($first:literal $($other:literal)*) => {
        impl HashEq<Digit<$first>> for Digit<$first> { type Equal = Yes; }
        $(
            impl HashEq<Digit<$other>> for Digit<$first> { type Equal = No; }
            impl HashEq<Digit<$first>> for Digit<$other> { type Equal = No; }
        )*
        digit_table!($($other)*);
    };
}
digit_table!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// Whether `Self` and `N` are the same name.
///
/// Each impl turns the question into one about `N`. That way "`Prime<A>` is not `A`" is a fact
/// about `A`, which [`UnlikeItsPrimes`] can promise to generic code as a supertrait.
#[diagnostic::on_unimplemented(
    message = "cannot tell whether `{Self}` is `{N}`",
    note = "a generic axis needs a bound: `Named<..>`, or `Unlike<..>` for each axis that it meets"
)]
pub trait NameEq<N> {
    type Equal: Bool;
}

#[diagnostic::do_not_recommend]
impl<A: Spelled, N: HasHash<A::Hash>> NameEq<N> for A {
    type Equal = N::Equal;
}

#[diagnostic::do_not_recommend]
impl<A, N: IsPrimeOf<A>> NameEq<N> for Prime<A> {
    type Equal = N::Equal;
}

/// Whether `Self` is a declared label with the hash `H`.
#[diagnostic::on_unimplemented(
    message = "cannot tell whether `{Self}` is the name of another axis",
    note = "a generic axis needs a bound: `Named<..>`, or `Unlike<..>` for each axis that it meets"
)]
pub trait HasHash<H> {
    type Equal: Bool;
}

impl<A: Spelled<Hash: HashEq<H>>, H> HasHash<H> for A {
    type Equal = <A::Hash as HashEq<H>>::Equal;
}

impl<A, H> HasHash<H> for Prime<A> {
    type Equal = No;
}

/// Whether `Self` is `Prime<N>`.
pub trait IsPrimeOf<N> {
    type Equal: Bool;
}

impl<A: Spelled, N> IsPrimeOf<N> for A {
    type Equal = No;
}

impl<A: NameEq<N>, N> IsPrimeOf<N> for Prime<A> {
    type Equal = A::Equal;
}

/// What generic code knows of any name: it is itself, and is neither of its next two primes.
pub trait UnlikeItsPrimes:
    Sized
    + NameEq<Self, Equal = Yes>
    + NameEq<Prime<Self>, Equal = No>
    + NameEq<Prime<Prime<Self>>, Equal = No>
    + IsPrimeOf<Self, Equal = No>
    + IsPrimeOf<Prime<Self>, Equal = No>
{
}

impl<N: DeclaredAxis> UnlikeItsPrimes for N {}

impl<N: UnlikeItsPrimes> UnlikeItsPrimes for Prime<N> {}
