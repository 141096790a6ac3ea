//! The tasks that a step takes.

use std::ops::Range;

use isoshard_kernels::{Dims, tree};
use isoshard_layout::Region;

use super::drivers::{Matrix, Product};
use super::{Forecast, Unit};
use crate::lower::compute::{permutation, streamed_source};
use crate::lower::{product, tiles};
use crate::plan::{Kernel, Step, Transport, ValueId};
use crate::primitive::operation::{Fold, Indices, in_order};

/// More tiles than this are taken for a power of two, which is quick to factor.
const MOST_TILES: usize = 1 << 12;

/// One device's part in a step.
#[derive(Clone, Copy)]
struct Share<'a> {
    id: ValueId,
    step: &'a Step,
    position: usize,
    /// The number of blocks that the threads have to work on meanwhile.
    blocks: usize,
    /// How many times over it does the job at hand.
    times: f64,
}

impl Forecast<'_> {
    /// Notes the tasks of `step`, which makes value `id`.
    pub(super) fn step(&mut self, id: ValueId, step: &Step) {
        let (plan, placement) = (self.plan, &self.plan.values[id].placement);
        for (position, block) in placement.blocks() {
            let share = Share { id, step, position, blocks: placement.holding(), times: 1.0 };
            let shape: Dims = block.shape().collect();
            match &step.kernel {
                Kernel::Transport(Transport::Flatten(_) | Transport::Unflatten(_))
                | Kernel::Transport(Transport::Extract(_)) => {}
                Kernel::Map
                    if step.formula.is_none()
                        && permutation(&step.inputs[0].1, shape.len()).is_some() => {}
                &Kernel::Fold(fold) => self.fold(share, fold, &shape, plan.space[shape.len()]),
                Kernel::Partial { fold, spans, .. } => {
                    self.nodes(share, *fold, &spans[block.ranges()[0].clone()], &shape[1..]);
                }
                Kernel::Merge { merges, .. } => self.merge(share, &shape, merges.len()),
                // These touch about as much of each input as they give, however large it is.
                Kernel::Rows(_) | Kernel::Transport(_) => {
                    self.pass(share, &shape, (block.len(), block.len() as f64));
                }
                Kernel::Map | Kernel::Windows(_) | Kernel::Ordered(_) => {
                    let read = self.inputs(share).map(|input| input.len() as f64).sum();
                    self.pass(share, &shape, (block.len(), read));
                }
            }
        }
    }

    /// The number of tiles in which `position` has the nodes of the streamed merge `id` made.
    pub(super) fn stream_tiles(&self, id: ValueId, position: usize) -> usize {
        let elements = self.plan.values[id].placement.block(position).map_or(1, Region::len);
        elements.div_ceil(tiles::elements(self.runtime))
    }

    fn inputs<'a>(&'a self, share: Share<'a>) -> impl Iterator<Item = &'a Region> {
        let block =
            move |(id, _): &(ValueId, _)| self.plan.values[*id].placement.block(share.position);
        share.step.inputs.iter().filter_map(block)
    }

    /// The tree nodes over `spans`, for results of the given shape.
    fn nodes(&mut self, mut share: Share, fold: Fold, spans: &[Range<usize>], shape: &[usize]) {
        let (mut shape, merge): (Dims, _) = (shape.into(), share.id + 2);
        if streamed_source(self.plan, merge, self.runtime).is_some_and(|(id, _)| id == share.id) {
            // Each receiver asks for its own piece, tile by tile.
            let (receiver, piece) =
                self.plan.values[merge].placement.blocks().next().expect("it is streamed");
            let piece: Dims = piece.shape().zip(&shape).map(|(a, &b)| a.min(b)).collect();
            let tile = tile(&piece, self.stream_tiles(merge, receiver), |_, _| None);
            (share.times, shape) = (elements(&shape) / elements(&tile), tile);
        }
        if spans.len() > 1 {
            share.blocks = 1;
        }
        spans.iter().for_each(|span| self.fold(share, fold, &shape, span.len()));
    }

    /// A reduction over so many `terms` of the first reduced index, for results of the given shape.
    fn fold(&mut self, share: Share, fold: Fold, shape: &[usize], terms: usize) {
        let inner = if fold == Fold::Dot { &self.plan.space[shape.len() + 1..] } else { &[] };
        let mut space: Dims = shape.iter().chain([&terms]).chain(inner).copied().collect();
        if fold != Fold::Dot {
            let points = Region::whole(&space).len();
            return self.pass(share, shape, (points, points as f64));
        }
        let tasks = tiles::count(self.runtime, shape, self.work(share, &space), share.blocks);
        let leaf = fold.leaf(shape.len(), space.len());
        let (whole, matrices) = (Region::whole(&space), share.step.inputs.iter().map(|it| &it.1));
        let shares = product::shares(matrices, &whole, shape.len(), tasks.min(MOST_TILES));
        // Subtrees that threads take instead of results: how many of each length.
        let (blocks, subtrees): (_, Vec<_>) = if shares > 1 {
            let nodes = product::nodes(&(0..terms), leaf, shares);
            (
                share.blocks.saturating_mul(shares),
                nodes.iter().map(|node| (1, node.len())).collect(),
            )
        } else if let Some(len) = tiles::subtree_len(shape, &whole, leaf, tasks) {
            (usize::MAX, vec![(terms / len, len), ((terms % len).min(1), terms % len)])
        } else {
            return self.product(share, &space, shape.len());
        };
        for &(count, len) in subtrees.iter().filter(|(count, _)| *count > 0) {
            space[shape.len()] = len;
            let alike = Share { blocks, times: share.times * count as f64, ..share };
            self.product(alike, &space, shape.len());
        }
        self.merge(share, shape, subtrees.iter().map(|(count, _)| count).sum());
    }

    /// What the lowering takes for the work of a product over `space`.
    fn work(&self, share: Share, space: &[usize]) -> usize {
        let reach = |(_, indices): &(ValueId, _)| self::reach(indices, space) as usize;
        let operands = share.step.inputs.iter().map(reach);
        product::work(Region::whole(space).len(), operands)
    }

    /// A product over `space`, whose first `rank` indices are kept.
    fn product(&mut self, share: Share, space: &[usize], rank: usize) {
        let (shape, work, inputs) = (&space[..rank], self.work(share, space), &share.step.inputs);
        let count = tiles::count(self.runtime, shape, work, share.blocks);
        let tile = tile(shape, count, product::choice([&inputs[0].1, &inputs[1].1]));
        let lens: Dims = tile.iter().chain(&space[rank..]).copied().collect();

        let size = self.plan.values[share.id].dtype.size();
        let operand = |number: usize| {
            let (value, indices) = (&self.plan.values[inputs[number].0], &inputs[number].1);
            let block = value.placement.block(share.position).expect("a product has operands");
            Matrix::new(&block.shape().collect::<Dims>(), indices, lens.len(), value.dtype.size())
        };
        let out = Matrix::new(shape, &in_order(rank), lens.len(), size);
        let operands = [operand(0), operand(1)];
        let read = inputs.iter().zip(&operands).map(|((_, i), of)| reach(i, &lens) * of.size);
        let touched = read.sum::<f64>() + elements(&tile) * out.size;
        let leaves = lens[lens.len() - 1].div_ceil(tree::LEAF) as f64
            * elements(&lens[rank..lens.len() - 1]);
        let row_pieces = shape.last().zip(tile.last()).map_or(1, |(a, b)| a.div_ceil(*b)) as f64;
        let product = Product { lens: &lens, rank, leaves, operands, out, row_pieces };
        let seconds = product.seconds(self.rates) + touched * self.missed;

        let tiles = shape.iter().zip(&tile).map(|(len, side)| len.div_ceil(*side) as f64);
        let all = share.times * elements(shape) / elements(&tile);
        self.spawn(share.times * tiles.product::<f64>(), all * seconds, work);
    }

    fn merge(&mut self, share: Share, shape: &[usize], nodes: usize) {
        let points = Region::whole(shape).len().saturating_mul(nodes);
        self.pass(share, shape, (points, points as f64));
    }

    /// A pass over so many `points`, which reads so many elements and gives a result of the given shape.
    fn pass(&mut self, share: Share, shape: &[usize], (points, read): (usize, f64)) {
        let (rates, size) = (self.rates, self.plan.values[share.id].dtype.size() as f64);
        let formula = share.step.formula.as_ref();
        let work = points.saturating_mul(formula.map_or(1, |formula| formula.work()));
        let operations = formula.map_or(0, |formula| formula.expression.terms().len());
        // A reduction starts anew on each row of its input, and so does a pass that broadcasts.
        let is_reduction = matches!(share.step.kernel, Kernel::Fold(_) | Kernel::Partial { .. });
        let rows = self.inputs(share).filter_map(|input| {
            let last = input.ranges().last()?.len();
            (is_reduction || input.len() < points && input.len() > 1).then_some(last)
        });
        let runs = rows.min().map_or(0.0, |row| points as f64 / row as f64);
        let seconds = (read + elements(shape)) * size * (rates[Unit::StreamedByte] + self.missed)
            + points as f64 * operations as f64 * size / 4.0 * rates[Unit::Operation]
            + runs * rates[Unit::Run];
        let count = tiles::count(self.runtime, shape, work, share.blocks);
        self.spawn(share.times * count as f64, share.times * seconds, work);
    }
}

/// The shape of a tile, when a block of the given shape is cut into about `count`.
fn tile(shape: &[usize], count: usize, choose: impl Fn(&[usize], usize) -> Option<usize>) -> Dims {
    let count = if count > MOST_TILES { count.next_power_of_two() } else { count };
    let pieces = tiles::pieces(shape, count, choose);
    shape.iter().zip(pieces).map(|(len, pieces)| len.div_ceil(pieces)).collect()
}

fn elements(shape: &[usize]) -> f64 {
    shape.iter().map(|&len| len as f64).product()
}

/// The elements of an operand that runs along `indices` of `space`.
fn reach(indices: &Indices, space: &[usize]) -> f64 {
    let has = |(index, _): &(usize, &usize)| indices.contains(&Some(*index));
    space.iter().enumerate().filter(has).map(|(_, &len)| len as f64).product()
}
