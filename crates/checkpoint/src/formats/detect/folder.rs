//! The checkpoints in a folder, and the choice between them.

use std::path::Path;

use super::{Found, refuse_by_name, single_format};
use crate::error::refuse;
use crate::formats::listing::{self, file_name, number, read_text};
use crate::formats::marks::{
    self, CONFIG, MEGATRON_LATEST, ShardName, UNIVERSAL_LATEST, ZERO_LATEST,
};
use crate::formats::sniff::{self, Sniffed};
use crate::io::{Storage, is_inside};
use crate::model::Format;
use crate::{Error, Result, display_path, quoted};

/// Files that name the folder of the newest checkpoint beside them, in order of preference.
pub(super) const POINTERS: [&str; 3] = [ZERO_LATEST, UNIVERSAL_LATEST, MEGATRON_LATEST];
/// The weights of a Hugging Face model, in the order in which transformers looks for them.
const USUAL_WEIGHTS: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];
/// How many folders down a checkpoint is looked for: `snapshots/HASH` in the Hugging Face cache.
pub(super) const DEEPEST_SEARCH: usize = 2;
/// The most folders in one that are searched.
const WIDEST_SEARCH: usize = 64;

/// The checkpoint in the folder that the file `pointer` names.
pub(super) fn follow(folder: &Path, pointer: &str) -> Result<Found> {
    let path = folder.join(pointer);
    let text = read_text(&path, 4096)?;
    let tag = match number(text.trim()) {
        Some(iteration) if pointer == MEGATRON_LATEST => format!("iter_{iteration:07}"),
        _ => text.trim().to_owned(),
    };
    let target = folder.join(&tag);
    let is_there = is_inside(tag.as_ref()) && target.is_dir();
    let names = if is_there { listing::names(&target)? } else { Vec::new() };
    refuse_by_name(&target, &names)?;
    let Some(found) = only(&target, marked(&target, &names))? else {
        let (path, tag) = (display_path(&path), quoted(&tag));
        refuse!(Format, "{path}: it names {tag}, which is no checkpoint in this folder");
    };
    Ok(Found { pointer: Some(path), ..found })
}

pub(super) fn of_folder(folder: &Path, depth: usize) -> Result<Option<Found>> {
    let names = listing::names(folder)?;
    refuse_by_name(folder, &names)?;
    let mut candidates = marked(folder, &names);
    if let Some(own) = candidates.iter().position(|found| found.format == Format::Isoshard) {
        return Ok(Some(candidates.swap_remove(own)));
    }
    candidates.extend(hugging_face(folder, &names)?);
    let pointers = POINTERS.into_iter().filter(|pointer| folder.join(pointer).is_file());
    // A pointer outlives its folder when users delete the optimizer's state to save room.
    let (followed, broken): (Vec<_>, Vec<_>) =
        pointers.map(|pointer| follow(folder, pointer)).partition(Result::is_ok);
    let mut followed = followed.into_iter().flatten();
    if candidates.is_empty() {
        let first = followed.next().map(Ok).or(broken.into_iter().next());
        candidates.extend(first.transpose()?);
    }
    if let [found] = &mut candidates[..] {
        found.notes.extend(followed.map(|Found { format, path, .. }| {
            format!("{} is another checkpoint ({format}), which was not read", display_path(&path))
        }));
    }
    if !candidates.is_empty() {
        return only(folder, candidates);
    }
    let (mut candidates, foreign) = loose_files(folder, &names)?;
    if candidates.is_empty() {
        if let Some(error) = foreign {
            return Err(error);
        }
        candidates = in_subfolders(folder, &names, depth)?;
    }
    Ok(only(folder, candidates)?.map(|found| {
        let note = format!("{} is the checkpoint that was read", display_path(&found.path));
        if found.notes.contains(&note) { found } else { found.noting(note) }
    }))
}

/// The checkpoints of several files that the `names` in `folder` show, other than Hugging Face's.
pub(super) fn marked(folder: &Path, names: &[String]) -> Vec<Found> {
    let mut formats = Vec::new();
    for format in names.iter().filter_map(|name| marks::format_of(name)) {
        if !formats.contains(&format) {
            formats.push(format);
        }
    }
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let is_universal = has("zero") && folder.join("zero").is_dir();
    if is_universal
        && (formats.contains(&Format::Zero2) || folder.join("zero/optimizer_state.pt").exists())
    {
        formats.retain(|format| *format != Format::Zero2);
        formats.push(Format::Universal);
    }
    // Rules say how to read files that would otherwise be taken for another format's.
    if formats.contains(&Format::TensorParallel) {
        formats = vec![Format::TensorParallel];
    }
    // DCP's safetensors writer once left a `.metadata` too.
    if formats.contains(&Format::DcpSafetensors)
        && !names.iter().any(|name| name.ends_with(".distcp"))
    {
        formats.retain(|format| *format != Format::Dcp);
    }
    formats.into_iter().map(|format| Found::new(format, folder)).collect()
}

/// The Hugging Face model in `folder`: by its usual names, or else any index or numbered shards.
pub(super) fn hugging_face(folder: &Path, names: &[String]) -> Result<Option<Found>> {
    let found = |name: &str| Found::new(Format::HuggingFace, folder.join(name));
    let mut usual =
        USUAL_WEIGHTS.into_iter().filter(|usual| names.iter().any(|name| name == usual));
    if let Some(first) = usual.next() {
        let note = |other| format!("{first} was read, as transformers would, and not {other}");
        return Ok(Some(Found { notes: usual.map(note).collect(), ..found(first) }));
    }
    let mut candidates: Vec<_> =
        names.iter().filter(|name| marks::is_index(name)).map(|name| found(name)).collect();
    if candidates.is_empty() {
        let mut shards: Vec<_> = (names.iter())
            .filter_map(|name| Some((ShardName::parse(name)?, name)))
            .filter(|(shard, _)| shard.dcp_rank().is_none())
            .collect();
        shards.sort_by_key(|(shard, _)| (shard.stem, shard.extension, shard.count));
        shards.dedup_by_key(|(shard, _)| (shard.stem, shard.extension, shard.count));
        candidates.extend(shards.iter().map(|(_, name)| found(name)));
    }
    if candidates.is_empty()
        && names.iter().any(|name| name == CONFIG)
        && marked(folder, names).is_empty()
    {
        let (mut loose, _) = loose_files(folder, names)?;
        // Any trainer may leave a config.json beside its own kind of `torch.save` file.
        loose.retain(|loose| {
            loose.format == Format::Safetensors || file_name(&loose.path).ends_with(".bin")
        });
        candidates.extend(loose.iter().map(|loose| found(file_name(&loose.path))));
    }
    only(folder, candidates)
}

/// The files in `folder` that are checkpoints by themselves, and what to say if none is.
fn loose_files(folder: &Path, names: &[String]) -> Result<(Vec<Found>, Option<Error>)> {
    const LIKELY: [&str; 8] =
        [".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".gguf", ".h5", ".onnx"];
    let (mut found, mut foreign, mut storage) = (Vec::new(), None, Storage::default());
    for name in names.iter().filter(|name| !name.starts_with('.') && !name.ends_with(".zip")) {
        let path = folder.join(name);
        let Ok(file) = storage.add_file(&path) else { continue };
        match sniff::sniff(&storage, file) {
            Ok(Sniffed::Container(container)) => {
                found.push(Found::new(single_format(container), path))
            }
            _ if foreign.is_none() && LIKELY.iter().any(|ending| name.ends_with(ending)) => {
                foreign = sniff::container(&storage, file).err();
            }
            _ => {}
        }
    }
    Ok((found, foreign))
}

fn in_subfolders(folder: &Path, names: &[String], depth: usize) -> Result<Vec<Found>> {
    // The cache's `blobs` are the files that its snapshots link to.
    let is_searched = |name: &&String| !name.starts_with('.') && *name != "blobs";
    let paths = names.iter().filter(is_searched).map(|name| folder.join(name));
    let subfolders: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    if depth == 0 || subfolders.len() > WIDEST_SEARCH {
        return Ok(Vec::new());
    }
    subfolders.iter().filter_map(|path| of_folder(path, depth - 1).transpose()).collect()
}

/// The one candidate, if there is any. The user chooses among several.
fn only(folder: &Path, mut candidates: Vec<Found>) -> Result<Option<Found>> {
    const SHOWN: usize = 6;
    if candidates.len() < 2 {
        return Ok(candidates.pop());
    }
    let describe = |Found { format, path, .. }: &Found| {
        let names = || listing::names(folder).unwrap_or_default().into_iter();
        let name = match format {
            // The file alone would be read without its configuration.
            Format::HuggingFace
                if USUAL_WEIGHTS.contains(&file_name(path))
                    && path.with_file_name(CONFIG).exists() =>
            {
                path.with_file_name(CONFIG)
            }
            _ if path == folder => folder.join(
                names().find(|name| marks::format_of(name) == Some(*format)).unwrap_or_default(),
            ),
            _ => path.clone(),
        };
        format!("{} ({format})", display_path(name.strip_prefix(folder).unwrap_or(&name)))
    };
    let mut list: Vec<_> = candidates.iter().take(SHOWN).map(describe).collect();
    list.extend(candidates.get(SHOWN).map(|_| format!("and {} more", candidates.len() - SHOWN)));
    let are_files =
        candidates.iter().all(|found| matches!(found.format, Format::Safetensors | Format::Torch));
    let advice = if are_files { ", or rules if they are the ranks of one model" } else { "" };
    let (folder, list) = (display_path(folder), list.join(", "));
    refuse!(Argument, "{folder}: there are several checkpoints here; give one{advice}: {list}")
}
