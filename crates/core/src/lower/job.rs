//! Cutting one device's call into enough tasks to keep every thread busy.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::{Dims, tree};
use isoshard_layout::{Device, Region};
use isoshard_runtime::Part;
use smallvec::smallvec;

use super::argument::Argument;
use super::task::{KernelCall, Task};
use super::{Pieces, bounded, product, tiles};
use crate::plan::Formula;
use crate::primitive::operation::{Fold, of_nodes};
use crate::{DType, Runtime};

/// The making of one block on `device`, beside others that the same threads work on.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    runtime: &'a Runtime,
    dtype: DType,
    device: Device,
    /// The number of blocks of like size, counting this one.
    blocks: usize,
    /// What gives the terms of a reduction, if its argument does not hold them.
    terms: Option<&'a Arc<Formula>>,
    /// What the operands of a product are stored as.
    factors: [DType; 2],
}

impl<'a> Job<'a> {
    pub(super) fn new(runtime: &'a Runtime, dtype: DType, device: Device, blocks: usize) -> Self {
        Job { runtime, dtype, device, blocks, terms: None, factors: [dtype; 2] }
    }

    /// The same job, reducing the values of `terms`, or the products of such `factors`.
    pub(super) fn of(self, terms: Option<&'a Arc<Formula>>, factors: [DType; 2]) -> Self {
        Job { terms, factors, ..self }
    }

    fn reduction(self, fold: Fold, carried: usize) -> KernelCall {
        match fold {
            Fold::Dot => KernelCall::Dot(carried, self.factors),
            Fold::Reduce(op) => KernelCall::Reduce(op, self.terms.cloned()),
        }
    }

    /// The number of tasks that so much `work` is worth. A GPU shares it out by itself.
    fn tasks(self, shape: &[usize], work: usize) -> usize {
        if self.device.is_gpu() { 1 } else { tiles::count(self.runtime, shape, work, self.blocks) }
    }

    /// The same job, cut as if no other were there to keep the threads busy.
    pub(super) fn alone(self) -> Self {
        Job { blocks: 1, ..self }
    }

    /// The same job, as one of so many that none needs cutting for the threads' sake.
    fn among_many(self) -> Self {
        Job { blocks: usize::MAX, ..self }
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
        if let Some(index) =
            bounded::index_to_halve(self.runtime, Some(fold), (arguments, space), out)
        {
            return self.fold_halves(fold, (arguments, space), index, carried, out);
        }
        let shape = out.shape();
        let (kept, span) = (shape.len(), &space.ranges()[shape.len()]);
        let subtree = |job: Self, terms: &Range<usize>, out: &Part| {
            let carried = if terms.start == span.start { carried } else { 0 };
            let arguments =
                if fold == Fold::Dot && carried == 0 { &arguments[..2] } else { arguments };
            let space = space.with(kept, terms.start + carried..terms.end);
            job.tiles(&job.reduction(fold, carried), arguments, &space, out);
        };
        let leaf = fold.leaf(kept, space.ranges().len());
        let tasks = self.tasks(&shape, work(&self.reduction(fold, 0), arguments, space));
        let sums_rows = |argument: &Argument| matches!(argument.indices[..], [Some(first), .., Some(last)] if first == kept && last < kept);
        let len = if fold != Fold::Dot && arguments.iter().any(sums_rows) {
            tiles::stripe_len(self.runtime, space, tasks)
        } else {
            None
        };
        let matrices = arguments.iter().take(2).filter(|a| !a.pieces[0].1.is_transposed());
        let matrices = matrices.map(|argument| &argument.indices);
        let shares =
            if fold == Fold::Dot { product::shares(matrices, space, kept, tasks) } else { 1 };
        let (job, spans) = if shares > 1 {
            (
                Job { blocks: self.blocks.saturating_mul(shares), ..self },
                product::nodes(span, leaf, shares),
            )
        } else if let Some(len) = len.or_else(|| tiles::subtree_len(&shape, space, leaf, tasks)) {
            (
                self.among_many(),
                span.clone().step_by(len).map(|start| start..span.end.min(start + len)).collect(),
            )
        } else {
            return subtree(self, span, out);
        };

        // The threads take subtrees instead of results, the largest first, and those are merged.
        let stack: Dims = [spans.len()].iter().chain(&shape).copied().collect();
        let nodes = self.runtime.allocate(&stack, self.dtype, self.device);
        let mut slots: Dims = (0..spans.len()).collect();
        slots.sort_by_key(|&slot| Reverse(spans[slot].len()));
        for slot in slots {
            subtree(job, &spans[slot], &nodes.at(slot));
        }
        self.merge(
            fold,
            smallvec![(Region::whole(&stack), nodes)],
            tree::merges(&spans, leaf),
            out,
        );
    }

    /// [`Job::fold`], as two jobs that each take half of `index`.
    fn fold_halves(
        self,
        fold: Fold,
        (arguments, space): (&[Argument], &Region),
        index: usize,
        carried: usize,
        out: &Part,
    ) {
        let (job, shape) = (self.among_many(), out.shape());
        if index < shape.len() {
            return for_each_half(space, index, out, |space, out| {
                job.fold(fold, arguments, space, carried, out)
            });
        }
        let leaf = fold.leaf(index, space.ranges().len());
        let spans = tiles::halves(&space.ranges()[index], leaf);
        let slot: Dims = [1].iter().chain(&shape).copied().collect();
        let nodes = [(0, carried), (1, 0)].map(|(half, carried)| {
            let node = self.runtime.allocate(&slot, self.dtype, self.device);
            job.fold(
                fold,
                arguments,
                &space.with(index, spans[half].clone()),
                carried,
                &node.at(0),
            );
            (Region::whole(&slot).with(0, half..half + 1), node)
        });
        job.merge(fold, nodes.into_iter().collect(), tree::merges(&spans, leaf), out);
    }

    /// Finishes the trees of `out` from `nodes`, which are stacked along a first dimension.
    fn merge(self, fold: Fold, nodes: Pieces, merges: Vec<u8>, out: &Part) {
        let shape = out.shape();
        let indices = of_nodes(shape.len());
        let space = shape.iter().chain([&merges.len()]).map(|&len| 0..len).collect();
        self.tiles(
            &KernelCall::Merge(fold.merge(), merges.into()),
            &[Argument { pieces: nodes, indices }],
            &space,
            out,
        );
    }

    /// Submits `call` over `space`, in tiles of `out`.
    pub(super) fn tiles(
        self,
        call: &KernelCall,
        arguments: &[Argument],
        space: &Region,
        out: &Part,
    ) {
        if let Some(index) = bounded::index_to_halve(self.runtime, None, (arguments, space), out) {
            return for_each_half(space, index, out, |space, out| {
                self.among_many().tiles(call, arguments, space, out)
            });
        }
        let (shape, work) = (out.shape(), work(call, arguments, space));
        let count = self.tasks(&shape, work);
        let tiles = match self.stripes(call, arguments, space, &shape) {
            Some(stripes) if stripes >= count => tiles::stripes(&shape, stripes),
            _ if call.is_dot() => product::cut(&shape, count, arguments),
            _ => tiles::cut(&shape, count, |_| true),
        };
        for tile in tiles {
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

    /// In a script, the number of stripes of rows for a pass that needs only the same rows of its
    /// arguments. A stripe fits the cache, and one thread takes it through all such passes in turn.
    fn stripes(
        self,
        call: &KernelCall,
        arguments: &[Argument],
        space: &Region,
        shape: &[usize],
    ) -> Option<usize> {
        let is_across = |a: &Argument| a.indices.iter().skip(1).any(|index| *index == Some(0));
        if !self.runtime.executor().is_recorder()
            || call.is_dot()
            || arguments.iter().any(is_across)
        {
            return None;
        }
        // What has one value for each row follows the stripes of the pass that made it.
        let by_rows = arguments.iter().filter(|a| a.indices.first() == Some(&Some(0)));
        let followed = by_rows.map(|argument| argument.pieces[0].1.writers());
        Some(followed.fold(space.len() / self.runtime.grain(), usize::max).min(*shape.first()?))
    }
}

/// Calls `visit` with each half of `space` along `index`, and the share of `out` that it gives.
fn for_each_half(space: &Region, index: usize, out: &Part, mut visit: impl FnMut(&Region, &Part)) {
    let whole = Region::whole(&out.shape());
    for half in tiles::halves(&whole.ranges()[index], 1) {
        let tile = whole.with(index, half);
        visit(&tiles::shifted(&tile, space), &out.slice(&tile));
    }
}

/// Roughly how long `call` takes over `space`, in elements streamed.
fn work(call: &KernelCall, arguments: &[Argument], space: &Region) -> usize {
    match call {
        KernelCall::Dot(..) => {
            let operands = arguments.iter().map(|argument| argument.elements(space));
            product::work(space.len(), operands)
        }
        KernelCall::Evaluate(formula, _) | KernelCall::Reduce(_, Some(formula)) => {
            space.len().saturating_mul(formula.work())
        }
        _ => space.len(),
    }
}
