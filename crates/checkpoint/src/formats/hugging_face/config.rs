//! The files beside a model's weights, and what `config.json` says about those.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::Result;
use crate::error::{error, refuse};
use crate::formats::listing::{self, file_name};
use crate::formats::marks::{CONFIG, PARAMS};
use crate::io::{Output, Storage};
use crate::model::{Checkpoint, Entry, StoredType};

/// The most bytes in a configuration or an index.
pub(super) const LARGEST_JSON: u64 = 128 << 20;
pub(super) const HEAD: &str = "lm_head.weight";

/// The files in `folder` that configure a model or its tokenizer. They are added to `storage`.
pub(crate) fn companions(folder: &Path, storage: &mut Storage) -> Result<Vec<PathBuf>> {
    const NAMES: [&str; 7] = [
        PARAMS,
        CONFIG,
        "special_tokens_map.json",
        "added_tokens.json",
        "merges.txt",
        "normalizer.json",
        "bpe.codes",
    ];
    const STARTS: [&str; 8] = [
        "tokenizer.",
        "vocab.",
        "chat_template.",
        "LICENSE",
        "NOTICE",
        "modeling_",
        "configuration_",
        "tokenization_",
    ];
    const ENDINGS: [&str; 4] = ["_config.json", ".model", ".spm", ".tiktoken"];
    let belongs = |name: &&String| {
        NAMES.contains(&name.as_str())
            || STARTS.iter().any(|start| name.starts_with(start))
            || ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    let mut paths: Vec<_> =
        listing::names(folder)?.iter().filter(belongs).map(|name| folder.join(name)).collect();
    paths.retain(|path| storage.add_file(path).is_ok());
    Ok(paths)
}

/// The companion of this name.
pub(crate) fn companion<'a>(source: &'a Checkpoint, name: &str) -> Option<&'a Path> {
    source.companions.iter().map(PathBuf::as_path).find(|path| file_name(path) == name)
}

/// The JSON object in a file that Python wrote, with `null` for the numbers that JSON lacks.
pub(crate) fn read_json(path: &Path) -> Result<Json> {
    let text = listing::read_text(path, LARGEST_JSON)?;
    let finite = || {
        ["-Infinity", "Infinity", "NaN"]
            .iter()
            .fold(text.clone(), |text, word| text.replace(word, "null"))
    };
    let json: Json = (serde_json::from_str(&text))
        .or_else(|cause| serde_json::from_str(&finite()).map_err(|_| cause))
        .map_err(|cause| error!(Format, "this is not JSON: {cause}").in_file(path))?;
    if !json.is_object() {
        refuse!(Format, "{}: this is not a JSON object", crate::display_path(path));
    }
    Ok(json)
}

/// The embedding that `config` ties [`HEAD`] to, if the head would be loaded under that name and no
/// other. `entries` are the stored tensors.
pub(super) fn owner_of_head<'a>(
    config: &Json,
    entries: impl Iterator<Item = &'a Entry> + Clone,
) -> Option<&'a Entry> {
    const EMBEDDINGS: [&str; 5] = [
        "model.embed_tokens.weight",
        "model.decoder.embed_tokens.weight",
        "transformer.wte.weight",
        "transformer.word_embeddings.weight",
        "backbone.embeddings.weight",
    ];
    // Older releases of transformers tie by default, and leave defaults out of the file.
    let is_tied = config["tie_word_embeddings"].as_bool();
    let has_head = match config["architectures"][0].as_str() {
        Some(class) => ["ForCausalLM", "LMHeadModel"].iter().any(|end| class.ends_with(end)),
        None => is_tied == Some(true),
    };
    let is_head =
        |entry: &Entry| entry.name.starts_with("lm_head.") && entry.name.ends_with(".weight");
    let mut owners = entries.clone().filter(|entry| EMBEDDINGS.contains(&&*entry.name));
    let is_certain = has_head && is_tied != Some(false) && !entries.into_iter().any(is_head);
    owners.next().filter(|owner| is_certain && owner.tied_to.is_none() && owners.next().is_none())
}

/// Writes the source's configuration with `dtype` for each floating-point type that it gives its
/// weights, since transformers would cast them back. The rest stays as it is, to the byte.
pub(crate) fn write_cast_config(
    source: &Checkpoint,
    dtype: StoredType,
    output: &mut Output,
) -> Result<()> {
    let Some(path) = companion(source, CONFIG) else { return Ok(()) };
    let text = listing::read_text(path, LARGEST_JSON)?;
    let mut pieces: Vec<_> = text.split('"').collect();
    for at in 2..pieces.len() {
        let is_value =
            matches!(pieces[at - 2], "dtype" | "torch_dtype") && pieces[at - 1].trim() == ":";
        if is_value && StoredType::from_name(pieces[at]).is_some_and(StoredType::is_float) {
            pieces[at] = dtype.name();
        }
    }
    output.file(CONFIG)?.write(pieces.join("\"").as_bytes())
}
