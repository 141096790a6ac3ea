//! What other releases and options save, made by changing the fixtures.

use std::fs;

use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, Role, StoredType, Value};
use isoshard_checkpoint::operations::{Conversion, convert};

use super::{Saved, edit_all, extra, files_with, on, tag_folder};
use crate::support::{
    assert_holds, copy_of, expected, fixture, open, tensors, try_written, written,
};

const STATE: [&str; 3] = ["optimizer_state_dict", "base_optimizer_state", "state"];

#[test]
fn keys_of_newer_releases_may_be_absent() {
    let (_folder, path) = copy_of("ds_zero1_bf16");
    for key in [
        "zero_stage",
        "loss_scaler",
        "group_paddings",
        "param_alignment_paddings",
        "param_slice_mappings",
    ] {
        edit_all(&path, "optim_states", &["optimizer_state_dict", key], |_| None);
    }
    for key in ["frozen_param_shapes", "frozen_param_fragments", "ds_config", "ds_version"] {
        edit_all(&path, "model_states", &[key], |_| None);
    }
    let source = open(&path);
    assert_eq!((source.format, tensors(&source)), (Format::Zero1, expected("ds_zero1_bf16")));
}

#[test]
fn round_robin_is_told_by_the_order_where_the_configuration_is_a_path() {
    let (_folder, path) = copy_of("ds_zero2_roundrobin");
    edit_all(&path, "model_states", &["ds_config"], |_| Some("config.json".into()));
    let shapes = |path| {
        let (_folder, path) = written(&open(path), Format::Zero2, &on(2));
        Saved::load(&files_with(&path, "model_states")[0]).contents(&["param_shapes"])
    };
    let (known, plain) = (fixture("ds_zero2_roundrobin"), fixture("ds_zero2_fp32"));
    assert_eq!(open(&path).state.groups, open(&plain).state.groups);
    assert!(shapes(&path) == shapes(&known) && shapes(&path) != shapes(&plain));
}

#[test]
fn options_may_be_numbers_or_text() {
    let shapes = |path: &std::path::Path| {
        let source = open(path);
        let (_folder, path) = written(&source, source.format, &on(2));
        Saved::load(&files_with(&path, "model_states")[0]).contents(&["param_shapes"])
    };
    let as_text: fn(&Value) -> Value = |size| size.as_float().unwrap().to_string().into();
    for (name, option, change) in [
        ("ds_zero3_subgroups", "sub_group_size", as_text),
        ("ds_zero2_roundrobin", "round_robin_gradients", |_| "True".into()),
        ("ds_zero2_roundrobin", "round_robin_gradients", |_| 1.into()),
    ] {
        let (_folder, path) = copy_of(name);
        let keys = ["ds_config", "zero_optimization", option];
        edit_all(&path, "model_states", &keys, |value| Some(change(value)));
        assert!(shapes(&path) == shapes(&fixture(name)), "{option}");
    }
}

#[test]
fn state_of_any_name_and_client_state_come_through() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "optim_states", &[&STATE[..], &["1"]].concat(), |state| {
        let renamed = [("step", "step"), ("mu", "step"), ("velocity", "exp_avg")];
        Some(Value::dict(renamed.map(|(new, old)| (new, state.get(old).cloned()))))
    });
    edit_all(&path, "model_states", &[], |file| {
        let client = Value::dict([("seeds", file.get("module")?.get("counts").cloned())]);
        Some(Value::dict([file.as_items()?, &[("client".into(), client)]].concat()))
    });
    edit_all(&path, "model_states", &["module", "norm._extra_state"], |_| Some("text".into()));
    let (source, wanted) = (open(&path), expected("ds_zero2_fp32"));
    let (_folder, path) = written(&source, Format::Zero3, &on(5));
    let (copy, got) = (open(&path), tensors(&open(&path)));
    assert!(got == tensors(&source));
    assert_eq!(got["optim.velocity.gain"], wanted["optim.exp_avg.gain"]);
    assert_eq!(got["client.seeds"], wanted["counts"]);
    assert!(got["optim.mu.layers.0.qkv.bias"].1.is_empty());
    assert_eq!(extra(&copy, "module_extra_state").get("norm._extra_state"), Some(&"text".into()));
}

/// A strict `load_state_dict` looks for it there.
#[test]
fn a_modules_extra_state_stays_among_its_weights() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "model_states", &["module", "norm._extra_state"], |_| Some("text".into()));
    let (_folder, path) = written(&open(&path), Format::Torch, &WriteOptions::default());
    let held = |root: &Value, key| root.get(key)?.get("norm._extra_state").cloned();
    assert_eq!(held(&Saved::load(&path).root, "model"), Some("text".into()));
    let (_folder, path) = written(&open(&path), Format::Zero2, &on(2));
    let root = Saved::load(&files_with(&path, "model_states")[0]).root;
    assert_eq!((held(&root, "module"), held(&root, "model")), (Some("text".into()), None));
}

#[test]
fn client_state_is_not_taken_for_a_modules() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    let client = Value::dict([("loader_extra_state", 7)]);
    edit_all(&path, "model_states", &["client"], |_| Some(client.clone()));
    let (_folder, path) = written(&open(&path), Format::Zero2, &on(2));
    let root = Saved::load(&files_with(&path, "model_states")[0]).root;
    assert_eq!(root.get("client"), Some(&client));
}

/// So do Apex's optimizers.
#[test]
fn the_step_may_be_counted_in_the_group() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    for id in ["0", "1"] {
        edit_all(&path, "optim_states", &[&STATE[..], &[id, "step"]].concat(), |_| None);
    }
    edit_all(&path, "optim_states", &[&STATE[..2], &["param_groups"]].concat(), |groups| {
        let counted = |(group, step): (&Value, i32)| {
            Value::dict([group.as_items().unwrap(), &[("step".into(), step.into())]].concat())
        };
        Some(Value::list(groups.as_sequence()?.iter().zip(41..).map(counted)))
    });
    assert!(open(&path).state.groups.iter().map(|group| group.step).eq([Some(41), Some(42)]));
}

#[test]
fn client_state_may_be_none() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "model_states", &["best_loss"], |_| Some(Value::None));
    let (_folder, path) = written(&open(&path), Format::Zero3, &on(2));
    let saved = Saved::load(&files_with(&path, "model_states")[0]);
    assert_eq!(saved.root.get("best_loss"), Some(&Value::None));
}

/// DeepSpeed lists as shared whatever starts at one address.
#[test]
fn a_frozen_view_of_another_shape_is_no_alias() {
    let (_folder, path) = copy_of("ds_zero1_fp32");
    edit_all(&path, "model_states", &["module"], |module| {
        let mut row = module.get("pos.weight")?.as_view()?.clone();
        row.shape[0] = 1;
        Some(Value::dict([module.as_items()?, &[("first.weight".into(), row.into())]].concat()))
    });
    edit_all(&path, "model_states", &["shared_params", "first.weight"], |_| {
        Some("pos.weight".into())
    });
    let got = tensors(&open(&path));
    let (dtype, shape, bytes) = &got["pos.weight"];
    let row = bytes[..bytes.len() / shape[0]].to_vec();
    assert_eq!(got["first.weight"], (*dtype, vec![1, shape[1]], row));
}

/// DeepSpeed visits a module once, and so lists no aliases for `self.decoder.embed = self.embed`.
#[test]
fn stage_3_has_the_parameters_of_a_module_under_both_its_names() {
    for name in ["ds_zero3_fp32", "ds_universal_zero3"] {
        let (_folder, path) = copy_of(name);
        edit_all(&path, "model_states", &["shared_params"], |_| Some(Value::dict([(0, 0); 0])));
        assert!(tensors(&open(&path)) == expected(name), "{name}");
    }

    let (_folder, path) = copy_of("ds_zero3_fp32");
    edit_all(&path, "model_states", &["module"], |module| {
        let twin = ("decoder.pos.weight".into(), module.get("pos.weight")?.clone());
        Some(Value::dict([module.as_items()?, &[twin]].concat()))
    });
    let (_folder, path) = written(&open(&path), Format::Zero3, &on(3));
    let wanted = &expected("ds_zero3_fp32")["pos.weight"];
    assert_eq!(&tensors(&open(&path))["decoder.pos.weight"], wanted);

    // Our own files have one placeholder for all parameters, which so tells nothing.
    edit_all(&path, "model_states", &["shared_params"], |_| Some(Value::dict([(0, 0); 0])));
    let source = open(&path);
    assert!(!tensors(&source).contains_key("head.weight"));
    assert!(source.notes[0].contains("only placeholders"), "{:?}", source.notes);
}

#[test]
fn a_checkpoint_from_before_the_first_step_has_no_state() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "optim_states", &STATE, |_| Some(Value::dict([(0, 0); 0])));
    let (_folder, path) = written(&open(&path), Format::Zero3, &on(2));
    let mut wanted = expected("ds_zero2_fp32");
    wanted.retain(|name, _| !name.starts_with("optim."));
    assert!(tensors(&open(&path)) == wanted);
    assert!(open(&path).state.groups.iter().map(|group| group.step).eq([None, None]));
}

/// Such is plain SGD.
#[test]
fn an_optimizer_without_state_keeps_its_groups_if_it_is_asked_for() {
    let (folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "optim_states", &STATE, |_| Some(Value::dict([(0, 0); 0])));
    let run = |format: Format, keeps| {
        let target = folder.path().join(format!("{format}{keeps}"));
        let conversion = Conversion::to(format).with_optimizer(keeps);
        let converted = convert(open(&path), &target, &conversion, &Default::default()).unwrap();
        (open(&target).state, converted.notes.join("\n"))
    };
    for format in [Format::Torch, Format::Dcp] {
        assert_eq!(run(format, true).0.groups, open(&path).state.groups, "{format}");
    }
    let (state, notes) = run(Format::Torch, false);
    assert!(state.nest.unwrap().get("gain").is_some() && notes.contains("optimizer's groups"));
}

#[test]
fn leaving_out_the_optimizer_is_refused_as_such() {
    let (folder, path) = copy_of("ds_zero2_fp32");
    let conversion = Conversion::to(Format::Zero3).with_optimizer(false);
    let refusal =
        convert(open(&path), &folder.path().join("out"), &conversion, &Default::default());
    assert!(refusal.unwrap_err().to_string().starts_with("--weights-only does not apply"));
}

#[test]
fn an_elastic_checkpoint_has_moments_but_no_settings() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "optim_states", &STATE[..2], |base| {
        Some(Value::list(base.get("state")?.as_items()?.iter().map(|(_, state)| state.clone())))
    });
    let source = open(&path);
    assert!(tensors(&source) == expected("ds_zero2_fp32") && source.notes[0].contains("elastic"));
    assert!(try_written(&source, Format::Zero2, &on(2)).is_err());
}

/// Demands that the weights at `path` can be converted, and that its optimizer's state is refused.
#[track_caller]
fn assert_only_weights(path: &std::path::Path, words: &str) {
    let source = open(path);
    assert!(source.notes.iter().any(|note| note.contains(words)), "{:?}", source.notes);
    assert!(source.entries.iter().all(|entry| !matches!(entry.role, Role::Optimizer(_))));
    let run = |keeps| {
        let conversion = Conversion::to(Format::Safetensors).with_optimizer(keeps);
        convert(open(path), &path.with_file_name("weights"), &conversion, &Default::default())
    };
    assert!(run(true).unwrap_err().to_string().contains(words));
    assert_eq!(run(false).unwrap().tensors, source.entries.len());
}

#[test]
fn a_folder_without_optimizer_files_gives_the_working_weights() {
    let (_folder, path) = copy_of("ds_zero2_bf16");
    files_with(&path, "optim_states").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_only_weights(&path, "optimizer files are missing");
    assert_eq!(tensors(&open(&path))["head.weight"].0, StoredType::BF16);
}

#[test]
fn state_in_blocks_is_refused() {
    let (_folder, path) = copy_of("ds_zero2_fp32");
    edit_all(&path, "optim_states", &[&STATE[..], &["0", "exp_avg"]].concat(), |moment| {
        let mut blocks = moment.as_view()?.clone();
        blocks.shape[0] = 3;
        Some(blocks.into())
    });
    assert_only_weights(&path, "'exp_avg'");
}

#[test]
fn a_scale_is_undone_for_weights_and_refused_for_moments() {
    let (_folder, path) = copy_of("ds_autotp_fused");
    let keys =
        ["universal_checkpoint_info", "affine_map", "params", r"^model\.norm\.weight$", "ranks"];
    edit_all(&path, "model_states", &keys, |ranks| {
        let halved = |piece: &Value| {
            Value::dict([piece.as_items().unwrap(), &[("scale".into(), 0.5.into())]].concat())
        };
        Some(Value::dict(ranks.as_items()?.iter().map(|(rank, shard)| {
            let pieces = Value::list(shard.field::<&[Value]>("pieces").unwrap().iter().map(halved));
            let items =
                [("shard_shape", shard.get("shard_shape").cloned()), ("pieces", Some(pieces))];
            (rank.clone(), Value::dict(items))
        })))
    });
    assert_only_weights(&path, "'model.norm.weight' is stored times 0.5");
    let stored = &expected("ds_autotp_fused")["model.norm.weight"].2;
    let doubled =
        stored.as_chunks().0.iter().flat_map(|&it| (f32::from_le_bytes(it) * 2.0).to_le_bytes());
    assert_eq!(tensors(&open(&path))["model.norm.weight"].2, Vec::from_iter(doubled));
}

#[test]
fn a_universal_model_file_need_not_list_the_parameters() {
    let (_folder, path) = copy_of("ds_universal_autotp");
    edit_all(&path, "model_states", &["param_shapes"], |_| None);
    assert!(tensors(&open(&path)) == expected("ds_universal_autotp"));
}

#[test]
fn an_even_cut_is_made_for_a_divisor_of_its_ranks() {
    let mut source = open(&fixture("ds_autotp_fused"));
    let key = "model.layers.0.self_attn.qkv_proj.weight";
    source.retain(|entry| entry.key == key);
    let (pattern, shape) =
        (format!("^{}$", key.replace('.', r"\.")), source.entries[0].shape.clone());
    // Two parts of equal height, each cut evenly between `ranks` ranks.
    let info = |ranks: usize| {
        let (rows, width) = (shape[0] / 2 / ranks, shape[1]);
        let side = |row: usize| Value::list([Value::from(row * width), Value::list([width, 1])]);
        let shard = |rank: usize| {
            let pieces = (0..2).map(|part| {
                Value::dict([
                    ("shape", Value::list([rows, width])),
                    ("source", side((part * ranks + rank) * rows)),
                    ("dest", side(part * rows)),
                    ("locations", Value::list([rank])),
                ])
            });
            let items =
                [("shard_shape", Value::list([2 * rows, width])), ("pieces", Value::list(pieces))];
            (rank, Value::dict(items))
        };
        let map = [
            ("logical_shape", Value::list(shape.to_vec())),
            ("ranks", Value::dict((0..ranks).map(shard))),
        ];
        let params = Value::dict([(&*pattern, Value::dict(map))]);
        let widths = Value::list([0, 1].map(|_| Value::list(vec![rows; ranks])));
        Value::dict([
            ("sub_param_shard_widths", Value::dict([(&*pattern, widths)])),
            ("affine_map", Value::dict([("version", 1.into()), ("params", params)])),
        ])
    };
    source.state.extras = vec![("universal_checkpoint_info".into(), info(4))];
    let degree = |degree| WriteOptions { tensor_parallel: Some(degree), ..on(2) };
    let (_folder, four) = written(&source, Format::Zero3, &degree(4));
    let (_folder, two) = written(&open(&four), Format::Zero2, &degree(2));
    assert_eq!(extra(&open(&two), "universal_checkpoint_info"), &info(2));
    assert_holds(&tensors(&open(&two)), &tensors(&source), key);
    assert!(tag_folder(&two).join("mp_rank_01_model_states.pt").exists());
    assert!(try_written(&open(&four), Format::Zero2, &degree(3)).is_err());
}
