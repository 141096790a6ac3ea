//! The folder of a fine-tuning run. It is a model that transformers loads, with the run's settings in
//! `run.json` and its latest state in `checkpoint`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use isoshard::checkpoint;
use serde::{Deserialize, Serialize};

use super::folder::{COMPANIONS, CONFIG, SAFETENSORS};
use super::hub::store;
use super::text::read_json;
use super::{Folder, weights};
use crate::axes::Meshes;
use crate::models::LanguageModel;
use crate::train::{Recipe, State};

const SETTINGS: &str = "run.json";
const STATE: &str = "checkpoint";

/// A run of fine-tuning.
#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    /// Its folder.
    #[serde(skip)]
    pub path: PathBuf,
    /// The folder or the name of the model that it starts from.
    pub model: PathBuf,
    /// The fingerprint of its text's tokens.
    pub text: String,
    /// Its settings.
    #[serde(flatten)]
    pub recipe: Recipe,
}

impl Run {
    /// The run that was started in the folder `path`.
    ///
    /// # Errors
    /// If none was.
    pub fn open(path: &Path) -> Result<Self> {
        let settings = path.join(SETTINGS);
        ensure!(settings.exists(), "{path:?} has no run to resume");
        let run = Run::deserialize(read_json(&settings)?);
        Ok(Run { path: path.into(), ..run.with_context(|| format!("{settings:?} is damaged"))? })
    }

    /// Checks that a run can start in `path` with nothing lost.
    ///
    /// # Errors
    /// Unless it is an empty folder, or does not exist.
    pub fn check_vacant(path: &Path) -> Result<()> {
        let advice = "continue it with --resume, or choose another --output";
        ensure!(!path.join(SETTINGS).exists(), "{path:?} has a run already; {advice}");
        let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            !path.exists() || is_empty(),
            "{path:?} is not an empty folder; choose another --output"
        );
        Ok(())
    }

    /// Writes the settings, and all of `base` but its weights.
    ///
    /// # Errors
    /// If a file cannot be read or written.
    pub fn start(&self, base: &Folder) -> Result<()> {
        store(&self.path.join(SETTINGS), &serde_json::to_vec_pretty(self)?[..])?;
        // transformers would round the new weights to the type of the old.
        let mut config = base.json.clone();
        ["dtype", "torch_dtype"].into_iter().for_each(|key| config[key] = "float32".into());
        store(&self.path.join(CONFIG), &serde_json::to_vec_pretty(&config)?[..])?;
        for name in COMPANIONS {
            if let Some(source) = base.file(name)? {
                store(&self.path.join(name), File::open(source)?)?;
            }
        }
        Ok(())
    }

    /// Whether a state has been saved. From then on, the run does not need the model that it started from.
    pub fn has_state(&self) -> bool {
        self.path.join(STATE).exists()
    }

    /// The saved state, on any mesh.
    ///
    /// # Errors
    /// If it is damaged.
    pub fn load<M: LanguageModel>(&self, config: &M::Config, meshes: &Meshes) -> Result<State<M>> {
        let like = State::new(weights::outline(config, meshes), &self.recipe);
        Ok(checkpoint::load(self.path.join(STATE), &like)?)
    }

    /// Replaces the saved state, and then the exported weights. Each is whole at all times.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn save<M: LanguageModel>(&self, state: &State<M>) -> Result<()> {
        checkpoint::save(self.path.join(STATE), state)?;
        weights::export(&state.model, &self.path.join(SAFETENSORS))
    }
}
