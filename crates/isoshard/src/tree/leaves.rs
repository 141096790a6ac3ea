//! The trees that hold no other tree: tensors, arrays, keys and constants.

use std::marker::PhantomData;

use super::constant::Constant;
use super::node::Node;
use super::retype::Retype;
use super::sharding::{SplitOnce, Substitute};
use super::{Arguments, Tree, owned_arguments};
use crate::shape::Axes;
use crate::type_level::list::Nil;
use crate::{Array, Element, Key, Tensor};

#[diagnostic::do_not_recommend]
impl<S: Axes, T: Element> Tree for Tensor<S, T> {
    fn to_node(&self) -> Node {
        Node::leaf(self.as_array().clone(), Some(S::INFO))
    }

    fn from_node(node: Node) -> Self {
        Tensor::unchecked(node.into_array())
    }
}

#[diagnostic::do_not_recommend]
impl<S: Axes, T: Element> Arguments for Tensor<S, T> {
    owned_arguments!();
}

/// Implements the traits of a tree that has no axes in its type.
macro_rules! without_axes {
    ($Type:ty, $to_node:expr, $from_node:expr) => {
        #[diagnostic::do_not_recommend]
        impl Tree for $Type {
            fn to_node(&self) -> Node {
                $to_node(self)
            }

            fn from_node(node: Node) -> Self {
                $from_node(node)
            }
        }

        #[diagnostic::do_not_recommend]
        impl Arguments for $Type {
            owned_arguments!();
        }

        impl<P> Substitute<P> for $Type {
            type Output = Self;
            type Axes = Nil;
        }

        impl SplitOnce for $Type {}
    };
}

macro_rules! constants {
    ($($Type:ty),*) => {$(
        without_axes!($Type, Constant::to_constant, Constant::from_constant);

        impl<Change> Retype<Change> for $Type {
            type Output = Self;
        }
    )*};
}

without_axes!(Array, |array: &Array| Node::leaf(array.clone(), None), Node::into_array);
without_axes!(Key, |key: &Key| Node::leaf(key.to_array(), Some(<()>::INFO)), |node: Node| {
    isoshard_core::random::unchecked_key(node.into_array())
});
constants!(bool, char, String, &'static str, f32, f64);
constants!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

// A struct needs this for an axis that it names but holds no tensor of.
#[diagnostic::do_not_recommend]
impl<A: 'static> Tree for PhantomData<A> {
    fn to_node(&self) -> Node {
        Node::sequence([])
    }

    fn from_node(_: Node) -> Self {
        PhantomData
    }
}

#[diagnostic::do_not_recommend]
impl<A: 'static> Arguments for PhantomData<A> {
    owned_arguments!();
}

impl<A: Substitute<P>, P> Substitute<P> for PhantomData<A> {
    type Output = PhantomData<A::Output>;
    type Axes = A::Axes;
}

impl<A> SplitOnce for PhantomData<A> {}

impl<A: 'static, Change> Retype<Change> for PhantomData<A> {
    type Output = Self;
}
