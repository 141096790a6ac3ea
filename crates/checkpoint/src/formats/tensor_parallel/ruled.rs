//! Ranks' files of any model, by a user's rules.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::file_names::FileNames;
use super::gather::{RankFiles, holds_tensors};
use super::rules::Rules;
use super::scatter::{Scatter, Surroundings, degree};
use crate::copy::Copier;
use crate::error::{error, refuse, some_of};
use crate::formats::companions::companions;
use crate::formats::listing::{self, file_name};
use crate::formats::marks::RULES;
use crate::formats::sniff::container;
use crate::formats::{ReadOptions, WriteOptions};
use crate::io::{Output, Storage};
use crate::model::{Checkpoint, Format, Role, Value};
use crate::{Result, display_path};

/// The most bytes in a rules file.
const LARGEST_RULES: u64 = 64 << 20;

/// The rules at `path`, and their text.
fn load(path: &Path) -> Result<(Rules, String)> {
    let text = listing::read_text(path, LARGEST_RULES)?;
    Ok((Rules::parse(&text).map_err(|error| error.in_file(path))?, text))
}

/// The rules' names for the files, or else the pattern of all the files of tensors in `folder`.
fn file_names(rules: &Rules, folder: &Path) -> Result<Option<FileNames>> {
    if rules.files.is_some() {
        return Ok(rules.files.clone());
    }
    let (mut names, mut storage) = (listing::names(folder)?, Storage::default());
    names.retain(|name| {
        storage.add_file(&folder.join(name)).and_then(|file| container(&storage, file)).is_ok()
    });
    Ok(FileNames::common_to(&names))
}

/// Whether the rules at `path` name their files, and which files of `folder` they take.
pub(crate) fn files_of(path: &Path, folder: &Path) -> Result<(bool, Vec<PathBuf>)> {
    let (rules, _) = load(path)?;
    let present = file_names(&rules, folder)?.map(|names| names.present(folder)).transpose()?;
    Ok((
        rules.files.is_some(),
        present.into_iter().flatten().map(|(_, name)| folder.join(name)).collect(),
    ))
}

pub(crate) fn read(folder: &Path, options: &ReadOptions) -> Result<Checkpoint> {
    // The rules that the files were written by are the true ones. Others are then meant for an output.
    let own = folder.join(RULES);
    let path = options.rules.as_ref().filter(|_| !own.exists()).unwrap_or(&own);
    let (rules, _) = load(path)?;
    let Some(names) = file_names(&rules, folder)? else {
        refuse!(
            Argument,
            "{}: the rules need `files` to tell the ranks' files",
            display_path(path)
        );
    };
    let mut files = RankFiles::read(&names.find(folder, rules.ranks)?, rules.within.as_deref())?;
    files.storage.add_file(path)?;
    if options.rules.as_ref().is_some_and(|given| given != path) {
        files.notes.push(format!("the files were read by their own rules, {}", display_path(path)));
    }
    let mut checkpoint = files
        .into_checkpoint(Format::TensorParallel, &rules)
        .map_err(|error| error.in_file(folder))?;
    if rules.ranks.is_none() {
        let ranks = checkpoint.tensor_parallel;
        checkpoint.notes.push(format!(
            "the rules have no `ranks`, so the {ranks} files found were taken to be all"
        ));
    }
    checkpoint.companions = companions(folder, &mut checkpoint.storage)?;
    Ok(checkpoint)
}

pub(crate) fn write(
    source: &Checkpoint,
    options: &WriteOptions,
    output: &mut Output,
    copier: &Copier,
) -> Result<()> {
    let own = || source.storage.paths().find(|path| file_name(path) == RULES);
    let Some(path) = options.rules.as_deref().or_else(own) else {
        refuse!(Argument, "tensor-parallel files need rules, which say how to split each tensor");
    };
    let (rules, text) = load(path)?;
    let options = &WriteOptions {
        tensor_parallel: options.tensor_parallel.or(rules.ranks),
        ..options.clone()
    };
    let ranks = degree(source, options)?;
    let ending = if rules.within.is_some() { ".pt" } else { ".safetensors" };
    let names = rules.files.clone().unwrap_or_else(|| FileNames::new("rank_", 2, ending, None));

    let scatter = Scatter::new(&source.entries, &rules, ranks, options)?;
    let uneven: Vec<_> = scatter.uneven().map(|entry| &*entry.name).collect();
    if !uneven.is_empty() {
        output
            .notes
            .push(format!("the first ranks get more of these than the last: {}", some_of(&uneven)));
    }
    // Only a file that keeps the model under a key has room for anything else.
    let has_room = rules.within.is_some() && !names.of(0).ends_with(".safetensors");
    let (values, left_out) = source
        .state
        .extras
        .iter()
        .cloned()
        .partition::<Vec<_>, _>(|(_, value)| has_room && !holds_tensors(value));
    note_losses(source, &left_out, output);
    if source.entries.iter().any(|entry| entry.role != Role::Weight || entry.tied_to.is_some()) {
        output.notes.push("tensor-parallel files do not record roles or ties".into());
    }
    let surroundings = Surroundings { within: rules.within.as_deref(), values };
    let placed = scatter.lay_out(output, |rank| names.of(rank), &surroundings)?;

    let mut written: serde_json::Value =
        serde_json::from_str(&text).map_err(|cause| error!(Format, "{cause}"))?;
    if ["tensors", "affine_map"].iter().all(|key| written.get(key).is_none()) {
        written = json!({ "affine_map": written });
    }
    (written["files"], written["ranks"]) = (names.to_string().into(), ranks.into());
    output.file(RULES)?.write(format!("{written:#}\n").as_bytes())?;
    copier.copy(output, &placed)
}

/// Notes the `extras` of `source` that the ranks' files will lack, and its optimizer's groups.
pub(super) fn note_losses(source: &Checkpoint, extras: &[(String, Value)], output: &mut Output) {
    let mut lost: Vec<_> = extras.iter().map(|(key, _)| &**key).collect();
    lost.extend((!source.state.groups.is_empty()).then_some("param_groups"));
    if !lost.is_empty() {
        output.notes.push(format!("these values were left out: {}", some_of(&lost)));
    }
}
