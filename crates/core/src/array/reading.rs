//! Bringing boxes of an array to the ranks that want to read them.

use std::hash::Hash;
use std::ops::Range;

use isoshard_kernels::Dims;
use isoshard_layout::{Device, Placement, Region, usual_replica};
use isoshard_runtime::Part;
use isoshard_runtime::ranks::{Step, What};
use rustc_hash::FxHashSet;

use super::Array;
use crate::lower::{self, Shards};
use crate::{DType, Error, Runtime};

/// An array that is being read. All ranks must ask for the same boxes in the same order.
pub(super) struct Reading<'a> {
    runtime: &'a Runtime,
    dtype: DType,
    placement: &'a Placement,
    shards: Shards,
    /// If it spans ranks.
    step: Option<Step<'a>>,
}

impl<'a> Reading<'a> {
    /// Starts to read `array`, for the purpose that `what` names. `essence` is what else decides the boxes.
    pub(super) fn new(
        array: &'a Array,
        runtime: &'a Runtime,
        (what, essence): (&'static str, impl Hash),
    ) -> Result<Self, Error> {
        let step = runtime.seat_on(array.sharding().mesh());
        let essence = (what, essence, array.of(), array.sharding().mesh().devices());
        let (placement, shards) = array.readable_shards(runtime)?;
        let step = step.map(|_| runtime.step(essence, What::Text(what)));
        Ok(Reading { runtime, dtype: array.dtype(), placement, shards, step })
    }

    /// The boxes that make up `region`, counted from its corner, each with its elements. There are none
    /// unless this rank is among the `readers`.
    pub(super) fn parts(&self, region: &Region, readers: Range<usize>) -> Vec<(Region, Part)> {
        let rank = self.runtime.seat().map_or(0, |seat| seat.rank);
        let part = |(piece, holders): (Region, &[usize])| {
            let own = self.shards.first_of(holders).map(|(position, shard)| {
                shard.slice(&piece.within(self.placement.block(position).expect("it holds one")))
            });
            let received = self.exchange((&piece, holders), own.as_ref(), readers.clone());
            Some((piece.within(region), own.or(received).filter(|_| readers.contains(&rank))?))
        };
        self.placement.sources(region).into_iter().filter_map(part).collect()
    }

    /// Sends `piece` to those of the `readers` that lack it, and returns it if it comes here.
    fn exchange(
        &self,
        (piece, holders): (&Region, &[usize]),
        own: Option<&Part>,
        readers: Range<usize>,
    ) -> Option<Part> {
        let step = self.step.as_ref()?;
        let (seat, key, mut received) = (step.seat(), step.count(), None);
        let rank_of = |position: usize| seat.rank_of(self.placement.mesh().devices()[position]);
        let holding: FxHashSet<_> = holders.iter().map(|&position| rank_of(position)).collect();
        for reader in readers.filter(|reader| !holding.contains(reader)) {
            let sender = rank_of(holders[usual_replica(holders.len(), reader)]);
            if let Some(own) = own.filter(|_| sender == seat.rank) {
                lower::send(self.runtime, step, self.dtype, (reader, key), own);
            } else if reader == seat.rank {
                let part = self.runtime.allocate(
                    &piece.shape().collect::<Dims>(),
                    self.dtype,
                    Device::cpu(0),
                );
                step.receive(sender, key, received.insert(part));
            }
        }
        received
    }
}
