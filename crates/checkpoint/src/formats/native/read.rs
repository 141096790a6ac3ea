//! Reading our own format: the manifest, and then each file's header against it.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::file_name;
use super::manifest::{
    File, LARGEST_MANIFEST, Manifest, NUMERICS_VERSION, Tensor, from_hex, to_hex,
};
use crate::error::{error, refuse};
use crate::formats::companions::companions;
use crate::formats::marks::MANIFEST;
use crate::formats::safetensors::{Header, Slot};
use crate::io::{BlobId, Checksums, FileId, Storage};
use crate::model::{Checkpoint, Entry, Format, Layout, Role};
use crate::{Result, display_path, quoted};

/// Where each shard of a tensor starts: so many elements into a blob.
type Starts = Vec<(BlobId, u64)>;

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let (mut storage, path) = (Storage::default(), folder.join(MANIFEST));
    let file = storage.add_file(&path)?;
    let len = storage.file_len(file);
    if len > LARGEST_MANIFEST {
        let path = display_path(&path);
        refuse!(Format, "{path}: the file has {len} bytes, and the limit is {LARGEST_MANIFEST}");
    }
    let manifest = Manifest::from_text(&storage.read(file, 0..len)?);
    let manifest = manifest.map_err(|error| error.in_file(&path))?;
    let starts = locate(folder, &manifest, &mut storage)?;
    let Manifest { numerics, ranks, tensor_parallel, metadata, state, tensors, .. } = manifest;

    let entries = entries(tensors, starts);
    let mut checkpoint = Checkpoint {
        companions: companions(folder, &mut storage)?,
        state,
        metadata,
        ranks,
        tensor_parallel,
        numerics: Some(numerics),
        ..Checkpoint::new(Format::Isoshard, storage, entries)
    };
    if numerics != NUMERICS_VERSION {
        checkpoint.notes.push(format!(
            "the checkpoint was computed under version {numerics} of the numerics, and this release \
             has version {NUMERICS_VERSION}; its values are read exactly, but a resumed run may \
             give other bits than the original"
        ));
    }
    Ok(checkpoint)
}

/// The end of the manifest that [`read`] has added first. The checksum there covers all the others.
pub(crate) fn seal(storage: &Storage) -> Result<Vec<u8>> {
    const ENOUGH: u64 = 64;
    let len = storage.file_len(FileId(0));
    storage.read(FileId(0), len.saturating_sub(ENOUGH)..len)
}

/// Finds every shard in its file. The files must hold what the manifest says, and nothing else.
fn locate(folder: &Path, manifest: &Manifest, storage: &mut Storage) -> Result<Vec<Starts>> {
    let tensors = &manifest.tensors;
    let by_name: FxHashMap<_, _> = tensors.iter().map(|tensor| &*tensor.name).zip(0..).collect();
    let mut awaited: Vec<_> = tensors.iter().map(|tensor| tensor.shards.shards()).collect();
    let mut starts = vec![Starts::new(); tensors.len()];
    let lacking = |rank, tensor: &Tensor| {
        let name = quoted(&tensor.name);
        error!(Format, "the shard of {name} is missing").in_file(&folder.join(file_name(rank)))
    };

    for file in &manifest.files {
        let path = folder.join(file_name(file.rank));
        let (slots, blob, data_start) = open(&path, file, storage)?;
        for Slot { name, dtype, shape, range } in slots {
            let unlike = || {
                error!(Format, "{} is not as the manifest describes it", quoted(&name))
                    .in_file(&path)
            };
            let &index: &usize = by_name.get(&*name).ok_or_else(unlike)?;
            let (rank, expected) = awaited[index].next().ok_or_else(unlike)?;
            if rank < file.rank {
                return Err(lacking(rank, &tensors[index]));
            }
            let (start, size) = (range.start - data_start, dtype.size() as u64);
            if (rank, tensors[index].dtype, expected, start % size) != (file.rank, dtype, &shape, 0)
            {
                return Err(unlike());
            }
            starts[index].push((blob, start / size));
        }
    }
    let mut left = awaited.iter_mut().zip(tensors);
    left.find_map(|(shards, tensor)| Some(lacking(shards.next()?.0, tensor)))
        .map_or(Ok(starts), Err)
}

/// The tensors of a rank's file, the one blob that holds them all, and where that starts.
fn open(path: &Path, listed: &File, storage: &mut Storage) -> Result<(Vec<Slot>, BlobId, u64)> {
    let file = storage.add_file(path)?;
    let (Header { slots, .. }, len) = (Header::read(storage, file)?, storage.file_len(file));
    let start = slots.iter().map(|slot| slot.range.start).min().unwrap_or(len);
    let path = display_path(path);
    if to_hex(&[crc32fast::hash(&storage.read(file, 0..start)?)]) != listed.header_crc32 {
        refuse!(
            Format,
            "{path}: the header fails its CRC-32 checksum; the file is damaged, or is another \
             checkpoint's"
        );
    }
    let Some(values) = from_hex(&listed.data_crc32) else {
        refuse!(Format, "{path}: its checksums in the manifest are not hexadecimal");
    };
    let checksums = (start < len).then_some(Checksums { block: listed.block, values });
    Ok((slots, storage.add_blob(file, start..len, checksums)?, start))
}

fn entries(tensors: Vec<Tensor>, starts: Vec<Starts>) -> Vec<Entry> {
    let entry = |(tensor, starts): (Tensor, Starts)| Entry {
        key: tensor.key.unwrap_or_else(|| tensor.name.clone()),
        name: tensor.name,
        role: tensor.role.unwrap_or(Role::Weight),
        tied_to: tensor.tied_to,
        dtype: tensor.dtype,
        shape: tensor.shape[..].into(),
        layout: tensor.shards.layout(tensor.shape, starts),
    };
    let mut entries: Vec<_> = tensors.into_iter().zip(starts).map(entry).collect();
    // `open` refuses a tie to anything but an owner of the same type and shape.
    let layouts: FxHashMap<String, Layout> =
        entries.iter().map(|entry| (entry.name.clone(), entry.layout.clone())).collect();
    for entry in &mut entries {
        if let Some(layout) = entry.tied_to.as_ref().and_then(|owner| layouts.get(owner)) {
            entry.layout = layout.clone();
        }
    }
    entries
}
