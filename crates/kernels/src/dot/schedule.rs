//! The order of a dot product's additions, written out as a program for a stack machine.
//!
//! A step pushes a value, then replaces the top two by their sum `merges` times. The steps come in
//! two sizes. A [`Block`] is a whole subtree, small enough for the cache, and its [`Leaf`]s are
//! merged on a stack of their own. So blocking, nesting and ragged ends are all settled here, and
//! the drivers only follow.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Float;
use crate::tree::{LEAF, left_len};

/// One chain of fused multiply-adds.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub(super) len: u8,
    pub(super) merges: u8,
}

pub(super) struct Block {
    pub(super) terms: Range<usize>,
    leaves: Range<usize>,
    pub(super) merges: usize,
}

#[derive(Default)]
pub(super) struct Schedule {
    leaves: SmallVec<[Leaf; 32]>,
    blocks: SmallVec<[Block; 4]>,
}

impl Schedule {
    /// Plans a sum over axes of the given `shape`, in blocks of at most `block` terms. The first leaf
    /// already holds `carried` terms from before the start.
    pub(super) fn new(shape: &[usize], carried: usize, block: usize) -> Self {
        let mut builder = Builder { schedule: Schedule::default(), block, carried, terms: 0 };
        builder.blocks(shape[0] + carried, &shape[1..]);
        builder.schedule
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub(super) fn leaves(&self, block: &Block) -> &[Leaf] {
        &self.leaves[block.leaves.clone()]
    }

    /// The number of terms.
    pub(super) fn len(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.terms.end)
    }
}

/// The most values that wait on the stack while `steps` are run. A left subtree is never smaller
/// than its sibling, so each waiting value stands for at least half of the steps that are left.
pub(super) const fn stack_depth(steps: usize) -> usize {
    steps.ilog2() as usize
}

struct Builder {
    schedule: Schedule,
    block: usize,
    carried: usize,
    terms: usize,
}

/// Both methods visit a node that spans `len` indices of one axis, and all of the axes `inner`.
impl Builder {
    fn blocks(&mut self, len: usize, inner: &[usize]) {
        if len * inner.iter().product::<usize>() <= self.block {
            let (terms, leaves) = (self.terms, self.schedule.leaves.len());
            self.leaves(len, inner);
            let (terms, leaves) = (terms..self.terms, leaves..self.schedule.leaves.len());
            self.schedule.blocks.push(Block { terms, leaves, merges: 0 });
        } else if self.descend(len, inner, Self::blocks) {
            self.schedule.blocks.last_mut().expect("a child has a block").merges += 1;
        }
    }

    fn leaves(&mut self, len: usize, inner: &[usize]) {
        if inner.is_empty() && len <= LEAF {
            let len = len - std::mem::take(&mut self.carried);
            self.terms += len;
            self.schedule.leaves.push(Leaf { len: len as u8, merges: 0 });
        } else if self.descend(len, inner, Self::leaves) {
            self.schedule.leaves.last_mut().expect("a child has a leaf").merges += 1;
        }
    }

    /// Visits the node's children, and tells whether there are two.
    fn descend(
        &mut self,
        len: usize,
        inner: &[usize],
        visit: fn(&mut Self, usize, &[usize]),
    ) -> bool {
        if let (1, [next, inner @ ..]) = (len, inner) {
            visit(self, *next, inner);
            return false;
        }
        let left = left_len(len, if inner.is_empty() { LEAF } else { 1 });
        visit(self, left, inner);
        visit(self, len - left, inner);
        true
    }
}

/// Adds the set of sums at `top` to the `merges` sets below it, puts the total in their place, and
/// returns the new top.
#[inline(always)]
pub(super) fn push<T: Float>(stack: &mut [T], mut top: usize, set: usize, merges: u8) -> usize {
    for _ in 0..merges {
        let (earlier, later) = stack[top - set..top + set].split_at_mut(set);
        earlier.iter_mut().zip(later).for_each(|(sum, later)| *sum = *sum + *later);
        top -= set;
    }
    top + set
}
