//! The standard library's containers as trees.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::constant::MapKey;
use super::node::Node;
use super::retype::{Retype, Unstack};
use super::sharding::{SplitOnce, Substitute};
use super::{Arguments, Tree, owned_arguments};
use crate::type_level::list::{Concat, Nil};
use crate::type_level::logic::Same;

/// Implements the traits of a container of `T`, which a change of `T` turns into `$Output`.
macro_rules! container {
    ([$($generics:tt)*] $Type:ty => $Output:ty { $($methods:tt)* }) => {
        #[diagnostic::do_not_recommend]
        impl<T: Tree, $($generics)*> Tree for $Type {
            $($methods)*
        }

        #[diagnostic::do_not_recommend]
        impl<T: Tree, $($generics)*> Arguments for $Type {
            owned_arguments!();
        }

        impl<P, T: Substitute<P>, $($generics)*> Substitute<P> for $Type {
            type Output = $Output;
            type Axes = T::Axes;
        }

        impl<T: SplitOnce, $($generics)*> SplitOnce for $Type {}

        impl<Change, T: Retype<Change>, $($generics)*> Retype<Change> for $Type {
            type Output = $Output;
            const CLASHES: bool = T::CLASHES;
        }

        impl<P, T: Unstack<P, Output: Tree>, $($generics)*> Unstack<P> for $Type {
            type Output = $Output;
            type Picked = T::Picked;
        }
    };
}

container!([] Option<T> => Option<T::Output> {
    fn to_node(&self) -> Node {
        Node::optional(self.as_ref().map(T::to_node))
    }

    fn from_node(node: Node) -> Self {
        node.into_optional().map(T::from_node)
    }
});

container!([] Vec<T> => Vec<T::Output> {
    fn to_node(&self) -> Node {
        Node::sequence(self.iter().map(T::to_node))
    }

    fn from_node(node: Node) -> Self {
        node.into_children().nodes().map(T::from_node).collect()
    }
});

container!([const N: usize] [T; N] => [T::Output; N] {
    fn to_node(&self) -> Node {
        Node::sequence(self.iter().map(T::to_node))
    }

    fn from_node(node: Node) -> Self {
        let mut children = node.into_children();
        std::array::from_fn(|_| T::from_node(children.next_node()))
    }
});

container!([K: MapKey] BTreeMap<K, T> => BTreeMap<K, T::Output> {
    fn to_node(&self) -> Node {
        Node::entries(self.iter().map(|(key, tree)| (key, tree.to_node())))
    }

    fn from_node(node: Node) -> Self {
        node.into_children().entries().map(|(key, node)| (key, T::from_node(node))).collect()
    }
});

container!([K: MapKey + Hash] HashMap<K, T> => HashMap<K, T::Output> {
    // Sorted, so that the order of leaves, and of any sum over them, is the same in every run.
    fn to_node(&self) -> Node {
        let entries = self.iter().map(|(key, tree)| (key, tree.to_node()));
        Node::entries(entries.collect::<BTreeMap<_, _>>())
    }

    fn from_node(node: Node) -> Self {
        node.into_children().entries().map(|(key, node)| (key, T::from_node(node))).collect()
    }
});

macro_rules! concat_all {
    () => { Nil };
    ($First:ty $(, $Other:ty)*) => { Concat<$First, concat_all!($($Other),*)> };
}

/// Implements the traits for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $First:ident $(, $other:ident $Other:ident)*) => {
        tuples!(@one $first $First $(, $other $Other)*);
        tuples!($($other $Other),*);

        impl<P, $First: Unstack<P>, $($Other: Unstack<P, Picked: Same<$First::Picked>>),*> Unstack<P>
            for ($First, $($Other),*)
        {
            type Output = ($First::Output, $($Other::Output),*);
            type Picked = $First::Picked;
        }
    };
    (@one $($value:ident $T:ident),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "for the empty tuple")]
        const _: () = {
            #[diagnostic::do_not_recommend]
            impl<$($T: Tree),*> Tree for ($($T,)*) {
                fn to_node(&self) -> Node {
                    let ($($value,)*) = self;
                    Node::sequence([$($value.to_node()),*])
                }

                fn from_node(node: Node) -> Self {
                    let children = &mut node.into_children();
                    ($($T::from_node(children.next_node()),)*)
                }
            }

            #[diagnostic::do_not_recommend]
            impl<$($T: Arguments),*> Arguments for ($($T,)*) {
                type Traced<'a> = ($($T::Traced<'a>,)*);
                type Owned = ($($T::Owned,)*);

                fn into_node(self) -> Node {
                    let ($($value,)*) = self;
                    Node::sequence([$($value.into_node()),*])
                }

                fn lend(($($value,)*): &Self::Owned) -> Self::Traced<'_> {
                    ($($T::lend($value),)*)
                }
            }

            impl<P, $($T: Substitute<P>),*> Substitute<P> for ($($T,)*) {
                type Output = ($($T::Output,)*);
                type Axes = concat_all!($($T::Axes),*);
            }

            impl<$($T: SplitOnce),*> SplitOnce for ($($T,)*) {}

            impl<Change, $($T: Retype<Change>),*> Retype<Change> for ($($T,)*) {
                type Output = ($($T::Output,)*);
                const CLASHES: bool = false $(|| $T::CLASHES)*;
            }
        };
    };
}
tuples!(a A, b B, c C, d D, e E, f F, g G, h H, i I, j J, k K, l L);
