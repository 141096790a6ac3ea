//! Small files made without any of the crate's code, and what becomes of them.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::copy::{CopyOptions, read_whole};
use isoshard_checkpoint::formats::{self, ReadOptions, WriteOptions};
use isoshard_checkpoint::io::Storage;
use isoshard_checkpoint::model::{Format, Role, StoredType, Value};
use isoshard_checkpoint::{Checkpoint, torch};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::support::Tensors;

pub(crate) type Tensor = (StoredType, Vec<usize>, Vec<u8>);

pub(crate) fn integers(shape: &[usize], values: impl IntoIterator<Item = i32>) -> Tensor {
    (StoredType::I32, shape.into(), values.into_iter().flat_map(i32::to_le_bytes).collect())
}

/// A tensor whose elements count up from `first`.
pub(crate) fn counting(shape: &[usize], first: i32) -> Tensor {
    integers(shape, (first..).take(shape.iter().product()))
}

pub(crate) fn named<N: Into<String>>(tensors: impl IntoIterator<Item = (N, Tensor)>) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect()
}

pub(crate) fn raw_safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

pub(crate) fn save_with(path: &Path, tensors: &Tensors, metadata: Json) {
    let (mut header, mut data) = (json!({ "__metadata__": metadata }), Vec::new());
    for (name, (dtype, shape, bytes)) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] = json!({ "dtype": dtype.code(), "shape": shape, "data_offsets": offsets });
        data.extend(bytes);
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, raw_safetensors(&header.to_string(), &data)).unwrap();
}

pub(crate) fn save(path: &Path, tensors: &Tensors) {
    save_with(path, tensors, Json::Null);
}

pub(crate) fn json_in(path: &Path) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub(crate) fn edit_json(path: &Path, edit: impl FnOnce(&mut Json)) {
    let mut json = json_in(path);
    edit(&mut json);
    fs::write(path, json.to_string()).unwrap();
}

/// The tensors of one `torch.save` file by their dotted keys, and the rest of it.
pub(crate) fn torch_file(path: &Path) -> (Tensors, Value) {
    let (mut storage, mut entries) = (Storage::default(), Vec::new());
    let root = torch::load(&mut storage, path).unwrap();
    let nest = root.take_tensors("", &Role::Weight, &mut entries).unwrap();
    let read = |entry| read_whole(&storage, entry).unwrap();
    let tensors =
        entries.iter().map(|entry| (&entry.name, (entry.dtype, entry.shape.to_vec(), read(entry))));
    (named(tensors), nest)
}

/// Why `path` cannot be opened, which must be said on one line.
#[track_caller]
pub(crate) fn refusal(path: &Path) -> String {
    let message = formats::open(path, &ReadOptions::default()).unwrap_err().to_string();
    assert!(!message.contains('\n'), "{message}");
    message
}

/// What writing `source` would note.
#[track_caller]
pub(crate) fn notes_of(source: &Checkpoint, format: Format, options: &WriteOptions) -> String {
    let (folder, dry) =
        (TempDir::new().unwrap(), CopyOptions { dry_run: true, ..CopyOptions::default() });
    formats::write(source, format, &folder.path().join("out"), options, &dry)
        .unwrap()
        .notes
        .join("\n")
}

pub(crate) fn degree(ranks: usize) -> WriteOptions {
    WriteOptions { tensor_parallel: Some(ranks), ..WriteOptions::default() }
}

#[track_caller]
pub(crate) fn assert_says(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
