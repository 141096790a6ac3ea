//! Finds the checkpoint that a path means, and its format.
//!
//! A file is known by its contents, and a folder by the names in it. A path to a part leads to the
//! whole, and where there is a choice it is made with a note or left to the user.

mod folder;

use std::path::{Path, PathBuf};

use self::folder::{DEEPEST_SEARCH, POINTERS, follow, hugging_face, marked, of_folder};
use super::ReadOptions;
use super::listing::{self, file_name, parent};
use super::marks::{self, CONFIG, MEGATRON_FILE, PARAMS, ShardName};
use super::sniff::{self, Container};
use super::tensor_parallel::ruled;
use crate::error::refuse;
use crate::io::Storage;
use crate::model::Format;
use crate::{Error, Result, display_path, quoted};

/// A checkpoint, as its reader wants it.
#[derive(Debug)]
pub(super) struct Found {
    pub(super) format: Format,
    /// Its folder; or its file if it has one; or for Hugging Face its index or a file of weights.
    pub(super) path: PathBuf,
    /// The file that led here, which is part of the input.
    pub(super) pointer: Option<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl Found {
    fn new(format: Format, path: impl Into<PathBuf>) -> Self {
        Found { format, path: path.into(), pointer: None, notes: Vec::new() }
    }

    fn noting(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }
}

pub(super) fn detect(path: &Path, options: &ReadOptions) -> Result<Found> {
    let is_folder = path.metadata().map_err(|error| Error::from(error).in_file(path))?.is_dir();
    let Some(rules) = &options.rules else { return without_rules(path, is_folder) };
    // The rules may be meant for an output, or for the other side of a comparison.
    let folders =
        if is_folder { vec![path.to_owned()] } else { vec![above(path, 1), above(path, 2)] };
    let is_given =
        |file: &PathBuf| is_folder || file.canonicalize().ok() == path.canonicalize().ok();
    for folder in folders {
        let (are_named, files) = ruled::files_of(rules, &folder)?;
        let is_other = || without_rules(&folder, true).is_ok();
        if files.iter().any(is_given) && (are_named || !is_other()) {
            let found = Found::new(Format::TensorParallel, folder);
            return Ok(if is_folder { found } else { as_whole(found, path) });
        }
    }
    let found =
        without_rules(path, is_folder).map_err(|error| error.about("the rules fit no files"))?;
    let note = format!(
        "{} is not in the files of the rules, and was read as {}",
        display_path(path),
        found.format
    );
    Ok(if found.format == Format::TensorParallel { found } else { found.noting(note) })
}

fn without_rules(path: &Path, is_folder: bool) -> Result<Found> {
    if let Some(found) = universal_around(path) {
        return Ok(found);
    }
    if !is_folder {
        return of_file(path);
    }
    if marks::format_of(file_name(path)) == Some(Format::Megatron) {
        return megatron_around(path, path);
    }
    match of_folder(path, DEEPEST_SEARCH)? {
        Some(found) => Ok(found),
        None => refuse!(Format, "{}: this folder holds no checkpoint", display_path(path)),
    }
}

fn as_whole(found: Found, part: &Path) -> Found {
    let (part, format) = (display_path(part), found.format);
    found.noting(format!("{part} is one part of a checkpoint ({format}), all of which was read"))
}

/// The folder `levels` above `path`, by its real name if `path` is too short to tell.
fn above(path: &Path, levels: usize) -> PathBuf {
    let is_named = path.ancestors().take(levels).all(|part| part.file_name().is_some());
    let real = if is_named { None } else { parent(path).canonicalize().ok() };
    let path = real.map_or_else(|| path.to_owned(), |folder| folder.join(file_name(path)));
    (0..levels).fold(&*path, |path, _| parent(path)).to_owned()
}

/// The universal checkpoint in whose folder `zero` the file or folder at `path` lies.
fn universal_around(path: &Path) -> Option<Found> {
    let zero = path.ancestors().take(3).find(|folder| file_name(folder) == "zero")?;
    let names = listing::names(parent(zero)).ok()?;
    let mut found = marked(parent(zero), &names).into_iter();
    found.find(|found| found.format == Format::Universal).map(|found| as_whole(found, path))
}

fn megatron_around(rank_folder: &Path, part: &Path) -> Result<Found> {
    let folder = parent(rank_folder);
    refuse_by_name(folder, &listing::names(folder)?)?;
    Ok(as_whole(Found::new(Format::Megatron, folder), part))
}

fn of_file(path: &Path) -> Result<Found> {
    let (folder, name) = (parent(path), file_name(path));
    refuse_by_name(path, &[name.into()])?;
    if POINTERS.contains(&name) {
        return follow(folder, name);
    }
    if marks::is_index(name) {
        return Ok(Found::new(Format::HuggingFace, path));
    }
    if name == CONFIG || name == PARAMS {
        let names = listing::names(folder)?;
        let llama = marked(folder, &names).into_iter().find(|found| found.format == Format::Llama);
        let found = if name == CONFIG { hugging_face(folder, &names)? } else { llama };
        let Some(found) = found else {
            refuse!(Format, "{}: there are no weights beside this file", display_path(path));
        };
        return Ok(found);
    }
    if let Some(found) = whole_around(path)? {
        return Ok(found);
    }
    let mut storage = Storage::default();
    let file = storage.add_file(path)?;
    Ok(Found::new(single_format(sniff::container(&storage, file)?), path))
}

/// The checkpoint of which the file at `path` is a part, if its name or its place says that it is.
fn whole_around(path: &Path) -> Result<Option<Found>> {
    let (folder, name) = (parent(path), file_name(path));
    if name == MEGATRON_FILE {
        let rank_folder = above(path, 1);
        refuse_by_name(path, &[file_name(&rank_folder).into()])?;
        if marks::format_of(file_name(&rank_folder)) == Some(Format::Megatron) {
            return megatron_around(&rank_folder, path).map(Some);
        }
    }
    let format = marks::format_of(name);
    for folder in [above(path, 1), above(path, 2)] {
        let (_, files) = ruled::files_of(&folder.join(marks::RULES), &folder).unwrap_or_default();
        if files.iter().any(|file| file.canonicalize().ok() == path.canonicalize().ok()) {
            return Ok(Some(as_whole(Found::new(Format::TensorParallel, folder), path)));
        }
    }
    if let Some(format) = format {
        let names = listing::names(folder)?;
        refuse_by_name(folder, &names)?;
        let is_it = |found: &Found| {
            found.format == format || (format, found.format) == (Format::Zero2, Format::Universal)
        };
        let found = marked(folder, &names).into_iter().find(is_it);
        let is_list = [marks::MANIFEST, marks::RULES, ".metadata"].contains(&name);
        return Ok(found.map(|found| if is_list { found } else { as_whole(found, path) }));
    }
    let shard = ShardName::parse(name).filter(|shard| shard.count > 1);
    Ok(shard.map(|shard| {
        let (variant, container) =
            shard.extension.rsplit_once('.').unwrap_or(("", shard.extension));
        let variant = if variant.is_empty() { String::new() } else { format!(".{variant}") };
        let index = folder.join(format!("{}.{container}.index{variant}.json", shard.stem));
        as_whole(Found::new(Format::HuggingFace, if index.exists() { &index } else { path }), path)
    }))
}

fn single_format(container: Container) -> Format {
    match container {
        Container::Safetensors => Format::Safetensors,
        Container::Torch => Format::Torch,
    }
}

fn refuse_by_name(path: &Path, names: &[String]) -> Result<()> {
    match names.iter().find_map(|name| Some((name, marks::refused_kind(name)?))) {
        Some((name, kind)) => {
            let (path, name) = (display_path(path), quoted(name));
            refuse!(
                Unsupported,
                "{path}: this is {kind}, to judge by {name}, and those are not read"
            )
        }
        None => Ok(()),
    }
}
