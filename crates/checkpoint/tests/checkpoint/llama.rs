//! Llama's and Megatron's files, and the way between them and Hugging Face's.

use std::fs;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, StoredType, Value};
use isoshard_checkpoint::{Checkpoint, torch};
use serde_json::json;
use tempfile::TempDir;

use crate::samples::*;
use crate::support::*;

const LLAMA: &str = "llama_consolidated";
const MEGATRON: &str = "megatron_tp";

fn rank_files(folder: &Path) -> Vec<PathBuf> {
    let is_rank = |file: &PathBuf| file.extension().is_some_and(|end| end == "pt" || end == "pth");
    files_in(folder).into_iter().filter(is_rank).collect()
}

/// `source` after a trip through `format`, and the folder that holds it.
#[track_caller]
fn through(source: &Checkpoint, format: Format, ranks: usize) -> (Checkpoint, PathBuf, TempDir) {
    let (folder, path) = written(source, format, &degree(ranks));
    (open(&path), path, folder)
}

/// A Hugging Face model with 8 query and 4 key-value heads of width 2, and `more` tensors.
fn model(config: serde_json::Value, more: &[(&str, &[usize])]) -> (Checkpoint, Tensors, TempDir) {
    let usual: [(_, &[usize]); _] = [
        ("model.embed_tokens.weight", &[12, 16]),
        ("model.norm.weight", &[16]),
        ("self_attn.q_proj.weight", &[16, 16]),
        ("self_attn.k_proj.weight", &[8, 16]),
        ("self_attn.v_proj.weight", &[8, 16]),
        ("self_attn.o_proj.weight", &[16, 16]),
        ("mlp.up_proj.weight", &[20, 16]),
        ("mlp.down_proj.weight", &[16, 20]),
        ("input_layernorm.weight", &[16]),
        ("post_attention_layernorm.weight", &[16]),
    ];
    let held = named(usual.iter().chain(more).zip(0..).map(|((name, shape), index)| {
        let layer = if name.starts_with("model.") || name.starts_with("lm_") {
            ""
        } else {
            "model.layers.0."
        };
        (format!("{layer}{name}"), counting(shape, index * 1000))
    }));
    let folder = TempDir::new().unwrap();
    save(&folder.path().join("model.safetensors"), &held);
    let mut sizes = json!({
        "model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 16,
        "num_hidden_layers": 1, "num_attention_heads": 8, "num_key_value_heads": 4,
    });
    sizes.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
    fs::write(folder.path().join("config.json"), sizes.to_string()).unwrap();
    let checkpoint = open(folder.path());
    let all = tensors(&checkpoint);
    (checkpoint, all, folder)
}

const GATE: (&str, &[usize]) = ("mlp.gate_proj.weight", &[20, 16]);

/// Saves each rank's file again, with its top-level items as `edit` leaves them.
fn edit_ranks(folder: &Path, edit: impl Fn(&mut Vec<(Value, Value)>)) {
    for file in rank_files(folder) {
        let (held, nest) = torch_file(&file);
        let mut items = nest.as_items().unwrap().to_vec();
        edit(&mut items);
        fs::remove_file(&file).unwrap();
        let mut output = isoshard_checkpoint::io::Output::new(file.parent().map(Into::into));
        let mut archive =
            torch::Archive::new(output.file(file.file_name().unwrap().to_str().unwrap()).unwrap());
        let root = Value::dict(items).put_tensors(|name| {
            let (dtype, shape, bytes) = &held[name];
            Ok(archive.literal(*dtype, shape, bytes)?.as_view().unwrap().clone())
        });
        archive.finish(&root.unwrap()).unwrap();
    }
}

fn edit_within(
    items: &mut [(Value, Value)],
    key: &str,
    edit: impl Fn(&str, &Value) -> (String, Value),
) {
    let (_, inner) = items.iter_mut().find(|(name, _)| name.as_text() == Some(key)).unwrap();
    *inner = Value::dict(
        inner.named_items().unwrap().into_iter().map(|(name, value)| edit(name, value)),
    );
}

fn set_argument(folder: &Path, key: &str, new: Value) {
    let edit =
        |name: &str, old: &Value| (name.into(), if name == key { &new } else { old }.clone());
    edit_ranks(folder, |items| edit_within(items, "args", edit));
}

#[test]
fn the_fixtures_are_read() {
    assert_matches(LLAMA);
    assert_matches(MEGATRON);
    for name in [LLAMA, MEGATRON] {
        assert_eq!(open(&fixture(name)).tensor_parallel, rank_files(&fixture(name)).len());
    }
}

#[test]
fn llama_gets_hugging_faces_names_and_rows_and_loses_them_again() {
    let source = open(&fixture(LLAMA));
    let (hub, path, _folder) = through(&source, Format::HuggingFace, 1);
    let wanted = plain_tensors(&fixture(LLAMA).with_file_name("expected_hf.safetensors"));
    assert!(plain_tensors(&path.join("model.safetensors")) == wanted);
    let (config, params) =
        (json_in(&path.join("config.json")), json_in(&fixture(LLAMA).join("params.json")));
    assert_eq!(
        [&config["num_key_value_heads"], &config["rms_norm_eps"]],
        [&params["n_kv_heads"], &params["norm_eps"]]
    );
    for between in [Format::Llama, Format::Megatron] {
        let (back, _, _folder) = through(&hub, between, source.tensor_parallel);
        assert!(tensors(&through(&back, Format::Llama, 1).0) == expected(LLAMA));
    }
}

/// The fixture's heads have 4 rows, whose reordering is its own inverse.
#[test]
fn the_rows_of_a_wide_head_go_from_halves_to_pairs() {
    let heads = json!({ "num_attention_heads": 2, "num_key_value_heads": 1 });
    let (source, whole, _folder) = model(heads, &[GATE]);
    let (llama, _, _folder) = through(&source, Format::Llama, 1);
    let rows = [0, 4, 1, 5, 2, 6, 3, 7].map(|row| 3000 + 16 * row..3016 + 16 * row);
    assert_eq!(
        tensors(&llama)["layers.0.attention.wk.weight"],
        integers(&[8, 16], rows.into_iter().flatten())
    );
    assert!(tensors(&through(&llama, Format::HuggingFace, 1).0) == whole);
}

#[test]
fn the_fixtures_degree_gives_the_fixtures_shards() {
    for (name, format) in [(LLAMA, Format::Llama), (MEGATRON, Format::Megatron)] {
        let (_folder, path) = written(&open(&fixture(name)), format, &WriteOptions::default());
        let (ours, theirs) = (rank_files(&path), rank_files(&fixture(name)));
        assert_eq!(ours.len(), theirs.len());
        for (ours, theirs) in ours.iter().zip(theirs) {
            let (mut wanted, nest) = torch_file(&theirs);
            // The fixture pads with 777, and we with 0.
            let elements = wanted.values_mut().flat_map(|tensor| tensor.2.as_chunks_mut().0);
            elements
                .filter(|element| **element == [0x42, 0x44])
                .for_each(|element| *element = [0; 2]);
            assert!(torch_file(ours).0 == wanted, "{ours:?}");
            let keys = |nest: &Value| nest.get("model").unwrap_or(nest).as_items().unwrap().len();
            assert_eq!(keys(&torch_file(ours).1), keys(&nest));
        }
    }
}

#[test]
fn every_degree_leads_to_every_other() {
    let (source, whole, _folder) = model(json!({}), &[GATE, ("lm_head.weight", &[12, 16])]);
    for format in [Format::Llama, Format::Megatron] {
        for (first, second) in [(1, 4), (4, 2), (2, 1), (2, 4)] {
            let (one, _, _folder) = through(&source, format, first);
            let (other, path, _folder) = through(&one, format, second);
            assert_eq!((other.tensor_parallel, rank_files(&path).len()), (second, second));
            assert!(tensors(&through(&other, Format::HuggingFace, 1).0) == whole);
        }
        let refusal = try_written(&source, format, &degree(8)).unwrap_err().to_string();
        assert_says(&refusal, &["4 key-value heads", "8 ranks", "never replicates"]);
    }
    let (odd, _, _folder) = model(json!({}), &[GATE, ("lm_head.weight", &[13, 16])]);
    let refusal = try_written(&odd, Format::Llama, &degree(2)).unwrap_err().to_string();
    assert_says(&refusal, &["'output.weight'", "equally"]);
}

#[test]
fn a_missing_rank_is_refused() {
    for name in [LLAMA, MEGATRON] {
        for rank in [0, rank_files(&fixture(name)).len() - 1] {
            let (_folder, path) = copy_of(name);
            let file = &rank_files(&path)[rank];
            fs::remove_file(file).unwrap();
            if name == MEGATRON {
                fs::remove_dir(file.parent().unwrap()).unwrap();
            }
            assert_says(&refusal(&path), &[file.to_str().unwrap(), "missing"]);
        }
    }
}

#[test]
fn every_release_of_llama_is_read() {
    let (source, _, folder) = model(json!({}), &[GATE]);
    let mut held = plain_tensors(&folder.path().join("model.safetensors"));
    let (second, path, _folder) = through(&source, Format::Llama, 2);
    assert_eq!(torch_file(&rank_files(&path)[0]).0["tok_embeddings.weight"].1, [12, 8]);
    let wanted = tensors(&second);
    edit_json(&path.join("params.json"), |params| params["vocab_size"] = (-1).into());
    edit_ranks(&path, |items| items.push(("rope.freqs".into(), Value::tensor("norm.weight"))));
    assert_holds(&tensors(&open(&path)), &wanted, "Llama 2");
    assert_says(&notes_of(&open(&path), Format::HuggingFace, &degree(1)), &["'rope.freqs'"]);
    fs::remove_file(path.join("params.json")).unwrap();
    assert_holds(&tensors(&open(&path)), &wanted, "no params.json");
    edit_ranks(&path, |items| items.push(("gate".into(), Value::tensor("norm.weight"))));
    assert_says(&refusal(&path), &["no rule", "'gate'"]);

    let bytes = (0..128_000 * 16).map(|index| (index % 251) as u8).collect();
    held.insert("model.embed_tokens.weight".into(), (StoredType::U8, vec![128_000, 16], bytes));
    save(&folder.path().join("model.safetensors"), &held);
    let mut large = open(folder.path());
    large.retain(|entry| entry.tied_to.is_none());
    let (third, _, _folder) = through(&large, Format::Llama, 2);
    let (third, path, _folder) = through(&third, Format::Llama, 4);
    assert_eq!(torch_file(&rank_files(&path)[0]).0["tok_embeddings.weight"].1, [32_000, 16]);
    assert!(tensors(&third)["tok_embeddings.weight"] == held["model.embed_tokens.weight"]);
}

#[test]
fn rotary_settings_come_through_or_are_refused() {
    let scaling = json!({
        "rope_type": "llama3", "factor": 32.0,
        "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192,
    });
    let (source, _, _folder) =
        model(json!({ "rope_theta": 5e5, "rope_scaling": scaling }), &[GATE]);
    for format in [Format::Llama, Format::Megatron] {
        let (mut between, _, _folder) = through(&source, format, 2);
        between.companions.clear();
        let (_, path, _folder) = through(&between, Format::HuggingFace, 1);
        let config = json_in(&path.join("config.json"));
        assert_eq!((&config["rope_theta"], &config["rope_scaling"]), (&json!(5e5), &scaling));
    }
    for (config, fault) in [
        (json!({ "rope_scaling": { "type": "yarn" } }), "'yarn'"),
        (json!({ "model_type": "gemma" }), "'gemma'"),
    ] {
        let (source, _, _folder) = model(config, &[GATE]);
        assert_says(
            &try_written(&source, Format::Llama, &degree(1)).unwrap_err().to_string(),
            &[fault],
        );
    }
}

#[test]
fn megatron_holds_biases_ties_and_plain_mlps() {
    let biases: [(_, &[usize]); _] = [
        ("self_attn.q_proj.bias", &[16]),
        ("self_attn.k_proj.bias", &[8]),
        ("self_attn.v_proj.bias", &[8]),
        ("self_attn.o_proj.bias", &[16]),
        ("mlp.up_proj.bias", &[20]),
        ("mlp.down_proj.bias", &[16]),
        ("input_layernorm.bias", &[16]),
    ];
    let (source, whole, _folder) = model(json!({}), &biases);
    let (read, path, _folder) = through(&source, Format::Megatron, 2);
    assert!(tensors(&read) == whole && read.entries.last().unwrap().tied_to.is_some());
    let (held, nest) = torch_file(&rank_files(&path)[1]);
    let groups =
        [10008..10012, 11004..11006, 12004..12006, 10012..10016, 11006..11008, 12006..12008];
    let layer = |name: &str| &held[&format!("model.decoder.layers.0.{name}")];
    assert_eq!(
        *layer("self_attention.linear_qkv.bias"),
        integers(&[16], groups.into_iter().flatten())
    );
    assert_eq!(*layer("mlp.linear_fc1.bias"), counting(&[10], 14010));
    assert_eq!(*layer("mlp.linear_fc2.bias"), counting(&[16], 15000));
    assert!(!held.contains_key("model.output_layer.weight"));
    let argument = |key| nest.get("args").unwrap().field::<usize>(key).unwrap();
    assert_eq!(
        ["tensor_model_parallel_size", "vocab_size", "padded_vocab_size"].map(argument),
        [2, 12, 256]
    );
    assert_says(
        &try_written(&source, Format::Llama, &degree(1)).unwrap_err().to_string(),
        &["bias"],
    );
}

#[test]
fn megatrons_other_names_are_read() {
    let local = [
        ("self_attention.linear_qkv.layer_norm_", "input_layernorm."),
        ("mlp.linear_fc1.layer_norm_", "pre_mlp_layernorm."),
    ];
    let legacy = [
        ("pre_mlp_layernorm", "post_attention_layernorm"),
        ("linear_qkv", "query_key_value"),
        ("linear_proj", "dense"),
        ("linear_fc1", "dense_h_to_4h"),
        ("linear_fc2", "dense_4h_to_h"),
        ("decoder", "language_model.encoder"),
        ("embedding.", "language_model.embedding."),
        ("output_layer", "language_model.output_layer"),
    ];
    let (_folder, path) = copy_of(MEGATRON);
    for (changes, norm) in [
        (&local[..], "input_layernorm.weight"),
        (&legacy, "self_attention.linear_qkv.layer_norm_weight"),
    ] {
        let rename = |name: &str| {
            changes.iter().fold(name.to_owned(), |name, (old, new)| name.replace(old, new))
        };
        edit_ranks(&path, |items| {
            edit_within(items, "model", |name, value| (rename(name), value.clone()))
        });
        let (again, copy, _folder) = through(&open(&path), Format::Megatron, 1);
        assert!(tensors(&again) == expected(MEGATRON));
        assert!(
            torch_file(&rank_files(&copy)[0])
                .0
                .contains_key(&format!("model.decoder.layers.0.{norm}"))
        );
    }
}

#[test]
fn megatrons_arguments_are_heeded_and_its_optimizer_is_named() {
    let (source, whole, _folder) = model(json!({}), &[GATE]);
    let (_, path, _folder) = through(&source, Format::Megatron, 2);
    let moments = Value::list([Value::tensor("model.decoder.final_layernorm.weight")]);
    edit_ranks(&path, |items| items.push(("optimizer".into(), moments.clone())));
    assert!(tensors(&open(&path)) == whole);
    assert_says(&open(&path).notes.concat(), &["'optimizer'", "padding"]);

    set_argument(&path, "vocab_size", Value::None);
    assert_eq!(tensors(&open(&path))["lm_head.weight"].1, [256, 16]);
    set_argument(&path, "position_embedding_type", "learned_absolute".into());
    let mut unlike = open(&path);
    unlike.companions.clear();
    assert_says(&notes_of(&unlike, Format::HuggingFace, &degree(1)), &["no config.json"]);
    set_argument(&path, "group_query_attention", false.into());
    assert_says(&refusal(&path), &["linear_qkv", "8 key-value heads"]);
    set_argument(&path, "pipeline_model_parallel_size", 2.into());
    assert_says(&refusal(&path), &["pipeline-parallel"]);
}

#[test]
fn damage_is_noticed() {
    for (seed, name) in [(5, LLAMA), (6, MEGATRON)] {
        let (_folder, path) = copy_of(name);
        assert_damage_is_noticed(&path, |_| true, seed, 200, true);
    }
}
