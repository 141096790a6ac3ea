//! Carries a Llama-like model between the namings and descriptions of Llama, Megatron and Hugging Face.

use std::path::PathBuf;

use serde_json::Value as Json;

use super::architecture::{Architecture, Tensors};
use super::llama_names::{Naming, is_frequencies, renamed, translated};
use super::megatron_args::Arguments;
use crate::error::{refuse, some_of};
use crate::formats::WriteOptions;
use crate::formats::companions::{companion, read_json};
use crate::formats::marks::{CONFIG, PARAMS};
use crate::model::{Checkpoint, Entry, Role};
use crate::{Result, quoted};

/// The file `name` that came with `source`, or that lies beside its files.
pub(super) fn described_in(source: &Checkpoint, name: &str) -> Option<PathBuf> {
    // The last file is the one that points to the newest step, if there is such a one.
    let ends = [source.storage.paths().next(), source.storage.paths().last()];
    let beside =
        || ends.iter().flatten().map(|path| path.with_file_name(name)).find(|path| path.is_file());
    companion(source, name).map(PathBuf::from).or_else(beside)
}

pub(super) fn naming(entries: &[Entry]) -> Naming {
    let is_llama = |entry: &Entry| renamed(&entry.key, Naming::Llama).is_some();
    let is_hub = |entry: &Entry| renamed(&entry.key, Naming::HuggingFace).is_some();
    if entries.iter().any(is_llama) && !entries.iter().any(is_hub) {
        Naming::Llama
    } else {
        Naming::HuggingFace
    }
}

/// The sizes of the model in `source`, from the description that goes with its naming.
pub(super) fn architecture(source: &Checkpoint) -> Result<Architecture> {
    let (name, parse): (_, fn(&Json) -> _) = match (naming(&source.entries), Arguments::of(source))
    {
        (Naming::Llama, _) => (PARAMS, Architecture::from_params),
        (Naming::HuggingFace, Some(arguments)) => return arguments.architecture(),
        (Naming::HuggingFace, None) => (CONFIG, Architecture::from_config),
    };
    let Some(path) = described_in(source, name) else {
        refuse!(
            Argument,
            "the model's number of heads is unknown: put its {name} beside the source"
        );
    };
    parse(&read_json(&path)?).map_err(|error| error.in_file(&path))
}

/// The model's own tensors in `source`, under the naming `wanted`.
pub(super) fn model_tensors(
    source: &Checkpoint,
    wanted: Naming,
    notes: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let (model, others): (Vec<_>, Vec<_>) =
        source.entries.iter().cloned().partition(Entry::is_in_model);
    if !others.is_empty() {
        let names: Vec<_> = others.iter().map(|entry| &*entry.name).collect();
        notes.push(format!(
            "these files hold only the model, so these were left out: {}",
            some_of(&names)
        ));
    }
    // Names in a nest, such as `model.norm.weight` under `state`, are no part of the model's.
    let bare = |entry: Entry| Entry { name: entry.key.clone(), ..entry };
    let model: Vec<_> = model.into_iter().map(bare).collect();
    if naming(&model) == wanted { Ok(model) } else { translate(source, &model, notes) }
}

fn translate(
    source: &Checkpoint,
    entries: &[Entry],
    notes: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let (from, width) = (naming(entries), architecture(source)?.head_width);
    let (frequencies, kept): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| is_frequencies(&entry.key));
    if !frequencies.is_empty() {
        let names: Vec<_> = frequencies.iter().map(|entry| &*entry.name).collect();
        notes.push(format!(
            "the model computes these anew, so they were left out: {}",
            some_of(&names)
        ));
    }
    let is_unknown =
        |entry: &&&Entry| entry.role != Role::Other && renamed(&entry.key, from).is_none();
    let unknown: Vec<_> = kept.iter().filter(is_unknown).map(|entry| &*entry.name).collect();
    if !unknown.is_empty() {
        refuse!(Argument, "Llama has no place for these: {}", some_of(&unknown));
    }
    let whose = if from == Naming::Llama { "Hugging Face's" } else { "Llama's" };
    notes
        .push(format!("the tensors were given {whose} names, and its order of query and key rows"));
    let one = |entry: &Entry| {
        translated(entry, from, width).map_err(|error| error.about(quoted(&entry.name)))
    };
    kept.into_iter().map(one).collect()
}

/// The entries of `source`, translated if they are those of Llama's files.
pub(crate) fn with_hugging_face_names(
    source: &Checkpoint,
    notes: &mut Vec<String>,
) -> Result<Option<Vec<Entry>>> {
    let is_llama =
        naming(&source.entries) == Naming::Llama && described_in(source, PARAMS).is_some();
    is_llama.then(|| translate(source, &source.entries, notes)).transpose()
}

/// A `config.json` for `entries`, if `source` describes a model that transformers has.
pub(crate) fn configuration(
    source: &Checkpoint,
    entries: &[Entry],
    options: &WriteOptions,
    notes: &mut Vec<String>,
) -> Option<Json> {
    let is_llama_like = match Arguments::of(source) {
        Some(arguments) => arguments.is_llama_like(),
        None => naming(&source.entries) == Naming::Llama,
    };
    let tensors = Tensors(entries);
    let dtype = options.dtype_of(tensors.find("q_proj.weight").filter(|_| is_llama_like)?);
    architecture(source).ok()?.config(&tensors, dtype, notes)
}
