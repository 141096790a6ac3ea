//! Reads a Hugging Face folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::head::{HEAD, owner_of_head};
use crate::error::{error, refuse, some_of};
use crate::formats::companions::{LARGEST_JSON, companion, companions, read_json};
use crate::formats::listing::{self, file_name, parent};
use crate::formats::marks::{CONFIG, ShardName, is_index};
use crate::formats::safetensors::{Annotations, read_entries};
use crate::formats::sniff::{Container, container};
use crate::io::{FileId, Storage};
use crate::model::{Checkpoint, Entry, Format, Role};
use crate::{Result, display_path, quoted, torch};

#[derive(Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

/// Reads the model whose index, or one of whose files of weights, is at `path`.
pub(crate) fn read(path: &Path) -> Result<Checkpoint> {
    let folder = parent(path);
    let mut checkpoint = Checkpoint::new(Format::HuggingFace, Storage::default(), Vec::new());
    let index =
        is_index(file_name(path)).then(|| read_index(&mut checkpoint.storage, path)).transpose()?;
    let names = match &index {
        Some(index) => index.files(folder, &mut checkpoint.notes)?,
        None => shards_like(path)?,
    };
    let (mut annotations, mut unlisted, mut repeated) = (None, Vec::new(), Vec::new());
    for name in &names {
        let file = checkpoint.storage.add_file_in(folder, name).map_err(|error| match index {
            Some(_) => {
                error.about(format_args!("{} lists a file that cannot be read", display_path(path)))
            }
            None => error,
        })?;
        let (mut entries, mut metadata) = read_file(&mut checkpoint.storage, file)?;
        let found =
            Annotations::take(&mut metadata).map_err(|error| error.in_file(&folder.join(name)))?;
        annotations = annotations.or(found);
        checkpoint.metadata.extend(metadata);
        entries.retain(|entry| {
            match index.as_ref().map(|index| index.weight_map.get(&entry.name)) {
                Some(Some(listed)) if listed != name => {
                    repeated.push(entry.name.clone());
                    false
                }
                listed => {
                    unlisted.extend((listed == Some(None)).then(|| entry.name.clone()));
                    true
                }
            }
        });
        checkpoint.entries.extend(entries);
    }
    let found: FxHashSet<_> = checkpoint.entries.iter().map(|entry| &entry.name).collect();
    let mut listed = index.iter().flat_map(|index| &index.weight_map);
    if let Some((tensor, file)) = listed.find(|(tensor, _)| !found.contains(tensor)) {
        let (file, index) = (display_path(&folder.join(file)), display_path(path));
        refuse!(Format, "{file}: it lacks {}, which {index} places there", quoted(tensor));
    }
    for (names, what) in [
        (unlisted, "these were read from its files, although the index lacks them"),
        (repeated, "of the copies of these, the ones that the index names were read"),
    ] {
        checkpoint
            .notes
            .extend((!names.is_empty()).then(|| format!("{what}: {}", some_of(&names))));
    }
    if let Some(annotations) = annotations {
        annotations.apply(&mut checkpoint).map_err(|error| error.in_file(path))?;
    }
    checkpoint.companions = companions(folder, &mut checkpoint.storage)?;
    add_tied_head(&mut checkpoint)?;
    Ok(checkpoint)
}

fn read_index(storage: &mut Storage, path: &Path) -> Result<Index> {
    let file = storage.add_file(path)?;
    let index: Index =
        serde_json::from_str(&storage.read_text(file, LARGEST_JSON)?).map_err(|cause| {
            error!(Format, "this is not an index of weights: {cause}").in_file(path)
        })?;
    if index.weight_map.is_empty() {
        refuse!(Format, "{}: the index lists no tensor", display_path(path));
    }
    Ok(index)
}

impl Index {
    fn files(&self, folder: &Path, notes: &mut Vec<String>) -> Result<Vec<String>> {
        let listed: BTreeSet<_> = self.weight_map.values().collect();
        let first = listed.first().and_then(|name| ShardName::parse(name));
        let is_stranded = |name: &String| {
            ShardName::parse(name).zip(first).is_some_and(|(shard, first)| shard.is_with(first))
                && !listed.contains(name)
        };
        let stranded: Vec<_> = listing::names(folder)?.into_iter().filter(is_stranded).collect();
        if !stranded.is_empty() {
            notes.push(format!(
                "the index lists nothing in these, so they were not read: {}",
                some_of(&stranded)
            ));
        }
        Ok(listed.into_iter().cloned().collect())
    }
}

/// The files of a model without an index: all that are numbered like the one at `path`.
fn shards_like(path: &Path) -> Result<Vec<String>> {
    let Some(given) = ShardName::parse(file_name(path)) else {
        return Ok(vec![file_name(path).into()]);
    };
    let numbered = |name: String| {
        Some((ShardName::parse(&name).filter(|shard| shard.is_with(given))?.number, name))
    };
    let found: Vec<_> = listing::names(parent(path))?.into_iter().filter_map(numbered).collect();
    // Some publishers count from 0, up to the number in the name.
    let first = usize::from(found.iter().all(|(number, _)| *number != 0));
    let count = given.count.saturating_add(1 - first);
    listing::consecutive(parent(path), found, (first, Some(count)), |number| {
        ShardName { number, ..given }.to_string()
    })
}

fn read_file(
    storage: &mut Storage,
    file: FileId,
) -> Result<(Vec<Entry>, BTreeMap<String, String>)> {
    if container(storage, file)? == Container::Safetensors {
        return read_entries(storage, file);
    }
    let (root, mut entries) = (torch::read(storage, file, 0..storage.file_len(file))?, Vec::new());
    root.take_tensors("", &Role::Weight, &mut entries)
        .map_err(|error| error.in_file(storage.path(file)))?;
    Ok((entries, BTreeMap::new()))
}

fn add_tied_head(checkpoint: &mut Checkpoint) -> Result<()> {
    let Some(path) = companion(checkpoint, CONFIG) else { return Ok(()) };
    let (config, entries) = (read_json(path)?, &checkpoint.entries);
    if let Some(owner) = owner_of_head(&config, entries.iter()) {
        checkpoint.entries.push(owner.alias(HEAD));
    } else if config["tie_word_embeddings"] == true
        && entries.iter().all(|entry| entry.name != HEAD)
    {
        checkpoint.notes.push(format!(
            "{CONFIG} ties weights whose names only the model's code knows; those that are not \
             stored are not listed"
        ));
    }
    Ok(())
}
