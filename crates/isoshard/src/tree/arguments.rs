//! The arguments of a function that is traced rather than run.

use super::Tree;
use super::node::Node;

/// The arguments of a traced function: a [`Tree`], a reference to one, or a tuple of these.
///
/// A tuple has up to twelve items, and tuples nest, so there can be any number of arguments. The
/// function receives each as it was passed, owned or borrowed, with stand-ins for its tensors and
/// arrays. `#[derive(Tree)]` implements this trait, and nothing else should.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a traced function",
    note = "pass a `Tree`, a reference to one, or a tuple of these"
)]
pub trait Arguments {
    /// What the function receives: `Self`, with `'a` as the lifetime of each reference.
    type Traced<'a>;
    /// `Self` without references, which is also the type of its gradient.
    type Owned: Tree;
    #[doc(hidden)]
    fn into_node(self) -> Node;
    #[doc(hidden)]
    fn lend(owned: &Self::Owned) -> Self::Traced<'_>;
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Arguments for &T {
    type Traced<'a> = &'a T;
    type Owned = T;

    fn into_node(self) -> Node {
        self.to_node()
    }

    fn lend(owned: &T) -> &T {
        owned
    }
}

/// The body of `impl Arguments` for a tree that is passed by value. One impl for all trees would
/// overlap with those for references and tuples.
#[doc(hidden)]
#[macro_export]
macro_rules! __owned_arguments {
    () => {
        type Traced<'a> = Self;
        type Owned = Self;

        fn into_node(self) -> $crate::__private::Node {
            $crate::Tree::to_node(&self)
        }

        fn lend(owned: &Self) -> Self {
            $crate::Tree::from_node($crate::Tree::to_node(owned))
        }
    };
}
pub(super) use __owned_arguments as owned_arguments;
