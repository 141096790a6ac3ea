//! Several processes that write one output, on a file system that they share.
//!
//! All of them lay the same files out, so each knows where its tensors go. Only the leader makes the
//! files, writes what is not a tensor, and publishes.
//!
//! They meet in rounds that all look alike. A process that fails therefore goes straight to the end, and
//! its error meets the others in whichever round is their next. After that, all skip the rounds on the way.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Output, Staging, Written};
use crate::error::refuse;
use crate::{Error, ErrorKind, Result, display_path};

/// Takes this process's message, and gives those of all, by rank. It is called only on the thread that
/// started the write.
pub type Gather<'a> = &'a (dyn Fn(String) -> Result<Vec<String>> + Sync);

/// The processes that write an output. The default is this one alone.
#[derive(Default)]
pub struct Team<'a> {
    rank: usize,
    gather: Option<Gather<'a>>,
    /// The error that all have heard of.
    failure: Mutex<Option<Error>>,
}

impl<'a> Team<'a> {
    /// The team of those that `gather` reaches, for one output. Rank 0 leads it.
    pub fn new(rank: usize, gather: Gather<'a>) -> Self {
        Team { rank, gather: Some(gather), failure: Mutex::default() }
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.gather.is_none()
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.rank == 0
    }

    /// Every rank's value, or the error of the first that has one.
    pub(crate) fn round<T: Serialize + DeserializeOwned>(&self, own: Result<T>) -> Result<Vec<T>> {
        let Some(gather) = self.gather else { return own.map(|own| vec![own]) };
        if let Some(failure) = self.failure.lock().clone() {
            return Err(failure);
        }
        gather(serde_json::to_string(&own).expect("messages are plain data"))
            // A process that has failed may be in a later round, and expect another type of value.
            .and_then(|all| decode::<IgnoredAny>(&all).and_then(|_| decode(&all)))
            .inspect_err(|error| *self.failure.lock() = Some(error.clone()))
    }

    /// `own`, unless any rank has an error.
    fn agree<T>(&self, own: Result<T>) -> Result<T> {
        self.round(own.as_ref().map(drop).map_err(Error::clone)).and(own)
    }

    /// Writes the output `path`. The leader calls `stage`, which gives no folder in a dry run. Then all
    /// call `lay_out`, and once all have synced their part, the leader calls `publish`. No process returns
    /// before the output is in place or the staging folder is gone.
    pub(crate) fn write<S>(
        &self,
        path: &Path,
        stage: impl FnOnce() -> Result<(Option<Staging>, S)>,
        lay_out: impl FnOnce(Output) -> Result<Written>,
        publish: impl FnOnce(Written, Option<Staging>, &S) -> Result<Written>,
    ) -> Result<Written> {
        let unwritable =
            |error: Error| error.about(format_args!("cannot write {}", display_path(path)));
        let outcome = || {
            let staged =
                self.agree(self.is_leader().then(stage).transpose()).map_err(unwritable)?;
            let root = staged.as_ref().and_then(|(staging, _)| Some(staging.as_ref()?.root()));
            let output = self.agree(self.output(path, root)).map_err(unwritable)?;
            let written = self.agree(lay_out(output)).map_err(|error| {
                // Other errors are about the source, and name it.
                if error.kind() == ErrorKind::Io { unwritable(error) } else { error }
            })?;
            let Some((staging, state)) = staged else { return Ok(written) };
            publish(written, staging, &state).map_err(unwritable)
        };
        let outcome = outcome();
        // This last round is taken after a failure too, so that all wait for the leader to clear up.
        self.failure.lock().take();
        self.agree(outcome)
    }

    /// This process's view of the files in the leader's `root`.
    fn output(&self, path: &Path, root: Option<PathBuf>) -> Result<Output> {
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let from_bytes = |bytes: &Vec<u8>| PathBuf::from(OsString::from_vec(bytes.clone()));
        let all = self.round(Ok((bytes(path), root.as_deref().map(bytes))))?;
        if let Some(rank) = all.iter().position(|(path, _)| *path != all[0].0) {
            let [first, other] = [0, rank].map(|rank| display_path(&from_bytes(&all[rank].0)));
            refuse!(
                Argument,
                "the ranks write one output together, but rank 0 names {first} and rank {rank} \
                 names {other}"
            );
        }
        match all[0].1.as_ref().map(from_bytes) {
            Some(root) if !self.is_leader() && !root.is_dir() => refuse!(
                Io,
                "rank {} cannot see the folder {} that rank 0 has made; the ranks must share the \
                 file system that they write to",
                self.rank,
                display_path(&root)
            ),
            Some(root) if !self.is_leader() => Ok(Output::following(root)),
            root => Ok(Output::new(root)),
        }
    }
}

fn decode<T: DeserializeOwned>(messages: &[String]) -> Result<Vec<T>> {
    let decode = |message: &String| serde_json::from_str::<Result<T>>(message);
    messages.iter().map(|it| decode(it).expect("all ranks are in the same round")).collect()
}

impl fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team").field("rank", &self.rank).finish_non_exhaustive()
    }
}
