//! The ranks that run one program, as the program sees them.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use isoshard_layout::Device;
use isoshard_runtime::Transfer;
use isoshard_runtime::ranks::{self, Cluster, Membership, Resources, Seat, What};
use parking_lot::Mutex;

use crate::error::{ERRORS, or_panic, task_error};
use crate::file::io_error;
use crate::runtime::{IS_ALONE, current_cluster, setting};
use crate::{Error, Runtime};

/// Joins the ranks that this process was launched with, if there are any. Everything else does so as it
/// first needs them, but can only exit if that fails.
///
/// # Errors
/// If a launcher has started several ranks, and this build has no `mpi` feature or MPI cannot be used.
pub fn join() -> Result<(), Error> {
    current_cluster().map(drop)
}

/// Whether this is rank 0, or the only process. It is the one to print and to log.
pub fn is_leader() -> bool {
    rank() == 0
}

/// This process's number among the ranks, from 0.
pub fn rank() -> usize {
    seat().map_or(0, |seat| seat.rank)
}

/// The number of ranks, which is 1 without a launcher.
pub fn ranks() -> usize {
    seat().map_or(1, |seat| seat.ranks)
}

/// The size of the smallest mesh of which all ranks have equally many devices.
pub fn devices() -> usize {
    seat().map_or(1, |seat| seat.ranks * seat.devices_at_a_time.get())
}

/// The rank that has `device`.
pub fn rank_of(device: Device) -> usize {
    seat().map_or(0, |seat| seat.rank_of(device))
}

/// Calls `body` as if this process were the only one: all devices are its own, and nothing is collective.
/// Arrays that span ranks cannot be used there. [`rank`] and [`is_leader`] still tell which it is.
pub fn locally<R>(body: impl FnOnce() -> R) -> R {
    setting(&IS_ALONE, body)
}

/// Calls `body` [`locally`] on the leader, and gives its result to all ranks. It is collective.
///
/// # Errors
/// That of `body`, or if the ranks run different programs.
pub fn on_leader<V: Transfer>(body: impl FnOnce() -> Result<V, Error>) -> Result<V, Error> {
    if Runtime::current().seat().is_none() {
        return body();
    }
    let own = agree(is_leader().then(|| locally(body)).transpose())?;
    let value = combine("a call of on_leader", own, Option::or)?;
    Ok(value.expect("the leader has it"))
}

/// Turns an error of any rank into an error of all: that of the first rank that has one. It is collective.
///
/// # Errors
/// That one, or if the ranks run different programs.
pub fn agree<T>(result: Result<T, Error>) -> Result<T, Error> {
    let Some(seat) = Runtime::current().seat() else { return result };
    let own = result.as_ref().err().map(|error| (seat.rank, error.to_parts()));
    match combine("a call of agree", own, |a, b| a.into_iter().chain(b).min())? {
        Some((_, (code, message))) => Err(Error::from_parts(code, message)),
        None => result,
    }
}

/// Every rank's `value`, in the order of the ranks. It is collective, and meant for small values.
///
/// # Errors
/// If the ranks run different programs.
pub fn all_gather<V: Transfer>(value: V) -> Result<Vec<V>, Error> {
    let all = combine("a call of all_gather", vec![(rank(), value)], |mut all, more| {
        all.extend(more);
        all.sort_by_key(|(rank, _)| *rank);
        all.dedup_by_key(|(rank, _)| *rank);
        all
    })?;
    Ok(all.into_iter().map(|(_, value)| value).collect())
}

/// The `own` values of all ranks, merged.
pub(crate) fn combine<V: Transfer>(
    what: &'static str,
    own: V,
    merge: impl Fn(V, V) -> V,
) -> Result<V, Error> {
    let runtime = Runtime::current();
    let step = ((what, std::any::type_name::<V>()), What::Text(what));
    match runtime.seat() {
        Some(_) => runtime.executor().combine(step, own, merge).map_err(task_error),
        None => Ok(own),
    }
}

/// Calls `program` with the ranks of `communicator`, for a process that has initialised MPI itself.
///
/// All of them must call this. The library works on a duplicate, and is done with MPI when this returns.
/// A panic in `program` ends the job. Outside this call, such a process computes alone.
///
/// # Errors
/// If MPI was not initialised with `Threading::Multiple`, or the ranks run different programs.
#[cfg(feature = "mpi")]
pub fn on_communicator<R>(
    communicator: &impl ranks::Communicator,
    program: impl FnOnce() -> R,
) -> Result<R, Error> {
    let run = |cluster| Ok(Runtime::builder().build_among(cluster)?.run(program));
    ranks::with_communicator(communicator, ERRORS, run).map_err(crate::error::ranks_error)?
}

/// Ranks that are threads of this process, to test a program without MPI. Their messages are delayed and
/// reordered at random.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Simulation {
    ranks: NonZeroUsize,
    devices_per_rank: NonZeroUsize,
    seed: u64,
}

impl Simulation {
    /// So many ranks.
    ///
    /// # Panics
    /// If there are none.
    #[track_caller]
    pub fn new(ranks: usize) -> Self {
        let ranks = NonZeroUsize::new(ranks).expect("a simulation needs a rank");
        Simulation { ranks, devices_per_rank: NonZeroUsize::MIN, seed: 0 }
    }

    /// Draws the delays from `seed`.
    pub fn seed(self, seed: u64) -> Self {
        Simulation { seed, ..self }
    }

    /// Deals so many devices to each rank in turn, as `ISOSHARD_DEVICES_PER_RANK` does.
    ///
    /// # Panics
    /// If that is none.
    #[track_caller]
    pub fn devices_per_rank(self, count: usize) -> Self {
        let devices_per_rank = NonZeroUsize::new(count).expect("a rank needs a device");
        Simulation { devices_per_rank, ..self }
    }

    /// Calls `program` on every rank, and gives their results in order. A rank's `Ok` turns into an error
    /// if the ranks did not run one program to its end.
    ///
    /// # Panics
    /// As the first rank that did, or if the system cannot start a thread.
    pub fn run<R: Send>(
        self,
        program: impl Fn() -> Result<R, Error> + Sync,
    ) -> Vec<Result<R, Error>> {
        let (ranks, first_panic) = (self.ranks.get(), Mutex::new(None));
        let cores =
            std::thread::available_parallelism().map_or(1, |all| (all.get() / ranks).max(1));
        let least_memory = isoshard_runtime::memory_limit() / ranks;
        let resources = Resources { cores, least_cores: cores, least_memory };
        let life = |membership: Option<Membership>| {
            let cluster = membership.as_ref().map(|membership| Arc::clone(membership.cluster()));
            let runtime = or_panic(Runtime::builder().build_among(cluster));
            // The others hear of a panic only afterwards, so theirs come later.
            let result = catch_unwind(AssertUnwindSafe(|| runtime.run(&program)));
            let result =
                result.map_err(|panic| _ = first_panic.lock().get_or_insert(panic)).ok()?;
            let left =
                membership.map_or(Ok(()), |it| it.leave(What::Text("the end of the program")));
            Some(result.and_then(|value| left.map(|()| value).map_err(task_error)))
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let start = |(rank, transport)| {
                let seat = Seat { rank, ranks, devices_at_a_time: self.devices_per_rank };
                let membership =
                    (ranks > 1).then(|| Membership::join(transport, (seat, resources), ERRORS));
                let membership = or_panic(membership.transpose().map_err(io_error));
                scope.spawn(move || life(membership))
            };
            let threads: Vec<_> =
                ranks::loopback(ranks, self.seed).into_iter().enumerate().map(start).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect()
        });
        if let Some(panic) = first_panic.into_inner() {
            resume_unwind(panic);
        }
        results.into_iter().flatten().collect()
    }
}

fn seat() -> Option<Seat> {
    crate::runtime::or_exit(current_cluster()).as_deref().map(Cluster::seat)
}
