//! The fixtures, and ways to read, write and damage them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isoshard_checkpoint::copy::{CopyOptions, Reader, Replicas, read_whole};
use isoshard_checkpoint::formats::{self, ReadOptions, WriteOptions};
use isoshard_checkpoint::io::Storage;
use isoshard_checkpoint::model::{Entry, Format, Layout, Stored, StoredType, View};
use isoshard_checkpoint::{Checkpoint, Result};
use isoshard_layout::affine::AffineMap;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const MANIFEST: &str = "isoshard.json";

/// The type, shape and row-major bytes of each tensor.
pub(crate) type Tensors = BTreeMap<String, (StoredType, Vec<usize>, Vec<u8>)>;

fn cases() -> PathBuf {
    let own = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/data");
    std::env::var_os("ISOSHARD_TEST_DATA").map_or_else(own, PathBuf::from).join("checkpoints")
}

/// The checkpoint of a fixture.
pub(crate) fn fixture(name: &str) -> PathBuf {
    cases().join(name).join("ckpt")
}

/// The names of the fixtures that start with `prefix`, of which there must be some.
pub(crate) fn fixtures(prefix: &str) -> Vec<String> {
    let name =
        |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(cases()).unwrap().map(name).collect();
    names.retain(|name| name.starts_with(prefix) && fixture(name).is_dir());
    names.sort();
    assert!(!names.is_empty(), "no fixture starts with {prefix}");
    names
}

#[track_caller]
pub(crate) fn open(path: &Path) -> Checkpoint {
    formats::open(path, &ReadOptions::default()).unwrap()
}

pub(crate) fn try_tensors(checkpoint: &Checkpoint) -> Result<Tensors> {
    let read = |entry: &Entry| {
        let bytes = read_whole(&checkpoint.storage, entry)?;
        Ok((entry.name.clone(), (entry.dtype, entry.shape.to_vec(), bytes)))
    };
    checkpoint.entries.iter().map(read).collect()
}

#[track_caller]
pub(crate) fn tensors(checkpoint: &Checkpoint) -> Tensors {
    try_tensors(checkpoint).unwrap()
}

/// The tensors of a safetensors file, read without any of the crate's code.
pub(crate) fn plain_tensors(path: &Path) -> Tensors {
    let file = fs::read(path).unwrap();
    let (len, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
    let header: BTreeMap<String, Value> = serde_json::from_slice(header).unwrap();
    let tensor = |(name, slot): (String, Value)| {
        let numbers = |key| serde_json::from_value::<Vec<usize>>(slot[key].clone()).unwrap();
        let dtype = StoredType::from_code(slot["dtype"].as_str().unwrap()).unwrap();
        let range = numbers("data_offsets");
        (name, (dtype, numbers("shape"), data[range[0]..range[1]].to_vec()))
    };
    header.into_iter().filter(|(name, _)| name != "__metadata__").map(tensor).collect()
}

/// The true tensors of a fixture.
pub(crate) fn expected(name: &str) -> Tensors {
    plain_tensors(&cases().join(name).join("expected.safetensors"))
}

/// Demands that `got` has each tensor of `wanted`.
#[track_caller]
pub(crate) fn assert_holds(got: &Tensors, wanted: &Tensors, subject: &str) {
    for (name, (dtype, shape, bytes)) in wanted {
        let Some(got) = got.get(name) else { panic!("{subject}: {name} is missing") };
        assert_eq!((got.0, &got.1), (*dtype, shape), "{subject}: {name}");
        assert!(got.2 == *bytes, "{subject}: {name} has other bits");
    }
}

/// Demands that a fixture reads as its true tensors, and no others.
#[track_caller]
pub(crate) fn assert_matches(name: &str) {
    let (got, wanted) = (tensors(&open(&fixture(name))), expected(name));
    assert_holds(&got, &wanted, name);
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(wanted.keys()), "{name}");
}

/// Writes `source` in a new folder. Slabs are small, so that even the fixtures' tensors have several.
pub(crate) fn try_written(
    source: &Checkpoint,
    format: Format,
    options: &WriteOptions,
) -> Result<(TempDir, PathBuf)> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("output");
    let copying = CopyOptions { memory: 0, ..CopyOptions::default() };
    formats::write(source, format, &path, options, &copying).map(|_| (folder, path))
}

#[track_caller]
pub(crate) fn written(
    source: &Checkpoint,
    format: Format,
    options: &WriteOptions,
) -> (TempDir, PathBuf) {
    try_written(source, format, options).unwrap()
}

/// A tensor in memory, cut as `map` says. `byte` gives each byte of the row-major whole.
pub(crate) fn in_memory(
    storage: &mut Storage,
    name: &str,
    dtype: StoredType,
    map: AffineMap,
    byte: impl Fn(usize) -> u8,
) -> Entry {
    let views = map.shards().iter().map(|shard| {
        let mut bytes = vec![0; shard.shape.iter().product::<usize>() * dtype.size()];
        for piece in &shard.pieces {
            for mut flat in 0..piece.len() {
                let mut index = piece.shape.clone();
                index.iter_mut().rev().for_each(|len| (*len, flat) = (flat % *len, flat / *len));
                let [from, to] =
                    [&piece.full, &piece.shard].map(|side| side.at(&index) as usize * dtype.size());
                (0..dtype.size()).for_each(|at| bytes[to + at] = byte(from + at));
            }
        }
        let (_, blob) = storage.add_memory(name, bytes.len() as u64, Arc::new(bytes));
        Some(View::dense(blob, 0, &shard.shape))
    });
    let (views, shape) = (views.collect(), map.shape().to_vec());
    let stored = Stored { map, views };
    Entry::new(name.into(), dtype, &shape, Layout::new(move || Ok(stored.clone())))
}

/// Changes a manifest of ours as another writer might, with a checksum that fits.
pub(crate) fn rewrite(path: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(path.join(MANIFEST)).unwrap();
    assert!(text.contains(from), "{from} is not in {text}");
    let body = text[..text.len() - 12].replacen(from, to, 1);
    let sealed = format!("{body}{:08x}\"\n}}\n", crc32fast::hash(body.as_bytes()));
    fs::write(path.join(MANIFEST), sealed).unwrap();
}

/// Every file at or below `path`, in order.
pub(crate) fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect();
    files.sort();
    files
}

/// A copy of a fixture's checkpoint that can be changed.
pub(crate) fn copy_of(name: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let (from, to) = (fixture(name), folder.path().join("ckpt"));
    for file in files_in(&from) {
        let copy = to.join(file.strip_prefix(&from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
    (folder, to)
}

/// Truncates, or flips a bit in, one of the files at `path` that `is_chosen` accepts, `rounds` times.
/// Nothing may panic. A truncated file must be refused or leave the tensors as they were, and so must a
/// flipped one if `is_checksummed`. The files are put back.
pub(crate) fn assert_damage_is_noticed(
    path: &Path,
    is_chosen: impl Fn(&Path) -> bool,
    seed: u64,
    rounds: usize,
    is_checksummed: bool,
) {
    let sound = tensors(&open(path));
    let files: Vec<_> = files_in(path).into_iter().filter(|file| is_chosen(file)).collect();
    let (mut random, mut refused) = (SmallRng::seed_from_u64(seed), 0);
    for round in 0..rounds {
        let file = &files[random.random_range(0..files.len())];
        let original = fs::read(file).unwrap();
        // Headers and directories are at the ends, so those get most of the damage.
        let reach = if random.random_bool(0.7) { original.len().min(2048) } else { original.len() };
        let offset = random.random_range(0..reach);
        let at = if random.random() { offset } else { original.len() - 1 - offset };
        let (mut damaged, is_cut) = (original.clone(), round % 4 == 0);
        if is_cut {
            damaged.truncate(at);
        } else {
            damaged[at] ^= 1 << random.random_range(0..8);
        }
        fs::write(file, damaged).unwrap();
        let read = formats::open(path, &ReadOptions::default()).and_then(|checkpoint| {
            Reader::new(&checkpoint.storage, Replicas::Compare).finish_all()?;
            try_tensors(&checkpoint)
        });
        refused += usize::from(read.is_err());
        let is_wrong = (is_cut || is_checksummed) && read.is_ok_and(|got| got != sound);
        assert!(!is_wrong, "damage at byte {at} of {file:?} changed a tensor silently");
        fs::write(file, original).unwrap();
    }
    assert!(refused > 0, "no damage was refused");
}
