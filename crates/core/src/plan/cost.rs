//! The estimate by which plans are ranked. It uses no timing, so every process ranks them alike.

use isoshard_kernels::expression::{Op, Term};
use isoshard_layout::Region;

use super::{Kernel, Origin, Plan, Step};
use crate::DType;
use crate::primitive::operation::Fold;

/// In the time that a link takes for one element, a device does this many multiply-adds...
const TERMS_PER_ELEMENT_MOVED: u128 = 64;
/// ...or streams this many elements through its own memory.
const STREAMED_PER_ELEMENT_MOVED: u128 = 8;

impl Plan {
    /// The first of `plans` that costs least. With `forbid_gathers`, one that gathers is the last resort.
    pub(super) fn cheapest(plans: impl Iterator<Item = Plan>, forbid_gathers: bool) -> Plan {
        let rank = |plan: &Plan| (forbid_gathers && plan.gathered().is_some(), plan.cost());
        plans.min_by_key(rank).expect("there is a candidate")
    }

    /// Bytes moved, plus the busiest device's work, in the bytes that all could move meanwhile.
    fn cost(&self) -> u128 {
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
        let input = |&(value, _): &(usize, _)| self.values[value].placement.block(position);
        let read: u128 = step.inputs.iter().filter_map(input).map(|b| b.len() as u128).sum();
        let (terms, read) = match &step.kernel {
            Kernel::Fold(Fold::Dot) => (self.terms(step, block), read),
            Kernel::Partial { fold: Fold::Dot, .. } => {
                // The step that only opens a leaf reads next to nothing of the operands.
                let terms = self.terms(step, block);
                (terms, read.min(2 * terms))
            }
            _ => (0, read),
        };
        terms
            + (read + block.len() as u128) * (TERMS_PER_ELEMENT_MOVED / STREAMED_PER_ELEMENT_MOVED)
    }

    /// The arithmetic operations in a `block` of a step. A multiply-add is two, and a math function one.
    pub(crate) fn flops(&self, step: &Step, block: &Region) -> u128 {
        let terms = step.formula.iter().flat_map(|formula| formula.expression.terms());
        let count = |(dtype, term): &(DType, Term)| match term {
            Term::Apply(Op::Fma, _) => 2,
            Term::Apply(op, _) => {
                u128::from(dtype.is_float() && ![Op::Cast, Op::Bitcast, Op::Select].contains(op))
            }
            _ => 0,
        };
        let combining = match step.kernel {
            Kernel::Fold(Fold::Dot) | Kernel::Partial { fold: Fold::Dot, .. } => 2,
            Kernel::Fold(_) | Kernel::Partial { .. } | Kernel::Merge { .. } => {
                self.output.dtype.is_float().into()
            }
            _ => 0,
        };
        self.terms(step, block) * (terms.map(count).sum::<u128>() + combining)
    }

    /// The points of the index space that a `block` of a step covers.
    fn terms(&self, step: &Step, block: &Region) -> u128 {
        // Only a product nests by itself.
        let inner = |fold: Fold, first: usize, count: usize| {
            let count = if fold == Fold::Dot { usize::MAX } else { count };
            self.space[first..].iter().take(count).map(|&len| len as u128).product::<u128>()
        };
        let (results, rank) = (block.len() as u128, block.ranges().len());
        match &step.kernel {
            &Kernel::Fold(fold) => results * inner(fold, rank, 1),
            Kernel::Partial { fold, spans, .. } => {
                let numbers = block.ranges()[0].clone();
                let span: usize = spans[numbers.clone()].iter().map(|span| span.len()).sum();
                results / numbers.len() as u128 * span as u128 * inner(*fold, rank, 0)
            }
            Kernel::Merge { merges, .. } => results * (merges.len() as u128 - 1),
            _ => results,
        }
    }
}
