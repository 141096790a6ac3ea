//! Opening a checkpoint, and the settings by which it is read.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use isoshard_checkpoint::copy::CopyOptions;
use isoshard_checkpoint::formats::{self, ReadOptions};
use isoshard_core::internal::{check_same, open_together};

use super::{Replicas, public};
use crate::Error;

/// A checkpoint whose headers have been read and checked. Its tensors are still on disk.
#[derive(Debug)]
pub struct Checkpoint {
    pub(super) inner: isoshard_checkpoint::Checkpoint,
    pub(super) options: CopyOptions,
    /// Ranks that have opened the same checkpoint have the same number.
    identity: u64,
    /// Those that have opened copies of it have the same one of these.
    digest: OnceLock<Result<u64, Error>>,
}

impl Checkpoint {
    /// Opens the checkpoint at `path`, a file or a folder, with the default [`OpenOptions`].
    ///
    /// Every file must be there, and every element of every tensor must lie in one. Pickles are
    /// parsed as data: nothing in them is run.
    ///
    /// On several ranks it is collective: all open the same checkpoint, or all have the same error.
    ///
    /// # Errors
    /// If there is no checkpoint there, or it is damaged, incomplete or of a kind that is not read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        OpenOptions::new().open(path)
    }

    /// Checks that all ranks have this checkpoint, or copies of it.
    pub(super) fn check_same(&self) -> Result<(), Error> {
        check_same(self.identity, || digest_of(&self.inner, &self.digest))
    }
}

/// How a [`Checkpoint`] is opened, and how its tensors are read from then on.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    read: ReadOptions,
    copy: CopyOptions,
}

impl OpenOptions {
    /// The defaults: 256 MiB of buffers, a thread for each core, and replicas compared.
    pub fn new() -> Self {
        OpenOptions::default()
    }

    /// Joins tensor-parallel files by the rules in this file.
    pub fn rules(mut self, path: impl Into<PathBuf>) -> Self {
        self.read.rules = Some(path.into());
        self
    }

    /// Sets what is done where several ranks hold the same elements.
    pub fn replicas(mut self, replicas: Replicas) -> Self {
        self.copy.replicas = replicas;
        self
    }

    /// Keeps the buffers for tensors within this many bytes, however large a tensor is.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.copy.memory = bytes as u64;
        self
    }

    /// Uses at most this many threads.
    pub fn threads(mut self, threads: usize) -> Self {
        self.copy.threads = Some(threads);
        self
    }

    /// Has `report` called, from any thread, with the bytes that are done and their total.
    pub fn progress(mut self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.copy.progress = Some(Arc::new(report));
        self
    }

    /// Makes the work end with an error soon after `flag` is set, and leave no output.
    pub fn stop(mut self, flag: Arc<AtomicBool>) -> Self {
        self.copy.stop = Some(flag);
        self
    }

    /// Opens the checkpoint at `path`.
    ///
    /// # Errors
    /// As [`Checkpoint::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Checkpoint, Error> {
        let open = || {
            let inner = formats::open(path.as_ref(), &self.read)?;
            formats::identity(&inner).map(|identity| (inner, identity))
        };
        let digest = OnceLock::new();
        let (inner, identity) =
            open_together(|| open().map_err(public), |inner| digest_of(inner, &digest))?;
        Ok(Checkpoint { inner, options: self.copy.clone(), identity, digest })
    }
}

/// It takes reading every byte, so it is kept once it is `known`.
fn digest_of(
    inner: &isoshard_checkpoint::Checkpoint,
    known: &OnceLock<Result<u64, Error>>,
) -> Result<u64, Error> {
    known.get_or_init(|| inner.storage.digest().map_err(public)).clone()
}
