//! One device's share of a step: its arguments, and the calls that make its block.

use std::ops::Range;

use isoshard_kernels::Dims;
use isoshard_layout::{Region, Transfer};
use isoshard_runtime::Part;
use smallvec::SmallVec;

use super::argument::Argument;
use super::job::Job;
use super::task::KernelCall;
use super::{Lowering, product, tiles};
use crate::Runtime;
use crate::plan::{Kernel, Origin, Plan, Step, ValueId};
use crate::primitive::operation::{Fold, Indices, dim_along, in_order};

/// A box of a value that one device is to compute.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub(super) id: ValueId,
    pub(super) step: &'a Step,
    pub(super) position: usize,
    pub(super) region: &'a Region,
}

impl<'a> Lowering<'a> {
    /// Computes `share`, in `target` if there is one.
    pub(super) fn compute(&mut self, share: Share, target: Option<Part>) -> Part {
        let Share { id, step, position, region } = share;
        let (space, rank) = (&self.plan.space, region.ranges().len());
        if let (Kernel::Map, None, None) = (&step.kernel, &step.formula, &target)
            && let Some(order) = permutation(&step.inputs[0].1, rank)
        {
            return self.block(step.inputs[0].0, position).transpose(&order);
        }
        if let (Kernel::Transport(transport), None) = (&step.kernel, &target)
            && let Some(view) = self.view(share, transport)
            && !self.runtime.is_unwieldy(&view, &view)
        {
            return view;
        }
        let spent = self.spent.filter(|_| id == self.plan.result());
        let target = target.or_else(|| spent.map(|operand| self.block(operand, position)));
        let out = target.unwrap_or_else(|| self.allocate(id, position, region));
        match &step.kernel {
            Kernel::Map => {
                let mut arguments = self.arguments(share, None);
                if step.formula.is_some() && !self.device(id, position).is_gpu() {
                    self.straighten(share, &mut arguments);
                }
                let replaced = step.inputs.iter().position(|(input, _)| Some(*input) == spent);
                let call = step
                    .formula
                    .clone()
                    .map_or(KernelCall::Copy, |formula| KernelCall::Evaluate(formula, replaced));
                self.job(share).tiles(&call, &arguments, region, &out);
            }
            Kernel::Transport(transport) => self.transport(share, transport, &out),
            Kernel::Ordered(step) => self.ordered(share, step, &out),
            Kernel::Rows(rows) => self.rows(share, rows, &out),
            Kernel::Windows(windows) => self.windows(share, windows, &out),
            &Kernel::Fold(fold) => {
                let space = self.space(fold, region.ranges(), 0..space[rank]);
                let arguments = self.arguments(share, slab_index(fold, &space));
                self.job(share).fold(fold, &arguments, &space, 0, &out);
            }
            Kernel::Partial { fold, spans, carries } => {
                self.nodes(share, *fold, spans, carries, &out)
            }
            Kernel::Merge { fold, merges } => {
                let call = KernelCall::Merge(fold.merge(), merges.clone());
                self.merge(share, &call, merges.len(), &out);
            }
        }
        out
    }

    /// Computes one node for each index of the first dimension of `share`.
    fn nodes(
        &mut self,
        share: Share,
        fold: Fold,
        spans: &[Range<usize>],
        carries: &[ValueId],
        out: &Part,
    ) {
        let (numbers, kept) = share.region.ranges().split_first().expect("nodes are stacked");
        let mut arguments = self.arguments(share, slab_index(fold, &self.space(fold, kept, 0..0)));
        let mut first_term = 0;
        let holds =
            |carry: &&ValueId| self.plan.values[**carry].placement.block(share.position).is_some();
        if let Some(&carry) = carries.iter().find(holds) {
            let indices = [None].into_iter().chain(in_order(kept.len())).collect();
            arguments
                .push(Argument { pieces: self.pieces(carry, share.position, |_| false), indices });
            first_term =
                arguments.iter().find_map(|a| a.start(kept.len())).expect("an operand has terms");
        }
        // Nodes differ in length, so each of several is shared out by itself.
        let job = self.job(share);
        let job = if numbers.len() > 1 { job.alone() } else { job };
        for (slot, span) in spans[numbers.clone()].iter().enumerate() {
            let carried = first_term.saturating_sub(span.start);
            job.fold(
                fold,
                &arguments,
                &self.space(fold, kept, span.clone()),
                carried,
                &out.at(slot),
            );
        }
    }

    /// Finishes the trees of `share` from their `count` nodes.
    fn merge(&mut self, share: Share, call: &KernelCall, count: usize, out: &Part) {
        let (kept, (nodes, indices)) = (share.region.ranges(), &share.step.inputs[0]);
        let space =
            |kept: &[Range<usize>]| kept.iter().cloned().chain(std::iter::once(0..count)).collect();
        let Some((source, step)) =
            streamed_source(self.plan, share.id, self.runtime).filter(|_| self.across.is_none())
        else {
            let arguments = self.arguments(share, Some(kept.len()));
            return self.job(share).tiles(call, &arguments, &space(kept), out);
        };
        let transfers = self.transfers(source, *nodes, share.position);
        let tile_count = share.region.len().div_ceil(tiles::elements(self.runtime));
        for tile in tiles::cut(&out.shape(), tile_count, |_| false) {
            let kept = tiles::shifted(&tile, share.region);
            let pieces = transfers.iter().map(|transfer| {
                let region: Region =
                    transfer.region.ranges()[..1].iter().chain(kept.ranges()).cloned().collect();
                let sent = self.compute(
                    Share { id: source, step, position: transfer.from, region: &region },
                    None,
                );
                (region, self.deliver(*nodes, transfer, sent))
            });
            let arguments = [Argument { pieces: pieces.collect(), indices: indices.clone() }];
            self.job(share).tiles(call, &arguments, &space(kept.ranges()), &out.slice(&tile));
        }
    }

    /// The box of the index space with the ranges `kept`, then `terms`, then all that `fold` nests.
    fn space(&self, fold: Fold, kept: &[Range<usize>], terms: Range<usize>) -> Region {
        let inner = if fold == Fold::Dot { &self.plan.space[kept.len() + 1..] } else { &[] };
        kept.iter().cloned().chain([terms]).chain(inner.iter().map(|&len| 0..len)).collect()
    }

    pub(super) fn job(&self, share: Share) -> Job<'a> {
        let value = &self.plan.values[share.id];
        let blocks = self.blocks(share.id);
        let Origin::Compute(step) = &value.origin else { unreachable!("a share is of a step") };
        let input = |number: usize| step.inputs.get(number).map(|(id, _)| &self.plan.values[*id]);
        Job::new(self.runtime, value.dtype, self.device(share.id, share.position), blocks)
            .of(step.formula.as_ref(), [0, 1].map(|number| input(number).unwrap_or(value).dtype))
    }

    /// The inputs of `share`. With `slab_index`, they are left in slabs along it where that is quicker
    /// than copying them together.
    fn arguments(&mut self, share: Share, slab_index: Option<usize>) -> SmallVec<[Argument; 3]> {
        let is_merge = matches!(share.step.kernel, Kernel::Merge { .. });
        let argument = |(input, indices): &(ValueId, Indices)| {
            let block = self.region(*input, share.position);
            let mut dims = (0..indices.len())
                .filter(|&dim| indices[dim].is_some() && indices[dim] == slab_index);
            let only_dim = dims.next().filter(|_| dims.next().is_none());
            let pieces = self.pieces(*input, share.position, |transfers| {
                let is_apart = |dim| {
                    if is_merge {
                        are_slabs(transfers, block, dim)
                    } else {
                        lies_in_slabs(transfers, block, dim)
                    }
                };
                only_dim.is_some_and(is_apart)
            });
            Argument { pieces, indices: indices.clone() }
        };
        share.step.inputs.iter().map(argument).collect()
    }

    /// Replaces large transposed views by copies, which are blocked and vectorised where an
    /// elementwise loop over the view would miss the cache at every element.
    fn straighten(&self, share: Share, arguments: &mut [Argument]) {
        for (argument, (input, _)) in arguments.iter_mut().zip(&share.step.inputs) {
            let (region, part) = &mut argument.pieces[0];
            if part.is_transposed() && region.len() >= self.runtime.grain() {
                *part = self.private_copy(*input, share.position, part, false);
            }
        }
    }
}

/// The step that computes the nodes of value `id`, if that is a merge with blocks so large that
/// its senders work tile by tile. Then nodes are merged while they are in the cache, and never
/// take the room of whole results. Small tiles would have the senders read their operands again
/// for too little, and a GPU wants its tasks large.
pub(super) fn streamed_source<'a>(
    plan: &'a Plan,
    id: ValueId,
    runtime: &Runtime,
) -> Option<(ValueId, &'a Step)> {
    let values = &plan.values;
    if let Origin::Compute(Step { kernel: Kernel::Merge { .. }, inputs, .. }) =
        &values.get(id)?.origin
        && values[id].placement.blocks().next()?.1.len() >= tiles::elements(runtime) / 4
        && !values[id].placement.mesh().has_gpus()
        && let Origin::Move(source, _) = values[inputs[0].0].origin
        && let Origin::Compute(step) = &values[source].origin
    {
        return Some((source, step));
    }
    None
}

/// Whether a product does well to take `block` as the `transfers` bring it, in slabs along `dim`.
pub(super) fn lies_in_slabs(transfers: &[Transfer], block: &Region, dim: usize) -> bool {
    transfers.len() <= product::most_slabs(block.ranges()[dim].len())
        && are_slabs(transfers, block, dim)
}

fn are_slabs(transfers: &[Transfer], block: &Region, dim: usize) -> bool {
    transfers
        .iter()
        .all(|transfer| transfer.region.with(dim, block.ranges()[dim].clone()) == *block)
}

/// The index along which the kernel of `fold` takes its operands in slabs.
fn slab_index(fold: Fold, space: &Region) -> Option<usize> {
    (fold == Fold::Dot).then(|| space.ranges().len() - 1)
}

/// The order in which to take an operand's dimensions to get the result's, if that is all it takes.
pub(super) fn permutation(indices: &Indices, rank: usize) -> Option<Dims> {
    let dim_of = |index| dim_along(indices, index);
    (0..rank).map(dim_of).collect::<Option<_>>().filter(|_| indices.len() == rank)
}
