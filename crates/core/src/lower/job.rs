//! Cutting one device's call into enough tasks to keep every thread busy.

use std::ops::Range;

use isoshard_kernels::{Dims, tree};
use isoshard_layout::{Device, Region};
use isoshard_runtime::Part;
use smallvec::smallvec;

use super::task::{Argument, Call, Task};
use super::tiles;
use crate::operation::{Fold, Map, in_order};
use crate::{DType, Runtime};

/// The making of one block on `device`, beside others that the same threads work on.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    runtime: &'a Runtime,
    dtype: DType,
    device: Device,
    /// The number of blocks of like size, counting this one.
    blocks: usize,
}

impl<'a> Job<'a> {
    pub(super) fn new(runtime: &'a Runtime, dtype: DType, device: Device, blocks: usize) -> Self {
        Job { runtime, dtype, device, blocks }
    }

    /// The same job, cut as if no other were there to keep the threads busy.
    pub(super) fn alone(self) -> Self {
        Job { blocks: 1, ..self }
    }

    /// Reduces `space` into `out`. Its first `carried` terms are in a last argument already.
    pub(super) fn fold(
        self,
        fold: Fold,
        arguments: &[Argument],
        space: &Region,
        carried: usize,
        out: &Part,
    ) {
        let shape = out.shape();
        let (kept, span) = (shape.len(), &space.ranges()[shape.len()]);
        let subtree = |job: Self, terms: &Range<usize>, out: &Part| {
            let carried = if terms.start == span.start { carried } else { 0 };
            let operands = if fold == Fold::Dot { 2 } else { 1 };
            let arguments = if carried > 0 { arguments } else { &arguments[..operands] };
            let space = space.with(kept, terms.start + carried..terms.end);
            job.tiles(&Call::Fold(fold, carried), arguments, &space, out);
        };
        let leaf = fold.leaf(kept, space.ranges().len());
        let tasks = tiles::count(
            self.runtime,
            &shape,
            work(&Call::Fold(fold, 0), arguments, space),
            self.blocks,
        );
        let Some(len) = tiles::subtree_len(&shape, space, leaf, tasks) else {
            return subtree(self, span, out);
        };

        // Too few results to share out: the threads take subtrees instead, and those are merged.
        let spans: Vec<_> =
            span.clone().step_by(len).map(|start| start..span.end.min(start + len)).collect();
        let stack: Dims = [spans.len()].iter().chain(&shape).copied().collect();
        let nodes = self.runtime.allocate(&stack, self.dtype, self.device);
        for (slot, terms) in spans.iter().enumerate() {
            subtree(Job { blocks: usize::MAX, ..self }, terms, &nodes.at(slot));
        }
        let indices = [Some(kept)].into_iter().chain(in_order(kept)).collect();
        let nodes = Argument { pieces: smallvec![(Region::whole(&stack), nodes)], indices };
        let space = shape.iter().chain([&spans.len()]).map(|&len| 0..len).collect();
        self.tiles(
            &Call::Merge(fold.merge(), tree::merges(&spans, leaf).into()),
            &[nodes],
            &space,
            out,
        );
    }

    /// Submits `call` over `space`, in tiles of `out`.
    pub(super) fn tiles(self, call: &Call, arguments: &[Argument], space: &Region, out: &Part) {
        let (shape, work) = (out.shape(), work(call, arguments, space));
        // Cutting an index that an operand of a product lacks has both tiles pack that operand.
        let is_free =
            |index| !call.is_dot() || arguments.iter().all(|a| a.indices.contains(&Some(index)));
        for tile in
            tiles::cut(&shape, tiles::count(self.runtime, &shape, work, self.blocks), is_free)
        {
            let task =
                Task { call: call.clone(), dtype: self.dtype, space: tiles::shifted(&tile, space) };
            task.spawn(
                self.runtime,
                arguments,
                out.slice(&tile),
                tiles::weight(self.runtime, work),
            );
        }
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
