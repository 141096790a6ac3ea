//! Which ranks a runtime's operations span, and what this process holds.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::Arc;

use isoshard_layout::{Mesh, Placement};
use isoshard_runtime::ranks::{self, Cluster, Seat, Step, What};
use rustc_hash::FxHashMap;

use super::{CURRENT, Runtime};
use crate::Error;
use crate::error::{ERRORS, ranks_error};

thread_local!(pub(crate) static IS_ALONE: Cell<bool> = const { Cell::new(false) });

/// The ranks of this thread's runtime, or else those that the process was launched with.
pub(crate) fn current_cluster() -> Result<Option<Arc<Cluster>>, Error> {
    let own = CURRENT.with_borrow(|current| Some(current.as_ref()?.executor().cluster().cloned()));
    own.map_or_else(|| ranks::world(ERRORS).map_err(ranks_error), Ok)
}

/// For callers that cannot return an error, and must not go on as one of several copies.
pub(crate) fn or_exit<T>(joined: Result<T, Error>) -> T {
    joined.unwrap_or_else(|error| {
        eprintln!("isoshard: {error}");
        std::process::exit(1)
    })
}

/// This process's place among the ranks, if this thread is working with others. It starts no runtime in a
/// process that is alone.
pub fn seat() -> Option<Seat> {
    or_exit(current_cluster()).and_then(|_| Runtime::current().seat())
}

impl Runtime {
    /// This process's place among the ranks, if this thread is working with others.
    #[inline]
    pub(crate) fn seat(&self) -> Option<Seat> {
        self.executor().ranks().filter(|_| !IS_ALONE.get()).map(|cluster| cluster.seat())
    }

    /// [`Runtime::seat`] for an array on `mesh`. Every rank has its own copy of one that was never placed.
    #[inline]
    pub(crate) fn seat_on(&self, mesh: &Mesh) -> Option<Seat> {
        self.seat().filter(|_| mesh.has_axes())
    }

    /// Begins something that all ranks do now. It must have the same `essence` on each, and so must the
    /// settings that shape its messages.
    pub(crate) fn step(&self, essence: impl Hash, what: What) -> Step<'_> {
        let settings = (self.is_isolated(), self.forbids_gathers(), self.grain(), self.tile());
        self.executor().step((essence, settings), what)
    }

    /// The threads to cut work for, where all ranks must cut it alike.
    pub(crate) fn common_threads(&self) -> usize {
        let cluster = self.seat().and(self.executor().cluster());
        cluster.map_or_else(|| self.threads(), |cluster| cluster.resources().least_cores)
    }

    /// The positions of this process that hold a block, each with the first that shares its memory.
    pub(crate) fn holdings(&self, placement: &Placement) -> Vec<(usize, usize)> {
        let (seat, devices) = (self.seat_on(placement.mesh()), placement.mesh().devices());
        let mut makers = FxHashMap::default();
        let holding = |(position, _)| match (self.is_isolated(), placement.replicas(position)[0]) {
            _ if seat.is_some_and(|seat| !seat.has(devices[position])) => None,
            (true, _) => Some((position, position)),
            (false, first) if seat.is_none() => Some((position, first)),
            (false, first) => Some((position, *makers.entry(first).or_insert(position))),
        };
        placement.blocks().filter_map(holding).collect()
    }
}
