//! What a file is, by its first bytes.

use crate::Result;
use crate::error::refuse;
use crate::io::{FileId, Storage};

/// The files that hold tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Safetensors,
    Torch,
}

/// Files that are taken for checkpoints: where their mark lies, the mark, and what they are.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, b"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"),
    (0, b"GGUF", "a GGUF file, which is not read"),
    (0, b"lmgg", "a GGML file, which is not read"),
    (0, b"tjgg", "a GGML file, which is not read"),
    (0, b"\x89HDF", "an HDF5 file, which is not read"),
    (0, b"\x93NUMPY", "a NumPy array, which is not read as a checkpoint"),
    (0, b"\x0c\xdb\x3a\x2a", "part of an Orbax checkpoint, which is not read"),
    (4, b"TFL3", "a TensorFlow Lite model, which is not read"),
    (0, b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (0, b"\xfd7zXZ", "compressed with xz; unpack it first"),
    (257, b"ustar", "a tar archive; unpack it first"),
    (0, b"<!DOCTYPE", "a web page; its download may have failed"),
    (0, b"<!doctype", "a web page; its download may have failed"),
    (0, b"<html", "a web page; its download may have failed"),
];

/// Formats with no mark of their own.
const FOREIGN_EXTENSIONS: &[(&str, &str)] = &[
    ("onnx", "an ONNX model, which is not read"),
    ("msgpack", "a Flax checkpoint, which is not read"),
    ("npz", "a NumPy archive, which is not read"),
    ("keras", "a Keras model, which is not read"),
];

/// What the contents of a file show.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sniffed {
    Container(Container),
    /// Something known, in words that follow "this is".
    Foreign(&'static str),
    Unknown,
}

pub(crate) fn sniff(storage: &Storage, file: FileId) -> Result<Sniffed> {
    let bytes = storage.read(file, 0..storage.file_len(file).min(264))?;
    let has = |at: usize, mark: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let extension = storage.path(file).extension().unwrap_or_default();
    let by_mark = || FOREIGN.iter().find(|(at, mark, _)| has(*at, mark)).map(|found| found.2);
    let by_name = FOREIGN_EXTENSIONS.iter().find(|(known, _)| extension == *known);
    Ok(if starts_like_safetensors(&bytes) {
        Sniffed::Container(Container::Safetensors)
    } else if let Some(what) = by_mark().or(by_name.map(|found| found.1)) {
        Sniffed::Foreign(what)
    } else if crate::torch::is_container(&bytes) {
        Sniffed::Container(Container::Torch)
    } else {
        Sniffed::Unknown
    })
}

/// Whether a file that starts with `bytes` looks like safetensors, whole or damaged.
fn starts_like_safetensors(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\n', ..])
}

/// The container of a file that should hold tensors.
pub(crate) fn container(storage: &Storage, file: FileId) -> Result<Container> {
    let name = storage.name(file);
    match (sniff(storage, file)?, storage.file_len(file)) {
        (Sniffed::Container(container), _) => Ok(container),
        (Sniffed::Foreign(what), _) => refuse!(Unsupported, "{name}: this is {what}"),
        (Sniffed::Unknown, 0) => refuse!(Format, "{name}: the file is empty"),
        (Sniffed::Unknown, _) => {
            refuse!(
                Format,
                "{name}: the file is damaged, or is neither safetensors nor torch.save's"
            )
        }
    }
}
