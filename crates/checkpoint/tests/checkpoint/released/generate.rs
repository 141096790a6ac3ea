//! Writes the samples. The bytes of a checkpoint's `n`th tensor count up from `n`.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::Checkpoint;
use isoshard_checkpoint::copy::CopyOptions;
use isoshard_checkpoint::formats::{self, WriteOptions};
use isoshard_checkpoint::io::Storage;
use isoshard_checkpoint::model::{Format, Role, StoredType};
use isoshard_layout::NamedSharding;
use isoshard_layout::affine::{Addresses, AffineMap, Piece, ShardMap};
use tempfile::TempDir;

use crate::support::{in_memory, rewrite};

/// Makes a folder in `folder` for each sample, in place of any that an earlier run made.
pub(super) fn all(folder: &Path) {
    let write = |name, sample: &Checkpoint| {
        let (path, options) = (folder.join(name), WriteOptions::default());
        let _ = fs::remove_dir_all(&path);
        formats::write(sample, Format::Isoshard, &path, &options, &CopyOptions::default()).unwrap();
        path
    };
    write("types", &types());
    write("maps", &maps());
    write("state", &state(TempDir::new().unwrap().path()));
    loosen(&write("loose", &of([("bytes", StoredType::U8, whole(&[10]))])));
}

fn of<'a>(tensors: impl IntoIterator<Item = (&'a str, StoredType, AffineMap)>) -> Checkpoint {
    let mut storage = Storage::default();
    let entry = |(number, (name, dtype, map))| {
        in_memory(&mut storage, name, dtype, map, |byte| (number + byte) as u8)
    };
    let entries = tensors.into_iter().enumerate().map(entry).collect();
    Checkpoint::new(Format::Isoshard, storage, entries)
}

fn whole(shape: &[usize]) -> AffineMap {
    AffineMap::replicated(shape, 1)
}

fn types() -> Checkpoint {
    let stored = StoredType::ALL.iter().filter(|dtype| **dtype != StoredType::C128);
    of(stored.map(|&dtype| (dtype.code(), dtype, whole(&[2]))))
}

fn maps() -> Checkpoint {
    let spec = |shape: &[usize], mesh: &str, spec| {
        let sharding = NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap();
        AffineMap::from_sharding(&sharding, shape).unwrap()
    };
    // Each shard is one piece: its rank, its shape, and its offset and strides in the full tensor.
    let strided = |shape: &[usize], shards: &[(usize, &[usize], i64, &[i64])]| {
        let shard = |&(rank, shape, offset, strides): &(_, &[usize], _, _)| {
            let (full, own) = (Addresses::new(offset, strides), Addresses::row_major(0, shape));
            ShardMap::new(rank, shape, vec![Piece::new(shape, full, own)])
        };
        AffineMap::new(shape, shards.iter().map(shard).collect()).unwrap()
    };
    let columns = Piece::new(&[2, 3], Addresses::new(0, &[3, 1]), Addresses::new(4, &[1, -2]));
    let sharing = [vec![0..2, 4..5], vec![2..5; 1]];
    let maps = [
        ("uneven", spec(&[5, 2], "x=4", "x,None")),
        ("tiles", spec(&[2, 3], "x=2,y=2", "x,y")),
        ("replicas", spec(&[3], "x=4", "None")),
        ("replicated halves", spec(&[4], "x=2,y=2", "x")),
        ("scalar", AffineMap::replicated(&[], 4)),
        ("empty", spec(&[0, 3], "x=4", "None,x")),
        ("flat", AffineMap::flat_even(&[2, 4], 3).unwrap()),
        ("fused", AffineMap::fused(&[6], 0, &[vec![2, 2], vec![1, 1]]).unwrap()),
        ("shared row", AffineMap::gather(&[5, 2], 0, &sharing).unwrap()),
        ("cyclic", strided(&[6], &[(0, &[3], 0, &[2]), (1, &[3], 1, &[2])])),
        ("transposed", strided(&[2, 3], &[(3, &[3, 2], 0, &[1, 3])])),
        ("reversed", strided(&[4], &[(0, &[2], 3, &[-1]), (1, &[2], 1, &[-1])])),
        ("turned", AffineMap::new(&[2, 3], vec![ShardMap::new(2, &[6], vec![columns])]).unwrap()),
        ("far", strided(&[2], &[(100_000, &[2], 0, &[1])])),
    ];
    Checkpoint { ranks: 4, ..of(maps.map(|(name, map)| (name, StoredType::I16, map))) }
}

/// Everything beside the elements. Its companion is made in `scratch`.
fn state(scratch: &Path) -> Checkpoint {
    let tensors = [
        ("model.embed", Role::Weight, Some("embed")),
        ("optim.exp_avg.embed", Role::Optimizer("exp_avg".into()), Some("embed")),
        ("../up/and down", Role::Frozen, None),
        ("\"\\\n\u{1b}名前🙂", Role::Buffer, None),
        ("", Role::Other, None),
    ];
    let mut sample = of(tensors.iter().map(|(name, ..)| (*name, StoredType::F32, whole(&[2]))));
    for (entry, (name, role, key)) in sample.entries.iter_mut().zip(tensors) {
        (entry.role, entry.key) = (role, key.unwrap_or(name).into());
    }
    sample.entries.push(sample.entries[0].alias("$head"));
    (sample.ranks, sample.tensor_parallel) = (3, 2);
    sample.metadata = [("licence".into(), "MIT".into()), ("été".into(), String::new())].into();
    sample.state = serde_json::from_str(STATE).unwrap();
    sample.companions = vec![scratch.join("config.json")];
    fs::write(&sample.companions[0], "{}\n").unwrap();
    sample
}

const STATE: &str = r#"{
  "nest": {"model": {"embed": {"$tensor": "model.embed"}}, "random": {"$tensor": ""}},
  "groups": [
    {"parameters": ["embed"], "step": 16777217,
     "settings": {"lr": 0.30000000000000004, "betas": {"$tuple": [0.9, 0.999]}}},
    {"parameters": [], "settings": {}, "step": null}
  ],
  "extras": {
    "plain": [null, true, -9223372036854775808, 1.0, 5e-324, "text", [], {"b": 1, "a": 2}],
    "floats": [-0.0, {"$float": "inf"}, {"$float": "-inf"}, {"$float": "nan"},
               {"$float": "fff8000000000001"}],
    "wide": {"$int": "ff0000000000000001"},
    "bytes": {"$bytes": "00ff"},
    "keys": {"$dict": [[1, "one"], ["$tuple", "text"]]},
    "object": {"$object": {
      "class": {"$global": ["tasks", "Queue"]}, "arguments": [1], "new": true, "appended": [2],
      "items": [[3, 4]], "state": {"owner": {"$cycle": 7}}, "identity": 7}}
  }
}"#;

/// Takes the liberties that the format leaves to a writer, and that ours does not take: blocks of
/// another size, keys left out, and keys that no reader knows.
fn loosen(path: &Path) {
    let data = Vec::from_iter(0..10);
    let checksums = |block: usize| {
        let each = data.chunks(block).map(|bytes| format!("{:08x}", crc32fast::hash(bytes)));
        format!(r#""block":{block},"data_crc32":"{}""#, String::from_iter(each))
    };
    rewrite(path, &checksums(65536), &format!(r#"{},"later":1"#, checksums(4)));
    rewrite(path, "\"metadata\": {},\n  \"state\": {},", "\"later\": {},");
    for key in [r#""dtype""#, r#""pieces""#, r#""full""#] {
        rewrite(path, key, &format!(r#""later":1,{key}"#));
    }
}
