//! Writes a Hugging Face folder of safetensors files.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::head::{HEAD, owner_of_head};
use crate::copy::Copier;
use crate::formats::companions::{companion, read_json};
use crate::formats::marks::{CONFIG, INDEX, ShardName};
use crate::formats::safetensors::{metadata_for, place};
use crate::formats::{WriteOptions, tensor_parallel};
use crate::io::Output;
use crate::model::{Checkpoint, Entry, State};
use crate::{Result, quoted};

/// The most bytes of tensors in a file, unless the options say otherwise or one tensor has more.
const USUAL_SHARD_SIZE: u64 = 5_000_000_000;

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let translated = tensor_parallel::with_hugging_face_names(source, &mut output.notes)?;
    let translated = translated.or_else(|| named_by_keys(&source.entries, &mut output.notes));
    let all = translated.as_deref().unwrap_or(&source.entries);
    let config = configure(source, all, options, output)?;

    // transformers ties the head anew, and so does our reader.
    let others = all.iter().filter(|entry| entry.name != HEAD);
    let owner = owner_of_head(&config, others).map(|owner| &owner.name);
    let is_implied =
        |entry: &Entry| entry.name == HEAD && owner.is_some() && entry.tied_to.as_ref() == owner;
    let entries: Vec<_> = all.iter().filter(|entry| !is_implied(entry)).collect();

    let bytes =
        |entry: &Entry| entry.elements().saturating_mul(options.dtype_of(entry).size() as u64);
    let shards = shards(&entries, bytes, options.max_shard_size.unwrap_or(USUAL_SHARD_SIZE));
    let stem =
        if config["_diffusers_version"].is_string() { "diffusion_pytorch_model" } else { "model" };
    // The state knows tensors by their old names.
    let no_state = State::default();
    let state = if translated.is_some() { &no_state } else { &source.state };
    if translated.is_some() && !(source.state.extras.is_empty() && source.state.groups.is_empty()) {
        output.notes.push("the values that are not tensors were left out".into());
    }
    let annotated = metadata_for(&entries, state, &source.metadata, &mut output.notes);
    let (mut placed, mut weight_map) = (Vec::new(), BTreeMap::new());
    for (index, shard) in shards.iter().enumerate() {
        let name = match shards.len() {
            1 => format!("{stem}.safetensors"),
            count => {
                ShardName { stem, number: index + 1, count, extension: "safetensors" }.to_string()
            }
        };
        let metadata = if index == 0 { &annotated } else { &source.metadata };
        placed.extend(place(output, &name, shard, metadata, options)?);
        weight_map.extend(shard.iter().map(|entry| (&entry.name, name.clone())));
    }
    if shards.len() > 1 {
        let total = |size: &dyn Fn(&Entry) -> u64| {
            entries.iter().map(|entry| size(entry)).fold(0, u64::saturating_add)
        };
        let metadata =
            json!({ "total_parameters": total(&Entry::elements), "total_size": total(&bytes) });
        let index = json!({ "metadata": metadata, "weight_map": weight_map });
        output
            .file(&format!("{stem}.safetensors{INDEX}"))?
            .write(format!("{index:#}\n").as_bytes())?;
    }
    copier.copy(output, &placed)
}

/// A model's tensors without the keys that lead to it in a larger state, if there are such keys and
/// nothing but the model is to be written. transformers would load none of them otherwise.
fn named_by_keys(entries: &[Entry], notes: &mut Vec<String>) -> Option<Vec<Entry>> {
    let Entry { name, key, .. } = entries.first()?;
    let prefix = name.strip_suffix(key).filter(|prefix| !prefix.is_empty())?;
    let rename = |entry: &Entry| {
        let name = entry.name.strip_prefix(prefix);
        let name = name.filter(|name| entry.is_in_model() && *name == entry.key)?;
        let tied_to = entry.tied_to.as_ref().and_then(|owner| owner.strip_prefix(prefix));
        Some(Entry { name: name.into(), tied_to: tied_to.map(Into::into), ..entry.clone() })
    };
    let renamed = entries.iter().map(rename).collect::<Option<_>>()?;
    notes.push(format!("the tensors have the model's own names, without {}", quoted(prefix)));
    Some(renamed)
}

/// The source's configuration; or one that is made from its description, and written; or else `null`.
fn configure(
    source: &Checkpoint,
    entries: &[Entry],
    options: &WriteOptions,
    output: &mut Output,
) -> Result<Json> {
    if let Some(path) = companion(source, CONFIG) {
        return read_json(path);
    }
    let Some(config) = tensor_parallel::configuration(source, entries, options, &mut output.notes)
    else {
        output.notes.push(format!(
            "the source has no {CONFIG}, and transformers needs one beside the weights"
        ));
        return Ok(Json::Null);
    };
    output.file(CONFIG)?.write(format!("{config:#}\n").as_bytes())?;
    Ok(config)
}

/// `entries` in runs of at most `limit` bytes, or of one entry. There is one run at least.
fn shards<'a, 'b>(
    entries: &'a [&'b Entry],
    bytes: impl Fn(&Entry) -> u64,
    limit: u64,
) -> Vec<&'a [&'b Entry]> {
    let (mut shards, mut start, mut size) = (Vec::new(), 0, 0u64);
    for (index, entry) in entries.iter().enumerate() {
        if index > start && size.saturating_add(bytes(entry)) > limit {
            shards.push(&entries[start..index]);
            (start, size) = (index, 0);
        }
        size = size.saturating_add(bytes(entry));
    }
    shards.push(&entries[start..]);
    shards
}
