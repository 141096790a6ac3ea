//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

/// How the name of an unfinished file starts. Only a process that is killed leaves one.
pub(super) const UNFINISHED: &str = ".unfinished-";

pub(super) fn store(path: &Path, mut contents: impl Read) -> Result<()> {
    let mut write = || -> io::Result<()> {
        let folder = path.parent().expect("it is in a folder");
        fs::create_dir_all(folder)?;
        // An ordinary file, where the default would be private.
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(folder, |path| File::create_new(path))?;
        io::copy(&mut contents, &mut file)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot complete {path:?}"))
}
