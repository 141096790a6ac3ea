//! The safetensors variant of PyTorch's distributed checkpoint: a file for each rank, whose metadata
//! gives the offsets of its chunks. No full shape is stored, so the chunks' extent is taken for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use isoshard_layout::affine::Sizes;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Annotations, Header, Slot};
use crate::error::{error, refuse};
use crate::formats::boxes::{Boxes, Forms};
use crate::formats::companions::companions;
use crate::formats::listing;
use crate::formats::marks::ShardName;
use crate::formats::sniff::container;
use crate::io::Storage;
use crate::model::{Checkpoint, Entry, Format, StoredType, TensorView, checked_bytes};
use crate::{Result, display_path, quoted};

#[derive(Deserialize)]
pub(super) struct Saved {
    pub(super) saved_offsets: Vec<usize>,
}

/// Takes DCP's keys out of a file's `metadata`, and gives the offsets of the file's chunks.
pub(super) fn take_offsets(
    metadata: &mut BTreeMap<String, String>,
) -> Result<Option<FxHashMap<String, Saved>>> {
    const KEY: &str = "DCP_SHARDING_INFO";
    metadata.remove("DCP_VERSION");
    let offsets = metadata.remove(KEY).map(|text| serde_json::from_str(&text)).transpose();
    offsets.map_err(|cause| error!(Format, "{KEY} in the metadata is damaged: {cause}"))
}

/// The chunks of one tensor.
struct Chunks {
    name: String,
    dtype: StoredType,
    shape: Sizes,
    boxes: Boxes,
    /// How many files have one, even an empty one.
    holders: usize,
    /// The number that those files have in their names, after the rank.
    file_number: usize,
}

impl Chunks {
    fn new(slot: &Slot, file_number: usize) -> Self {
        let (name, shape) = (slot.name.clone(), Sizes::from_elem(0, slot.shape.len()));
        Chunks { name, dtype: slot.dtype, shape, boxes: Boxes::default(), holders: 0, file_number }
    }

    fn add(
        &mut self,
        rank: usize,
        saved: Option<&Saved>,
        chunk: &TensorView,
        forms: &mut Forms,
    ) -> Result<()> {
        if (chunk.dtype, chunk.shape.len()) != (self.dtype, self.shape.len()) {
            refuse!(Format, "its type or its number of axes differs between files");
        }
        let corner = saved.map(|saved| &saved.saved_offsets[..]);
        let Some(corner) = corner.filter(|corner| corner.len() == self.shape.len()) else {
            refuse!(Format, "the metadata lacks an offset for each of its axes");
        };
        for ((end, &start), &len) in self.shape.iter_mut().zip(corner).zip(&chunk.shape) {
            *end = start.saturating_add(len).max(*end);
        }
        checked_bytes(&self.shape, self.dtype)?;
        self.boxes.push(rank, corner.into(), chunk, forms);
        self.holders += 1;
        Ok(())
    }
}

pub(crate) fn read(folder: &Path) -> Result<Checkpoint> {
    let names = listing::names(folder)?;
    let mut files: Vec<_> = (names.iter())
        .filter_map(|name| {
            ShardName::parse(name).and_then(|shard| Some((shard.dcp_rank()?, shard, name)))
        })
        .collect();
    files.sort_by_key(|(rank, shard, _)| (*rank, shard.number));
    let mut checkpoint = Checkpoint::new(Format::DcpSafetensors, Storage::default(), Vec::new());
    let (mut tensors, mut positions, mut forms) =
        (Vec::new(), FxHashMap::default(), Forms::default());
    for &(rank, shard, name) in &files {
        let path = folder.join(name);
        let file = checkpoint.storage.add_file(&path)?;
        container(&checkpoint.storage, file)?;
        let Header { mut metadata, slots } = Header::read(&checkpoint.storage, file)?;
        let offsets =
            take_offsets(&mut metadata).map_err(|error| error.in_file(&path))?.unwrap_or_default();
        Annotations::take(&mut metadata).map_err(|error| error.in_file(&path))?;
        checkpoint.metadata.extend(metadata);
        for slot in slots {
            let position = *positions.entry(slot.name.clone()).or_insert_with(|| {
                tensors.push(Chunks::new(&slot, shard.number));
                tensors.len() - 1
            });
            let view = slot.view(&mut checkpoint.storage, file)?;
            let chunk = TensorView { dtype: slot.dtype, shape: slot.shape, view };
            (tensors[position].add(
                rank.saturating_sub(1),
                offsets.get(&slot.name),
                &chunk,
                &mut forms,
            ))
            .map_err(|error| error.about(quoted(&slot.name)).in_file(&path))?;
        }
    }
    let (ranks, blamed) = (count_ranks(folder, &files, &tensors)?, Arc::<Path>::from(folder));
    let entry = |Chunks { name, dtype, shape, boxes, .. }| {
        Entry::new(name, dtype, &shape, boxes.layout(&shape, blamed.clone()))
    };
    (checkpoint.entries, checkpoint.ranks) = (tensors.into_iter().map(entry).collect(), ranks);
    checkpoint.companions = companions(folder, &mut checkpoint.storage)?;
    checkpoint.notes.push(format!(
        "this format records neither shapes nor the number of ranks, so the {ranks} ranks found were \
         taken to be all"
    ));
    Ok(checkpoint)
}

/// The number of ranks, unless the names or the chunks show that a file is missing.
fn count_ranks(
    folder: &Path,
    files: &[(usize, ShardName, &String)],
    tensors: &[Chunks],
) -> Result<usize> {
    let Some(&(ranks, last, _)) = files.last() else {
        refuse!(Format, "{}: there are no shards", display_path(folder))
    };
    if let Some((.., other)) = files.iter().find(|(_, shard, _)| shard.count != last.count) {
        refuse!(
            Format,
            "{}: this is from another save than {last}",
            display_path(&folder.join(other))
        );
    }
    let present: BTreeSet<_> = files.iter().map(|(rank, shard, _)| (*rank, shard.number)).collect();
    let with_rank: BTreeSet<_> = present.iter().map(|&(rank, _)| rank).collect();
    let with_number: BTreeSet<_> = present.iter().map(|&(_, number)| number).collect();
    // A rank writes no file in which it has no chunk. But a tensor that all the others share is
    // split between all.
    let mut on_all_but_one =
        tensors.iter().filter(|chunks| ranks > 2 && chunks.holders + 1 == ranks);
    let missing = ((1..=ranks)
        .find(|rank| !with_rank.contains(rank))
        .map(|rank| (rank, last.number)))
    .or_else(|| Some((1, (1..=last.count).find(|number| !with_number.contains(number))?)))
    .or_else(|| {
        on_all_but_one.find_map(|chunks| {
            (1..=ranks).map(|rank| (rank, chunks.file_number)).find(|file| !present.contains(file))
        })
    });
    if let Some((rank, number)) = missing {
        let name =
            ShardName { stem: &format!("shard-{rank:05}-model"), number, ..last }.to_string();
        refuse!(
            Format,
            "{}: this part of the checkpoint is missing",
            display_path(&folder.join(name))
        );
    }
    Ok(ranks)
}
