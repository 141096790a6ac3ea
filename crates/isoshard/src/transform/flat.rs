//! Functions of trees as functions of lists of arrays, which is what the core transforms.

use std::cell::OnceCell;
use std::marker::PhantomData;

use crate::tree::node::Structure;
use crate::{Arguments, Array, Tree};

/// What a function from `A` to `R` takes and gives, but for the arrays.
pub(crate) struct Flat<A, R> {
    pub(super) arguments: Structure,
    /// Known once the function has been called.
    results: OnceCell<Structure>,
    types: PhantomData<fn(A) -> R>,
}

impl<A: Arguments, R: Tree> Flat<A, R> {
    /// Also returns the arrays of `arguments`.
    pub(crate) fn new(arguments: A) -> (Self, Vec<Array>) {
        let (structure, arrays) = arguments.into_node().flatten();
        (Self::of(structure), arrays)
    }

    pub(super) fn of(arguments: Structure) -> Self {
        Flat { arguments, results: OnceCell::new(), types: PhantomData }
    }

    /// `f`, on arrays.
    pub(crate) fn body(
        &self,
        f: impl FnOnce(A::Traced<'_>) -> R,
    ) -> impl FnOnce(Vec<Array>) -> Vec<Array> {
        move |arrays| {
            let (structure, results) = f(A::lend(&self.to_arguments(arrays))).to_node().flatten();
            match self.results.get() {
                // Only `scan` calls its function more than once.
                Some(first) => first.assert_matches(&structure, "scan"),
                None => drop(self.results.set(structure)),
            }
            results
        }
    }

    pub(super) fn results(&self) -> &Structure {
        self.results.get().expect("the function has been called")
    }

    /// A tree like the arguments.
    pub(super) fn to_arguments(&self, arrays: Vec<Array>) -> A::Owned {
        Tree::from_node(self.arguments.fill(arrays))
    }

    /// A tree like the results.
    pub(super) fn to_results(&self, arrays: Vec<Array>) -> R {
        R::from_node(self.results().fill(arrays))
    }
}

/// The arrays of `tree`. Panics, in the name of `operation`, unless it has the given structure.
#[track_caller]
pub(super) fn arrays_like(
    structure: &Structure,
    tree: impl Arguments,
    operation: &str,
) -> Vec<Array> {
    let node = tree.into_node();
    structure.assert_matches(&node, operation);
    node.flatten().1
}
