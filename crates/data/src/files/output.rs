//! Writing a table as one file, whole or not at all. All ranks encode, and the leader appends.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use isoshard::ErrorKind;
use isoshard::cluster::agree;

use crate::error::{OrKind, Result};
use crate::rows::{Chunk, Partitions, transport};
use crate::table::Table;

/// A file that is being written.
pub(super) trait Appender: Sized {
    /// Adds the bytes that some rows were encoded as.
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    fn finish(self) -> Result<()>;
}

/// Writes `table` to a new file beside `path`, which then takes its place.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions. A pipe or a device is written
/// directly.
pub(super) fn write<A: Appender>(
    table: &Table,
    path: &Path,
    begin: impl FnOnce(File) -> Result<A>,
    encode: impl Fn(RecordBatch) -> Result<Vec<u8>> + Sync,
) -> Result<()> {
    let attempt = || {
        let team = table.team()?;
        let open = || {
            Output::open(path)
                .or_kind(ErrorKind::Io)
                .and_then(|(output, file)| Ok((output, begin(file)?)))
        };
        let mut leaders = agree((team.rank == 0).then(open).transpose())?;
        let encoded = table.parts.map(&team, "encode", |_, chunk| {
            let bytes =
                LargeBinaryArray::from_iter_values([encode(chunk.into_batch(&table.schema)?)?]);
            Ok(Chunk { len: 1, columns: vec![Arc::new(bytes)] })
        })?;
        for wave in encoded.chunks(2 * team.threads) {
            let wave = transport::bring(&team, [(wave.to_vec(), 0)])?.remove(0);
            let append = |(_, appender): &mut (Output, A)| {
                wave.iter().try_for_each(|part| {
                    appender.append(part.load()?.columns[0].as_binary::<i64>().value(0))
                })
            };
            agree(leaders.as_mut().map_or(Ok(()), append))?;
        }
        agree(leaders.map_or(Ok(()), |(output, appender)| {
            appender.finish().and_then(|()| output.publish().or_kind(ErrorKind::Io))
        }))
    };
    attempt().map_err(|error| error.about(format_args!("cannot write {}", path.display())))
}

/// A temporary file and the place that it is to take, unless the target is written directly.
struct Output(Option<(tempfile::NamedTempFile, std::path::PathBuf)>);

impl Output {
    fn open(path: &Path) -> std::io::Result<(Output, File)> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok((Output(None), File::options().write(true).open(path)?));
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        // Made in this way, it has the permissions of any new file.
        let staged = tempfile::Builder::new()
            .prefix(".isoshard-")
            .make_in(folder, |path| File::create_new(path))?;
        existing
            .map_or(Ok(()), |existing| staged.as_file().set_permissions(existing.permissions()))?;
        let file = staged.as_file().try_clone()?;
        Ok((Output(Some((staged, target))), file))
    }

    fn publish(self) -> std::io::Result<()> {
        let Some((staged, target)) = self.0 else { return Ok(()) };
        staged.as_file().sync_all()?;
        staged.persist(target).map(drop).map_err(|error| error.error)
    }
}
