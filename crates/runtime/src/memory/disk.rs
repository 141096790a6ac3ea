//! The spill file.
//!
//! It has no name, so it goes with the process however that ends. It is read and written by position
//! and never mapped, so a full disk is an error and not a signal.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::{Cause, Link, Monitor};

#[derive(Debug)]
pub(super) struct Disk {
    file: File,
    folder: PathBuf,
    monitor: Arc<Monitor>,
}

impl Disk {
    pub(super) fn new(folder: &Path, monitor: Arc<Monitor>) -> io::Result<Self> {
        Ok(Disk { file: tempfile::tempfile_in(folder)?, folder: folder.to_owned(), monitor })
    }

    pub(super) fn free_space(&self) -> usize {
        system::free_space(&self.file).and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX)
    }

    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Cause> {
        self.transfer(Link::FromDisk, bytes.len(), || system::read(&self.file, offset, bytes))
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Cause> {
        self.transfer(Link::ToDisk, bytes.len(), || system::write(&self.file, offset, bytes))
    }

    /// What it costs to give up a changed tile and fetch it again, over the same for a saved one.
    pub(super) fn penalty(&self, size: usize) -> f64 {
        let [write, read] =
            [Link::ToDisk, Link::FromDisk].map(|link| self.monitor.seconds(link, size));
        write.zip(read).map_or(2.0, |(write, read)| (1.0 + write / read).min(4.0))
    }

    fn transfer(
        &self,
        link: Link,
        len: usize,
        work: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Cause> {
        let start = Instant::now();
        work().map_err(|error| Cause::Spill(self.folder.clone(), Arc::new(error)))?;
        self.monitor.moved(link, len, start);
        Ok(())
    }
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::FileExt;

    pub(super) fn free_space(file: &File) -> Option<u64> {
        // Some file systems report no size at all.
        let status = rustix::fs::fstatvfs(file).ok().filter(|status| status.f_blocks > 0)?;
        status.f_bavail.checked_mul(status.f_frsize)
    }

    pub(super) fn read(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        file.read_exact_at(bytes, offset)
    }

    pub(super) fn write(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        // Writing past the process's limit on file sizes would raise a signal.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        if limit.is_some_and(|limit| offset + bytes.len() as u64 > limit) {
            return Err(rustix::io::Errno::FBIG.into());
        }
        file.write_all_at(bytes, offset)
    }
}

#[cfg(not(unix))]
mod system {
    use std::fs::File;
    use std::io::{self, Read, Seek, SeekFrom, Write};

    /// A seek and what follows it must not be parted.
    static CURSOR: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

    pub(super) fn free_space(_: &File) -> Option<u64> {
        None
    }

    pub(super) fn read(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let _cursor = CURSOR.lock();
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes))
    }

    pub(super) fn write(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let _cursor = CURSOR.lock();
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))
    }
}
