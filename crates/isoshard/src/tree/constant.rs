//! Values other than tensors, which a tree carries along as part of its structure.

use std::any::Any;
use std::fmt::{Debug, Display};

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
        Node::constant(Box::new(self.clone()))
    }

    fn from_constant(node: Node) -> Self {
        downcast(node.into_constant())
    }
}

/// The key of a map in a tree: a constant that can be sorted, and shown in a path.
pub trait MapKey: Clone + Ord + Debug + Display + Send + Sync + 'static {}

impl<K: Clone + Ord + Debug + Display + Send + Sync + 'static> MapKey for K {}

/// A constant or a key without its type.
pub(super) trait Value: Any + Debug + Send + Sync {
    fn is(&self, other: &dyn Value) -> bool;
}

impl<T: Any + PartialEq + Debug + Send + Sync> Value for T {
    fn is(&self, other: &dyn Value) -> bool {
        // A tree that holds a NaN must still match itself.
        let is_nan = |value: &T| value.ne(value);
        let other = (other as &dyn Any).downcast_ref::<T>();
        other.is_some_and(|other| self == other || is_nan(self) && is_nan(other))
    }
}

pub(super) fn downcast<T: Any>(value: Box<dyn Value>) -> T {
    *(value as Box<dyn Any>).downcast().expect("resharding leaves the types of constants alone")
}
