//! The files that go along with a model's weights in any format: its configuration and its tokenizer.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::listing::{self, file_name};
use super::marks::{CONFIG, PARAMS};
use crate::Result;
use crate::error::{error, refuse};
use crate::io::{Output, Storage};
use crate::model::{Checkpoint, StoredType};

/// The most bytes in a configuration or an index.
pub(super) const LARGEST_JSON: u64 = 128 << 20;

/// The files in `folder` that configure a model or its tokenizer. They are added to `storage`.
pub(super) fn companions(folder: &Path, storage: &mut Storage) -> Result<Vec<PathBuf>> {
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
pub(super) fn companion<'a>(source: &'a Checkpoint, name: &str) -> Option<&'a Path> {
    source.companions.iter().map(PathBuf::as_path).find(|path| file_name(path) == name)
}

/// The JSON object in a file that Python wrote, with `null` for the numbers that JSON lacks.
pub(super) fn read_json(path: &Path) -> Result<Json> {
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

/// Adds the companions of `source` to an output whose floats are cast to `dtype`, if there is one.
pub(super) fn write_companions(
    source: &Checkpoint,
    dtype: Option<StoredType>,
    output: &mut Output,
) -> Result<()> {
    dtype.map_or(Ok(()), |dtype| write_cast_config(source, dtype, output))?;
    source.companions.iter().try_for_each(|companion| copy_companion(companion, output))
}

/// Writes the source's configuration with `dtype` for each floating-point type that it gives its
/// weights, since transformers would cast them back. The rest stays as it is, to the byte.
fn write_cast_config(source: &Checkpoint, dtype: StoredType, output: &mut Output) -> Result<()> {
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

/// Copies a file into the output, unless the writer has made one of its name.
fn copy_companion(path: &Path, output: &mut Output) -> Result<()> {
    const PIECE: u64 = 1 << 20;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if output.has(&*name) {
        return Ok(());
    }
    let mut storage = Storage::default();
    let (input, mut file) = (storage.add_file(path)?, output.file(&name)?);
    let len = storage.file_len(input);
    (0..len)
        .step_by(PIECE as usize)
        .try_for_each(|start| file.write(&storage.read(input, start..len.min(start + PIECE))?))
}
