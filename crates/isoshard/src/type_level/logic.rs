//! Truth values as types.

#[derive(Debug)]
pub struct Yes;

#[derive(Debug)]
pub struct No;

pub trait Bool {
    type If<Then, Else>;
    type And<B: Bool>: Bool;
    type Or<B: Bool>: Bool;
}

impl Bool for Yes {
    type If<Then, Else> = Then;
    type And<B: Bool> = B;
    type Or<B: Bool> = Yes;
}

impl Bool for No {
    type If<Then, Else> = Else;
    type And<B: Bool> = No;
    type Or<B: Bool> = B;
}

pub(crate) type If<Condition, Then, Else> = <Condition as Bool>::If<Then, Else>;
pub(crate) type And<A, B> = <A as Bool>::And<B>;
pub(crate) type Or<A, B> = <A as Bool>::Or<B>;

/// Equality of types, as a trait. When `Output: Same<Yes>` fails, the compiler reports the rule
/// that asked, with its message; when `Output = Yes` fails, it reports the two types.
pub trait Same<T> {}
impl<T> Same<T> for T {}

/// Lets a list of supertraits state a bound on a type other than `Self`.
pub trait About<T> {
    type It;
}
impl<S, T> About<T> for S {
    type It = T;
}

/// Gives `T`, but only once `Self` has been inferred.
///
/// Method lookup tries a method's bounds before it knows the arguments' types, and lists the raw causes
/// of one that fails there. A bound on `Then` waits, and so fails later, with its own message.
pub trait Inferred<T> {
    type Then;
}
impl<A, T> Inferred<T> for A {
    type Then = T;
}
