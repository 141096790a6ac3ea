//! Replacing the leaves of a tree, while keeping the promises that its type makes.

use super::node::{At, Leaf, Node};
use crate::Array;
use crate::tensor::convert::{check_splits, check_type};
use crate::tensor::operand::Operand;

#[track_caller]
pub(super) fn map(mut tree: Node, f: &mut dyn FnMut(&str, &Array) -> Array) -> Node {
    for (path, leaf) in tree.leaves() {
        let result = f(&path, &leaf.array);
        replace(leaf, result, "map_leaves", &path);
    }
    tree
}

#[track_caller]
pub(super) fn zip_map(
    mut tree: Node,
    mut other: Node,
    f: &mut dyn FnMut(&str, &Array, &Array) -> Array,
) -> Node {
    tree.assert_matches(&other, "zip_map");
    for ((path, left), (_, right)) in tree.leaves().into_iter().zip(other.leaves()) {
        if let Some(axes) = &left.axes
            && let Some(conflict) =
                Operand::new(axes, &left.array).conflict(&Operand::new(axes, &right.array))
        {
            panic!("zip_map{}: {conflict}", At(&path));
        }
        let result = f(&path, &left.array, &right.array);
        replace(left, result, "zip_map", &path);
    }
    tree
}

#[track_caller]
pub(super) fn ravel(tree: Node) -> Array {
    let pieces: Vec<_> = tree.flatten().1.iter().map(Array::ravel).collect();
    assert!(!pieces.is_empty(), "ravel: the tree has no leaf");
    Array::concatenate(&pieces, 0)
}

#[track_caller]
pub(super) fn unravel(tree: Node, elements: &Array) -> Node {
    let (structure, leaves) = tree.flatten();
    let sizes: Vec<_> = leaves.iter().map(Array::len).collect();
    let total: usize = sizes.iter().sum();
    assert!(elements.shape() == [total], "unravel: expected the shape [{total}], found {elements}");
    structure.fill(elements.split(0, &sizes).iter().zip(&leaves).map(|(piece, leaf)| {
        let piece = piece.reshape(leaf.shape()).cast(leaf.dtype());
        piece.device_put(leaf.sharding()).expect("the leaf has this shape and sharding")
    }))
}

#[track_caller]
fn replace(leaf: &mut Leaf, result: Array, operation: &str, path: &str) {
    if let Some(axes) = &leaf.axes {
        let (old, new) = (Operand::new(axes, &leaf.array), Operand::new(axes, &result));
        let fault = check_type(&result, axes, leaf.array.dtype())
            .and_then(|()| check_splits(&result, axes, old.sharding))
            .map_or_else(|error| Some(error.to_string()), |()| old.conflict(&new));
        if let Some(fault) = fault {
            panic!("{operation}{}: the result cannot replace {old}: {fault}", At(path));
        }
    }
    leaf.array = result;
}
