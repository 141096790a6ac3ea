//! A model's files, in a folder or on the Hub. Each is fetched when it is first needed, so a model that
//! cannot be run is refused before its weights are downloaded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use isoshard::checkpoint::Checkpoint;
use isoshard::cluster;
use serde_json::Value;

use super::Tokenizer;
use super::hub::{self, Repository};
use super::text::{read_json, read_text};
use crate::models::config::Config;
use crate::ranks::leader_first;

pub(super) const CONFIG: &str = "config.json";
pub(super) const SAFETENSORS: &str = "model.safetensors";
const GENERATION: &str = "generation_config.json";

/// The files that transformers reads beside the configuration and the weights.
pub(super) const COMPANIONS: [&str; 8] = [
    GENERATION,
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
];

/// A model as transformers saves it. On several ranks, its methods are collective.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    repository: Option<Repository>,
    pub(super) json: Value,
    /// What it is.
    pub config: Config,
}

impl Folder {
    /// The folder `model`, or else the model of that name on the Hub.
    ///
    /// # Errors
    /// If there is neither, or its architecture is not supported, or the ranks have different models.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        let model = model.as_ref();
        let found = leader_first(|| Folder::find(model)).and_then(Folder::alike_on_all_ranks);
        found.with_context(|| format!("cannot use the model {model:?}"))
    }

    /// Machines that share no cache may have different commits, and would each read their shards of another.
    fn alike_on_all_ranks(self) -> Result<Self> {
        let commit = self.repository.as_ref().map(|repository| repository.commit.clone());
        let all = cluster::all_gather((commit, self.json.to_string()))?;
        if let Some(rank) = all.iter().position(|other| *other != all[0]) {
            bail!("rank {rank} has another commit or {CONFIG} of it than rank 0");
        }
        Ok(self)
    }

    fn find(model: &Path) -> Result<Self> {
        let repository = match model.to_str().filter(|name| hub::is_name(name)) {
            _ if model.is_dir() => None,
            _ if model.exists() => bail!("it is a file; give the folder that has {CONFIG}"),
            Some(name) => Some(Repository::open(name).context("there is no such folder")?),
            None => bail!("there is no such folder"),
        };
        repository.iter().try_for_each(|repository| repository.fetch(CONFIG))?;
        let path = repository.as_ref().map_or(model.into(), Repository::snapshot);
        ensure!(path.join(CONFIG).exists(), "it has no {CONFIG}");
        let json = read_json(&path.join(CONFIG))?;
        Ok(Folder { config: Config::new(&json).context(CONFIG)?, path, repository, json })
    }

    /// The path of one of its files, if it has that.
    pub(super) fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        self.repository.iter().try_for_each(|repository| repository.fetch(name))?;
        Ok(Some(self.path.join(name)).filter(|path| path.exists()))
    }

    /// What one of its files says, or `null` if it lacks that.
    fn optional_json(&self, name: &str) -> Result<Value> {
        self.file(name)?.map_or(Ok(Value::Null), |path| read_json(&path))
    }

    /// Its weights, of which only the headers have been read.
    ///
    /// # Errors
    /// If it has none, or they cannot be fetched or are damaged.
    pub fn weights(&self) -> Result<Checkpoint> {
        leader_first(|| self.open_weights())
    }

    fn open_weights(&self) -> Result<Checkpoint> {
        for name in [SAFETENSORS, "pytorch_model.bin"] {
            if let Some(path) = self.file(name)? {
                return Ok(Checkpoint::open(path)?);
            }
            if let Some(index) = self.file(&format!("{name}.index.json"))? {
                let json = read_json(&index)?;
                let shards =
                    json["weight_map"].as_object().into_iter().flat_map(|map| map.values());
                // The library reports any that is missing, or lies elsewhere.
                for shard in shards.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
                    if hub::is_plain(shard) {
                        self.file(shard)?;
                    }
                }
                return Ok(Checkpoint::open(index)?);
            }
        }
        bail!("{:?} has no weights: neither {SAFETENSORS} nor pytorch_model.bin", self.path)
    }

    /// Its tokenizer.
    ///
    /// # Errors
    /// If it has none, or one that cannot be read.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        leader_first(|| self.read_tokenizer())
    }

    fn read_tokenizer(&self) -> Result<Tokenizer> {
        let settings = &self.optional_json("tokenizer_config.json")?;
        if let Some(path) = self.file("tokenizer.json")? {
            return Tokenizer::new(read_json(&path)?, settings)
                .context(format!("cannot use {path:?}"));
        }
        let (vocabulary, merges) = (self.file("vocab.json")?, self.file("merges.txt")?);
        let (vocabulary, merges) = vocabulary.zip(merges).context(format!(
            "{:?} has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt",
            self.path
        ))?;
        let added = &self.optional_json("added_tokens.json")?;
        Tokenizer::byte_level(read_json(&vocabulary)?, &read_text(&merges)?, added, settings)
            .context(format!("cannot use {vocabulary:?} with {merges:?}"))
    }

    /// The tokens with which it ends a text.
    ///
    /// # Errors
    /// If the file that lists them cannot be read.
    pub fn ends(&self) -> Result<Vec<u32>> {
        let generation = leader_first(|| self.optional_json(GENERATION))?;
        let stated = Some(&generation["eos_token_id"]).filter(|ends| !ends.is_null());
        let ends = stated.unwrap_or(&self.json["eos_token_id"]);
        let ends = ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice);
        Ok(ends.iter().filter_map(|end| end.as_u64()?.try_into().ok()).collect())
    }
}
