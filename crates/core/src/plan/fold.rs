//! The plans of sums and dot products.
//!
//! Reduced indices go from the innermost outwards. Those that no mesh axis cuts are reduced where
//! they lie. Along one that is cut, each device computes the whole tree nodes within its range; the
//! devices that shared the index then share out the result, and each fetches all nodes for its piece
//! and finishes the tree. That is a reduce-scatter whose additions happen in the tree's order.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::tree::{self, LEAF};
use isoshard_layout::Region;
use smallvec::smallvec;

use super::boxes::{Boxes, Cuts, stacked, whole_box};
use super::builder::Builder;
use super::split::Split;
use super::{Cargo, Formula, Inputs, Kernel, Plan, Step, ValueId};
use crate::primitive::operation::{Fold, Operation, in_order, of_nodes};

/// How to finish a leaf of a dot product that a shard's edge cuts. Both give the same bits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CutLeaf {
    /// The device with the middle of the leaf fetches its other terms.
    MoveTerms,
    /// Each device hands the running sums to the next.
    MoveSums,
}

impl CutLeaf {
    pub(super) fn choices(fold: Fold, operation: &Operation, split: &Split) -> Vec<CutLeaf> {
        let last = operation.space.len() - 1;
        let starts_in_leaf = |region: &Region| !region.ranges()[last].start.is_multiple_of(LEAF);
        if fold == Fold::Dot && split.boxes().iter().flatten().any(starts_in_leaf) {
            vec![CutLeaf::MoveTerms, CutLeaf::MoveSums]
        } else {
            vec![CutLeaf::MoveTerms]
        }
    }
}

impl Builder<'_> {
    /// The plan that works under `split` and ends with the result split as `target`.
    pub(super) fn fold(
        mut self,
        (operation, mut formula): (&Operation, Option<Arc<Formula>>),
        mut split: Split<'_>,
        cut: CutLeaf,
        target: &Split<'_>,
    ) -> Plan {
        let Operation { space, rank, dtype, .. } = operation;
        let mut fold = operation.fold().expect("it is a reduction");
        let exact = split.boxes();
        let mut boxes = match (fold, cut) {
            (Fold::Dot, CutLeaf::MoveTerms) => to_whole_leaves(&exact, space),
            _ => exact.clone(),
        };
        let mut inputs = self.fetch_operands(operation, &boxes, &exact);
        loop {
            // The dot kernel nests by itself, so it goes out to the first index that is cut.
            let last = split.len() - 1;
            let outermost = if fold == Fold::Dot { *rank } else { last };
            let index = (outermost..=last).rfind(|&index| split.is_cut(index));
            let owners = split.reduce(index.unwrap_or(outermost), target, *rank);
            let step = Step { kernel: Kernel::Fold(fold), inputs, formula: formula.take() };
            let value = match index {
                Some(index) if Cuts::along(index, &boxes).ranges.len() == 1 => {
                    // One device has all the terms of each result, so there is nothing to merge.
                    let kept =
                        |region: &Region| Some(region.ranges()[..index].iter().cloned().collect());
                    let value = self.step(step, *dtype, self.place(&boxes, kept));
                    if index == *rank {
                        return self.finish(value);
                    }
                    self.fetch(value, self.place(&owners, whole_box), Cargo::Nodes)
                }
                Some(index) => self.across_devices(fold, step, (space, index), &boxes, &owners),
                None => self.step(step, *dtype, self.place(&owners, whole_box)),
            };
            if split.len() == *rank {
                return self.finish(value);
            }
            (fold, boxes) = (Fold::Reduce(fold.merge()), owners);
            inputs = smallvec![(value, in_order(split.len()))];
        }
    }

    /// Reduces `index`, which is cut as in `boxes`, and all after it. The result lies as in `owners`.
    fn across_devices(
        &mut self,
        fold: Fold,
        step: Step,
        (space, index): (&[usize], usize),
        boxes: &Boxes,
        owners: &Boxes,
    ) -> ValueId {
        let leaf = fold.leaf(index, space.len());
        let shards = Cuts::along(index, boxes);
        let carries = self.hand_on_sums(&step.inputs, &shards, leaf, boxes);

        let [spans, numbers] = shards.nodes(space[index], leaf);
        let (count, merges) = (spans.len(), tree::merges(&spans, leaf).into());
        let held =
            self.place(boxes, |region| Some(stacked(&numbers[shards.of(region)], region, index)));
        let kernel = Kernel::Partial { fold, spans: spans.into(), carries };
        let nodes = self.step(Step { kernel, ..step }, self.output.dtype, held);

        let wanted = self.place(owners, |region| Some(stacked(&(0..count), region, index)));
        let nodes = self.fetch(nodes, wanted, Cargo::Nodes);
        let inputs = smallvec![(nodes, of_nodes(index))];
        self.compute(Kernel::Merge { fold, merges }, inputs, self.place(owners, whole_box))
    }

    /// Has each shard that ends within a leaf send that leaf's running sums to the next. A leaf may
    /// span many shards, so this goes in rounds, and returns what arrives in each.
    fn hand_on_sums(
        &mut self,
        inputs: &Inputs,
        shards: &Cuts,
        leaf: usize,
        boxes: &Boxes,
    ) -> Vec<ValueId> {
        let senders = &shards.ranges[..shards.ranges.len() - 1];
        let open: Arc<[_]> =
            senders.iter().map(|shard| shard.end / leaf * leaf..shard.end).collect();
        let mut rounds: Vec<Option<usize>> = Vec::new();
        for (shard, open) in senders.iter().zip(open.iter()) {
            let before = rounds.last().copied().flatten().filter(|_| open.start < shard.start);
            rounds.push((!open.is_empty()).then(|| before.map_or(0, |round| round + 1)));
        }

        let mut carries = Vec::new();
        for round in (0..).take_while(|&round| rounds.contains(&Some(round))) {
            let sums_of = |behind: usize| {
                self.place(boxes, |region| {
                    let sender = shards.of(region).checked_sub(behind)?;
                    let is_due = rounds.get(sender) == Some(&Some(round));
                    is_due.then(|| stacked(&(sender..sender + 1), region, shards.index))
                })
            };
            let (sent, received) = (sums_of(0), sums_of(1));
            let kernel = Kernel::Partial {
                fold: Fold::Dot,
                spans: Arc::clone(&open),
                carries: carries.clone(),
            };
            let sums = self.compute(kernel, inputs.clone(), sent);
            carries.push(self.fetch(sums, received, Cargo::LeafSums));
        }
        carries
    }
}

/// `boxes`, with each edge along the last index moved to the nearer end of the leaf that it cuts.
fn to_whole_leaves(boxes: &Boxes, space: &[usize]) -> Vec<Option<Region>> {
    let last = space.len() - 1;
    let round = |edge: usize| {
        let start = edge / LEAF * LEAF;
        let end = (start + LEAF).min(space[last]);
        if edge - start < end - edge { start } else { end }
    };
    let rounded = |region: &Region| {
        let Range { start, end } = region.ranges()[last];
        Some(region.with(last, round(start)..round(end))).filter(|region| !region.is_empty())
    };
    boxes.iter().map(|region| rounded(region.as_ref()?)).collect()
}
