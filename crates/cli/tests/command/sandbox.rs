//! A folder of its own for each test, and ways to run the command in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use isoshard::{Array, Element};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The product of the sandbox's `a.npy` and `b.npy`.
pub(crate) const PRODUCT: [f32; 4] = [58.0, 64.0, 139.0, 154.0];

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    /// Starts with `a.npy`, 2 by 3, and `b.npy`, 3 by 2, which count from 1 to 12.
    pub(crate) fn new() -> Self {
        let sandbox = Sandbox(TempDir::new().unwrap());
        sandbox.save("a.npy", &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]);
        sandbox.save("b.npy", &[7.0_f32, 8.0, 9.0, 10.0, 11.0, 12.0], &[3, 2]);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn save<T: Element>(&self, name: &str, values: &[T], shape: &[usize]) {
        Array::from_slice(shape, values, None).unwrap().save_npy(self.path(name)).unwrap();
    }

    pub(crate) fn load(&self, name: &str) -> Array {
        Array::load_npy(self.path(name), None).unwrap()
    }

    /// The command with the words of `line` as its arguments. Only spaces separate them.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isoshard"));
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    /// What `script` prints in bash, which has the command on its path and the sandbox for a home.
    #[track_caller]
    pub(crate) fn bash(&self, script: &str) -> String {
        let folder = Path::new(env!("CARGO_BIN_EXE_isoshard")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.current_dir(self.0.path()).env("HOME", self.0.path()).env("PATH", path);
        let Output { status, stdout, stderr } =
            bash.args(["-o", "pipefail", "-c", script]).output().unwrap();
        assert!(status.success(), "{script}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// What a run that succeeds prints.
    #[track_caller]
    pub(crate) fn text(&self, line: &str) -> String {
        let (code, output, errors) = self.run(line);
        assert_eq!((code, errors.as_str()), (Some(0), ""), "{line}");
        output
    }

    /// The one object that a run that succeeds prints with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    /// Asserts that `line` exits with `code` and one message that has all `words`, both with and
    /// without `--json`, and that it changes no file.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, code: i32, words: &[&str]) {
        let before = self.contents();
        let (text_code, text_output, errors) = self.run(line);
        assert_eq!((text_code, text_output.as_str()), (Some(code), ""), "{line}: {errors}");
        assert!(code == 2 || errors.lines().count() == 1, "{line}: {errors}");

        let (json_code, json_output, json_errors) = self.run(&format!("{line} --json"));
        let object: Value = serde_json::from_str(&json_output).unwrap();
        let message = object["error"].as_str().unwrap();
        assert_eq!((json_code, &object), (Some(code), &json!({ "error": message })), "{line}");
        for text in [&errors, &json_errors, message] {
            assert!(words.iter().all(|word| text.contains(word)), "{line}: {text}");
        }
        assert!(self.contents() == before, "{line} changed a file");
    }

    /// The exit code, the standard output and the standard error.
    pub(crate) fn run(&self, line: &str) -> (Option<i32>, String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    fn contents(&self) -> Contents {
        contents(self.0.path())
    }
}

/// The bytes of each file in a folder and below it. Folders have none.
pub(crate) type Contents = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// All that is in `folder`, by its path from there. Links to folders are not followed.
pub(crate) fn contents(folder: &Path) -> Contents {
    let mut all = Contents::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            all.extend(contents(&entry.path()).into_iter().map(|(path, it)| (name.join(path), it)));
        }
        all.insert(name, fs::read(entry.path()).ok());
    }
    all
}

/// The value of `key` in each object of `list`.
pub(crate) fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|object| object[key].clone()).collect()
}
