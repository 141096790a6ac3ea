//! A model's leaves as Hugging Face names and shapes them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use isoshard::checkpoint::{Checkpoint, Format, SaveOptions, Source, placeholder};
use isoshard::{Array, DType, Key};

use crate::axes::Meshes;
use crate::models::{LanguageModel, Matrix, Names};

/// The output layer of both architectures, which has no prefix.
const HEAD: &str = "lm_head.weight";
/// The path of the table of tokens in both.
const WORDS: &str = "words.table";

/// A leaf as it is stored.
struct Entry {
    name: String,
    /// The leaf's axes, in their stored order.
    order: Vec<usize>,
    /// Its stored shape, in which some of those are merged.
    shape: Vec<usize>,
}

impl Names {
    fn entry(&self, prefix: &str, path: &str, sizes: &[usize]) -> Entry {
        let (mut order, mut shape): (Vec<_>, _) = ((0..sizes.len()).collect(), sizes.to_vec());
        let (block, field, leaf) = match path.split('.').collect::<Vec<_>>()[..] {
            ["head", _] => return Entry { name: HEAD.into(), order, shape },
            ["blocks", number, field, leaf] => (format!("{}.{number}.", self.blocks), field, leaf),
            [field, leaf] => (String::new(), field, leaf),
            _ => unreachable!("a model has layers, and blocks of layers"),
        };
        let (_, layer, matrix) = self.layers.iter().find(|it| it.0 == field).expect("it is listed");
        let len = |sizes: &[usize]| sizes.iter().product();
        match (leaf, *matrix) {
            ("bias", _) => shape = vec![len(sizes)],
            (_, Matrix::Plain) => {}
            (_, Matrix::Straight(inputs)) => {
                shape = vec![len(&sizes[..inputs]), len(&sizes[inputs..])]
            }
            (_, Matrix::Transposed(inputs)) => {
                order.rotate_left(inputs);
                shape = vec![len(&sizes[inputs..]), len(&sizes[..inputs])];
            }
        }
        let leaf = if leaf == "bias" { leaf } else { "weight" };
        Entry { name: format!("{prefix}{block}{layer}.{leaf}"), order, shape }
    }
}

/// A model that has shapes and shardings, but no weights.
pub fn outline<M: LanguageModel>(config: &M::Config, meshes: &Meshes) -> M {
    M::new(config, &placeholder(&Key::new(0)), meshes)
}

/// Reads each shard of a model straight onto its device.
///
/// # Errors
/// If the checkpoint is damaged, or does not have just the tensors that `config` calls for.
pub fn load<M: LanguageModel>(
    checkpoint: &Checkpoint,
    config: &M::Config,
    meshes: &Meshes,
) -> Result<M> {
    let (like, names) = (outline::<M>(config, meshes), M::NAMES);
    let has_prefix = checkpoint.tensors().any(|tensor| tensor.name().starts_with(names.prefix));
    let prefix = if has_prefix { names.prefix } else { "" };
    let source = |(path, leaf): (String, Array)| {
        let entry = names.entry(prefix, &path, leaf.shape());
        (path, Source::new(entry.name).order(&entry.order).reshaped())
    };
    let mut sources: HashMap<_, _> = like.leaves().into_iter().map(source).collect();
    if !sources.contains_key("head.table") {
        let words = names.entry(prefix, WORDS, &[]).name;
        sources.insert(WORDS.into(), tied_table(checkpoint, &words)?.into());
    }
    let loader = (checkpoint.loader().cast())
        .rename(|path| sources.get(path).cloned().unwrap_or_else(|| path.into()))
        .ignore(|name| name == HEAD || names.unused.iter().any(|end| name.ends_with(end)));
    Ok(loader.load(&like)?)
}

/// The name of the one table of a tied model, which may be stored as its `words`, its head, or both.
fn tied_table<'a>(checkpoint: &Checkpoint, words: &'a str) -> Result<&'a str> {
    let [table, head] = [words, HEAD].map(|name| checkpoint.tensors().find(|it| it.name() == name));
    let (Some(table), Some(head)) = (table, head) else {
        return Ok(if head.is_some() { HEAD } else { words });
    };
    let values = |name| checkpoint.loader().array(name, None)?.cast(DType::F32).fingerprint();
    ensure!(
        table.tied_to() == Some(HEAD)
            || head.tied_to() == Some(words)
            || values(words)? == values(HEAD)?,
        "{HEAD} differs from {words}, to which config.json ties it; set tie_word_embeddings to false"
    );
    Ok(words)
}

/// The tensors of `model`, or of its gradient, by their stored names and in their stored shapes.
pub fn as_stored<M: LanguageModel>(model: &M) -> BTreeMap<String, Array> {
    let stored = |(path, leaf): (String, Array)| {
        let Entry { name, order, shape } = M::NAMES.entry(M::NAMES.prefix, &path, leaf.shape());
        (name, leaf.transpose(&order[..]).reshape(&shape[..]))
    };
    model.leaves().into_iter().map(stored).collect()
}

/// Writes `model` as one safetensors file that transformers loads.
///
/// # Errors
/// If the file cannot be written.
pub fn export(model: &impl LanguageModel, path: &Path) -> Result<()> {
    SaveOptions::new().format(Format::Safetensors).save(path, &as_stored(model))?;
    Ok(())
}
