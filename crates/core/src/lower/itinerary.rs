//! One rank's part in a plan: its devices' blocks, what they are sent, and what they send.
//!
//! It is worked out once for each plan. Lowering then never looks at another rank's share.

use std::hash::BuildHasher;
use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Placement, Region, Transfer, usual_replica};
use isoshard_runtime::ranks::Seat;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::stream::Stream;
use crate::Runtime;
use crate::plan::{Origin, Plan};

/// The itineraries of one call so far, each with the address of its plan, which the call keeps, and the seat,
/// the isolation and the grain that it is for.
#[derive(Debug, Default)]
pub(crate) struct Itineraries(Mutex<Vec<(Occasion, Arc<Itinerary>)>>);

type Occasion = (usize, Seat, bool, usize);

#[derive(Debug)]
pub(super) struct Itinerary {
    /// A hash of the meshes' devices, which that of a call leaves out.
    pub(super) devices: u64,
    /// By value.
    pub(super) legs: Vec<Leg>,
    pub(super) streams: Vec<Stream>,
    /// As [`Plan::releases`], if it goes in rounds.
    pub(super) releases: Option<Vec<Dims>>,
}

/// A rank's part in one value.
#[derive(Debug, Default)]
pub(super) struct Leg {
    /// As [`Runtime::holdings`].
    pub(super) holdings: Vec<(usize, usize)>,
    /// The number of those that make their own block.
    pub(super) makers: usize,
    /// For a move: the transfers to each of those, and the transfers to other ranks, with their numbers.
    pub(super) incoming: FxHashMap<usize, Vec<Transfer>>,
    pub(super) outgoing: Vec<(usize, Transfer)>,
}

impl Itineraries {
    pub(super) fn get(&self, plan: &Plan, runtime: &Runtime, seat: Seat) -> Arc<Itinerary> {
        let (occasion, mut known) = (
            (std::ptr::from_ref(plan).addr(), seat, runtime.is_isolated(), runtime.grain()),
            self.0.lock(),
        );
        let place = known.iter().position(|(other, _)| *other == occasion).unwrap_or_else(|| {
            known.push((occasion, Arc::new(Itinerary::new(plan, runtime, seat))));
            known.len() - 1
        });
        Arc::clone(&known[place].1)
    }
}

impl Itinerary {
    fn new(plan: &Plan, runtime: &Runtime, seat: Seat) -> Self {
        let mut legs: Vec<Leg> = Vec::new();
        for value in &plan.values {
            let holdings = runtime.holdings(&value.placement);
            let makers = holdings.iter().filter(|(position, maker)| position == maker).count();
            let mut leg = Leg { holdings, makers, ..Leg::default() };
            if let Origin::Move(from, _) = value.origin {
                let (source, target) = (&*plan.values[from].placement, &*value.placement);
                let mut routes = Routes {
                    seat,
                    is_isolated: runtime.is_isolated(),
                    source,
                    target,
                    ranks: FxHashMap::default(),
                };
                leg.incoming = leg.makers().map(|to| (to, routes.incoming(to))).collect();
                leg.outgoing = routes.outgoing(&legs[from]);
            }
            legs.push(leg);
        }
        let meshes: Vec<_> =
            plan.values.iter().map(|value| value.placement.mesh().devices()).collect();
        Itinerary {
            devices: FxBuildHasher.hash_one(meshes),
            legs,
            streams: Stream::all(plan, runtime),
            releases: plan.goes_in_rounds().then(|| plan.releases()),
        }
    }
}

impl Leg {
    /// The positions that make their own block.
    pub(super) fn makers(&self) -> impl Iterator<Item = usize> {
        self.holdings
            .iter()
            .filter(|(position, maker)| position == maker)
            .map(|(position, _)| *position)
    }

    /// The place of `position` in the holdings.
    pub(super) fn slot(&self, position: usize) -> usize {
        let slot = self.holdings.binary_search_by_key(&position, |(position, _)| *position);
        slot.expect("this rank has the position")
    }
}

/// The choice of a supplier for each box of a move, which sender and receiver each make for themselves.
struct Routes<'a> {
    seat: Seat,
    is_isolated: bool,
    source: &'a Placement,
    target: &'a Placement,
    /// For a block of the source, by its first holder: the first holder on each rank that has one.
    ranks: FxHashMap<usize, FxHashMap<usize, usize>>,
}

impl Routes<'_> {
    fn incoming(&mut self, to: usize) -> Vec<Transfer> {
        let sources = self.source.sources(self.target.block(to).expect("it holds one"));
        sources
            .into_iter()
            .map(|(region, holders)| self.transfer(region, holders, (self.seat.rank, to)))
            .collect()
    }

    /// What the positions of `held`, in the source, send to other ranks.
    fn outgoing(&mut self, held: &Leg) -> Vec<(usize, Transfer)> {
        let (source, mut outgoing) = (self.source, Vec::new());
        let mut blocks: Vec<_> =
            held.makers().map(|position| source.replicas(position)[0]).collect();
        blocks.sort_unstable();
        blocks.dedup();
        for first in blocks.into_iter().filter(|_| source.mesh().has_axes()) {
            for (region, wanting) in self.target.sources(source.block(first).expect("it holds one"))
            {
                for (rank, to) in self.receivers(wanting) {
                    let transfer =
                        self.transfer(region.clone(), source.replicas(first), (rank, to));
                    if rank != self.seat.rank
                        && self.seat.has(source.mesh().devices()[transfer.from])
                    {
                        outgoing.push((rank, transfer));
                    }
                }
            }
        }
        // Each rank begins with the next, so that they do not all send to the same one at once.
        outgoing
            .sort_by_key(|(rank, _)| (rank + self.seat.ranks - self.seat.rank) % self.seat.ranks);
        outgoing
    }

    /// Those of the positions `wanting` one block that make it for themselves, each with its rank.
    fn receivers(&self, wanting: &[usize]) -> Vec<(usize, usize)> {
        if !self.target.mesh().has_axes() {
            return (0..self.seat.ranks).map(|rank| (rank, 0)).collect();
        }
        let rank = |position: usize| self.seat.rank_of(self.target.mesh().devices()[position]);
        let mut receivers: Vec<_> =
            wanting.iter().map(|&position| (rank(position), position)).collect();
        if !self.is_isolated {
            receivers.sort_unstable();
            receivers.dedup_by_key(|(rank, _)| *rank);
        }
        receivers
    }

    /// A device takes from itself what it holds, and else from its rank. Otherwise receivers spread over
    /// the `holders`.
    fn transfer(
        &mut self,
        region: Region,
        holders: &[usize],
        (rank, to): (usize, usize),
    ) -> Transfer {
        let (seat, mesh, device) =
            (self.seat, self.source.mesh(), self.target.mesh().devices()[to]);
        let own = mesh.position(device).filter(|own| holders.binary_search(own).is_ok());
        let own = own.filter(|_| !self.source.mesh().has_axes() || seat.rank_of(device) == rank);
        let from = own.unwrap_or_else(|| {
            let by_rank = self.ranks.entry(holders[0]).or_insert_with(|| {
                holders
                    .iter()
                    .rev()
                    .map(|&holder| (seat.rank_of(mesh.devices()[holder]), holder))
                    .collect()
            });
            let spread = if self.target.mesh().has_axes() { to } else { rank };
            by_rank.get(&rank).copied().unwrap_or(holders[usual_replica(holders.len(), spread)])
        });
        Transfer { from, to, region, is_local: own.is_some() }
    }
}
