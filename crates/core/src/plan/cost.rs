//! The estimate by which plans are ranked. It uses no timing, so every process ranks them alike.

use isoshard_layout::Region;

use super::{Kernel, Origin, Plan, Step};
use crate::primitive::operation::Fold;

/// In the time that a link takes for one element, a device does this many multiply-adds...
const TERMS_PER_ELEMENT_MOVED: u128 = 64;
/// ...or streams this many elements through its own memory.
const STREAMED_PER_ELEMENT_MOVED: u128 = 8;

impl Plan {
    /// Bytes moved, plus the busiest device's work, in the bytes that all could move meanwhile.
    pub(super) fn cost(&self) -> u128 {
        let mut work = vec![0; self.output.sharding.mesh().devices().len()];
        for value in &self.values {
            if let Origin::Compute(step) = &value.origin {
                for (position, block) in value.placement.blocks() {
                    work[position] += self.work(step, position, block);
                }
            }
        }
        let busiest = work.iter().max().expect("a mesh has a device");
        let waiting = busiest * (work.len() * self.output.dtype.size()) as u128;
        u128::from(self.bytes_moved()) + waiting / TERMS_PER_ELEMENT_MOVED
    }

    /// The work of `position` for its `block` of a step, in multiply-adds.
    fn work(&self, step: &Step, position: usize, block: &Region) -> u128 {
        let product = |lens: &[usize]| lens.iter().map(|&len| len as u128).product::<u128>();
        let input = |&(value, _): &(usize, _)| self.values[value].placement.block(position);
        let read: u128 = step.inputs.iter().filter_map(input).map(|b| b.len() as u128).sum();
        let space = &self.space;
        let (terms, read) = match &step.kernel {
            Kernel::Fold(Fold::Dot) => {
                (block.len() as u128 * product(&space[block.ranges().len()..]), read)
            }
            Kernel::Partial { fold: Fold::Dot, spans, .. } => {
                let (numbers, kept) = block.ranges().split_first().expect("nodes are stacked");
                let span: usize = spans[numbers.clone()].iter().map(|span| span.len()).sum();
                let each =
                    (block.len() / numbers.len()) as u128 * product(&space[kept.len() + 1..]);
                // The step that only opens a leaf reads next to nothing of the operands.
                (each * span as u128, read.min(2 * each * span as u128))
            }
            _ => (0, read),
        };
        terms
            + (read + block.len() as u128) * (TERMS_PER_ELEMENT_MOVED / STREAMED_PER_ELEMENT_MOVED)
    }
}
