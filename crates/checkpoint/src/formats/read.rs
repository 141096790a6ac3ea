//! Opens a checkpoint of any format, and checks what every reader must keep to.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::detect::{Found, detect};
use super::{ReadOptions, safetensors};
use crate::error::refuse;
use crate::model::{Checkpoint, Entry, Format, checked_bytes};
use crate::{Result, quoted};

/// A checkpoint's tensors may have this many times the bytes of its files, and [`FREE_BYTES`] more.
/// Views that repeat their elements could otherwise fill a disk from a file of a few bytes.
const MOST_INFLATION: u64 = 256;
const FREE_BYTES: u64 = 1 << 30;

/// Reads the headers of the checkpoint at `path`: a file, a folder, or any part of a checkpoint.
///
/// # Errors
/// If there is no checkpoint there or more than one, or if it is damaged, incomplete or of a kind
/// that is not read.
pub fn open(path: &Path, options: &ReadOptions) -> Result<Checkpoint> {
    let Found { format, path, pointer, notes } = detect(path, options)?;
    let mut checkpoint = read(format, &path, options)?;
    if let Some(pointer) = pointer {
        checkpoint.storage.add_file(&pointer)?;
    }
    checkpoint.notes.splice(..0, notes);
    check(&checkpoint).map_err(|error| error.in_file(&path))?;
    Ok(checkpoint)
}

/// A number by which processes tell whether they have opened the same checkpoint. Copies of one in our own
/// format have one identity. Other formats are known by the sizes and times of their files.
///
/// # Errors
/// If the manifest can no longer be read.
pub fn identity(checkpoint: &Checkpoint) -> Result<u64> {
    let mut state = DefaultHasher::new();
    if checkpoint.format == Format::Isoshard {
        super::native::seal(&checkpoint.storage)?.hash(&mut state);
    } else {
        let mut stamps: Vec<_> = checkpoint.storage.stamps().collect();
        stamps.sort_unstable();
        stamps.hash(&mut state);
    }
    Ok(state.finish())
}

fn read(format: Format, path: &Path, options: &ReadOptions) -> Result<Checkpoint> {
    match format {
        Format::Zero1 | Format::Zero2 | Format::Zero3 => super::deepspeed::read_zero(path),
        Format::Universal => super::deepspeed::read_universal(path),
        Format::Isoshard => super::native::read(path),
        Format::Torch => super::torch::read(path),
        Format::Dcp => super::dcp::read(path),
        Format::DTensor => super::dtensor::read(path),
        Format::Safetensors => safetensors::read(path),
        Format::HuggingFace => super::hugging_face::read(path),
        Format::DcpSafetensors => safetensors::distributed::read(path),
        Format::Llama => super::tensor_parallel::llama::read(path),
        Format::Megatron => super::tensor_parallel::megatron::read(path),
        Format::TensorParallel => super::tensor_parallel::ruled::read(path, options),
    }
}

fn check(Checkpoint { entries, storage, .. }: &Checkpoint) -> Result<()> {
    let mut by_name = FxHashMap::default();
    if let Some(entry) = entries.iter().find(|&entry| by_name.insert(&entry.name, entry).is_some())
    {
        refuse!(Format, "two tensors have the name {}", quoted(&entry.name));
    }
    let check_entry = |Entry { dtype, shape, layout, tied_to, .. }: &Entry| {
        let bytes = checked_bytes(shape, *dtype)?;
        let is_owner = |owner: &&Entry| {
            owner.tied_to.is_none() && (owner.dtype, &owner.shape) == (*dtype, shape)
        };
        if let Some(owner) =
            tied_to.as_ref().filter(|name| !by_name.get(name).is_some_and(is_owner))
        {
            refuse!(Format, "it is tied to {}, which is absent, unlike it or tied", quoted(owner));
        }
        let stored = layout.stored()?;
        if stored.map.shape() != &shape[..] {
            refuse!(Format, "its shape is {shape:?}, but its shards make {:?}", stored.map.shape());
        }
        stored.check(storage, *dtype)?;
        Ok(bytes)
    };
    let mut total = 0u64;
    for entry in entries {
        let bytes = check_entry(entry).map_err(|error| error.about(quoted(&entry.name)))?;
        total = total.saturating_add(bytes);
    }
    let on_disk = storage.total_len();
    if total > on_disk.saturating_mul(MOST_INFLATION).saturating_add(FREE_BYTES) {
        refuse!(Format, "files of {on_disk} bytes claim {total} bytes of tensors, over the limit");
    }
    Ok(())
}
