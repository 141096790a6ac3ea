//! One device's share of a move: the transfers that it is due, as views, copies or messages.

use isoshard_layout::{Region, Transfer};
use isoshard_runtime::Part;
use smallvec::smallvec;

use super::compute::Share;
use super::{Lowering, copy};
use crate::plan::{Origin, ValueId};

/// The most transfers that a device which shares memory receives one by one. When all exchange with
/// all, their number is the square of the mesh's size.
const MOST_TRANSFERS: usize = 64;

impl Lowering<'_> {
    /// The block at `position` of value `to`, which is a move of value `from`, in one piece.
    pub(super) fn moved(&mut self, from: ValueId, to: ValueId, position: usize) -> Part {
        let block = self.region(to, position);
        match self.transfers_or_pool(from, to, position).as_deref() {
            Some([only]) => self.receive(from, to, only),
            Some(transfers) => self.assemble(from, to, block, transfers),
            None => {
                let (region, part) = self.pool(to).expect("the move has a pool");
                part.slice(&block.within(region))
            }
        }
    }

    /// The transfers to `position`, or none if it is to take its block from the move's pool, which
    /// is then filled.
    pub(super) fn transfers_or_pool(
        &mut self,
        from: ValueId,
        to: ValueId,
        position: usize,
    ) -> Option<Vec<Transfer>> {
        if self.pool(to).is_some() {
            return None;
        }
        let transfers = self.transfers(from, to, position);
        if self.runtime.is_isolated() || self.across.is_some() || transfers.len() <= MOST_TRANSFERS
        {
            return Some(transfers);
        }
        let source = &self.plan.values[from].placement;
        let all: Region =
            source.cuts().iter().map(|cuts| cuts[0].start..cuts[cuts.len() - 1].end).collect();
        let transfer = |(region, holders): (Region, &[usize])| Transfer {
            from: holders[0],
            to: position,
            region,
            is_local: true,
        };
        let transfers: Vec<_> = source.sources(&all).into_iter().map(transfer).collect();
        let part = self.assemble(from, to, &all, &transfers);
        self.pools.push((to, all, part));
        None
    }

    /// The box and the buffer of the pool of the move `id`, once that is filled.
    fn pool(&self, id: ValueId) -> Option<(&Region, &Part)> {
        self.pools.iter().find(|pool| pool.0 == id).map(|(_, region, part)| (region, part))
    }

    /// The elements of one transfer, where its receiver may read them.
    pub(super) fn receive(&mut self, from: ValueId, to: ValueId, transfer: &Transfer) -> Part {
        if let Some(rank) = self.sender(from, transfer) {
            let target = self.allocate(to, transfer.to, &transfer.region);
            self.take_from(rank, (to, transfer, 0), &target);
            return target;
        }
        let source = self.source(from, transfer);
        self.deliver(to, transfer, source)
    }

    /// `source`, which has the elements of `transfer`, where its receiver may read them.
    pub(super) fn deliver(&self, to: ValueId, transfer: &Transfer, source: Part) -> Part {
        if self.is_copied(transfer) {
            self.private_copy(to, transfer.to, &source, true)
        } else {
            source
        }
    }

    /// Carries out transfers to one position, into one buffer for `block`.
    fn assemble(
        &mut self,
        from: ValueId,
        to: ValueId,
        block: &Region,
        transfers: &[Transfer],
    ) -> Part {
        let whole = match self.across {
            Some(_) if to == self.plan.result() => self.result_buffer(transfers[0].to, block),
            _ => self.allocate(to, transfers[0].to, block),
        };
        for transfer in transfers {
            let target = whole.slice(&transfer.region.within(block));
            if let Some(rank) = self.sender(from, transfer) {
                self.take_from(rank, (to, transfer, 0), &target);
                continue;
            }
            let maker = self.maker(from, transfer.from);
            if let Origin::Compute(step) = &self.plan.values[from].origin
                && self.made(from, maker).is_none()
                && transfer.region == *self.region(from, maker)
                && !self.is_copied(transfer)
            {
                let share = Share { id: from, step, position: maker, region: &transfer.region };
                let part = self.compute(share, Some(target));
                *self.made(from, maker) = Some(smallvec![(transfer.region.clone(), part)]);
            } else if let source = self.source(from, transfer)
                && !source.shares_buffer(&whole)
            {
                copy(
                    self.runtime,
                    self.plan.values[to].dtype,
                    &source,
                    &target,
                    self.is_copied(transfer),
                );
            }
        }
        whole
    }

    /// The elements of `transfer`, on the device that it comes from.
    pub(super) fn source(&mut self, from: ValueId, transfer: &Transfer) -> Part {
        let within = transfer.region.within(self.region(from, transfer.from));
        // What is about to be copied need not be made its sender's own first.
        match self.operands.get(from).filter(|_| self.is_copied(transfer)) {
            Some(shards) => shards.get(transfer.from).expect("the shard is here").slice(&within),
            None => self.block(from, transfer.from).slice(&within),
        }
    }

    /// Those that give `position` its block of the move `to`.
    pub(super) fn transfers(&self, from: ValueId, to: ValueId, position: usize) -> Vec<Transfer> {
        match self.across {
            Some(across) => across.itinerary.legs[to].incoming[&position].clone(),
            None => self.plan.values[from]
                .placement
                .transfers_to(&self.plan.values[to].placement, position),
        }
    }

    /// Whether `transfer` goes from one private memory to another.
    pub(super) fn is_copied(&self, transfer: &Transfer) -> bool {
        self.runtime.is_isolated() && !transfer.is_local
    }
}
