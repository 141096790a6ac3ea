//! A checkpoint that is one safetensors file.

use std::collections::BTreeMap;
use std::path::Path;

use super::distributed::take_offsets;
use super::{Annotations, Header, Planned, lay_out, metadata_for};
use crate::copy::Copier;
use crate::error::refuse;
use crate::formats::WriteOptions;
use crate::io::{FileId, Output, Storage};
use crate::model::{Checkpoint, Entry, Format, Layout, Placed, StoredType, View};
use crate::{Result, quoted};

pub(crate) fn read(path: &Path) -> Result<Checkpoint> {
    let mut storage = Storage::default();
    let file = storage.add_file(path)?;
    let (entries, mut metadata) = read_entries(&mut storage, file)?;
    let annotations = Annotations::take(&mut metadata).map_err(|error| error.in_file(path))?;
    let mut checkpoint = Checkpoint::new(Format::Safetensors, storage, entries);
    checkpoint.metadata = metadata;
    if let Some(annotations) = annotations {
        annotations.apply(&mut checkpoint).map_err(|error| error.in_file(path))?;
    }
    Ok(checkpoint)
}

/// Each tensor of `file` as a weight, and the file's metadata.
pub(crate) fn read_entries(
    storage: &mut Storage,
    file: FileId,
) -> Result<(Vec<Entry>, BTreeMap<String, String>)> {
    let Header { mut metadata, slots } = Header::read(storage, file)?;
    let offsets = take_offsets(&mut metadata).map_err(|error| error.in_file(storage.path(file)))?;
    if offsets.iter().flatten().any(|(_, saved)| saved.saved_offsets.iter().any(|&at| at > 0)) {
        let name = storage.name(file);
        refuse!(Format, "{name}: this is one rank's part of a distributed checkpoint, renamed");
    }
    let entries = slots.into_iter().map(|slot| {
        let layout = Layout::whole(&slot.shape, slot.view(storage, file)?);
        Ok(Entry::new(slot.name, slot.dtype, &slot.shape, layout))
    });
    Ok((entries.collect::<Result<_>>()?, metadata))
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let entries: Vec<_> = source.entries.iter().collect();
    let metadata = metadata_for(&entries, &source.state, &source.metadata, &mut output.notes);
    let placed = place(output, "model.safetensors", &entries, &metadata, options)?;
    copier.copy(output, &placed)
}

/// Lays out the file `name` with each of `entries` whole.
pub(crate) fn place<'a>(
    output: &mut Output,
    name: &str,
    entries: &[&'a Entry],
    metadata: &BTreeMap<String, String>,
    options: &WriteOptions,
) -> Result<Vec<Placed<'a>>> {
    if let Some(entry) = entries.iter().find(|entry| entry.dtype == StoredType::C128) {
        refuse!(Argument, "{} is complex128, which safetensors lacks", quoted(&entry.name));
    }
    let plan = |entry: &&'a Entry| Planned {
        name: &entry.name,
        dtype: options.dtype_of(entry),
        shape: &entry.shape,
    };
    let planned: Vec<_> = entries.iter().map(plan).collect();
    let blobs = lay_out(output, name, &planned, metadata)?;
    let whole = |(&entry, blob): (&&'a Entry, _)| {
        let layout = Layout::whole(&entry.shape, View::dense(blob, 0, &entry.shape));
        Placed { entry, dtype: options.dtype_of(entry), layout }
    };
    Ok(entries.iter().zip(blobs).map(whole).collect())
}
