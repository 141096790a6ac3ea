//! Values other than tensors, which a tree carries along as part of its structure.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use super::node::Node;

/// To a field marked `#[tree(constant)]` what [`Tree`](trait@crate::Tree) is to the others.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a constant in a tree",
    note = "a constant is `Clone + PartialEq + Debug + Send + Sync + 'static`"
)]
pub trait Constant: Sized {
    /// Takes the value into a tree.
    fn to_constant(&self) -> Node;
    /// Takes it out again.
    fn from_constant(node: Node) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Value + Clone> Constant for T {
    fn to_constant(&self) -> Node {
        Node::constant(Arc::new(self.clone()))
    }

    fn from_constant(node: Node) -> Self {
        downcast::<T>(&*node.into_constant()).clone()
    }
}

/// The key of a map in a tree: a constant that can be sorted, and shown in a path.
pub trait MapKey: Clone + Ord + Debug + Display + Send + Sync + 'static {}

impl<K: Clone + Ord + Debug + Display + Send + Sync + 'static> MapKey for K {}

/// A constant or a key without its type.
pub(crate) trait Value: Any + Debug + Send + Sync {
    fn is(&self, other: &dyn Value) -> bool;
}

impl<T: Any + PartialEq + Debug + Send + Sync> Value for T {
    fn is(&self, other: &dyn Value) -> bool {
        let Some(other) = (other as &dyn Any).downcast_ref::<T>() else { return false };
        // A tree that holds a NaN must still match itself, and `jit` must tell -0 from +0. `==` does
        // neither, and only the text shows what lies deep in a user's type. Equal values can differ in
        // their texts, as two hash maps do, so those decide nothing else.
        let is_nan = self.ne(self);
        if !is_nan && self != other {
            return false;
        }
        let texts = [self, other].map(|value| format!("{value:?}"));
        texts[0] == texts[1] || !(is_nan || texts.iter().any(|text| has_negative_zero(text)))
    }
}

fn has_negative_zero(text: &str) -> bool {
    text.split("-0.0").skip(1).any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
}

pub(super) fn downcast<T: Any>(value: &dyn Value) -> &T {
    (value as &dyn Any).downcast_ref().expect("no change of a tree's type touches its constants")
}
