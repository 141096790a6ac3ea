//! Cutting a call until each of its operands fits a tile, so that it runs within a memory budget.
//!
//! The longest index is halved each time. That order reuses tiles at every size of budget, and halves
//! of a reduced index are the subtrees that the numerics prescribe anyway.

use isoshard_kernels::Dims;
use isoshard_layout::Region;
use isoshard_runtime::Part;

use super::argument::Argument;
use crate::Runtime;
use crate::primitive::operation::Fold;

/// The index of `space` to halve, if the call is too large. With a `fold`, it may be a reduced one.
pub(super) fn index_to_halve(
    runtime: &Runtime,
    fold: Option<Fold>,
    (arguments, space): (&[Argument], &Region),
    out: &Part,
) -> Option<usize> {
    let parts = arguments.iter().flat_map(|argument| &argument.pieces).map(|(_, part)| part);
    let room = runtime.room_for(parts.chain([out]))?;
    let (lens, kept): (Dims, _) = (space.shape().collect(), out.shape().len());
    let longest = |is_wanted: &dyn Fn(usize) -> bool| {
        (0..kept)
            .rev()
            .filter(|&index| lens[index] > 1 && is_wanted(index))
            .max_by_key(|&index| lens[index])
    };
    if lens[..kept].iter().product::<usize>() > room.elements() {
        return longest(&|_| true);
    }
    let large: Vec<_> =
        arguments.iter().filter(|argument| argument.elements(space) > room.elements()).collect();
    let shrinks = |index| large.iter().any(|argument| argument.indices.contains(&Some(index)));
    // Only the outermost reduced index that has several terms divides into subtrees.
    let reduced = fold.filter(|_| !large.is_empty()).and_then(|fold| {
        (kept..lens.len())
            .find(|&index| lens[index] > 1)
            .filter(|&index| lens[index] > fold.leaf(index, lens.len()))
    });
    // Halving a reduced index costs a merge, so results are brought down to a tile's side first.
    longest(&shrinks).filter(|&index| lens[index] > room.side).or(reduced).or(longest(&shrinks))
}
