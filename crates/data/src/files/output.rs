//! Writing a table as one file, whole or not at all. All ranks encode, and the leader appends.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use isoshard::ErrorKind;
use isoshard::cluster::agree;
use isoshard_core::internal::StagedFile;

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
pub(super) fn write<A: Appender>(
    table: &Table,
    path: &Path,
    begin: impl FnOnce(File) -> Result<A>,
    encode: impl Fn(RecordBatch) -> Result<Vec<u8>> + Sync,
) -> Result<()> {
    let attempt = || {
        let team = table.team()?;
        let open = || {
            let output = StagedFile::new(path).or_kind(ErrorKind::Io)?;
            let appender = begin(output.file().try_clone()?)?;
            Ok((output, appender))
        };
        let mut leaders = agree((team.rank == 0).then(open).transpose())?;
        let encoded = table.parts.map(&team, "encode", |_, chunk| {
            let bytes =
                LargeBinaryArray::from_iter_values([encode(chunk.into_batch(&table.schema)?)?]);
            Ok(Chunk { len: 1, columns: vec![Arc::new(bytes)] })
        })?;
        for wave in encoded.chunks(2 * team.threads) {
            let wave = transport::bring(&team, [(wave.to_vec(), 0)])?.remove(0);
            let append = |(_, appender): &mut (StagedFile, A)| {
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
