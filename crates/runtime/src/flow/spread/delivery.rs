//! The errands of a flow: bringing a task its inputs, and taking what it writes home.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::directory::{Delivery, Directory, Patch};
use super::holders::{Holders, Whereabouts};
use crate::data::Mode;
use crate::extent::Extent;
use crate::flow::declarations::{Declarations, Declared};
use crate::flow::future::Promised;
use crate::flow::value::Erased;
use crate::packing::Elements;
use crate::ranks::{Cargo, Copies, Homes, Seat, Step};
use crate::schedule::Way;
use crate::{Executor, Part};

/// A rank's copies of tiles may take as many bytes as its own tiles, and always this many.
const LEAST_ROOM: usize = 64 << 20;

/// What a bound buffer stands for.
#[derive(Clone, Copy)]
pub(in crate::flow) enum Contents {
    Elements,
    /// A borrowed value.
    Value(Erased),
    /// One that cannot travel.
    Local,
}

#[derive(Clone, Copy, Hash)]
pub(super) enum Destination {
    Rank(usize),
    All,
}

/// Where all of a flow's data is.
pub(in crate::flow) struct Books {
    pub(super) seat: Seat,
    /// In the order in which they were bound.
    buffers: Vec<(Directory, Contents)>,
    /// By rank: its copies of tiles that it does not own, by buffer and tile.
    copies: FxHashMap<usize, Copies<(usize, usize)>>,
    /// About the bytes of tiles that each rank owns.
    share: usize,
    /// A hash of what has been bound.
    pub(super) bindings: u64,
}

impl Books {
    pub(super) fn new(seat: Seat) -> Self {
        Books { seat, buffers: Vec::new(), copies: FxHashMap::default(), share: 0, bindings: 0 }
    }

    pub(in crate::flow) fn bind(&mut self, part: &Part, homes: Homes, contents: Contents) {
        let form =
            (&part.buffer.shape, &part.buffer.tile, &homes, std::mem::discriminant(&contents));
        self.bindings = FxBuildHasher.hash_one((self.bindings, form));
        if let Homes::Tiles(_) = homes {
            self.share = self.share.saturating_add(part.size() / self.seat.ranks);
        }
        self.buffers.push((Directory::new(self.seat, Arc::clone(&part.buffer), homes), contents));
    }

    pub(super) fn is_local(&self, buffer: usize) -> bool {
        matches!(self.buffers[buffer].1, Contents::Local)
    }

    pub(super) fn owner(&self, (buffer, patch): &(usize, Patch)) -> Option<usize> {
        self.buffers[*buffer].0.owner(patch.tile)
    }

    /// What a task writes, by buffer.
    pub(super) fn writes(&self, list: &Declarations) -> Vec<(usize, Patch)> {
        let patches = |&Declared { buffer, outline, .. }| {
            self.buffers[buffer].0.patches(outline).into_iter().map(move |patch| (buffer, patch))
        };
        list.parts.iter().filter(|part| part.mode != Mode::Read).flat_map(patches).collect()
    }

    /// The values that a task needs, with their bytes.
    pub(super) fn inputs(&mut self, list: &Declarations) -> Vec<(Whereabouts, usize)> {
        let futures = list.futures.iter().filter_map(|future| future.whereabouts().clone());
        let mut inputs: Vec<_> = futures.map(|place| (place, 0)).collect();
        for part in list.parts.iter().filter(|part| part.mode != Mode::Overwrite) {
            let directory = &mut self.buffers[part.buffer].0;
            for patch in directory.patches(part.outline) {
                directory.inspect(&patch, |place, bytes| inputs.push((place.clone(), bytes)));
            }
        }
        inputs
    }

    /// Sends those values where they are not.
    pub(super) fn fetch(&mut self, step: &Step, list: &Declarations, to: Destination) {
        let ranks = match to {
            Destination::Rank(rank) => rank..rank + 1,
            Destination::All => 0..self.seat.ranks,
        };
        for part in &list.parts {
            for patch in self.buffers[part.buffer].0.patches(part.outline) {
                for rank in ranks.clone() {
                    self.note_copy(part.buffer, patch.tile, rank);
                    if part.mode != Mode::Overwrite {
                        self.bring(step, (part.buffer, &patch), rank);
                    }
                }
            }
        }
        for future in &list.futures {
            ranks.clone().for_each(|rank| bring_future(step, future, rank));
        }
    }

    /// Notes that `writes` have new values at `place`.
    pub(super) fn write(&mut self, writes: &[(usize, Patch)], place: &Whereabouts) {
        writes
            .iter()
            .for_each(|(buffer, patch)| self.buffers[*buffer].0.write(patch, place.clone()));
    }

    /// [`Books::write`], then sends those values to their owners, and makes room for further copies.
    pub(super) fn file(
        &mut self,
        (step, executor): (&Step, &Executor),
        writes: &[(usize, Patch)],
        place: &Whereabouts,
    ) {
        self.write(writes, place);
        for write @ (buffer, patch) in writes {
            self.owner(write).inspect(|&owner| self.bring(step, (*buffer, patch), owner));
        }
        match &place.holders {
            Holders::Some(ranks) => ranks.iter().for_each(|rank| self.make_room(executor, rank)),
            Holders::All => (0..self.seat.ranks).for_each(|rank| self.make_room(executor, rank)),
        }
    }

    /// Has `rank` give up copies until they take no more than its own tiles.
    pub(super) fn make_room(&mut self, executor: &Executor, rank: usize) {
        while let Some((buffer, tile)) =
            self.copies.get_mut(&rank).and_then(|c| c.pop_excess(self.share.max(LEAST_ROOM)))
        {
            self.buffers[buffer].0.forget_copy(tile, rank);
            if rank == self.seat.rank {
                self.discard(executor, (buffer, tile));
            }
        }
    }

    /// Leaves every buffer as it is between flows. Copies count only if the flow has not `failed`.
    pub(super) fn restore(&mut self, step: &Step, executor: &Executor, has_failed: bool) {
        for buffer in 0..self.buffers.len() {
            let keepers = match &self.buffers[buffer] {
                (_, Contents::Local) | (Directory { homes: Homes::Tiles(_), .. }, _) => continue,
                (Directory { homes: Homes::Ranks(ranks), .. }, _) => ranks.clone(),
                _ => (0..self.seat.ranks).collect(),
            };
            if has_failed {
                self.buffers[buffer].0.distrust_copies();
            }
            for patch in self.buffers[buffer].0.touched() {
                keepers.iter().for_each(|&rank| self.bring(step, (buffer, &patch), rank));
            }
        }
        let mut own = self.copies.remove(&self.seat.rank).unwrap_or_default();
        std::iter::from_fn(|| own.pop()).for_each(|copy| self.discard(executor, copy));
    }

    fn note_copy(&mut self, buffer: usize, tile: usize, rank: usize) {
        let directory = &self.buffers[buffer].0;
        if matches!(directory.homes, Homes::Tiles(_))
            && directory.owner(tile) != Some(rank)
            && self
                .copies
                .entry(rank)
                .or_default()
                .touch((buffer, tile), directory.buffer.tile_size())
            && rank == self.seat.rank
        {
            *directory.buffer.copies.lock().entry(tile).or_default() += 1;
        }
    }

    /// Frees this rank's copy of a tile, unless the buffer is bound elsewhere too and has it there.
    fn discard(&self, executor: &Executor, (number, tile): (usize, usize)) {
        let buffer = &self.buffers[number].0.buffer;
        let mut copies = buffer.copies.lock();
        let others = copies.remove(&tile).expect("it was noted") - 1;
        copies.extend((others > 0).then_some((tile, others)));
        drop(copies);
        if others == 0 {
            executor.discard(self.part(number, buffer.tile_extent(tile)));
        }
    }

    fn bring(&mut self, step: &Step, (buffer, patch): (usize, &Patch), to: usize) {
        for Delivery { from, extent, holes } in self.buffers[buffer].0.fetch(patch, to) {
            let key = (step.count(), 0);
            let Some(route @ (way, _)) = route(self.seat, from, to) else { continue };
            let part = self.part(buffer, extent);
            let cargo = match (self.buffers[buffer].1, way) {
                (Contents::Elements, _) => {
                    let holes = if way == Way::In { holes } else { Vec::new() };
                    (Cargo::Elements(Elements { part, holes }), None)
                }
                (Contents::Value(value), Way::Out) => {
                    // SAFETY: the errand is ordered as a write of `part`, which stands for the value, and
                    // the flow that has borrowed that waits for its errands.
                    let encode = move || unsafe { value.encode() };
                    (Cargo::Encoder(Box::new(encode)), Some(part))
                }
                (Contents::Value(value), Way::In) => {
                    // SAFETY: the same.
                    let decode = move |bytes: &[u8]| unsafe { value.decode(bytes) };
                    (Cargo::Decoder(Box::new(decode)), Some(part))
                }
                (Contents::Local, _) => unreachable!("every rank writes it for itself"),
            };
            step.errand(route, key, cargo, &[]);
        }
    }

    fn part(&self, buffer: usize, extent: Extent) -> Part {
        Part { extent, ..Part::all_of(Arc::clone(&self.buffers[buffer].0.buffer)) }
    }
}

fn bring_future(step: &Step, future: &Arc<dyn Promised>, to: usize) {
    let Some(from) = future.whereabouts().as_mut().and_then(|place| place.holders.add(to)) else {
        return;
    };
    let (key, own) = ((step.count(), 0), Arc::clone(future));
    match route(step.seat(), from, to) {
        Some(route @ (Way::Out, _)) => {
            let cargo = Cargo::Encoder(Box::new(move || own.encode()));
            step.errand(
                route,
                key,
                (cargo, None),
                future.task().get().map_or(&[], std::slice::from_ref),
            );
        }
        Some(route) => {
            let cargo = Cargo::Decoder(Box::new(move |bytes| own.decode(bytes)));
            future.task().get_or_init(|| step.errand(route, key, (cargo, None), &[]));
        }
        None => {}
    }
}

/// This rank's side of a message, if it has one.
fn route(seat: Seat, from: usize, to: usize) -> Option<(Way, usize)> {
    (seat.rank == from).then_some((Way::Out, to)).or((seat.rank == to).then_some((Way::In, from)))
}
