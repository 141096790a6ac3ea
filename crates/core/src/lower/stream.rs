//! Large moves between ranks that pass through a step a tile at a time.
//!
//! The nodes of a reduction and the gathered operand of a product would each take more memory than a rank's
//! own shards. So the step goes in rounds, one for each tile of its blocks. While a rank computes one
//! round, the next is on its way, and no later one is submitted.

use std::collections::VecDeque;

use isoshard_kernels::Dims;
use isoshard_layout::{Region, Transfer};
use isoshard_runtime::{Access, Part};
use smallvec::{SmallVec, smallvec};

use super::across::key;
use super::compute::{Share, lies_in_slabs, permutation};
use super::{Lowering, Pieces, copy, tiles};
use crate::Runtime;
use crate::plan::{Kernel, Origin, Plan, Step, ValueId};
use crate::primitive::operation::{Fold, Indices};

/// The rounds that may be unfinished at once.
const DEPTH: usize = 2;

/// A step, and the move that passes through it. All ranks find the same ones.
#[derive(Debug)]
pub(super) struct Stream {
    pub(super) step: ValueId,
    /// The move, its source, and the indices that its dimensions run along.
    moved: ValueId,
    source: ValueId,
    indices: Indices,
    cut: Cut,
}

#[derive(Clone, Copy, Debug)]
enum Cut {
    /// Into tiles of about so many elements. The senders compute their nodes for one at a time.
    Nodes(usize),
    /// Into stripes of about this width along this dimension.
    Operand { dim: usize, width: usize },
}

impl Stream {
    pub(super) fn all(plan: &Plan, runtime: &Runtime) -> Vec<Stream> {
        let stream = |id: ValueId| {
            let Origin::Compute(step) = &plan.values[id].origin else { return None };
            let inputs =
                step.inputs.iter().filter_map(|input| Stream::of(plan, (id, step), input, runtime));
            // The most bytes, and then stripes that lie in one piece of memory.
            inputs.max_by_key(|stream| {
                let bytes = plan.values[stream.source].bytes_to(&plan.values[stream.moved]);
                (bytes, matches!(stream.cut, Cut::Operand { dim, .. } if stream.indices[0] == Some(dim)))
            })
        };
        if plan.goes_in_rounds() {
            Vec::new()
        } else {
            (0..plan.values.len()).filter_map(stream).collect()
        }
    }

    fn of(
        plan: &Plan,
        (id, step): (ValueId, &Step),
        (moved, indices): &(ValueId, Indices),
        runtime: &Runtime,
    ) -> Option<Stream> {
        let Origin::Move(source, _) = plan.values[*moved].origin else { return None };
        let largest = |id: ValueId| {
            plan.values[id].placement.blocks().map(|(_, block)| block).max_by_key(|b| b.len())
        };
        let (block, input, tile) = (largest(id)?, largest(*moved)?, tiles::elements(runtime));
        let cut = match (&step.kernel, &plan.values[source].origin) {
            (Kernel::Merge { merges, .. }, Origin::Compute(_)) if input.len() >= tile => {
                Cut::Nodes((8 * tile / merges.len()).clamp(runtime.grain(), tile))
            }
            (Kernel::Fold(Fold::Dot), _)
                if input.len() >= 4 * tile && plan.values[source].placement.mesh().has_axes() =>
            {
                let is_own =
                    |&dim: &usize| indices.iter().filter(|index| **index == Some(dim)).count() == 1;
                let len = |dim: &usize| block.ranges()[*dim].len();
                let dim = (0..block.ranges().len()).filter(is_own).rev().max_by_key(len)?;
                // Each stripe packs the other operand again, so a thin one would be slow.
                let width =
                    (len(&dim) / input.len().div_ceil(2 * tile)).max(2 * runtime.grain().isqrt());
                (len(&dim) >= 2 * width).then_some(Cut::Operand { dim, width })?
            }
            _ => return None,
        };
        Some(Stream { step: id, moved: *moved, source, indices: indices.clone(), cut })
    }

    /// Whether value `id` exists only a tile at a time.
    pub(super) fn passes(&self, id: ValueId) -> bool {
        id == self.moved || (id == self.source && matches!(self.cut, Cut::Nodes(_)))
    }

    /// The tiles of the block at `position`, in the order of the rounds on its `rank`, which is one of so many.
    fn tiles(
        &self,
        plan: &Plan,
        position: usize,
        (rank, ranks): (usize, usize),
    ) -> SmallVec<[Region; 2]> {
        let block = plan.values[self.step]
            .placement
            .block(position)
            .expect("a device that is sent an input has a block");
        let shape: Dims = block.shape().collect();
        let mut tiles = match self.cut {
            Cut::Nodes(elements) => tiles::cut(&shape, block.len().div_ceil(elements), |_| false),
            Cut::Operand { dim, width } => {
                tiles::cut_by(&shape, (shape[dim] / width).max(1), |_, _| Some(dim))
            }
        };
        // Otherwise all would want the same stripe at once, which may be one device's.
        let first = tiles.len() * rank / ranks;
        tiles.rotate_left(first);
        tiles.iter().map(|tile| tiles::shifted(tile, block)).collect()
    }

    /// What `tile` of the step needs of `region` of the move.
    fn reach(&self, tile: &Region, region: &Region) -> Option<Region> {
        let along = |(index, all): (&Option<usize>, _)| {
            index.and_then(|index| tile.ranges().get(index)).unwrap_or(all).clone()
        };
        self.indices.iter().zip(region.ranges()).map(along).collect::<Region>().intersection(region)
    }

    /// `transfer`, narrowed to that.
    fn narrow(&self, tile: &Region, transfer: &Transfer) -> Option<Transfer> {
        Some(Transfer { region: self.reach(tile, &transfer.region)?, ..*transfer })
    }
}

impl<'a> Lowering<'a> {
    /// Makes this rank's blocks of the step of `stream`.
    pub(super) fn stream(&mut self, stream: &'a Stream) {
        let (plan, id) = (self.plan, stream.step);
        let across = self.across.expect("there are other ranks");
        let (legs, seat) = (&across.itinerary.legs, across.step.seat());
        let Origin::Compute(step) = &plan.values[id].origin else {
            unreachable!("a stream has a step")
        };
        let receiver = |(rank, transfer): &'a (usize, Transfer)| {
            (*rank, transfer, stream.tiles(plan, transfer.to, (*rank, seat.ranks)))
        };
        let others: Vec<_> = legs[stream.moved].outgoing.iter().map(receiver).collect();
        let maker = |position| {
            let room = self.room_in_result(id, position);
            let out =
                room.unwrap_or_else(|| self.allocate(id, position, self.region(id, position)));
            (position, out, stream.tiles(plan, position, (seat.rank, seat.ranks)))
        };
        let own: Vec<_> = legs[id].makers().map(maker).collect();

        let counts =
            others.iter().map(|other| other.2.len()).chain(own.iter().map(|own| own.2.len()));
        let mut unfinished: VecDeque<Access> = VecDeque::new();
        for round in 0..counts.max().unwrap_or(0) {
            if unfinished.len() == DEPTH {
                // A failure reaches the result through the poison.
                let _ = unfinished.pop_front().map(|access| access.wait());
            }
            let (mut sent, mut stored) = (Vec::new(), Vec::new());
            for (rank, transfer, tiles) in &others {
                let Some(transfer) =
                    tiles.get(round).and_then(|tile| stream.narrow(tile, transfer))
                else {
                    continue;
                };
                let (part, is_new) = self.supply(stream, &transfer);
                self.send(stream.moved, (*rank, key(stream.moved, &transfer, round)), &part);
                sent.extend(is_new.then_some(part));
            }
            for (position, out, tiles) in own.iter().filter(|own| round < own.2.len()) {
                let (position, region) = (*position, &tiles[round]);
                // Devices that share the operand have the same stripes of it.
                if self.made(stream.moved, position).is_none() {
                    let pieces = self.arrivals(stream, (position, region), round);
                    *self.made(stream.moved, position) = Some(pieces);
                }
                let target = out.slice(&region.within(self.region(id, position)));
                stored.push(self.compute(Share { id, step, position, region }, Some(target)));
            }
            self.made[stream.moved].fill(None);
            // As a writer of the nodes that were sent, it waits for their messages.
            unfinished.push_back(Access::new(stored, sent));
        }
        for (position, out, _) in own {
            *self.made(id, position) = Some(smallvec![(self.region(id, position).clone(), out)]);
        }
    }

    /// The elements of `transfer`, on the device that it comes from, and whether they have memory of their own.
    fn supply(&mut self, stream: &Stream, transfer: &Transfer) -> (Part, bool) {
        match (&self.plan.values[stream.source].origin, stream.cut) {
            (Origin::Compute(step), Cut::Nodes(_)) => {
                let position = self.maker(stream.source, transfer.from);
                let share = Share { id: stream.source, step, position, region: &transfer.region };
                self.lone_terms(share)
                    .map_or_else(|| (self.compute(share, None), true), |view| (view, false))
            }
            _ => (self.source(stream.source, transfer), false),
        }
    }

    /// The nodes of `share` as a view of its input, if each is one term, as when ranks add up an array each.
    fn lone_terms(&mut self, Share { id, step, position, region }: Share) -> Option<Part> {
        let (Kernel::Partial { fold: Fold::Reduce(_), spans, .. }, [(input, indices)], None) =
            (&step.kernel, &step.inputs[..], &step.formula)
        else {
            return None;
        };
        let (numbers, kept) = region.ranges().split_first()?;
        let (span, values) = (&spans[numbers.start], &self.plan.values);
        if numbers.len() > 1 || span.len() > 1 || values[*input].dtype != values[id].dtype {
            return None;
        }
        // Nodes have the reduced index first.
        let mut order = permutation(indices, kept.len() + 1)?;
        order.rotate_right(1);
        let held = self.region(*input, position);
        let held: Region = order.iter().map(|&dim| held.ranges()[dim].clone()).collect();
        Some(
            self.block(*input, position)
                .transpose(&order)
                .slice(&region.with(0, span.clone()).within(&held)),
        )
    }

    /// What `position` needs of the move for `tile`.
    fn arrivals(
        &mut self,
        stream: &Stream,
        (position, tile): (usize, &Region),
        round: usize,
    ) -> Pieces {
        let (moved, legs) =
            (stream.moved, &self.across.expect("there are other ranks").itinerary.legs);
        let transfers = &legs[moved].incoming[&self.maker(moved, position)];
        let transfers: Vec<_> =
            transfers.iter().filter_map(|transfer| stream.narrow(tile, transfer)).collect();
        let block =
            stream.reach(tile, self.region(moved, position)).expect("the tile needs some of it");
        let last =
            stream.indices.iter().position(|index| *index == self.plan.space.len().checked_sub(1));
        let is_apart = match stream.cut {
            Cut::Nodes(_) => true,
            Cut::Operand { .. } => {
                transfers.len() == 1
                    || last.is_some_and(|dim| lies_in_slabs(&transfers, &block, dim))
            }
        };
        let whole = (!is_apart).then(|| self.allocate(moved, position, &block));
        let mut pieces = Pieces::new();
        for transfer in &transfers {
            let target = whole.as_ref().map(|whole| whole.slice(&transfer.region.within(&block)));
            let part = match (self.sender(stream.source, transfer), target) {
                (Some(rank), target) => {
                    let target =
                        target.unwrap_or_else(|| self.allocate(moved, position, &transfer.region));
                    self.take_from(rank, (moved, transfer, round), &target);
                    target
                }
                (None, Some(target)) => {
                    let (source, dtype) =
                        (self.supply(stream, transfer).0, self.plan.values[moved].dtype);
                    copy(self.runtime, dtype, &source, &target, self.is_copied(transfer));
                    target
                }
                (None, None) => {
                    let (source, _) = self.supply(stream, transfer);
                    self.deliver(moved, transfer, source)
                }
            };
            pieces.push((transfer.region.clone(), part));
        }
        whole.map_or(pieces, |whole| smallvec![(block, whole)])
    }
}
