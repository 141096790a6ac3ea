//! Models, runs of them, and runs of the command.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use isoshard::Runtime;
use isoshard_lm::axes::Meshes;
use isoshard_lm::files::{Folder, weights};
use isoshard_lm::generate::{Ending, Options, Prompt, generate};
use isoshard_lm::models::LanguageModel;
use isoshard_lm::models::config::Config;
use isoshard_lm::models::{gpt2::Gpt2, llama::Llama};
use isoshard_lm::sample::Sampling;
use serde_json::Value;

pub(crate) const DISTILGPT2: &str = "distilbert/distilgpt2";

pub(crate) fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data").join(name)
}

pub(crate) fn small(name: &str) -> PathBuf {
    data("models").join(name)
}

pub(crate) fn meshes(text: &str) -> Meshes {
    text.parse().unwrap()
}

/// A model that can be loaded from a folder of its architecture.
pub(crate) trait Load: LanguageModel {
    fn config(config: &Config) -> &Self::Config;

    fn load(model: impl AsRef<Path>, meshes: &Meshes) -> Self {
        let folder = Folder::open(model).unwrap();
        weights::load(&folder.weights().unwrap(), Self::config(&folder.config), meshes).unwrap()
    }
}

impl Load for Gpt2 {
    fn config(config: &Config) -> &Self::Config {
        let Config::Gpt2(config) = config else { panic!("it is not GPT-2") };
        config
    }
}

impl<T: isoshard::Float> Load for Llama<T> {
    fn config(config: &Config) -> &Self::Config {
        let Config::Llama(config) = config else { panic!("it is not Llama") };
        config
    }
}

/// `len` tokens that the small models know, and that differ with `seed`.
pub(crate) fn text(seed: usize, len: usize) -> Vec<u32> {
    (0..len).map(|place| ((seed + 3) * (place + 7) * (place + seed + 1) % 307) as u32).collect()
}

/// Runs `body` where every device has private memory.
pub(crate) fn isolated<R>(body: impl FnOnce() -> R) -> R {
    Runtime::builder().threads(2).isolated(true).build().unwrap().run(body)
}

pub(crate) fn greedy(tokens: usize) -> Options {
    Options { tokens, sampling: Sampling::default(), ends: Vec::new() }
}

/// The new tokens and the ending of each row, and how many programs were traced.
pub(crate) fn continued(
    model: &impl LanguageModel,
    meshes: &Meshes,
    prompts: &[Prompt],
    options: &Options,
) -> (Vec<(Vec<u32>, Ending)>, usize) {
    let mut rows = vec![(Vec::new(), None); prompts.len()];
    let traces = generate(model, meshes, prompts, options, &mut |row, token, ending| {
        assert!(std::mem::replace(&mut rows[row].1, ending).is_none(), "row {row} had ended");
        rows[row].0.push(token);
        Ok(())
    });
    let traces = traces.unwrap();
    (rows.into_iter().map(|(tokens, ending)| (tokens, ending.unwrap())).collect(), traces)
}

/// A temporary working folder for the command, which cannot reach the Hub from there.
pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// It has the small GPT-2 as `gpt2`, and a text as `text.txt`.
    pub(crate) fn new() -> Self {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        sandbox.copy_model("gpt2", "gpt2");
        let line = |number| format!("The night train {number} crossed the river near the café.\n");
        sandbox.write("text.txt", (0..40).map(line).collect::<String>());
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub(crate) fn copy_model(&self, model: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        for file in fs::read_dir(small(model)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), self.path(to).join(file.file_name())).unwrap();
        }
    }

    /// The command with the words of `line`, and then `more`.
    pub(crate) fn command(&self, line: &str, more: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isoshard-lm"));
        command.args(line.split_whitespace()).args(more).current_dir(self.0.path());
        let settings =
            [("HF_HOME", self.0.path().as_os_str()), ("HF_HUB_OFFLINE", OsStr::new("1"))];
        command.envs(settings).env_remove("HF_HUB_CACHE").env_remove("HF_TOKEN");
        command
    }

    pub(crate) fn json(&self, line: &str, more: &[&str]) -> Value {
        json_of(&mut self.command(line, more))
    }

    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, more: &[&str], cause: &str) {
        assert_refused(&mut self.command(line, more), cause);
    }
}

#[track_caller]
pub(crate) fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub(crate) fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&stdout_of(command.arg("--json"))).unwrap()
}

#[track_caller]
pub(crate) fn assert_refused(command: &mut Command, cause: &str) {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert!(message.starts_with("error: ") && message.contains(cause), "{message}");
    assert_eq!((status.code(), message.lines().count()), (Some(1), 1), "{message}");
}
