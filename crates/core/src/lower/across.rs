//! Lowering on several ranks. Each makes its own devices' blocks, and a transfer between ranks is a message.
//!
//! A rank goes through the values in order, and submits what it sends of each before it could wait for
//! any. What it receives is submitted on demand, as other values are made.

use std::sync::Arc;

use isoshard_layout::{Region, Transfer};
use isoshard_runtime::Part;
use isoshard_runtime::ranks::{Key, Step};

use super::itinerary::Itinerary;
use super::{Lowering, Pieces, send};
use crate::plan::{Origin, ValueId};

/// This rank's turn at a plan.
#[derive(Clone, Copy)]
pub(super) struct Across<'a> {
    pub(super) step: &'a Step<'a>,
    pub(super) itinerary: &'a Arc<Itinerary>,
}

impl<'a> Lowering<'a> {
    /// Submits all that other ranks need of this one, and all work that goes in step with theirs.
    pub(super) fn serve_other_ranks(&mut self, Across { itinerary, .. }: Across<'a>) {
        for (id, leg) in itinerary.legs.iter().enumerate().skip(self.operands.len()) {
            if let Some(stream) = itinerary.streams.iter().find(|stream| stream.step == id) {
                self.stream(stream);
            } else if let (Origin::Move(from, _), false) =
                (&self.plan.values[id].origin, self.is_streamed(id))
            {
                for (rank, transfer) in &leg.outgoing {
                    let source = self.source(*from, transfer);
                    self.send(id, (*rank, key(id, transfer, 0)), &source);
                }
            }
            if let Some(releases) = itinerary.releases.as_ref().filter(|_| id < self.plan.result())
            {
                leg.makers().for_each(|position| _ = self.block(id, position));
                releases[id].iter().for_each(|&id| self.made[id].fill(Some(Pieces::new())));
            }
        }
    }

    /// Takes what other ranks have sent and the result does not depend on. Isolated devices also make all
    /// their other blocks, as they do in one process.
    pub(super) fn take_the_rest(&mut self, Across { itinerary, .. }: Across<'a>) {
        for (id, leg) in itinerary.legs.iter().enumerate().skip(self.operands.len()).rev() {
            let is_sent = |this: &Self, position| match this.plan.values[id].origin {
                Origin::Move(from, _) => {
                    leg.incoming[&position].iter().any(|t| this.sender(from, t).is_some())
                }
                _ => false,
            };
            for position in leg.makers() {
                if !self.is_streamed(id) && (self.runtime.is_isolated() || is_sent(self, position))
                {
                    self.pieces(id, position, |_| true);
                }
            }
        }
    }

    /// The rank that `transfer` comes from, if that is another.
    pub(super) fn sender(&self, from: ValueId, transfer: &Transfer) -> Option<usize> {
        let seat = self.across?.step.seat();
        let rank = seat.rank_of(self.device(from, transfer.from));
        (rank != seat.rank && self.plan.values[from].placement.mesh().has_axes()).then_some(rank)
    }

    pub(super) fn send(&self, id: ValueId, to: (usize, Key), source: &Part) {
        let step = self.across.expect("there are other ranks").step;
        send(self.runtime, step, self.plan.values[id].dtype, to, source);
    }

    /// Fills `target` with the elements of a `transfer` of the move `id`, which `rank` sends.
    pub(super) fn take_from(
        &self,
        rank: usize,
        (id, transfer, round): (ValueId, &Transfer, usize),
        target: &Part,
    ) {
        self.across.expect("there are other ranks").step.receive(
            rank,
            key(id, transfer, round),
            target,
        );
    }

    /// The place in the result for the block of `id` at `position`, if the last move only adds others to it.
    pub(super) fn room_in_result(&mut self, id: ValueId, position: usize) -> Option<Part> {
        let result = self.across.map(|_| self.plan.result())?;
        let (Origin::Move(from, _), placement) =
            (&self.plan.values[result].origin, &self.plan.values[result].placement)
        else {
            return None;
        };
        let is_alike = *from == id && placement.mesh() == self.plan.values[id].placement.mesh();
        let (block, whole) =
            (self.region(id, position), is_alike.then(|| placement.block(position))??);
        if whole == block || !whole.contains(block) {
            return None;
        }
        Some(self.result_buffer(self.maker(result, position), whole).slice(&block.within(whole)))
    }

    /// The memory for the `block` of the result that `position` makes.
    pub(super) fn result_buffer(&mut self, position: usize, block: &Region) -> Part {
        let known =
            self.results.iter().find(|(other, _)| *other == position).map(|(_, part)| part.clone());
        known.unwrap_or_else(|| {
            let buffer = self.allocate(self.plan.result(), position, block);
            self.results.push((position, buffer.clone()));
            buffer
        })
    }

    fn is_streamed(&self, id: ValueId) -> bool {
        let mut streams = self.across.iter().flat_map(|across| &across.itinerary.streams);
        streams.any(|stream| stream.passes(id))
    }
}

pub(super) fn key(id: ValueId, transfer: &Transfer, round: usize) -> Key {
    [id, transfer.from, transfer.to, round]
}
