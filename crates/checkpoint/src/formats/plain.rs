//! A file that is a header and one row-major tensor, as NumPy's are.

use std::path::Path;

use crate::Result;
use crate::copy::{Copier, CopyOptions};
use crate::io::{Output, Staging, Storage, Team};
use crate::model::{Entry, Layout, Placed, View};

/// Has `team` write `header` and then `entry` to `path`, which appears whole or not at all.
///
/// # Errors
/// If the tensor cannot be read, or the system refuses any process.
pub fn write_plain(
    team: &Team,
    (header, entry, storage): (&[u8], &Entry, &Storage),
    path: &Path,
    copying: &CopyOptions,
) -> Result<()> {
    let name = path.file_name().unwrap_or("file".as_ref()).to_string_lossy();
    let lay_out = |mut output: Output| {
        let mut file = output.file(&name)?;
        file.write(header)?;
        let view = View::dense(file.blob(entry.bytes(), None), 0, &entry.shape);
        let placed =
            Placed { entry, dtype: entry.dtype, layout: Layout::whole(&entry.shape, view) };
        Copier::new(storage, copying).among(team).copy(&mut output, &[placed])?;
        output.finish()
    };
    let stage = || Ok((Some(Staging::beside(path)?), ()));
    let written = team.write(path, stage, lay_out, |written, staging, ()| {
        staging.map_or(Ok(()), |staging| staging.publish_file(Path::new(&*name)))?;
        Ok(written)
    });
    written.map(drop)
}
