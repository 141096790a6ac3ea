//! Lists of types, keyed by name.
//!
//! Every function but [`Tuple`] is total. A rule fails only at one of its own
//! [`Same`](super::logic::Same) bounds, so the compiler reports the rule and its message rather
//! than a list.

use std::marker::PhantomData;

use super::logic::{And, Bool, If, No, Or, Yes};
use super::spelling::NameEq;
use crate::Axis;
use crate::shape::{Axes, MeshAxes};

/// The empty list.
#[derive(Debug)]
pub struct Nil;

/// `Item` under the name `Key`, then `Tail`.
#[derive(Debug)]
pub struct Cons<Key, Item, Tail>(PhantomData<(Key, Item, Tail)>);

pub trait List {
    type Concat<R: List>: List;
}

impl List for Nil {
    type Concat<R: List> = R;
}

impl<Key, Item, Tail: List> List for Cons<Key, Item, Tail> {
    type Concat<R: List> = Cons<Key, Item, Tail::Concat<R>>;
}

/// The items of `L`, then those of `R`.
pub type Concat<L, R> = <L as List>::Concat<R>;

/// Looks for the first item named `N`.
#[diagnostic::on_unimplemented(
    message = "cannot tell whether a generic shape has `{N}`",
    note = "a generic shape needs a bound for each operation, such as `S: Dot<(Embed, Hidden), Embed>`"
)]
pub trait Find<N, Otherwise = ()> {
    type Found: Bool;
    type Item;
}

impl<N, Otherwise> Find<N, Otherwise> for Nil {
    type Found = No;
    type Item = Otherwise;
}

impl<N, Otherwise, Key: NameEq<N>, Item, Tail: Find<N, Otherwise>> Find<N, Otherwise>
    for Cons<Key, Item, Tail>
{
    type Found = Or<Key::Equal, Tail::Found>;
    type Item = If<Key::Equal, Item, Tail::Item>;
}

/// Compares a list with `R`, name by name.
pub trait Match<R> {
    /// Whether `R` has all of these names.
    type Within: Bool;
    /// The items whose names `R` lacks.
    type Rest;
    /// This list, with `R`'s item wherever `R` has the name.
    type Updated;
}

impl<R> Match<R> for Nil {
    type Within = Yes;
    type Rest = Nil;
    type Updated = Nil;
}

impl<R: Find<Key, Item>, Key, Item, Tail: Match<R>> Match<R> for Cons<Key, Item, Tail> {
    type Within = And<R::Found, Tail::Within>;
    type Rest = If<R::Found, Tail::Rest, Cons<Key, Item, Tail::Rest>>;
    type Updated = Cons<Key, R::Item, Tail::Updated>;
}

pub(crate) type Within<L, R> = <L as Match<R>>::Within;
pub(crate) type Rest<L, R> = <L as Match<R>>::Rest;
pub(crate) type Updated<L, R> = <L as Match<R>>::Updated;

/// Puts the items of `R` in place of the first item named `N`.
pub trait Splice<N, R> {
    type Output;
}

impl<N, R> Splice<N, R> for Nil {
    type Output = Nil;
}

impl<N, R: List, Key: NameEq<N>, Item, Tail: List + Splice<N, R>> Splice<N, R>
    for Cons<Key, Item, Tail>
{
    type Output = If<Key::Equal, Concat<R, Tail>, Cons<Key, Item, Tail::Output>>;
}

/// Whether a name occurs twice.
pub trait Repeats {
    type Any: Bool;
}

impl Repeats for Nil {
    type Any = No;
}

impl<Key, Item, Tail: Repeats + Find<Key>> Repeats for Cons<Key, Item, Tail> {
    type Any = Or<Tail::Found, Tail::Any>;
}

/// The mesh axes that a list of axes is split over.
pub trait Splits {
    type Over: List;
}

impl Splits for Nil {
    type Over = Nil;
}

impl<Key, Item: Axis, Tail: Splits> Splits for Cons<Key, Item, Tail> {
    type Over = Concat<<Item::Over as MeshAxes>::List, Tail::Over>;
}

/// Turns a list back into a shape, if it is short enough.
pub trait Tuple {
    type Axes: Axes;
}

pub(crate) type AsTuple<L> = <L as Tuple>::Axes;
