//! The ranks that run one program, as the program sees them.

pub(crate) mod opening;
mod simulation;

use isoshard_layout::Device;
use isoshard_runtime::Transfer;
use isoshard_runtime::ranks::{Cluster, Seat, What};

pub use self::simulation::Simulation;
use crate::error::task_error;
use crate::runtime::{IS_ALONE, current_cluster, or_exit, seat, setting};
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
    place().map_or(0, |seat| seat.rank)
}

/// The number of ranks, which is 1 without a launcher.
pub fn ranks() -> usize {
    place().map_or(1, |seat| seat.ranks)
}

/// The size of the smallest mesh of which all ranks have equally many devices.
pub fn devices() -> usize {
    place().map_or(1, |seat| seat.ranks * seat.devices_at_a_time.get())
}

/// The rank that has `device`.
pub fn rank_of(device: Device) -> usize {
    place().map_or(0, |seat| seat.rank_of(device))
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
    if seat().is_none() {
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
    let Some(seat) = seat() else { return result };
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
    let step = ((what, std::any::type_name::<V>()), What::Text(what));
    match seat() {
        Some(_) => Runtime::current().executor().combine(step, own, merge).map_err(task_error),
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
    communicator: &impl isoshard_runtime::ranks::Communicator,
    program: impl FnOnce() -> R,
) -> Result<R, Error> {
    use crate::error::{ERRORS, ranks_error};
    let run = |cluster| Ok(Runtime::builder().build_among(cluster)?.run(program));
    isoshard_runtime::ranks::with_communicator(communicator, ERRORS, run).map_err(ranks_error)?
}

/// Unlike [`seat`], it does not depend on what this thread is inside.
fn place() -> Option<Seat> {
    or_exit(current_cluster()).as_deref().map(Cluster::seat)
}
