//! DeepSpeed's checkpoints, and ways to look into their files and change them.

mod damage;
mod moves;
mod variants;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::Checkpoint;
use isoshard_checkpoint::copy::read_whole;
use isoshard_checkpoint::formats::{self, ReadOptions, WriteOptions};
use isoshard_checkpoint::io::{Output, Storage};
use isoshard_checkpoint::model::{TensorView, Value};
use isoshard_checkpoint::torch::{self, Archive};

use crate::support::{files_in, try_tensors};

fn on(ranks: usize) -> WriteOptions {
    WriteOptions { ranks: Some(ranks), ..WriteOptions::default() }
}

fn extra<'a>(checkpoint: &'a Checkpoint, key: &str) -> &'a Value {
    &checkpoint.state.extras.iter().find(|(name, _)| name == key).unwrap().1
}

fn tag_folder(path: &Path) -> PathBuf {
    let tag = |name| fs::read_to_string(path.join(name));
    path.join(tag("latest").or_else(|_| tag("latest_universal")).unwrap())
}

/// The files below `path` whose paths hold `word`.
fn files_with(path: &Path, word: &str) -> Vec<PathBuf> {
    let has_word =
        |file: &PathBuf| file.strip_prefix(path).unwrap().to_str().unwrap().contains(word);
    files_in(path).into_iter().filter(has_word).collect()
}

/// Demands that reading `path` fails with a message that holds each of `words`.
#[track_caller]
fn assert_refused(path: &Path, words: &[&str]) {
    let read = formats::open(path, &ReadOptions::default()).and_then(|it| try_tensors(&it));
    let Err(refusal) = read else { panic!("{words:?}: it was read") };
    assert!(words.iter().all(|word| refusal.to_string().contains(word)), "{words:?}: {refusal}");
}

/// What one file holds.
struct Saved {
    storage: Storage,
    root: Value,
}

impl Saved {
    fn load(path: &Path) -> Self {
        let mut storage = Storage::default();
        let root = torch::load(&mut storage, path).unwrap();
        Saved { storage, root }
    }

    fn with_bytes(
        &self,
        value: &Value,
        mut replace: impl FnMut(&TensorView, Vec<u8>) -> Value,
    ) -> Value {
        let replaced = value.map_tensors(&mut |_, tensor| {
            let tensor = tensor.as_view().unwrap();
            Ok(Some(replace(tensor, read_whole(&self.storage, &tensor.entry(String::new()))?)))
        });
        replaced.unwrap().unwrap()
    }

    /// The value that `keys` lead to, with the type, shape and bytes of each tensor in its place,
    /// and plain dictionaries in the order of their keys.
    fn contents(&self, keys: &[&str]) -> Value {
        fn sorted(value: &Value) -> Value {
            match value {
                Value::List(values) => Value::list(values.iter().map(sorted)),
                Value::Dict(items) => {
                    let mut items =
                        Vec::from_iter(items.iter().map(|(key, it)| (key.clone(), sorted(it))));
                    items.sort_by_key(|(key, _)| format!("{key:?}"));
                    Value::dict(items)
                }
                _ => value.clone(),
            }
        }
        let value = keys.iter().fold(&self.root, |value, key| value.get(key).unwrap());
        sorted(&self.with_bytes(value, |TensorView { dtype, shape, .. }, bytes| {
            Value::tuple([Value::dtype(*dtype), Value::size(shape), Value::Bytes(bytes.into())])
        }))
    }
}

/// Saves a file again, with what `change` gives for the value that `keys` lead to. `None` removes it.
/// Each tensor with elements gets a storage of its own, and the archive loses its name.
fn edit(path: &Path, keys: &[&str], change: impl Fn(&Value) -> Option<Value>) {
    fn changed(
        value: &Value,
        keys: &[&str],
        change: &dyn Fn(&Value) -> Option<Value>,
    ) -> Option<Value> {
        let Some((&first, rest)) = keys.split_first() else { return change(value) };
        let is_it = |key: &Value| {
            key.as_text() == Some(first) || key.as_usize().is_some_and(|it| it.to_string() == first)
        };
        let mut items = value.as_items().unwrap().to_vec();
        if !items.iter().any(|(key, _)| is_it(key)) {
            items.push((first.into(), Value::None));
        }
        Some(Value::dict(items.into_iter().filter_map(|(key, value)| {
            let value = if is_it(&key) { changed(&value, rest, change)? } else { value };
            Some((key, value))
        })))
    }
    let saved = Saved::load(path);
    let mut output = Output::new(path.parent().map(Path::to_owned));
    let mut archive = Archive::new(output.file("edited").unwrap());
    let mut placeholders = HashMap::new();
    let root = saved.with_bytes(&changed(&saved.root, keys, &change).unwrap(), |tensor, bytes| {
        let mut store = || archive.literal(tensor.dtype, &tensor.shape, &bytes).unwrap();
        match bytes.is_empty() {
            true => placeholders.entry(tensor.clone()).or_insert_with(store).clone(),
            false => store(),
        }
    });
    archive.finish(&root).unwrap();
    fs::rename(path.with_file_name("edited"), path).unwrap();
}

/// The same for each file whose path holds `word`.
fn edit_all(path: &Path, word: &str, keys: &[&str], change: impl Fn(&Value) -> Option<Value>) {
    files_with(path, word).iter().for_each(|file| edit(file, keys, &change));
}
