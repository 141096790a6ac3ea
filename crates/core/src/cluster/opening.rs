//! Opening one file on all ranks.

use crate::error::refuse;
use crate::{Error, cluster};

/// Has every rank call `open`, which gives a file or a checkpoint, and a number that identifies it. It is
/// collective, and starts no runtime in a process that is alone.
///
/// # Errors
/// That of the first rank that has one, and as [`check_same`].
pub fn open_together<T>(
    open: impl FnOnce() -> Result<(T, u64), Error>,
    digest: impl FnOnce(&T) -> Result<u64, Error>,
) -> Result<(T, u64), Error> {
    if cluster::ranks() == 1 {
        return open();
    }
    // A rank that is behind may still be writing what is to be opened.
    cluster::agree(Ok(()))?;
    let opened = open();
    let have_opened = cluster::all_gather(opened.is_ok())?;
    let opened = cluster::agree(opened).map_err(|error| {
        let rank_that = |has| have_opened.iter().position(|&other| other == has);
        let Some((can, cannot)) = rank_that(true).zip(rank_that(false)) else { return error };
        let advice = "the ranks must share the file system that they read from";
        let message =
            format!("{error} (on rank {cannot}, though rank {can} has opened it; {advice})");
        Error::new(error.kind(), message)
    })?;
    check_same(opened.1, || digest(&opened.0)).map(|()| opened)
}

/// Checks that all ranks have opened what has this `identity`, or else copies of one thing, which have
/// one `digest`. It is collective.
///
/// # Errors
/// If not.
pub fn check_same(identity: u64, digest: impl FnOnce() -> Result<u64, Error>) -> Result<(), Error> {
    let odd_one = |own: u64| {
        cluster::all_gather(own).map(|all| all.iter().position(|other| *other != all[0]))
    };
    if odd_one(identity)?.is_some()
        && let Some(rank) = odd_one(cluster::agree(digest())?)?
    {
        refuse!(
            Io,
            "ranks 0 and {rank} have opened different files: they were replaced meanwhile, or the \
             ranks name neither one file nor copies of one"
        );
    }
    Ok(())
}
