//! Keeping the ranks of a launcher in step, where files or a terminal could set one apart. All of these are
//! collective, and in one process they only call what they are given.
//!
//! [`agree`] and [`on_leader`] are those of [`cluster`], for `anyhow`'s errors.

use anyhow::Result;
use isoshard::Error;
use isoshard::cluster::{self, is_leader, locally};
use isoshard::flow::Transfer;

/// Turns an error of any rank into an error of all. It names the rank, unless that leads.
///
/// # Errors
/// That of the first rank that has one.
pub fn agree<T>(result: Result<T>) -> Result<T> {
    let told = result.as_ref().map(drop).map_err(|error| match cluster::rank() {
        0 => Error::other(format!("{error:#}")),
        rank => Error::other(format!("on rank {rank}: {error:#}")),
    });
    let agreed = cluster::agree(told);
    // The leader's own error has more than its message, such as the kind of a broken pipe.
    if !(is_leader() && result.is_err()) {
        agreed?;
    }
    result
}

/// Has the leader alone do `work`, and keep its result.
///
/// # Errors
/// That of `work`.
pub fn kept_by_leader<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    agree(is_leader().then(|| locally(work)).transpose())
}

/// Has the leader alone do `work`, and gives its result to all.
///
/// # Errors
/// That of `work`.
pub fn on_leader<V: Transfer>(work: impl FnOnce() -> Result<V>) -> Result<V> {
    let own = kept_by_leader(work)?;
    Ok(cluster::on_leader(|| Ok(own.expect("the leader has it")))?)
}

/// Has the leader do `work` before the others do, so that they find in a shared cache what it has downloaded.
///
/// # Errors
/// That of `work`, on any rank.
pub fn leader_first<T>(work: impl Fn() -> Result<T>) -> Result<T> {
    let own = kept_by_leader(&work)?;
    agree(own.map_or_else(|| locally(work), Ok))
}
