//! The zip container of `torch.save`, and the tensors in it.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::io::{Output, Storage};
use isoshard_checkpoint::model::{StoredType, TensorView, Value};
use isoshard_checkpoint::torch::{self, Archive};
use isoshard_checkpoint::{Result, formats};
use isoshard_layout::affine::Addresses;
use tempfile::TempDir;

use crate::support::{assert_damage_is_noticed, copy_of, expected, open, tensors, try_tensors};

/// Saves what `make` gives as the file `name`.
pub(crate) fn save(folder: &Path, name: &str, make: impl FnOnce(&mut Archive) -> Value) {
    let mut output = Output::new(Some(folder.into()));
    let mut archive = Archive::new(output.file(name).unwrap());
    let root = make(&mut archive);
    archive.finish(&root).unwrap();
}

pub(crate) fn float_bytes(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

pub(crate) fn floats(archive: &mut Archive, shape: &[usize], values: &[f32]) -> Value {
    archive.literal(StoredType::F32, shape, &float_bytes(values.iter().copied())).unwrap()
}

/// Why the checkpoint at `path` cannot be read.
#[track_caller]
pub(crate) fn refusal(path: &Path) -> String {
    let read = formats::open(path, &Default::default()).and_then(|opened| try_tensors(&opened));
    read.map(drop).unwrap_err().to_string()
}

fn reloaded(make: impl FnOnce(&mut Archive) -> Value) -> Result<(Storage, Value)> {
    let (folder, mut storage) = (TempDir::new().unwrap(), Storage::default());
    save(folder.path(), "saved.pt", make);
    torch::load(&mut storage, &folder.path().join("saved.pt")).map(|value| (storage, value))
}

/// Each place where `pattern` is in `bytes`.
pub(crate) fn places(bytes: &[u8], pattern: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(pattern)).collect()
}

/// The file of `torch_views`, changed.
fn changed(change: impl FnOnce(&mut Vec<u8>)) -> (TempDir, std::path::PathBuf) {
    let (folder, path) = copy_of("torch_views");
    let path = path.join("model.pt");
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

#[test]
fn a_view_must_lie_within_its_storage() {
    let viewed = |shape: &[usize], offset, strides: &[i64]| {
        reloaded(|archive| {
            let mut tensor = floats(archive, &[6], &[0.0; 6]).as_view().unwrap().clone();
            (tensor.shape, tensor.view.addresses) = (shape.into(), Addresses::new(offset, strides));
            tensor.into()
        })
        .map_or_else(|error| error.to_string(), |_| "read".into())
    };
    assert_eq!(viewed(&[2, 2], 1, &[1, 3]), "read");
    assert_eq!(viewed(&[0, 2], 99, &[1, 3]), "read");
    assert!(viewed(&[2, 2], 2, &[1, 3]).contains("saved.pt: a tensor of shape [2, 2]"));
    assert!(viewed(&[5], 0, &[1 << 62]).contains("reaches past"));
    assert!(viewed(&[2], 1, &[-1]).contains("expected a shape"));
    assert!(viewed(&[1 << 40, 1 << 40], 0, &[0, 0]).contains("too large"));
}

#[test]
fn other_kinds_of_tensor_are_refused_by_name() {
    for (function, kind) in [
        ("_rebuild_sparse_tensor", "sparse"),
        ("_rebuild_qtensor", "quantised"),
        ("_rebuild_meta_tensor_no_storage", "meta"),
        ("_rebuild_something_new", "_rebuild_something_new"),
    ] {
        let error = reloaded(|_| Value::call("torch._utils", function, [])).unwrap_err();
        assert!(error.to_string().contains(kind), "{error}");
    }
}

#[test]
fn other_kinds_of_archive_are_refused_by_name() {
    let replace = |old: &'static [u8], new: &'static [u8]| {
        changed(|bytes| {
            for at in places(bytes, old) {
                bytes[at..][..new.len()].copy_from_slice(new);
            }
        })
    };
    let deflated = changed(|bytes| {
        let header = places(bytes, b"PK\x01\x02")[0];
        bytes[header + 10] = 8;
    });
    assert!(refusal(&deflated.1).contains("compressed"));
    assert!(refusal(&replace(b"FloatStorage", b"FloatStorags").1).contains("data.pkl"));
    assert!(refusal(&replace(b"little", b"middle").1).contains("byte order"));
    assert!(refusal(&replace(b"data.pkl", b"date.pkl").1).contains("no data.pkl"));
}

#[test]
fn a_file_without_checksums_or_with_a_comment_is_read() {
    let (_folder, path) = changed(|bytes| {
        for header in places(bytes, b"PK\x01\x02") {
            bytes[header + 16..][..4].fill(0);
        }
        let len = bytes.len();
        bytes[len - 2] = 7;
        bytes.extend(b"comment");
    });
    assert_eq!(tensors(&open(&path)), expected("torch_views"));
}

#[test]
fn damage_to_either_container_is_noticed() {
    for (name, is_checksummed) in
        [("torch_views", true), ("torch_views_protocol4", true), ("torch_views_legacy", false)]
    {
        let (_folder, path) = copy_of(name);
        assert_damage_is_noticed(&path.join("model.pt"), |_| true, 7, 150, is_checksummed);
    }
}

/// Otherwise a check of every storage could read a file as often as it has storages.
#[test]
fn storages_do_not_add_up_to_more_than_their_file() {
    let (folder, mut storage) = (TempDir::new().unwrap(), Storage::default());
    let path = folder.path().join("saved.pt");
    save(folder.path(), "saved.pt", |archive| {
        Value::list([0, 1].map(|_| floats(archive, &[4096], &[1.0; 4096])))
    });
    // Without the first storage's bytes, its member runs on over the second.
    let mut bytes = fs::read(&path).unwrap();
    let (start, cut) = (places(&bytes, &float_bytes([1.0]))[0], 4 * 4096);
    bytes.drain(start..start + cut);
    let headers = places(&bytes, b"PK\x01\x02").into_iter().skip(1).map(|at| at + 42);
    let ends = [(b"PK\x06\x06", 48), (b"PK\x06\x07", 8)].map(|(it, at)| places(&bytes, it)[0] + at);
    for at in headers.chain(ends) {
        let offset = bytes[at..].first_chunk_mut().unwrap();
        *offset = (u32::from_le_bytes(*offset) - cut as u32).to_le_bytes();
    }
    fs::write(&path, bytes).unwrap();
    assert!(torch::load(&mut storage, &path).unwrap_err().to_string().contains("overlap"));
}

#[test]
fn only_the_object_of_the_older_container_gives_its_storages_a_length() {
    let id = |count: &[u8]| {
        [b"(U\x07storagectorch\nDoubleStorage\nU\x010U\x03cpu", count, b"NtQ"].concat()
    };
    let huge = id(b"\x8a\x08\0\0\0\0\0\0\0\x40");
    let parts: [&[u8]; 7] = [
        b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02N.\x80\x02",
        &id(b"K\x01"),
        b".\x80\x02ctorch._utils\n_rebuild_tensor\n(",
        &huge,
        b"K\0))tR.\x80\x02U\x010\x85.",
        &1_u64.to_le_bytes(),
        &1_f64.to_le_bytes(),
    ];
    let (_folder, path) = changed(|bytes| *bytes = parts.concat());
    assert!(refusal(&path).contains("outside itself"));
}

#[test]
fn an_archive_may_exceed_four_gibibytes() {
    // The hole is never filled, so it takes no room on disk.
    let (storage, saved) = reloaded(|archive| {
        let large = archive.tensor(StoredType::F16, &[5, 1 << 29]).unwrap();
        Value::list([large.into(), floats(archive, &[2], &[1.5, 2.5])])
    })
    .unwrap();
    let [large, small] = saved.to::<Vec<&TensorView>>().unwrap()[..] else { panic!("{saved:?}") };
    assert_eq!(storage.blob_len(large.view.blob), 5 << 30);
    let bytes = isoshard_checkpoint::copy::read_whole(&storage, &small.entry("small".into()));
    assert_eq!(bytes.unwrap(), float_bytes([1.5, 2.5]));
}

#[test]
fn an_archive_may_have_more_members_than_sixteen_bits_count() {
    let (storage, last) = reloaded(|archive| {
        (0..66_000).fold(Value::None, |_, index| floats(archive, &[], &[index as f32]))
    })
    .unwrap();
    let entry = last.as_view().unwrap().entry("last".into());
    let bytes = isoshard_checkpoint::copy::read_whole(&storage, &entry).unwrap();
    assert_eq!(bytes, float_bytes([65_999.0]));
}

#[test]
fn storages_are_aligned() {
    let folder = TempDir::new().unwrap();
    let values = [1234.5; 3];
    save(folder.path(), "saved.pt", |archive| {
        Value::list((0..12).map(|_| floats(archive, &[3], &values)))
    });
    let starts = places(&fs::read(folder.path().join("saved.pt")).unwrap(), &float_bytes(values));
    assert!(starts.len() == 12 && starts.iter().all(|start| start % 64 == 0), "{starts:?}");
}
