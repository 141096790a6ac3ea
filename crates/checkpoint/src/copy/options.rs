//! How much a copy may use, and how it is watched.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::Result;
use crate::error::refuse;

/// Is told the bytes of tensors that are done, and their total. Any thread may call it.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// What to do where several ranks hold the same elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replicas {
    /// Read them all, and refuse a checkpoint in which they differ.
    #[default]
    Compare,
    /// Read the lowest rank's.
    First,
}

/// How to copy.
#[derive(Clone)]
pub struct CopyOptions {
    /// The bytes that buffers may take.
    pub memory: u64,
    /// The number of threads, or `None` for one for each core.
    pub threads: Option<usize>,
    /// What to do with replicas.
    pub replicas: Replicas,
    /// Whether to work out the files and write none.
    pub dry_run: bool,
    /// Who is told of progress.
    pub progress: Option<Progress>,
    /// A flag that ends the work with an error once it is set.
    pub stop: Option<Arc<AtomicBool>>,
}

/// Larger slabs are slower, since they leave the cache between the read and the write.
pub(super) const LARGEST_SLAB: usize = 1 << 20;
/// With less, system calls take most of the time, so threads are given up first.
const SMALL_SLAB: u64 = 64 << 10;
/// The slab, its replica, its cast, and a window of a file.
const BUFFERS: u64 = 4;

impl CopyOptions {
    /// The number of threads that the memory allows.
    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let allowed = self.memory / (BUFFERS * SMALL_SLAB);
        (self.threads.unwrap_or_else(cores) as u64).min(allowed).max(1) as usize
    }

    /// The most elements of `size` bytes in a slab.
    pub fn slab_elements(&self, size: usize) -> usize {
        let share = self.memory / (BUFFERS * self.threads() as u64);
        share.clamp(4096, LARGEST_SLAB as u64) as usize / size
    }

    pub(crate) fn check_stop(&self) -> Result<()> {
        if self.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            refuse!(Io, "interrupted");
        }
        Ok(())
    }
}

impl Default for CopyOptions {
    fn default() -> Self {
        let (threads, replicas, dry_run, progress, stop) = Default::default();
        CopyOptions { memory: 256 << 20, threads, replicas, dry_run, progress, stop }
    }
}

impl fmt::Debug for CopyOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("CopyOptions"))
            .field("memory", &self.memory)
            .field("threads", &self.threads)
            .field("replicas", &self.replicas)
            .field("dry_run", &self.dry_run)
            .finish_non_exhaustive()
    }
}

/// Counts the bytes that are done, for [`CopyOptions::progress`].
pub struct Tally<'a> {
    progress: Option<&'a Progress>,
    done: AtomicU64,
    total: u64,
}

impl<'a> Tally<'a> {
    /// A count from zero to `total`.
    pub fn new(options: &'a CopyOptions, total: u64) -> Self {
        Tally { progress: options.progress.as_ref(), done: AtomicU64::new(0), total }
    }

    /// Reports that so many more bytes are done.
    pub fn add(&self, bytes: usize) {
        if let Some(progress) = self.progress {
            let bytes = bytes as u64;
            progress(self.done.fetch_add(bytes, Ordering::Relaxed) + bytes, self.total);
        }
    }
}

impl fmt::Debug for Tally<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tally({:?} of {})", self.done, self.total)
    }
}
