//! Whether a checkpoint is complete, and whether its bytes agree with their checksums and replicas.

use std::fmt;

use crate::copy::{CopyOptions, Reader, Replicas, Tally, TensorReader, for_each_slab};
use crate::model::Entry;
use crate::{Checkpoint, Result};

/// How much of a checkpoint's data could be checked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The stored bytes of tensors that agree with their checksums.
    pub bytes_checked: u64,
    /// The stored bytes of tensors that have no checksum. Damage to them shows only where they
    /// have replicas.
    pub bytes_unchecked: u64,
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Verified { bytes_checked, bytes_unchecked } = self;
        write!(
            f,
            "bytes that agree with a checksum: {bytes_checked}, that have none: {bytes_unchecked}"
        )
    }
}

/// Refuses a checkpoint that opens, but only because its weights are of use without the rest.
///
/// # Errors
/// If the job had an optimizer whose state cannot be read.
pub fn verify(checkpoint: &Checkpoint) -> Result<()> {
    let obstacle = checkpoint.optimizer_obstacle.clone();
    obstacle.map_or(Ok(()), |why| Err(why.about("only the weights can be read")))
}

/// Reads every tensor and every replica, and checks every checksum, also of padding and of copies
/// that no tensor is read from.
///
/// # Errors
/// If a file cannot be read, a checksum differs, or replicas do, and as [`verify`].
pub fn verify_data(checkpoint: &Checkpoint, options: &CopyOptions) -> Result<Verified> {
    verify(checkpoint)?;
    let Checkpoint { storage, entries, .. } = checkpoint;
    let owners: Vec<_> = entries.iter().filter(|entry| entry.tied_to.is_none()).collect();
    let reader = Reader::new(storage, Replicas::Compare);
    let tally = Tally::new(options, owners.iter().map(|entry| entry.bytes()).sum());
    for_each_slab(
        &owners,
        options,
        |&entry: &&Entry| {
            let (tensor, size) = (reader.tensor(entry)?, entry.dtype.size());
            let slabs = tensor.slabs(options.slab_elements(size));
            Ok(((tensor, size), slabs))
        },
        |(tensor, size): &(TensorReader, usize), region, buffers| {
            buffers.slab.resize(region.len() * size, 0);
            tensor.read(region, &mut buffers.slab, &mut buffers.scratch)?;
            tally.add(buffers.slab.len());
            Ok(())
        },
    )?;
    let unchecked = storage.blobs().filter(|(_, blob)| !blob.has_checksums());
    let bytes_unchecked = unchecked.map(|(_, blob)| blob.len).sum();
    Ok(Verified { bytes_checked: reader.finish_all()?, bytes_unchecked })
}
