//! Our own format.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isoshard_checkpoint::copy::{CopyOptions, Reader, Replicas, Scratch};
use isoshard_checkpoint::formats::{self, ReadOptions, WriteOptions, check_manifest};
use isoshard_checkpoint::io::Storage;
use isoshard_checkpoint::model::{Entry, Format, Group, Layout, Role, StoredType, Value, View};
use isoshard_checkpoint::{Checkpoint, ErrorKind};
use isoshard_layout::Region;
use isoshard_layout::affine::AffineMap;
use rand::prelude::*;
use tempfile::TempDir;

use crate::support::{
    self, MANIFEST, files_in, in_memory, open, plain_tensors, rewrite, tensors, try_tensors,
};

/// A tensor in which each byte of an element is the low byte of its address.
fn entry(storage: &mut Storage, name: &str, dtype: StoredType, map: AffineMap) -> Entry {
    in_memory(storage, name, dtype, map, |byte| (byte / dtype.size()) as u8)
}

/// Every kind of thing that the format holds, over three ranks.
fn sample() -> Checkpoint {
    let mut storage = Storage::default();
    let mut add = |name, dtype, map| entry(&mut storage, name, dtype, map);
    let shared = [vec![0..2, 6..8], vec![2..4, 6..8], vec![4..8; 1]];
    let mut entries = vec![
        add("mask", StoredType::U8, AffineMap::flat_even(&[7], 3).unwrap()),
        add("embed", StoredType::F32, AffineMap::split(&[5, 8], 1, &[3, 3, 2]).unwrap()),
        add("qkv", StoredType::BF16, AffineMap::gather(&[8, 3], 0, &shared).unwrap()),
        add("count", StoredType::I64, AffineMap::replicated(&[], 3)),
        add("none", StoredType::F16, AffineMap::replicated(&[0, 4], 2)),
        add("optim.exp_avg.embed", StoredType::F32, AffineMap::flat_even(&[5, 8], 3).unwrap()),
    ];
    entries[3].role = Role::Buffer;
    (entries[5].role, entries[5].key) = (Role::Optimizer("exp_avg".into()), "embed".into());
    let (name, tied_to) = ("head".to_owned(), Some("embed".to_owned()));
    entries.push(Entry { key: name.clone(), name, tied_to, ..entries[1].clone() });

    let mut sample = Checkpoint::new(Format::Zero3, storage, entries);
    sample.ranks = 3;
    sample.metadata.insert("licence".into(), "MIT".into());
    let settings = vec![("lr".into(), Value::Float(0.1 + 0.2))];
    sample.state.groups.push(Group { parameters: vec!["embed".into()], settings, step: Some(3) });
    sample.state.extras.push(("global_steps".into(), Value::Int(3)));
    sample
}

fn written(source: &Checkpoint, ranks: Option<usize>) -> (TempDir, PathBuf) {
    support::written(source, Format::Isoshard, &WriteOptions { ranks, ..WriteOptions::default() })
}

#[track_caller]
fn assert_same(got: &Checkpoint, source: &Checkpoint) {
    let described = |checkpoint: &Checkpoint| -> Vec<_> {
        let entries = checkpoint.entries.iter().cloned();
        entries.map(|entry| (entry.name, entry.key, entry.role, entry.tied_to)).collect()
    };
    assert_eq!(described(got), described(source));
    assert_eq!((&got.state, &got.metadata), (&source.state, &source.metadata));
    assert!(tensors(got) == tensors(source));
}

fn refusal(path: &Path) -> isoshard_checkpoint::Error {
    formats::open(path, &ReadOptions::default()).and_then(|read| try_tensors(&read)).unwrap_err()
}

#[test]
fn everything_comes_back_at_any_number_of_ranks() {
    let source = sample();
    for (ranks, files) in [(None, 3), (Some(1), 1), (Some(2), 2), (Some(1000), 8)] {
        let (_folder, path) = written(&source, ranks);
        let read = open(&path);
        assert_same(&read, &source);
        assert_eq!((read.format, read.ranks), (Format::Isoshard, ranks.unwrap_or(3)));
        assert_eq!((files_in(&path).len(), read.notes.len()), (files + 1, 0));
    }
}

#[test]
fn the_checkpoints_of_other_programs_come_back_with_their_companions() {
    for name in
        ["ds_zero2_roundrobin", "ds_autotp_gqa", "dcp_mesh2d", "torch_train_state", "hf_sharded"]
    {
        let source = open(&support::fixture(name));
        let (_folder, path) = written(&source, None);
        let read = open(&path);
        assert_same(&read, &source);
        assert_eq!(read.companions.len(), source.companions.len(), "{name}");
    }
}

#[test]
fn version_one_is_read_and_written_as_it_was_released() {
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/native");
    assert_same(&open(&frozen), &sample());
    let (_folder, path) = written(&sample(), None);
    let contents =
        |path| -> Vec<_> { files_in(path).iter().map(|f| fs::read(f).unwrap()).collect() };
    assert!(contents(&path) == contents(&frozen));
}

#[test]
fn a_setting_goes_with_the_tensor_that_it_names() {
    let mut source = sample();
    source.state.groups[0].settings.push(("scale".into(), Value::tensor("count")));
    source.retain(|entry| entry.name != "count");
    assert_eq!(open(&written(&source, None).1).state, sample().state);
}

#[test]
fn the_files_are_safetensors_and_hold_replicas_and_ties_once() {
    let source = sample();
    let (_folder, path) = written(&source, None);
    let file = |rank| plain_tensors(&path.join(format!("isoshard-0000{rank}.safetensors")));
    let stored = (0..3).flat_map(file).map(|(_, (_, _, bytes))| bytes.len() as u64);
    let owners = source.entries.iter().filter(|entry| entry.tied_to.is_none());
    assert_eq!(stored.sum::<u64>(), owners.map(Entry::bytes).sum::<u64>());
    assert_eq!(file(2)["embed"].1, [5, 2]);
    assert_eq!(file(1)["mask"].2, [3, 4, 5]);
}

#[test]
fn the_manifest_does_not_list_the_ranks_of_a_tensor_one_by_one() {
    let mut storage = Storage::default();
    let rows = entry(&mut storage, "rows", StoredType::U8, AffineMap::replicated(&[199, 2], 1));
    let (_folder, path) = written(&Checkpoint::new(Format::Torch, storage, vec![rows]), Some(100));
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(path.join(MANIFEST)).unwrap()).unwrap();
    assert_eq!(manifest["tensors"][0]["shards"].as_array().unwrap().len(), 2);
    assert_eq!(tensors(&open(&path))["rows"].2, (0..398).map(|at| at as u8).collect::<Vec<_>>());
}

#[test]
fn a_part_is_read_and_checked_without_the_rest() {
    let (mut storage, shape) = (Storage::default(), [64, 16 << 10]);
    let (_, blob) = storage.add_memory("big", 1 << 20, Arc::new(vec![7; 1 << 20]));
    let layout = Layout::whole(&shape, View::dense(blob, 0, &shape));
    let big = Entry::new("big".into(), StoredType::U8, &shape, layout);
    let (_folder, path) = written(&Checkpoint::new(Format::Torch, storage, vec![big]), None);
    let file = path.join("isoshard-00000.safetensors");
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();

    let checkpoint = open(&path);
    let read = |row: usize| {
        let reader = Reader::new(&checkpoint.storage, Replicas::Compare);
        let (region, slab) = (Region::whole(&shape).with(0, row..row + 1), &mut vec![0; shape[1]]);
        reader.tensor(&checkpoint.entries[0])?.read(&region, slab, &mut Scratch::default())?;
        reader.finish().map(|_| reader.bytes_read())
    };
    assert_eq!(read(9).unwrap(), 64 << 10);
    assert!(read(61).unwrap_err().to_string().contains("isoshard-00000.safetensors"));
}

#[test]
fn a_newer_format_is_refused_and_other_numerics_are_noted_and_kept() {
    let (_folder, path) = written(&sample(), None);
    rewrite(&path, "\"numerics\": 1", "\"unknown\": [], \"numerics\": 2");
    let read = open(&path);
    assert!(read.notes[0].contains("version 2 of the numerics"));
    assert_same(&read, &sample());
    assert_eq!(open(&written(&read, Some(2)).1).notes, read.notes);

    fs::write(path.join(MANIFEST), r#"{"format": "isoshard", "version": 2, "tensors": 0}"#)
        .unwrap();
    let error = refusal(&path);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("format version 2"), "{error}");
}

#[test]
fn any_missing_or_foreign_file_is_named() {
    let (_folder, path) = written(&sample(), None);
    let (_other, foreign) = written(&sample(), Some(3));
    for file in files_in(&path) {
        let (name, bytes) = (file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        fs::remove_file(&file).unwrap();
        assert!(refusal(&path).to_string().contains(name), "{name}");
        fs::copy(foreign.join(name), &file).unwrap();
        assert!(refusal(&path).to_string().contains("another checkpoint's"), "{name}");
        fs::write(&file, bytes).unwrap();
        assert_same(&open(&file), &sample());
    }
}

#[test]
fn a_manifest_that_is_sound_but_false_is_refused() {
    let scalar = r#""shard":[0,[]]}]"#;
    let repeated =
        |n| format!(r#"{scalar},"repeat":{{"count":{n},"rank_step":1,"offset_step":0}}"#);
    let faults = [
        (scalar, &*repeated(2_000_000), "limit"),
        (scalar, &*repeated(2), "00001.safetensors: the shard of 'count' is missing"),
        ("\"count\":2", "\"count\":18446744073709551615", "do not ascend"),
        ("\"count\":2", "\"count\":0", "is empty"),
        ("\"rank_step\":1", "\"rank_step\":0", "do not ascend"),
        ("\"offset_step\":3", "\"offset_step\":2", "'mask'"),
        ("\"offset_step\":3", "\"offset_step\":9223372036854775807", "'mask'"),
        ("\"shape\":[7]", "\"shape\":[72057594037927937]", "too large"),
        ("\"uint8\"", "\"int8\"", "not as the manifest describes"),
        ("\"uint8\"", "\"uint3\"", "is unknown"),
        ("\"tied_to\":\"embed\"", "\"tied_to\":\"qkv\"", "tied"),
        ("\"name\":\"head\"", "\"name\":\"none\"", "two tensors"),
        ("\"block\":65536", "\"block\":0", "checksums do not fit"),
        ("\"data_crc32\":\"", "\"data_crc32\":\"x", "hexadecimal"),
        ("\"ranks\": 3", "\"ranks\": 0", "number of ranks"),
    ];
    for (from, to, cause) in faults {
        let (_folder, path) = written(&sample(), None);
        rewrite(&path, from, to);
        let message = refusal(&path).to_string();
        assert!(message.contains(cause), "{to}: {message}");
    }
}

#[test]
fn damage_anywhere_is_refused() {
    let (_folder, path) = written(&sample(), None);
    let rng = &mut SmallRng::seed_from_u64(1);
    for file in files_in(&path) {
        let sound = fs::read(&file).unwrap();
        for round in 0..150 {
            let (mut bytes, at) = (sound.clone(), rng.random_range(0..sound.len()));
            match round % 5 {
                0 => bytes.truncate(at),
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
            fs::write(&file, bytes).unwrap();
            assert!(!refusal(&path).to_string().contains('\n'));
        }
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn no_number_in_a_manifest_causes_a_panic() {
    let (_folder, path) = written(&sample(), None);
    let sound = fs::read_to_string(path.join(MANIFEST)).unwrap();
    check_manifest(sound.as_bytes()).unwrap();
    let extremes = ["0", "-1", "9223372036854775807", "-9223372036854775808", "4294967296"];
    let mut refused = 0;
    for (at, _) in sound.match_indices(|letter: char| letter.is_ascii_digit()) {
        for number in extremes {
            let text = [&sound[..at], number, &sound[at + 1..]].concat();
            refused += usize::from(check_manifest(text.as_bytes()).is_err());
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn a_dry_run_tells_the_sizes_and_a_second_write_replaces_the_first() {
    let (_folder, path) = written(&sample(), Some(5));
    let write = |dry_run| {
        let copying = CopyOptions { dry_run, ..CopyOptions::default() };
        formats::write(&sample(), Format::Isoshard, &path, &WriteOptions::default(), &copying)
    };
    assert_eq!(write(true).unwrap().files, write(false).unwrap().files);
    assert_eq!(files_in(&path).len(), 4);
}
