//! safetensors files: the container, what our metadata carries, and DCP's variant.

use std::fs;

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, StoredType, Value};
use serde_json::json;
use tempfile::TempDir;

use crate::samples::*;
use crate::support::*;

#[test]
fn every_fixture_keeps_its_tensors_roles_and_state() {
    for name in fixtures("ds_").into_iter().chain(fixtures("megatron")) {
        let source = open(&fixture(&name));
        let (_folder, path) = written(&source, Format::Safetensors, &WriteOptions::default());
        assert_holds(&plain_tensors(&path), &expected(&name), &name);
        let read = open(&path);
        let facts = |checkpoint: &isoshard_checkpoint::Checkpoint| -> Vec<_> {
            let entries = checkpoint.entries.iter().cloned();
            entries.map(|entry| (entry.name, entry.key, entry.role, entry.tied_to)).collect()
        };
        assert_eq!((facts(&read), &read.state), (facts(&source), &source.state), "{name}");
    }
}

#[test]
fn zero_through_safetensors_gives_the_same_files_as_directly() {
    let source = open(&fixture("ds_zero3_fp32"));
    let (_folder, between) = written(&source, Format::Safetensors, &WriteOptions::default());
    let options = WriteOptions { ranks: Some(2), ..WriteOptions::default() };
    let [direct, through] = [source, open(&between)].map(|source| {
        let (_folder, path) = written(&source, Format::Zero3, &options);
        let files = files_in(&path).into_iter().filter(|file| !file.ends_with("latest"));
        files.map(|file| torch_file(&file)).collect::<Vec<_>>()
    });
    assert!(direct == through);
}

#[test]
fn plain_weights_get_only_their_own_metadata_and_aligned_data() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("no extension");
    let bytes = (StoredType::U8, vec![3], vec![1, 2, 3]);
    let held = named([("a", bytes), ("b", counting(&[], 7)), ("c", counting(&[0, 4], 0))]);
    save_with(&path, &held, json!({ "licence": "MIT" }));
    let (_output, copy) = written(&open(&path), Format::Safetensors, &WriteOptions::default());
    assert_eq!(plain_tensors(&copy), held);
    let file = fs::read(&copy).unwrap();
    let header: serde_json::Value = serde_json::from_slice(&file[8..file.len() - 7]).unwrap();
    assert_eq!(header["__metadata__"], json!({ "format": "pt", "licence": "MIT" }));
    assert_eq!((file.len() % 8, &header["b"]["data_offsets"]), (7, &json!([0, 4])));
    assert_says(&notes_of(&open(&path), Format::Torch, &WriteOptions::default()), &["'licence'"]);
}

#[test]
fn wrong_headers_are_refused_by_their_fault() {
    let slot = |name: &str, dtype: &str, shape: &str, start: u64, end: u64| {
        format!(
            r#""{name}":{{"dtype":"{dtype}","shape":[{shape}],"data_offsets":[{start},{end}]}}"#
        )
    };
    let a = slot("a", "U8", "4", 0, 4);
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.safetensors");
    for (slots, len, fault) in [
        (format!("{a},{}", slot("a", "U8", "4", 4, 8)), 8, "'a' twice"),
        (format!("{a},{}", slot("b", "U8", "3", 5, 8)), 8, "'b' follows a gap"),
        (format!("{a},{}", slot("b", "U8", "5", 3, 8)), 8, "'b' overlaps"),
        (a.clone(), 5, "1 bytes follow"),
        (a.clone(), 3, "truncated"),
        (slot("a", "F32", "2", 0, 4), 4, "does not fit"),
        (slot("a", "U8", "4", 4, 0), 4, "does not fit"),
        (slot("a", "U8", "4", u64::MAX - 4, u64::MAX), 4, "does not fit"),
        (slot("a", "F4", "8", 0, 4), 4, "'F4', which is smaller than a byte"),
        (slot("a\\n", "Q8", "4", 0, 4), 4, "'a\\n' has the type 'Q8'"),
        (slot("a", "U8", "0,4611686018427387904,4", 0, 0), 0, "too large"),
        (slot("a", "U8", &["1"; 65].join(","), 0, 1), 1, "65 axes"),
        (slot("a", "U8", "-4", 0, 4), 4, "damaged"),
        (format!(r#""__metadata__":{{"isoshard":"{{\"version\":2}}"}},{a}"#), 4, "version 2"),
    ] {
        fs::write(&path, raw_safetensors(&format!("{{{slots}}}"), &vec![0; len])).unwrap();
        assert_says(&refusal(&path), &["model.safetensors", fault]);
    }
    fs::write(&path, b"\xff\xff\xff\xff\0\0\0\0{}").unwrap();
    assert_says(&refusal(&path), &["the limit is"]);
}

#[test]
fn metadata_that_another_tool_has_outdated_is_not_believed() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.safetensors");
    let metadata = json!({ "isoshard": r#"{"version":1,"tensors":{"b":{"tied_to":"a"}}}"# });
    let untied = named([("a", counting(&[3], 0)), ("b", integers(&[3], [0, 1, 9]))]);
    save_with(&path, &untied, metadata.clone());
    assert_says(&try_tensors(&open(&path)).unwrap_err().to_string(), &["differ"]);

    save_with(&path, &named([("a", counting(&[3], 0))]), metadata);
    assert_says(&open(&path).notes.concat(), &["'b', which is not among"]);
}

#[test]
fn a_state_beyond_the_limits_is_left_out_with_a_note() {
    let mut source = open(&fixture("hf_sharded"));
    let deep = (0..200).fold(Value::None, |inner, _| Value::list([inner]));
    source.state.extras.push(("deep".into(), deep));
    let options = WriteOptions::default();
    assert_says(&notes_of(&source, Format::Safetensors, &options), &["left out", "deep"]);
    let (_folder, path) = written(&source, Format::Safetensors, &options);
    assert!(open(&path).state.is_empty() && tensors(&open(&path)) == expected("hf_sharded"));
}

#[test]
fn an_export_of_weights_says_what_else_it_carries() {
    let notes =
        notes_of(&open(&fixture("megatron_tp")), Format::Safetensors, &WriteOptions::default());
    assert_says(&notes, &["metadata keeps", "'args'"]);
}

#[test]
fn damage_is_noticed() {
    let (_folder, path) =
        written(&open(&fixture("ds_zero2_fp32")), Format::Safetensors, &WriteOptions::default());
    assert_damage_is_noticed(&path, |_| true, 1, 200, false);
    let (_folder, path) = copy_of("dcp_hf_safetensors");
    assert_damage_is_noticed(&path, |_| true, 2, 200, false);
}

#[test]
fn distributed_files_are_joined() {
    assert_matches("dcp_hf_safetensors");
    let checkpoint = open(&fixture("dcp_hf_safetensors"));
    assert_eq!(checkpoint.ranks, files_in(&fixture("dcp_hf_safetensors")).len());
    assert!(checkpoint.metadata.is_empty());
}

#[test]
fn a_missing_or_renamed_distributed_file_is_refused() {
    let (folder, path) = copy_of("dcp_hf_safetensors");
    let (files, renamed) = (files_in(&path), folder.path().join("model.safetensors"));
    fs::copy(&files[1], &renamed).unwrap();
    assert_says(&refusal(&renamed), &["one rank's part"]);
    fs::remove_file(&files[0]).unwrap();
    assert_says(&refusal(&path), &["shard-00001-model", "missing"]);
}

#[test]
fn distributed_chunks_must_cover_their_tensor() {
    let folder = TempDir::new().unwrap();
    let save_chunk = |rank: usize, offsets: [usize; 2], values: [i32; 2]| {
        let path = folder.path().join(format!("shard-{rank:05}-model-00001-of-00001.safetensors"));
        let info = json!({ "w": { "saved_offsets": offsets } }).to_string();
        save_with(
            &path,
            &named([("w", integers(&[2, 1], values))]),
            json!({ "DCP_SHARDING_INFO": info }),
        );
    };
    save_chunk(1, [0, 0], [0, 2]);
    save_chunk(2, [0, 1], [1, 3]);
    save_chunk(3, [2, 0], [4, 6]);
    assert_says(&refusal(folder.path()), &["'w'"]);
    save_chunk(4, [2, 1], [5, 7]);
    assert_eq!(tensors(&open(folder.path())), named([("w", counting(&[4, 2], 0))]));
}
