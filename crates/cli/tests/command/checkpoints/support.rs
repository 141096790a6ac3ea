//! The fixtures, and safetensors files as their reference implementation reads and writes them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::sandbox::{Sandbox, contents};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Tensor {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
    pub(super) bytes: Vec<u8>,
}

pub(super) type Tensors = BTreeMap<String, Tensor>;

/// A float32 tensor with `value` of each flat index.
pub(super) fn floats(shape: &[usize], value: impl Fn(usize) -> f32) -> Tensor {
    let bytes = (0..shape.iter().product()).flat_map(|at| value(at).to_le_bytes()).collect();
    Tensor { dtype: Dtype::F32, shape: shape.to_vec(), bytes }
}

pub(super) fn named<const N: usize>(tensors: [(&str, Tensor); N]) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
}

fn cases() -> PathBuf {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(own, PathBuf::from).join("checkpoints")
}

/// The names of all fixtures.
pub(super) fn fixtures() -> Vec<String> {
    let folders = fs::read_dir(cases()).unwrap().map(Result::unwrap);
    let folders = folders.filter(|folder| folder.path().join("ckpt").is_dir());
    let mut names: Vec<_> = folders.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    assert!(!names.is_empty());
    names
}

/// The words of a list of texts, such as a report's notes, on one line.
pub(super) fn joined(texts: &Value) -> String {
    let texts = texts.as_array().unwrap().iter().map(|text| text.as_str().unwrap());
    texts.collect::<Vec<_>>().join("; ")
}

/// Asserts that `got` has each of the `wanted` tensors, without printing their bytes.
#[track_caller]
pub(super) fn assert_holds(got: &Tensors, wanted: &Tensors, case: &str) {
    for (name, tensor) in wanted {
        let found = got.get(name).unwrap_or_else(|| panic!("{case}: {name} is missing"));
        assert_eq!((found.dtype, &found.shape), (tensor.dtype, &tensor.shape), "{case}: {name}");
        assert!(found.bytes == tensor.bytes, "{case}: {name} has other bits");
    }
}

impl Sandbox {
    /// A sandbox with a copy of a fixture: `ckpt` and `expected.safetensors`.
    pub(crate) fn with_fixture(name: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.copy_fixture(name, "");
        sandbox
    }

    /// Copies a folder of the fixtures, such as `hf_sharded/ckpt`, to the folder `to`.
    pub(crate) fn copy_fixture(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        for (path, bytes) in contents(&cases().join(from)) {
            let path = self.path(to).join(path);
            match bytes {
                Some(bytes) => fs::write(path, bytes).unwrap(),
                None => fs::create_dir(path).unwrap(),
            }
        }
    }

    pub(super) fn read_tensors(&self, name: &str) -> Tensors {
        let file = fs::read(self.path(name)).unwrap();
        let owned = |(name, view): (String, TensorView)| {
            let (shape, bytes) = (view.shape().to_vec(), view.data().to_vec());
            (name, Tensor { dtype: view.dtype(), shape, bytes })
        };
        SafeTensors::deserialize(&file).unwrap().tensors().into_iter().map(owned).collect()
    }

    pub(super) fn write_tensors(&self, name: &str, tensors: &Tensors) {
        let views = tensors.iter().map(|(name, Tensor { dtype, shape, bytes })| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        fs::write(self.path(name), safetensors::serialize(views, None).unwrap()).unwrap();
    }

    pub(super) fn expected(&self) -> Tensors {
        self.read_tensors("expected.safetensors")
    }

    /// Every tensor of the checkpoint that `source` names, with any flags after it.
    #[track_caller]
    pub(super) fn all_tensors(&self, source: &str) -> Tensors {
        self.text(&format!("convert {source} all.safetensors --to safetensors --with-optimizer"));
        self.read_tensors("all.safetensors")
    }

    /// The paths from the sandbox of the files below `folder` whose names end with `ending`.
    pub(super) fn files(&self, folder: &str, ending: &str) -> Vec<String> {
        let files = contents(&self.path(folder)).into_iter().filter(|(_, bytes)| bytes.is_some());
        let paths = files.map(|(path, _)| format!("{folder}/{}", path.display()));
        paths.filter(|path| path.ends_with(ending)).collect()
    }

    /// The command, under the limit that `ulimit` sets with these arguments.
    pub(super) fn limited(&self, limit: &str, line: &str) -> Command {
        let script = format!("ulimit {limit} && exec \"$0\" {line}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_isoshard")]).current_dir(self.path(""));
        command
    }
}
