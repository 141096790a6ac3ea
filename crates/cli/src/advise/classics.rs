//! The layouts that people try first for a product, to set beside the advice.

use isoshard::Array;
use isoshard::layout::{Mesh, NamedSharding, PartitionSpec};

use crate::grid;

/// For each operand or result, a number for each dimension, which those of one subscript share.
type Subscripts = Vec<Vec<usize>>;

/// Rows by columns and both tiled, if this is a product of two matrices or of batches of them.
pub(super) fn of(
    mesh: &Mesh,
    operands: &[Array],
    (subscripts, results): (Subscripts, Subscripts),
) -> Vec<(&'static str, Vec<NamedSharding>)> {
    let axes = grid::axes(mesh);
    let ([x @ [_], y], [lhs, rhs]) = (axes.each_ref().map(Vec::as_slice), &subscripts[..]) else {
        return Vec::new();
    };
    // The longest subscript of one operand that the other and the result have or lack, as given.
    let longest = |operand: usize, other: &[usize], (is_shared, is_kept)| {
        let all = subscripts[operand].iter().copied().zip(operands[operand].shape());
        let fitting = all.filter(|(subscript, len)| {
            **len > 1
                && other.contains(subscript) == is_shared
                && results[0].contains(subscript) == is_kept
        });
        fitting.max_by_key(|(_, len)| **len).map(|(subscript, _)| subscript)
    };
    let (Some(rows), Some(columns), Some(terms)) = (
        longest(0, rhs, (false, true)),
        longest(1, lhs, (false, true)),
        longest(0, rhs, (true, false)),
    ) else {
        return Vec::new();
    };
    let split = |own: &[usize], splits: &[(usize, &[&str])]| {
        let over = |dim: usize| {
            let is_here = move |subscript| own.iter().position(|it| *it == subscript) == Some(dim);
            splits.iter().filter(move |split| is_here(split.0)).flat_map(|split| split.1).copied()
        };
        NamedSharding::new(mesh, PartitionSpec::new((0..own.len()).map(over)))
            .expect("the spec uses the mesh's own axes, each once")
    };
    let [separate, alike] = grid::classic_names(y);
    vec![
        (separate, vec![split(lhs, &[(rows, x)]), split(rhs, &[(columns, y)])]),
        (
            alike,
            vec![split(lhs, &[(rows, x), (terms, y)]), split(rhs, &[(terms, x), (columns, y)])],
        ),
    ]
}
