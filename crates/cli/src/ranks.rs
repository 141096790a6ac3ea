//! Keeping the ranks of a launcher in step.

use std::time::Duration;

use isoshard::{Error, cluster};

use crate::failure::Failure;

/// Turns a failure of any rank into the same failure of all. It names the rank, unless that leads.
pub(crate) fn agree<T>(result: Result<T, Failure>) -> Result<T, Failure> {
    // A failure that needs no agreeing keeps more than its message.
    if cluster::ranks() == 1 {
        return result;
    }
    let located = result.map_err(|failure| match cluster::rank() {
        0 => failure,
        rank => failure.about(format_args!("on rank {rank}")),
    });
    Ok(cluster::agree(located.map_err(|failure| Error::other(failure.to_string())))?)
}

/// Has the leader alone do `work`, and all ranks fail if it does.
pub(crate) fn on_leader(work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    agree(if cluster::is_leader() { cluster::locally(work) } else { Ok(()) })
}

/// Returns once every rank has come here.
pub(crate) fn meet() -> Result<(), Failure> {
    agree(Ok(()))
}

/// The longest of the ranks' `time`s.
pub(crate) fn slowest(time: Duration) -> Result<Duration, Failure> {
    let all = cluster::all_gather(time.as_nanos() as u64)?;
    Ok(Duration::from_nanos(all.into_iter().fold(0, u64::max)))
}

/// The fewest devices of which all ranks have equally many, if there are several ranks.
pub(crate) fn devices() -> Option<usize> {
    (cluster::ranks() > 1).then(cluster::devices)
}
