//! Any number of files, of which few are open at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

/// A file of a [`Storage`](super::Storage) or an [`Output`](super::Output).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub(crate) u32);

/// The files that were opened last. Each thread may hold one more.
#[derive(Debug, Default)]
pub(crate) struct OpenFiles(Mutex<VecDeque<(FileId, Arc<File>)>>);

impl OpenFiles {
    /// A conversion has two such sets, and must run under macOS's default limit of 256.
    const MOST: usize = 48;

    pub(crate) fn get(
        &self,
        id: FileId,
        open: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Arc<File>> {
        if let Some((_, file)) = self.0.lock().iter().find(|(held, _)| *held == id) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(open()?);
        let _closed_after_unlocking = {
            let mut files = self.0.lock();
            files.push_front((id, Arc::clone(&file)));
            if files.len() > Self::MOST { files.pop_back() } else { None }
        };
        Ok(file)
    }

    pub(crate) fn close_all(&self) {
        self.0.lock().clear();
    }
}

/// Refuses a name from a file that would lead out of its folder.
pub(crate) fn is_inside(name: &Path) -> bool {
    let is_plain = |part| matches!(part, std::path::Component::Normal(_));
    name.components().next().is_some() && name.components().all(is_plain)
}
