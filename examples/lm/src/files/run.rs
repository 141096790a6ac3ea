//! The folder of a fine-tuning run. It is a model that transformers loads, with the run's settings in
//! `run.json` and its latest state in `checkpoint`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use isoshard::checkpoint;
use serde::{Deserialize, Serialize};

use super::folder::{COMPANIONS, CONFIG, SAFETENSORS};
use super::store::{UNFINISHED, store};
use super::text::{parse_json, read_text};
use super::{Folder, weights};
use crate::axes::Meshes;
use crate::models::LanguageModel;
use crate::ranks::{kept_by_leader, on_leader};
use crate::train::{Recipe, State};

const SETTINGS: &str = "run.json";
const STATE: &str = "checkpoint";

/// What a run was asked to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The folder or the name of the model that it starts from.
    pub model: PathBuf,
    /// The fingerprint of its text's tokens.
    pub text: String,
    /// The step that it stops after.
    pub steps: u32,
    /// How it trains.
    #[serde(flatten)]
    pub recipe: Recipe,
}

/// A run's folder, which no other process has meanwhile.
///
/// On several ranks, what touches its files is collective. All write their shards of a state, and the leader
/// does the rest.
#[derive(Debug)]
pub struct Run {
    path: PathBuf,
    has_state: bool,
    _claim: Option<Claim>,
}

/// The leader's hold on a folder.
#[derive(Debug)]
struct Claim {
    /// The folder, if it was not there before.
    made: Option<PathBuf>,
    _lock: File,
}

impl Run {
    /// Takes the folder `path`, and makes it if need be.
    ///
    /// # Errors
    /// If that fails, or another process has it.
    pub fn claim(path: &Path) -> Result<Self> {
        let claim = kept_by_leader(|| Claim::new(path))?;
        let has_state = on_leader(|| Ok(path.join(STATE).exists()))?;
        Ok(Run { path: path.into(), has_state, _claim: claim })
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The settings that it has.
    ///
    /// # Errors
    /// If it has none, or they are damaged.
    pub fn settings(&self) -> Result<Settings> {
        let path = self.path.join(SETTINGS);
        let text = on_leader(|| {
            ensure!(path.exists(), "{:?} has no run to resume", self.path);
            read_text(&path)
        })?;
        Settings::deserialize(parse_json(&text, &path)?)
            .with_context(|| format!("{path:?} is damaged"))
    }

    /// Whether a state has been saved. From then on, the run does not need the model that it started from.
    pub fn has_state(&self) -> bool {
        self.has_state
    }

    /// Checks that a run can start here with nothing lost.
    ///
    /// # Errors
    /// Unless the folder is empty, but for the files of a run that never saved a step.
    pub fn check_vacant(&self) -> Result<()> {
        let (path, is_run) = (&self.path, self.settings().is_ok());
        let advice = "continue it with --resume, or choose another --output";
        ensure!(!(is_run && self.has_state()), "{path:?} has a run already; {advice}");
        let is_leftover =
            |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with(UNFINISHED);
        let is_vacant = on_leader(|| match is_run {
            true => Ok(!path.join(SAFETENSORS).exists()),
            false => Ok(fs::read_dir(path)?.all(|entry| entry.is_ok_and(is_leftover))),
        })?;
        ensure!(is_vacant, "{path:?} is not an empty folder; choose another --output");
        Ok(())
    }

    /// Writes the settings.
    ///
    /// # Errors
    /// If that fails.
    pub fn record(&self, settings: &Settings) -> Result<()> {
        kept_by_leader(|| {
            store(&self.path.join(SETTINGS), &serde_json::to_vec_pretty(settings)?[..])
        })
        .map(drop)
    }

    /// Copies all of `base` but its weights.
    ///
    /// # Errors
    /// If a file cannot be read or written.
    pub fn furnish(&self, base: &Folder) -> Result<()> {
        kept_by_leader(|| self.copy_companions(base)).map(drop)
    }

    fn copy_companions(&self, base: &Folder) -> Result<()> {
        // transformers would round the new weights to the type of the old.
        let mut config = base.json.clone();
        ["dtype", "torch_dtype"].into_iter().for_each(|key| config[key] = "float32".into());
        store(&self.path.join(CONFIG), &serde_json::to_vec_pretty(&config)?[..])?;
        for name in COMPANIONS {
            match (base.file(name)?, self.path.join(name)) {
                (Some(source), copy) => store(&copy, File::open(source)?)?,
                (None, stale) if stale.exists() => fs::remove_file(stale)?,
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// The saved state, on any mesh.
    ///
    /// # Errors
    /// If it is damaged.
    pub fn load<M: LanguageModel>(
        &self,
        config: &M::Config,
        recipe: &Recipe,
        meshes: &Meshes,
    ) -> Result<State<M>> {
        let like = State::new(weights::outline(config, meshes), recipe);
        Ok(checkpoint::load(self.path.join(STATE), &like)?)
    }

    /// Replaces the saved state, and then the exported weights. Each is whole at all times.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn save<M: LanguageModel>(&mut self, state: &State<M>) -> Result<()> {
        checkpoint::save(self.path.join(STATE), state)?;
        self.has_state = true;
        weights::export(&state.model, &self.path.join(SAFETENSORS))
    }
}

impl Claim {
    fn new(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        ensure!(
            is_new || path.is_dir(),
            "{path:?} is not an empty folder; choose another --output"
        );
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
        let lock = lock.with_context(|| format!("cannot use the folder {path:?}"))?;
        // Some file systems have no locks, which is no reason not to train.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another process is training in {path:?}");
        }
        Ok(Claim { made: is_new.then(|| path.into()), _lock: lock })
    }
}

/// A run that was refused leaves no empty folder.
impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(folder) = &self.made {
            let _ = fs::remove_dir(folder);
        }
    }
}
