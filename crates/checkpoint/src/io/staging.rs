//! Making a file or a folder appear whole or not at all.
//!
//! The output is made in a hidden folder beside its destination, synced, and renamed. A process holds a
//! lock on that folder while it lives, so a later one can tell what a killed one left, and remove it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const PREFIX: &str = ".isoshard-";
/// The output, in a staging folder. It is made only once the lock is held.
const NEW: &str = "new";
/// What was at the destination, on a file system that cannot exchange two folders.
const OLD: &str = "old";

/// The absolute path at which the symbolic links that start at `path` end. No file need be there. It has
/// a `..` only after a folder that does not exist.
///
/// # Errors
/// If the links form a loop, or a folder on the way cannot be searched.
pub fn link_target(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        // A loop is another error, so this recursion ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            let mut parts = path.components();
            let Some(last) = parts.next_back() else { return Err(error) };
            let path = link_target(parts.as_path())?.join(last);
            fs::read_link(&path)
                .map_or(Ok(path.clone()), |to| link_target(&path.with_file_name(to)))
        }
        resolved => resolved,
    }
}

/// A folder in which an output is made. It is removed, with all that is in it, when this is dropped.
#[derive(Debug)]
pub struct Staging {
    folder: TempDir,
    destination: PathBuf,
    _lock: File,
}

impl Staging {
    /// Prepares to replace `destination`, or what it links to. Its folder must exist.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn beside(destination: &Path) -> io::Result<Self> {
        let destination = link_target(destination)?;
        let parent = destination.parent().unwrap_or(&destination);
        // The error of `tempfile` would name a folder that the user never heard of.
        fs::metadata(parent)?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent);
        let folder = folder.map_err(|error| io::Error::from(error.kind()))?;
        let lock = File::open(folder.path())?;
        // Where there are no locks, `sweep` gets none either, and so removes nothing.
        let _ = lock.lock();
        fs::create_dir(folder.path().join(NEW))?;
        Ok(Staging { folder, destination, _lock: lock })
    }

    /// The empty folder to write in.
    pub fn root(&self) -> PathBuf {
        self.folder.path().join(NEW)
    }

    /// Moves the file `name`, which has been synced, to the destination.
    ///
    /// # Errors
    /// If the system refuses. The destination is then as it was.
    pub fn publish_file(self, name: &Path) -> io::Result<()> {
        let file = self.root().join(name);
        self.inherit_permissions(&file)?;
        fs::rename(file, &self.destination)?;
        self.sync_parent();
        Ok(())
    }

    /// Moves the whole folder, whose files have been synced, to the destination.
    ///
    /// # Errors
    /// As [`Staging::publish_file`].
    pub fn publish_folder(mut self) -> io::Result<()> {
        let root = self.root();
        sync_folders(&root)?;
        self.inherit_permissions(&root)?;
        if !self.destination.exists() {
            fs::rename(&root, &self.destination)?;
        } else if exchange(&root, &self.destination).is_err() {
            let old = self.folder.path().join(OLD);
            fs::rename(&self.destination, &old)?;
            if let Err(error) = fs::rename(&root, &self.destination) {
                self.folder.disable_cleanup(fs::rename(&old, &self.destination).is_err());
                return Err(error);
            }
        }
        self.sync_parent();
        Ok(())
    }

    fn inherit_permissions(&self, path: &Path) -> io::Result<()> {
        let old = fs::metadata(&self.destination);
        old.map_or(Ok(()), |old| fs::set_permissions(path, old.permissions()))
    }

    /// The output is in place by now, so a folder that cannot be synced is no reason to report failure.
    fn sync_parent(&self) {
        let _ = self.destination.parent().map(|parent| File::open(parent)?.sync_all());
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn sync_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_folders(&entry.path())?;
        }
    }
    match File::open(folder)?.sync_all() {
        // Some network file systems sync no folders.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}

/// Whether `name` is that of a staging folder.
pub fn is_staging(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

/// Removes the staging folders in `parent` whose processes have died.
pub(crate) fn sweep(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for folder in entries.filter(|entry| is_staging(&entry.file_name())).map(|entry| entry.path()) {
        // A process that died between two renames left the user's only old copy in it.
        let is_disposable = folder.join(NEW).is_dir() && !folder.join(OLD).exists();
        if is_disposable && File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
