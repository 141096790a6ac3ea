//! Folding many small blocks into few large ones.

use super::block::Block;
use super::{Addresses, Strides};

/// Joins blocks that continue each other on every side, and stacks equal blocks at equal distances.
/// No two blocks may share an address of the first side. The result is in normal form, and ordered
/// by that side.
pub(super) fn fold(blocks: impl IntoIterator<Item = Block>) -> Vec<Block> {
    let mut blocks: Vec<_> = blocks.into_iter().map(Block::normalized).collect();
    blocks.sort_unstable_by_key(|block| block.sides[0].offset);
    // Any two equal blocks stack, which could part one from a true neighbour. So that comes last.
    while blocks.len() > 1 && (pass(&mut blocks, false) || pass(&mut blocks, true)) {}
    blocks
}

/// Lets each block absorb later ones, and tells whether any did.
fn pass(blocks: &mut Vec<Block>, may_stack: bool) -> bool {
    let offsets: Vec<i64> = blocks.iter().map(|block| block.sides[0].offset).collect();
    let mut left: Vec<_> = blocks.drain(..).map(Some).collect();
    for first in 0..left.len() {
        let Some(mut block) = left[first].take() else { continue };
        let mut following = first + 1;
        loop {
            let Addresses { offset, strides } = &block.sides[0];
            let ends = block.shape.iter().zip(strides).map(|(&len, step)| len as i64 * step);
            let neighbours = ends.filter_map(|end| offsets.binary_search(&(offset + end)).ok());
            let found = neighbours
                .chain([following])
                .find_map(|at| Some((at, join(&block, left.get(at)?.as_ref()?, may_stack)?)));
            let Some((at, joined)) = found else { break };
            (block, left[at]) = (joined, None);
            following += usize::from(at == following);
        }
        blocks.push(block.normalized());
    }
    blocks.len() < offsets.len()
}

/// The block that is `a` and then `b` along one axis, which either or both may lack.
fn join(a: &Block, b: &Block, may_stack: bool) -> Option<Block> {
    let pairs = || a.sides.iter().zip(&b.sides);
    let step = |block: &Block, axis: usize| -> Strides {
        block.sides.iter().map(|side| side.strides[axis]).collect()
    };
    let distance: Strides = pairs().map(|(a, b)| b.offset - a.offset).collect();
    // Whether the blocks have the same axes, but for one of each.
    let alike = |skip_a: Option<usize>, skip_b: Option<usize>| {
        let axes = |block: &Block, skip| (0..block.shape.len()).filter(move |&at| Some(at) != skip);
        axes(a, skip_a).count() == axes(b, skip_b).count()
            && axes(a, skip_a).zip(axes(b, skip_b)).all(|(i, j)| {
                a.shape[i] == b.shape[j] && pairs().all(|(a, b)| a.strides[i] == b.strides[j])
            })
    };
    let axis_of_b = |wanted: &Strides| (0..b.shape.len()).find(|&axis| step(b, axis) == *wanted);

    for (axis, &len) in a.shape.iter().enumerate() {
        let step = step(a, axis);
        if step.iter().zip(&distance).all(|(step, &distance)| step * len as i64 == distance) {
            let other = axis_of_b(&step);
            if alike(Some(axis), other) {
                let mut joined = a.clone();
                joined.shape[axis] += other.map_or(1, |other| b.shape[other]);
                return Some(joined);
            }
        }
    }

    let other = axis_of_b(&distance);
    let is_adjacent = other.is_some() || distance.iter().all(|step| step.abs() == 1);
    (alike(None, other) && (is_adjacent || may_stack)).then(|| {
        let mut joined = a.clone();
        let axis = a.sides[0].strides.iter().filter(|&&stride| stride > distance[0]).count();
        joined.shape.insert(axis, 1 + other.map_or(1, |other| b.shape[other]));
        for (side, step) in joined.sides.iter_mut().zip(distance) {
            side.strides.insert(axis, step);
        }
        joined
    })
}
