//! Where tiles get their memory: from a pool, or under a budget from a store that spills to disk.

mod disk;
mod ledger;
mod pool;
mod stall;
mod store;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

pub(crate) use self::ledger::Key;
pub(crate) use self::pool::Block;
pub use self::pool::memory_limit;
pub(crate) use self::stall::Stall;
pub(crate) use self::store::{Store, Use};
use crate::Monitor;

/// A limit on the memory of the buffers that are made under it, with a file for what does not fit,
/// and a thread that fetches tiles ahead of their tasks. Buffers may outlive it.
#[derive(Debug)]
pub struct Budget {
    pub(crate) store: Arc<Store>,
    free_space: usize,
    prefetcher: Option<JoinHandle<()>>,
}

impl Budget {
    /// A budget of so many `bytes`, which spills into `folder`.
    ///
    /// # Errors
    /// If no file can be made there, or no thread started.
    pub fn new(bytes: usize, folder: &Path, monitor: &Arc<Monitor>) -> io::Result<Self> {
        let disk = disk::Disk::new(folder, Arc::clone(monitor))?;
        let free_space = disk.free_space();
        let store = Arc::new(Store::new(bytes, disk));
        let shared = Arc::clone(&store);
        let builder = thread::Builder::new().name("isoshard-prefetch".to_owned());
        Ok(Budget {
            store,
            free_space,
            prefetcher: Some(builder.spawn(move || shared.prefetch())?),
        })
    }

    /// The limit.
    pub fn bytes(&self) -> usize {
        self.store.budget()
    }

    /// The limit, plus the space that the folder had free at the start.
    pub fn capacity(&self) -> usize {
        self.bytes().saturating_add(self.free_space)
    }

    /// The bytes of the tiles that are in memory now, and the most that memory has held at once,
    /// copies included.
    pub fn resident(&self) -> (usize, usize) {
        self.store.resident()
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.store.stop_prefetching();
        if let Some(prefetcher) = self.prefetcher.take() {
            // Tasks load what they need themselves, so its end cannot matter to anyone.
            let _ = prefetcher.join();
        }
    }
}
