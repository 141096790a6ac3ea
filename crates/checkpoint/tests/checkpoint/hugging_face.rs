//! Hugging Face folders.

use std::fs;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, StoredType};
use serde_json::json;
use tempfile::TempDir;

use crate::samples::*;
use crate::support::*;

const CASE: &str = "hf_sharded";
const INDEX: &str = "model.safetensors.index.json";

fn shards_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder).into_iter().filter(|file| file.extension().unwrap() == "safetensors").collect()
}

#[test]
fn the_configuration_and_the_tokenizer_pass_through_the_formats_for_training() {
    let (_folder, run) = copy_of("ds_zero3_fp32");
    let files = [("config.json", r#"{"model_type": "tiny"}"#), ("tokenizer.json", "{}")];
    files.iter().for_each(|(name, text)| fs::write(run.join(name), text).unwrap());
    let options = WriteOptions::default();
    for format in [Format::Dcp, Format::Zero2, Format::Universal] {
        let (_folder, between) = written(&open(&run), format, &options);
        let (_folder, export) = written(&open(&between), Format::HuggingFace, &options);
        for (name, text) in files {
            assert_eq!(fs::read_to_string(export.join(name)).unwrap(), text, "{format}");
        }
    }
    let tag = run.join("global_step3");
    assert_eq!(open(&tag).companions.len(), 2);
    fs::remove_file(run.join("latest")).unwrap();
    assert!(open(&tag).companions.is_empty());
}

#[test]
fn shards_are_read_with_the_tied_head() {
    assert_matches(CASE);
    let checkpoint = open(&fixture(CASE));
    let head = checkpoint.entries.iter().find(|entry| entry.name == "lm_head.weight").unwrap();
    assert_eq!(head.tied_to.as_deref(), Some("model.embed_tokens.weight"));
    assert_eq!((checkpoint.companions.len(), checkpoint.notes.len()), (2, 0));
}

#[test]
fn the_head_is_added_only_where_that_is_certain() {
    let (_folder, path) = copy_of(CASE);
    for (tied, class, has_head, has_note) in [
        (json!(null), "LlamaForCausalLM", true, false),
        (json!(false), "LlamaForCausalLM", false, false),
        (json!(true), "LlamaForSequenceClassification", false, true),
    ] {
        edit_json(&path.join("config.json"), |config| {
            (config["tie_word_embeddings"], config["architectures"]) = (tied, json!([class]));
        });
        let checkpoint = open(&path);
        let found =
            (tensors(&checkpoint).contains_key("lm_head.weight"), !checkpoint.notes.is_empty());
        assert_eq!(found, (has_head, has_note), "{class}");
    }
}

#[test]
fn shards_keep_to_their_size_and_the_index_is_true() {
    let mut stored = expected(CASE);
    stored.remove("lm_head.weight");
    let total: usize = stored.values().map(|tensor| tensor.2.len()).sum();
    for limit in [1, total / 3, total] {
        let options =
            WriteOptions { max_shard_size: Some(limit as u64), ..WriteOptions::default() };
        let (_folder, path) = written(&open(&fixture(CASE)), Format::HuggingFace, &options);
        let (mut all, mut weight_map) = (Tensors::new(), json!({}));
        for shard in shards_in(&path) {
            let held = plain_tensors(&shard);
            assert!(
                held.len() == 1
                    || held.values().map(|tensor| tensor.2.len()).sum::<usize>() <= limit
            );
            held.keys()
                .for_each(|name| weight_map[name] = shard.file_name().unwrap().to_str().into());
            all.extend(held);
        }
        assert!(all == stored && tensors(&open(&path)) == expected(CASE));
        if limit == total {
            assert!(path.join("model.safetensors").exists() && !path.join(INDEX).exists());
        } else {
            let index = json_in(&path.join(INDEX));
            assert_eq!(
                (&index["weight_map"], &index["metadata"]["total_size"]),
                (&weight_map, &json!(total))
            );
        }
        assert!(path.join("generation_config.json").exists());
    }
}

#[test]
fn a_cast_changes_the_configurations_type_and_nothing_else() {
    let (_folder, path) = copy_of(CASE);
    let config = r#"{"z": [0.0, Infinity], "torch_dtype" : "bfloat16", "t": {"dtype": "float16"}}"#;
    fs::write(path.join("config.json"), config).unwrap();
    let options = WriteOptions { dtype: Some(StoredType::F32), ..WriteOptions::default() };
    for format in [Format::HuggingFace, Format::Isoshard] {
        let (_output, cast) = written(&open(&path), format, &options);
        let wanted =
            r#"{"z": [0.0, Infinity], "torch_dtype" : "float32", "t": {"dtype": "float32"}}"#;
        assert_eq!(fs::read_to_string(cast.join("config.json")).unwrap(), wanted);
        assert!(open(&cast).entries.iter().all(|entry| entry.dtype == StoredType::F32));
    }
}

#[test]
fn without_a_configuration_ties_are_stored_and_the_lack_is_noted() {
    let source = open(&fixture("ds_zero2_fp32"));
    let options = WriteOptions { max_shard_size: Some(4000), ..WriteOptions::default() };
    assert_says(&notes_of(&source, Format::HuggingFace, &options), &["no config.json"]);
    let (_folder, path) = written(&source, Format::HuggingFace, &options);
    let stored: Tensors = shards_in(&path).iter().flat_map(|shard| plain_tensors(shard)).collect();
    assert!(stored == expected("ds_zero2_fp32"));
    assert_eq!(open(&path).state, source.state);
}

#[test]
fn a_model_out_of_a_training_state_gets_its_own_names() {
    let mut source = open(&fixture("dcp_fsdp2"));
    source.retain(|entry| entry.name.starts_with("model."));
    let (_folder, path) = written(&source, Format::HuggingFace, &WriteOptions::default());
    let bare =
        |(name, tensor): (String, _)| Some((name.strip_prefix("model.")?.to_owned(), tensor));
    let wanted: Tensors = expected("dcp_fsdp2").into_iter().filter_map(bare).collect();
    assert!(plain_tensors(&path.join("model.safetensors")) == wanted);
}

#[test]
fn the_index_is_checked_against_the_files() {
    let (_folder, path) = copy_of(CASE);
    let (index, shards) = (path.join(INDEX), shards_in(&path));
    let sound = json_in(&index);
    let with = |name: &str, file: &str| {
        edit_json(&index, |index| {
            *index = sound.clone();
            index["weight_map"][name] = file.into();
        });
    };
    with("ghost", shards[0].file_name().unwrap().to_str().unwrap());
    assert_says(&refusal(&path), &["lacks 'ghost'", "model-00001"]);
    with("model.norm.weight", "../expected.safetensors");
    assert_says(&refusal(&path), &["leads out"]);

    edit_json(&index, |index| {
        *index = sound.clone();
        index["weight_map"]
            .as_object_mut()
            .unwrap()
            .remove("model.layers.0.input_layernorm.weight");
    });
    assert!(tensors(&open(&path)) == expected(CASE));
    assert_says(&open(&path).notes.concat(), &["index lacks", "layers.0.input_layernorm"]);

    let last = shards.last().unwrap();
    fs::write(last, "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert_says(&refusal(&path), &["Git LFS", last.to_str().unwrap()]);
    fs::remove_file(last).unwrap();
    assert_says(&refusal(&path), &[last.to_str().unwrap()]);
    fs::remove_file(index).unwrap();
    assert_says(&refusal(&path), &[last.to_str().unwrap(), "missing"]);
}

#[test]
fn shards_without_an_index_and_older_bin_files_are_read() {
    let (_folder, path) = copy_of(CASE);
    fs::remove_file(path.join(INDEX)).unwrap();
    assert!(tensors(&open(&path)) == expected(CASE));

    let folder = TempDir::new().unwrap();
    let name = "pytorch_model-00001-of-00001.bin";
    fs::copy(fixture("torch_views").join("model.pt"), folder.path().join(name)).unwrap();
    let wanted = expected("torch_views");
    let weight_map: serde_json::Map<_, _> =
        wanted.keys().map(|key| (key.clone(), name.into())).collect();
    let index = json!({ "weight_map": weight_map }).to_string();
    fs::write(folder.path().join("pytorch_model.bin.index.json"), index).unwrap();
    assert!(tensors(&open(folder.path())) == wanted);
}

#[test]
fn damage_is_noticed() {
    let (_folder, path) = copy_of(CASE);
    assert_damage_is_noticed(&path, |_| true, 3, 300, false);
}
