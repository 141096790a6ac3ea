//! One device's share of a step, cut into enough tasks to keep every thread busy.

use std::ops::Range;

use isoshard_kernels::{Dims, tree};
use isoshard_layout::Region;
use isoshard_runtime::Part;
use smallvec::{SmallVec, smallvec};

use super::task::{Argument, Call, Task};
use super::{Lowering, tiles};
use crate::operation::{Fold, Indices, Map, in_order};
use crate::plan::{Kernel, Step, ValueId};

impl Lowering<'_> {
    /// Computes the block of value `id` at `position`, in `target` if there is one.
    pub(super) fn compute(
        &mut self,
        id: ValueId,
        step: &Step,
        position: usize,
        target: Option<Part>,
    ) -> Part {
        let (value, block) = (&self.plan.values[id], self.region(id, position));
        let space = &self.plan.operation.space;
        let rank = block.ranges().len();
        let (kept, indices) = match &step.kernel {
            Kernel::Map(_) => (rank, rank),
            Kernel::Fold(fold) => (rank, if *fold == Fold::Dot { space.len() } else { rank + 1 }),
            Kernel::Partial { fold, .. } => {
                (rank - 1, if *fold == Fold::Dot { space.len() } else { rank })
            }
            Kernel::Merge { .. } => (rank, rank + 1),
        };
        let takes_slabs = matches!(
            step.kernel,
            Kernel::Fold(Fold::Dot)
                | Kernel::Partial { fold: Fold::Dot, .. }
                | Kernel::Merge { .. }
        );
        let slab_index = takes_slabs.then(|| indices - 1);
        let mut arguments: SmallVec<[Argument; 3]> = step
            .inputs
            .iter()
            .map(|(input, along)| self.argument(*input, position, along, slab_index))
            .collect();

        if let (Kernel::Map(Map::Copy), None) = (&step.kernel, &target)
            && let Some(order) = permutation(&arguments[0].indices, rank)
        {
            return arguments[0].pieces[0].1.transpose(&order);
        }

        let out = target.unwrap_or_else(|| self.allocate(id, position, block));
        let blocks = if self.runtime.is_isolated() {
            value.placement.blocks().count()
        } else {
            value.placement.distinct()
        };
        let job = Job { lowering: self, id, position, blocks };
        let kept_ranges = &block.ranges()[rank - kept..];
        let over = |first: Range<usize>| -> Region {
            let inner = space[kept + 1..indices].iter().map(|&len| 0..len);
            kept_ranges.iter().cloned().chain([first]).chain(inner).collect()
        };
        match &step.kernel {
            Kernel::Map(map) => job.tiles(&Call::Map(*map, space.clone()), &arguments, block, &out),
            Kernel::Merge { fold, merges } => {
                job.tiles(
                    &Call::Merge(fold.merge(), merges.clone()),
                    &arguments,
                    &over(0..merges.len()),
                    &out,
                );
            }
            Kernel::Fold(fold) => job.fold(*fold, &arguments, &over(0..space[kept]), 0, &out),
            Kernel::Partial { fold, spans, carries } => {
                let holds = |carry: &&ValueId| {
                    self.plan.values[**carry].placement.block(position).is_some()
                };
                let operands = arguments.len();
                let mut held_from = 0;
                if let Some(&carry) = carries.iter().find(holds) {
                    // The sums are stacked by the shard that sent them, which ends where this one starts.
                    held_from = self.first_term(step, position, kept);
                    let indices = [None].into_iter().chain(in_order(kept)).collect();
                    arguments.push(self.argument(carry, position, &indices, None));
                }
                let numbers = block.ranges()[0].clone();
                let job = Job {
                    lowering: self,
                    id,
                    position,
                    blocks: if numbers.len() > 1 { 1 } else { blocks },
                };
                for (slot, span) in spans[numbers].iter().enumerate() {
                    let carried = held_from.saturating_sub(span.start);
                    let arguments = if carried > 0 { &arguments } else { &arguments[..operands] };
                    job.fold(*fold, arguments, &over(span.clone()), carried, &out.at(slot));
                }
            }
        }
        out
    }

    /// The block of `input` at `position`, left in pieces if they differ along `slab_index` alone.
    fn argument(
        &mut self,
        input: ValueId,
        position: usize,
        indices: &Indices,
        slab_index: Option<usize>,
    ) -> Argument {
        let block = self.region(input, position);
        let mut dims =
            (0..indices.len()).filter(|&dim| slab_index.is_some() && indices[dim] == slab_index);
        if let (Some(dim), None) = (dims.next(), dims.next()) {
            let pieces = self.pieces(input, position);
            let is_slab = |region: &Region| region.with(dim, block.ranges()[dim].clone()) == *block;
            if pieces.iter().all(|(region, _)| is_slab(region)) {
                return Argument { pieces, indices: indices.clone() };
            }
        }
        let pieces = smallvec![(block.clone(), self.block(input, position))];
        Argument { pieces, indices: indices.clone() }
    }

    /// Where the terms that `position` has of a step's inputs start along `index`.
    fn first_term(&self, step: &Step, position: usize, index: usize) -> usize {
        let start = |(input, indices): &(ValueId, Indices)| {
            let dim = indices.iter().position(|along| *along == Some(index))?;
            Some(self.region(*input, position).ranges()[dim].start)
        };
        step.inputs.iter().find_map(start).expect("an input runs along the reduced index")
    }
}

/// The order in which to take an operand's dimensions to get the result's, if that is all it takes.
fn permutation(indices: &Indices, rank: usize) -> Option<Dims> {
    let dim_of = |index| indices.iter().position(|along| *along == Some(index));
    (0..rank).map(dim_of).collect::<Option<_>>().filter(|_| indices.len() == rank)
}

/// The making of one of the `blocks` blocks of a value.
struct Job<'a> {
    lowering: &'a Lowering<'a>,
    id: ValueId,
    position: usize,
    blocks: usize,
}

impl Job<'_> {
    /// Reduces `space` into `out`. Its first `carried` terms are in the last argument already.
    fn fold(&self, fold: Fold, arguments: &[Argument], space: &Region, carried: usize, out: &Part) {
        let shape = out.shape();
        let (kept, span) = (shape.len(), &space.ranges()[shape.len()]);
        let subtree = |terms: Range<usize>, out: &Part, blocks| {
            let carried = if terms.start == span.start { carried } else { 0 };
            let operands = if fold == Fold::Dot { 2 } else { 1 };
            let arguments = if carried > 0 { arguments } else { &arguments[..operands] };
            let space = space.with(kept, terms.start + carried..terms.end);
            Job { blocks, ..*self }.tiles(&Call::Fold(fold, carried), arguments, &space, out);
        };
        let leaf = fold.leaf(kept, space.ranges().len());
        let tasks = self.tasks(&Call::Fold(fold, carried), arguments, space, &shape);
        let Some(len) = tiles::subtree_len(&shape, space, leaf, tasks) else {
            return subtree(span.clone(), out, self.blocks);
        };

        // Too few results to share out: the threads take subtrees instead, and those are merged.
        let spans: Vec<_> =
            span.clone().step_by(len).map(|start| start..span.end.min(start + len)).collect();
        let stack: Region = [spans.len()].iter().chain(&shape).map(|&len| 0..len).collect();
        let nodes = self.lowering.allocate(self.id, self.position, &stack);
        for (slot, terms) in spans.iter().enumerate() {
            subtree(terms.clone(), &nodes.at(slot), usize::MAX);
        }
        let indices = [Some(kept)].into_iter().chain(in_order(kept)).collect();
        let space = shape.iter().chain([&spans.len()]).map(|&len| 0..len).collect();
        let call = Call::Merge(fold.merge(), tree::merges(&spans, leaf).into());
        self.tiles(&call, &[Argument { pieces: smallvec![(stack, nodes)], indices }], &space, out);
    }

    /// Submits `call` over `space`, in tiles of `out`.
    fn tiles(&self, call: &Call, arguments: &[Argument], space: &Region, out: &Part) {
        let Lowering { runtime, plan, .. } = self.lowering;
        let shape = out.shape();
        let tasks = self.tasks(call, arguments, space, &shape);
        // Cutting an index that an operand of a product lacks has both tiles pack that operand.
        let is_free =
            |index| !call.is_dot() || arguments.iter().all(|a| a.indices.contains(&Some(index)));
        let is_light = work(call, arguments, space) < runtime.grain() / 16;
        for tile in tiles::cut(&shape, tasks, is_free) {
            let shifted = (space.ranges().iter().enumerate()).map(|(index, range)| {
                let within = tile.ranges().get(index);
                within
                    .map_or(range.clone(), |tile| range.start + tile.start..range.start + tile.end)
            });
            let task = Task {
                call: call.clone(),
                dtype: plan.values[self.id].dtype,
                space: shifted.collect(),
            };
            task.spawn(runtime, arguments, out.slice(&tile), is_light);
        }
    }

    fn tasks(&self, call: &Call, arguments: &[Argument], space: &Region, shape: &[usize]) -> usize {
        let runtime = self.lowering.runtime;
        let most = work(call, arguments, space) / runtime.grain();
        tiles::count(shape, most, runtime.threads(), self.blocks)
    }
}

/// Roughly how long `call` takes over `space`, in elements streamed.
fn work(call: &Call, arguments: &[Argument], space: &Region) -> usize {
    match call {
        Call::Fold(Fold::Dot, _) => {
            let operands = arguments.iter().map(|argument| argument.elements(space));
            operands.fold(space.len() / 16, usize::saturating_add)
        }
        Call::Map(Map::RandomBits(_) | Map::Uniform(..) | Map::Normal(_), _) => {
            space.len().saturating_mul(8)
        }
        _ => space.len(),
    }
}
