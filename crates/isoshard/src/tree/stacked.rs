//! A struct whose every tensor has one more axis than its type says.

use std::fmt;
use std::marker::PhantomData;

use super::node::{At, Node, Slot};
use super::retype::{Retype, Rows, Stack, Table, Unstack};
use super::sharding::{SplitOnce, Substitute};
use super::{Arguments, Tree, owned_arguments};
use crate::shape::Axes;
use crate::type_level::list::Concat;
use crate::{Array, Axis, Name};

/// Many trees of the type `T` as one: each leaf has the axis `A` before its own.
///
/// A tensor can gain an axis in its type, but the field of a struct cannot. So
/// [`vmap`](crate::vmap) returns a struct in this form, and takes it in this form too. It is a
/// [`Tree`] with the paths of `T`, and can be sharded along `A` and along the axes of `T`.
///
/// ```
/// # use isoshard::prelude::*;
/// # axes!(Batch);
/// #[derive(Tree)]
/// struct Line { slope: Tensor<()> }
///
/// let line = Line { slope: Tensor::ones(()) };
/// let x = Tensor::from_vec(Batch.of(2), vec![3.0, 4.0])?;
/// let each: Stacked<Batch, Line> = vmap(Batch, &x, |x| grad(&line, |line| &line.slope * x));
///
/// let slopes: Tensor<Batch> = vmap(Batch, &each, |line| line.slope.clone());
/// assert_eq!((slopes.to_vec()?, each.mean().slope.item()?), (vec![3.0, 4.0], 3.5));
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Stacked<A, T> {
    /// Its tensors do not have the axes that their types promise, so none may be handed out.
    tree: T,
    axis: PhantomData<A>,
}

impl<A: Name, T: Tree> Stacked<A, T> {
    /// `trees`, one after the other along `axis`.
    ///
    /// # Panics
    ///
    /// If there is none, a tensor has an axis of that name already, or they differ in anything but
    /// their values.
    #[track_caller]
    pub fn new(_axis: A, trees: &[T]) -> Self {
        let (structure, first) =
            trees.first().expect("stack: there is no tree").to_node().flatten();
        let (axis, slots) = (<A as Axes>::INFO[0], structure.slots());
        let has_axis = |slot: &&Slot| slot.axes.iter().any(|axes| axis.position_in(axes).is_some());
        if let Some(slot) = slots.iter().find(has_axis) {
            panic!("stack{}: `{axis}` would be there twice", At(&slot.path));
        }
        let mut columns = vec![Vec::new(); first.len()];
        for tree in trees {
            let node = tree.to_node();
            structure.assert_matches(&node, "stack");
            for (number, leaf) in node.flatten().1.into_iter().enumerate() {
                let (like, at) = (&first[number], At(&slots[number].path));
                let fits = (leaf.dtype(), leaf.shape(), leaf.sharding())
                    == (like.dtype(), like.shape(), like.sharding());
                assert!(fits, "stack{at}: {like} and {leaf} differ");
                columns[number].push(leaf);
            }
        }
        Self::from_node(structure.fill(columns.iter().map(|column| Array::stack(column, 0))))
    }
}

impl<A: Axis, T: Tree> Stacked<A, T> {
    /// The size of `A`: how many trees there are. Trees without a leaf count as none.
    pub fn size(&self) -> usize {
        self.tree.to_node().flatten().1.first().map_or(0, |leaf| leaf.shape()[0])
    }

    /// The tree at `index`.
    ///
    /// # Panics
    ///
    /// If there are not that many.
    #[must_use]
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        assert!(index < self.size(), "get: there is no tree {index} among {}", self.size());
        self.without_axis(|leaf| leaf.at(0, index))
    }

    /// All the trees.
    pub fn unstack(&self) -> Vec<T> {
        let (structure, arrays) = self.tree.to_node().flatten();
        let columns: Vec<_> = arrays.iter().map(|leaf| leaf.unstack(0)).collect();
        let tree =
            |index: usize| structure.fill(columns.iter().map(|column| column[index].clone()));
        (0..self.size()).map(tree).map(T::from_node).collect()
    }

    /// The sum of the trees, leaf by leaf.
    #[must_use]
    #[track_caller]
    pub fn sum(&self) -> T {
        self.without_axis(|leaf| leaf.sum(0).cast(leaf.dtype()))
    }

    /// The mean of the trees, leaf by leaf.
    #[must_use]
    #[track_caller]
    pub fn mean(&self) -> T {
        self.without_axis(|leaf| leaf.mean(0).cast(leaf.dtype()))
    }

    /// The tree of `f` of each leaf, where `f` takes away the first dimension.
    fn without_axis(&self, f: impl FnMut(&Array) -> Array) -> T {
        let (structure, arrays) = self.tree.to_node().flatten();
        T::from_node(structure.fill(arrays.iter().map(f)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: Axis, T: Tree> Tree for Stacked<A, T> {
    fn to_node(&self) -> Node {
        let mut node = self.tree.to_node();
        for axes in node.leaves().into_iter().filter_map(|(_, leaf)| leaf.axes.as_mut()) {
            axes.to_mut().insert(0, <A as Axes>::INFO[0]);
        }
        node
    }

    fn from_node(node: Node) -> Self {
        Stacked { tree: T::from_node(node), axis: PhantomData }
    }
}

#[diagnostic::do_not_recommend]
impl<A: Axis, T: Tree> Arguments for Stacked<A, T> {
    owned_arguments!();
}

impl<A: Substitute<P>, T: Substitute<P>, P> Substitute<P> for Stacked<A, T> {
    type Output = Stacked<A::Output, T::Output>;
    type Axes = Concat<A::Axes, T::Axes>;
}

impl<A, T: SplitOnce> SplitOnce for Stacked<A, T> {}

impl<A: Axis, T: Tree, B: Axis> Retype<Stack<B>> for Stacked<A, T> {
    type Output = Stacked<B, Self>;
}

impl<A, T: Retype<Rows<X, How>, Output = Table>, X, How> Retype<Rows<X, How>> for Stacked<A, T> {
    type Output = Table;
}

impl<A: Axis, T: Arguments, P: Axis<Name = A::Name>> Unstack<P> for Stacked<A, T> {
    type Output = T;
    type Picked = A;
}

impl<A: Axis, T: Tree> Clone for Stacked<A, T> {
    fn clone(&self) -> Self {
        Self::from_node(self.to_node())
    }
}

/// Shows the type of each leaf, by path.
impl<A: Axis, T: Tree> fmt::Debug for Stacked<A, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stacked<{}> ", <A as Axes>::INFO[0])?;
        f.debug_map().entries(self.leaves()).finish()
    }
}
