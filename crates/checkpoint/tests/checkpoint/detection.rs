//! Which checkpoint a path means.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use isoshard_checkpoint::formats::{self, ReadOptions};
use isoshard_checkpoint::io::Output;
use isoshard_checkpoint::model::{Format, StoredType, Value};
use isoshard_checkpoint::torch::Archive;
use tempfile::TempDir;

use crate::samples::*;
use crate::support::*;

const FOLDERS: [&str; 8] = [
    "dcp_fsdp2",
    "dcp_hf_safetensors",
    "ds_universal_zero2",
    "ds_zero3_fp32",
    "dtensor_per_rank",
    "hf_sharded",
    "llama_consolidated",
    "megatron_tp",
];

fn touch(path: &Path, contents: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[test]
fn links_odd_names_and_stray_files_change_nothing() {
    for name in FOLDERS {
        let scratch = TempDir::new().unwrap();
        let folder = scratch.path().join("mon modèle/snapshots/0a1b");
        for file in files_in(&fixture(name)) {
            let link = folder.join(file.strip_prefix(fixture(name)).unwrap());
            let twin = format!("._{}", link.file_name().unwrap().to_str().unwrap());
            touch(&link.with_file_name(twin), b"\0\x05\x16\x07");
            touch(&link.with_file_name(".DS_Store"), b"");
            symlink(file.canonicalize().unwrap(), link).unwrap();
        }
        touch(&folder.join("README.md"), b"# A model");
        touch(&folder.join("logs/events.out"), b"1");
        fs::copy(fixture("torch_neg_bit").join("model.pt"), folder.join("training_args.bin"))
            .unwrap();
        for path in [folder.join(""), scratch.path().join("mon modèle")] {
            assert!(tensors(&open(&path)) == tensors(&open(&fixture(name))), "{path:?}");
        }
    }
}

#[test]
fn no_part_is_given_as_the_whole() {
    for name in FOLDERS {
        let whole = open(&fixture(name));
        let files = files_in(&fixture(name));
        let folders = files.iter().map(|file| file.parent().unwrap().to_owned());
        let mut read = 0;
        for path in files.iter().cloned().chain(folders) {
            match formats::open(&path, &ReadOptions::default()) {
                Ok(found) => {
                    assert_eq!(
                        (found.format, found.entries.len()),
                        (whole.format, whole.entries.len()),
                        "{path:?}"
                    );
                    read += 1;
                }
                Err(_) => assert!(path.ends_with("generation_config.json"), "{path:?}"),
            }
        }
        assert!(read > files.len());
    }
    let rank = fixture("llama_consolidated").join("consolidated.00.pth");
    assert_says(&open(&rank).notes.concat(), &["one part", "all of which was read"]);
}

#[test]
fn a_file_is_known_by_its_contents() {
    let folder = TempDir::new().unwrap();
    let (misnamed, other) = (folder.path().join("weights.pt"), folder.path().join("b.safetensors"));
    save(&misnamed, &named([("w", counting(&[2], 0))]));
    assert_eq!([open(&misnamed).format, open(folder.path()).format], [Format::Safetensors; 2]);
    for case in fixtures("torch_views") {
        fs::write(&other, fs::read(fixture(&case).join("model.pt")).unwrap()).unwrap();
        assert_eq!(open(&other).format, Format::Torch);
    }
    assert_says(
        &refusal(folder.path()),
        &["several", "b.safetensors (torch)", "weights.pt (safetensors)"],
    );
}

#[test]
fn a_trainers_own_configuration_does_not_make_a_hugging_face_folder() {
    let (_folder, path) = copy_of("torch_train_state");
    touch(&path.join("config.json"), br#"{"lr": 0.1}"#);
    assert_eq!(open(&path).format, Format::Torch);
}

#[test]
fn a_choice_is_noted_or_left_to_the_user() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    let tag = fs::read_to_string(path.join("latest")).unwrap();
    touch(&path.join("latest"), format!("{tag}\r\n").as_bytes());
    assert_eq!(open(&path).format, Format::Zero2);
    touch(&path.join("latest"), b"../elsewhere");
    assert_says(&refusal(&path), &["latest", "'../elsewhere'"]);

    fs::remove_file(path.join("latest")).unwrap();
    assert_says(&open(&path).notes.concat(), &[&tag]);
    symlink(path.join(&tag), path.join("global_step99")).unwrap();
    assert_says(&refusal(&path), &["several", &tag, "global_step99"]);

    // This is what the Hugging Face trainer leaves.
    touch(&path.join("latest"), tag.as_bytes());
    save(&path.join("model.safetensors"), &named([("w", counting(&[2], 0))]));
    let checkpoint = open(&path);
    assert_eq!(checkpoint.format, Format::HuggingFace);
    assert_says(&checkpoint.notes.concat(), &[&tag, "not read"]);
}

#[test]
fn what_is_not_read_is_named() {
    for name in fixtures("orbax") {
        assert_says(&refusal(&fixture(&name)), &["Orbax"]);
    }
    for (file, contents, kind) in [
        ("model.gguf", &b"GGUF\x03\0\0\0"[..], "GGUF"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("consolidated.00.pth", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("model.safetensors", b"", "empty"),
        ("model.pt", b"<!DOCTYPE html>", "web page"),
        ("tf_model.h5", b"\x89HDF\r\n", "HDF5"),
        ("model.onnx", b"\x08\x07", "ONNX"),
        ("step1/layer_01-model_00-model_states.pt", b"", "pipeline-parallel DeepSpeed"),
        ("step1/layer_0_expert_3_mp_rank_00_model_states.pt", b"", "expert-parallel DeepSpeed"),
        ("iter_0000001/mp_rank_00_001/model_optim_rng.pt", b"", "parallel Megatron"),
    ] {
        let folder = TempDir::new().unwrap();
        touch(&folder.path().join(file), contents);
        assert_says(&refusal(folder.path()), &[kind]);
        assert_says(&refusal(&folder.path().join(file)), &[kind]);
    }
    let empty = TempDir::new().unwrap();
    assert_says(&refusal(empty.path()), &["holds no checkpoint"]);
    assert_says(&refusal(&empty.path().join("absent")), &["absent"]);
}

#[test]
fn a_few_bytes_cannot_claim_a_disk() {
    let folder = TempDir::new().unwrap();
    let mut output = Output::new(Some(folder.path().into()));
    for (name, len) in [("mask.pt", 1 << 20), ("bomb.pt", 1 << 40)] {
        let mut archive = Archive::new(output.file(name).unwrap());
        let one = archive.literal(StoredType::U8, &[1], &[1]).unwrap();
        let mut repeated = one.as_view().unwrap().clone();
        (repeated.shape[0], repeated.view.addresses.strides[0]) = (len, 0);
        archive.finish(&Value::dict([("w", repeated)])).unwrap();
    }
    assert_eq!(open(&folder.path().join("mask.pt")).entries[0].bytes(), 1 << 20);
    assert_says(&refusal(&folder.path().join("bomb.pt")), &["bomb.pt", "limit"]);
}
