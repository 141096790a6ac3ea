//! The checkpoints in `tests/data/released`, which every release must read, and all that they hold.

mod generate;

use std::fs;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::copy::{CopyOptions, read_whole};
use isoshard_checkpoint::formats::{self, ReadOptions};
use isoshard_checkpoint::model::{Entry, Format, Group, Object, Role, State, Value};
use isoshard_checkpoint::operations::verify_data;
use isoshard_checkpoint::{Checkpoint, ErrorKind};
use tempfile::TempDir;

use crate::support::{MANIFEST, files_in, open, rewrite};

type Check = fn(&Checkpoint);

/// Each sample, the checksum of its manifest, which covers all the others, and its check.
const SAMPLES: [(&str, &str, Check); 4] = [
    ("types", "d68f2a2c", check_types),
    ("maps", "a96dceb1", check_maps),
    ("state", "7e48afa9", check_state),
    ("loose", "84136354", check_loose),
];

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/released/v1").join(name)
}

/// Opens a sample, and checks its checksums and every byte of every tensor.
fn open_whole(path: &Path) -> Checkpoint {
    let sample = open(path);
    assert_eq!((sample.format, sample.numerics), (Format::Isoshard, Some(1)));
    assert!(sample.notes.is_empty(), "{:?}", sample.notes);
    assert_eq!(verify_data(&sample, &CopyOptions::default()).unwrap().bytes_unchecked, 0);
    for entry in &sample.entries {
        let owner = entry.tied_to.as_ref().unwrap_or(&entry.name);
        let first = sample.entries.iter().position(|other| other.name == *owner).unwrap() as u8;
        let counting = Vec::from_iter((first..).take(entry.bytes() as usize));
        assert_eq!(read_whole(&sample.storage, entry).unwrap(), counting, "{}", entry.name);
    }
    sample
}

/// Asserts that `sample` has weights under their own names, and nothing else.
fn assert_bare(sample: &Checkpoint, ranks: usize) {
    let is_plain =
        |it: &Entry| it.role == Role::Weight && it.key == it.name && it.tied_to.is_none();
    assert!(sample.entries.iter().all(is_plain));
    assert!(sample.state.is_empty() && sample.metadata.is_empty() && sample.companions.is_empty());
    assert_eq!((sample.ranks, sample.tensor_parallel), (ranks, 1));
}

fn check_types(sample: &Checkpoint) {
    assert_bare(sample, 1);
    assert!(sample.entries.iter().all(|entry| entry.shape[..] == [2]));
    let found = sample.entries.iter().map(|it| (&*it.name, it.dtype.name(), it.bytes() / 2));
    let expected = [
        ("BOOL", "bool", 1),
        ("I8", "int8", 1),
        ("I16", "int16", 2),
        ("I32", "int32", 4),
        ("I64", "int64", 8),
        ("U8", "uint8", 1),
        ("U16", "uint16", 2),
        ("U32", "uint32", 4),
        ("U64", "uint64", 8),
        ("F8_E4M3", "float8_e4m3fn", 1),
        ("F8_E5M2", "float8_e5m2", 1),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz", 1),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz", 1),
        ("F8_E8M0", "float8_e8m0fnu", 1),
        ("F16", "float16", 2),
        ("BF16", "bfloat16", 2),
        ("F32", "float32", 4),
        ("F64", "float64", 8),
        ("C64", "complex64", 8),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

/// A tensor's name and shape, and the rank and the shape of each shard that is stored.
fn shards_of(entry: &Entry) -> String {
    let map = entry.layout.stored().unwrap().map;
    let stored = map.shards().iter().filter(|shard| !shard.shape.contains(&0));
    let shards = stored.map(|shard| format!(" {}:{:?}", shard.rank, shard.shape));
    format!("{} {:?}{}", entry.name, entry.shape, String::from_iter(shards))
}

fn check_maps(sample: &Checkpoint) {
    assert_bare(sample, 4);
    assert!(sample.entries.iter().all(|entry| entry.dtype.name() == "int16"));
    let expected = [
        "uneven [5, 2] 0:[2, 2] 1:[2, 2] 2:[1, 2]",
        "tiles [2, 3] 0:[1, 2] 1:[1, 1] 2:[1, 2] 3:[1, 1]",
        "replicas [3] 0:[3]",
        "replicated halves [4] 0:[2] 2:[2]",
        "scalar [] 0:[]",
        "empty [0, 3]",
        "flat [2, 4] 0:[3] 1:[3] 2:[2]",
        "fused [6] 0:[3] 1:[3]",
        "shared row [5, 2] 0:[3, 2] 1:[4]",
        "cyclic [6] 0:[3] 1:[3]",
        "transposed [2, 3] 3:[3, 2]",
        "reversed [4] 0:[2] 1:[2]",
        "turned [2, 3] 2:[6]",
        "far [2] 100000:[2]",
    ];
    assert_eq!(Vec::from_iter(sample.entries.iter().map(shards_of)), expected);
}

fn check_state(sample: &Checkpoint) {
    let is_pair = |entry: &Entry| entry.dtype.name() == "float32" && entry.shape[..] == [2];
    assert!(sample.entries.iter().all(is_pair));
    let found =
        sample.entries.iter().map(|it| (&*it.name, &*it.key, &it.role, it.tied_to.as_deref()));
    let odd = "\x22\x5c\x0a\x1b\u{540d}\u{524d}\u{1f642}";
    let expected = [
        ("model.embed", "embed", &Role::Weight, None),
        ("optim.exp_avg.embed", "embed", &Role::Optimizer("exp_avg".into()), None),
        ("../up/and down", "../up/and down", &Role::Frozen, None),
        (odd, odd, &Role::Buffer, None),
        ("", "", &Role::Other, None),
        ("$head", "$head", &Role::Weight, Some("model.embed")),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!((sample.ranks, sample.tensor_parallel), (3, 2));
    assert_eq!(format!("{:?}", sample.metadata), r#"{"licence": "MIT", "été": ""}"#);
    assert!(matches!(&sample.companions[..], [only] if only.ends_with("config.json")));

    // Floats are compared by their bits, since a NaN equals nothing and the two zeros are equal.
    let mut state = sample.state.clone();
    let (name, floats) = state.extras.remove(1);
    let bits = Vec::from_iter(floats.to::<Vec<f64>>().unwrap().into_iter().map(f64::to_bits));
    let expected = [0x8000 << 48, 0x7ff0 << 48, 0xfff0 << 48, 0x7ff8 << 48, 0xfff8 << 48 | 1];
    assert_eq!((&*name, &bits[..]), ("floats", &expected[..]));
    assert_eq!(state, state_without_floats());
}

fn state_without_floats() -> State {
    let named = |items: &[(&str, Value)]| {
        Vec::from_iter(items.iter().map(|(key, value)| (key.to_string(), value.clone())))
    };
    let model = Value::dict([("embed", Value::tensor("model.embed"))]);
    let settings = named(&[("lr", (0.1 + 0.2).into()), ("betas", Value::tuple([0.9, 0.999]))]);
    let plain = [
        Value::None,
        Value::Bool(true),
        Value::Int(i64::MIN),
        Value::Float(1.0),
        Value::Float(f64::from_bits(1)),
        "text".into(),
        Value::List([].into()),
        Value::dict([("b", 1), ("a", 2)]),
    ];
    let object = Object {
        class: Value::global("tasks", "Queue"),
        arguments: vec![1.into()],
        is_new: true,
        appended: vec![2.into()],
        items: vec![(3.into(), 4.into())],
        state: Some(Value::dict([("owner", Value::Cycle(7))])),
        identity: Some(7),
    };
    State {
        nest: Some(Value::dict([("model", model), ("random", Value::tensor(""))])),
        groups: vec![
            Group { parameters: vec!["embed".into()], settings, step: Some((1 << 24) + 1) },
            Group::default(),
        ],
        extras: named(&[
            ("plain", Value::list(plain)),
            ("wide", Value::BigInt((1 - (1_i128 << 64)).to_le_bytes()[..9].into())),
            ("bytes", Value::Bytes([0, 255].into())),
            ("keys", Value::dict([(Value::Int(1), "one"), ("$tuple".into(), "text")])),
            ("object", object.into()),
        ]),
    }
}

fn check_loose(sample: &Checkpoint) {
    assert_bare(sample, 1);
    let found = sample.entries.iter().map(|entry| (shards_of(entry), entry.dtype.name()));
    assert_eq!(Vec::from_iter(found), [("bytes [10] 0:[10]".to_owned(), "uint8")]);
}

#[test]
fn every_released_sample_is_read_whole() {
    for (name, checksum, check) in SAMPLES {
        let text = fs::read(released(name).join(MANIFEST)).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&text).unwrap();
        assert_eq!(manifest["crc32"], checksum, "{name}: a released sample is never written again");
        check(&open_whole(&released(name)));
    }
}

#[test]
fn the_generator_still_makes_those_samples() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released");
    generate::all(&folder);
    SAMPLES.iter().for_each(|(name, _, check)| check(&open_whole(&folder.join(name))));
}

#[test]
fn a_sample_of_a_later_version_is_refused_with_advice() {
    let folder = TempDir::new().unwrap();
    for file in files_in(&released("maps")) {
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    rewrite(folder.path(), "\"version\": 1", "\"version\": 2");
    let error = formats::open(folder.path(), &ReadOptions::default()).unwrap_err();
    let advice = "isoshard.json: the checkpoint has format version 2, and this release reads version \
                  1; a newer isoshard may read it";
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().ends_with(advice),
        "{error}"
    );
}
