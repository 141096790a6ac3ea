//! Sets of files that are incomplete, mixed up or damaged.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::model::{Format, Value};

use super::{Saved, assert_refused, edit, edit_all, files_with, on, tag_folder};
use crate::support::{assert_damage_is_noticed, copy_of, fixture, open, written};

const NATIVE: [&str; 3] = ["ds_zero2_bf16", "ds_zero3_subgroups", "ds_autotp_gqa"];

fn name_of(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

#[test]
fn any_missing_or_truncated_file_is_named() {
    let universal = ["ds_universal_zero2", "ds_universal_zero3"];
    for name in NATIVE.into_iter().chain(universal) {
        let (_folder, path) = copy_of(name);
        for file in
            ["_states.pt", "optimizer_state", "/gain/"].map(|it| files_with(&path, it)).concat()
        {
            let bytes = fs::read(&file).unwrap();
            fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
            assert_refused(&path, &[name_of(&file)]);
            fs::remove_file(&file).unwrap();
            assert_refused(&path, &[name_of(&file)]);
            fs::write(&file, bytes).unwrap();
        }
    }
}

#[test]
fn swapped_files_are_named_also_if_we_wrote_them() {
    for name in NATIVE {
        let source = open(&fixture(name));
        for (_folder, path) in [copy_of(name), written(&source, source.format, &on(4))] {
            let files = files_with(&path, "optim_states");
            let (first, second) = (fs::read(&files[0]).unwrap(), fs::read(&files[1]).unwrap());
            fs::write(&files[0], second).unwrap();
            fs::write(&files[1], first).unwrap();
            assert_refused(&path, &[name_of(&files[0]), "was saved as", name_of(&files[1])]);
        }
    }
}

#[test]
fn a_file_of_another_job_is_named() {
    for name in ["ds_zero2_fp32", "ds_zero3_fp32"] {
        let source = open(&fixture(name));
        let (mut later, mut slower, mut smaller) = [(); 3].map(|()| open(&fixture(name))).into();
        later.state.groups[1].step = Some(1000);
        slower.state.groups[0].settings.iter_mut().find(|it| it.0 == "lr").unwrap().1 = 1e-9.into();
        smaller.retain(|entry| entry.key != "layers.0.up.weight");
        let others = [
            (&later, source.ranks, "step 1000"),
            (&slower, source.ranks, "learning rate"),
            (&smaller, source.ranks, ""),
            (&source, source.ranks + 1, "partitions"),
        ];
        for (other, ranks, words) in others {
            let ((_ours, path), (_theirs, foreign)) =
                (copy_of(name), written(other, source.format, &on(ranks)));
            let file = "zero_pp_rank_1_mp_rank_00_optim_states.pt";
            fs::copy(tag_folder(&foreign).join(file), tag_folder(&path).join(file)).unwrap();
            assert_refused(&path, &[file, words]);
        }
    }
}

#[test]
fn a_file_that_is_left_over_from_another_job_is_named() {
    for (copy, words) in [
        ("zero_pp_rank_999_mp_rank_00_optim_states.pt", "another checkpoint"),
        ("bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", "two jobs"),
    ] {
        let (_folder, path) = copy_of("ds_zero2_fp32");
        fs::copy(&files_with(&path, "optim_states")[0], tag_folder(&path).join(copy)).unwrap();
        assert_refused(&path, &[copy, words]);
    }
}

#[test]
fn model_files_must_agree() {
    let file = "zero_pp_rank_1_mp_rank_00_model_states.pt";
    let cases: [(&[&str], Option<Value>, &str); 5] = [
        (&["global_steps"], Some(999.into()), "global_steps is 999"),
        (&["dp_world_size"], Some(999.into()), "dp_world_size is 999"),
        (&["param_shapes"], None, "parameters"),
        (&["module", "shift"], None, "'shift'"),
        (&["frozen_param_fragments", "pos.weight"], None, "'pos.weight'"),
    ];
    for (keys, value, words) in cases {
        let (_folder, path) = copy_of("ds_zero3_fp32");
        edit(&tag_folder(&path).join(file), keys, |_| value.clone());
        assert_refused(&path, &[file, words]);
    }
}

#[test]
fn buffers_that_differ_between_ranks_are_refused() {
    let (_folder, path) = copy_of("ds_zero3_fp32");
    edit_all(&path, "rank_1_mp_rank_00_model", &["module", "counts"], |counts| {
        let mut counts = counts.as_view().unwrap().clone();
        counts.view.addresses.strides[0] = 0;
        Some(counts.into())
    });
    assert_refused(&path, &["counts", "[1]"]);
}

#[test]
fn absurd_counts_are_refused_at_once() {
    let huge = || Value::from(i64::MAX);
    let shapes =
        Value::list([0, 1].map(|_| Value::dict([("gain", Value::tuple([huge(), huge()]))])));
    for name in ["ds_zero2_fp32", "ds_zero3_fp32", "ds_universal_zero3"] {
        for (key, value) in [
            ("dp_world_size", huge()),
            ("dp_world_size", 0.into()),
            ("mp_world_size", huge()),
            ("param_shapes", shapes.clone()),
        ] {
            let (_folder, path) = copy_of(name);
            edit_all(&path, "model_states", &[key], |_| Some(value.clone()));
            assert_refused(&path, &[".pt"]);
        }
    }
}

#[test]
fn a_count_that_no_file_confirms_is_bounded() {
    let (_folder, path) = copy_of("ds_universal_zero2");
    edit_all(&path, "model_states", &["dp_world_size"], |_| Some(i64::MAX.into()));
    assert_refused(&path, &["mp_rank_00_model_states.pt", "dp_world_size"]);
}

/// Each kind of state makes a tensor for each parameter, at a few bytes in the file.
#[test]
fn the_kinds_of_state_are_bounded() {
    let keys = ["optimizer_state_dict", "base_optimizer_state", "state", "0"];
    for names in [Vec::from_iter((0..65).map(|it| it.to_string())), vec!["a".repeat(257)]] {
        let (_folder, path) = copy_of("ds_zero2_fp32");
        edit_all(&path, "optim_states", &keys, |state| {
            Some(Value::dict(names.iter().map(|name| (&**name, state.get("step").cloned()))))
        });
        assert_refused(&path, &["optim_states.pt", "the limit"]);
    }
}

#[test]
fn a_name_does_not_lead_out_of_a_universal_folder() {
    let (_folder, path) = copy_of("ds_universal_zero2");
    let shapes = Value::list([0, 1].map(|_| Value::dict([("../zero/gain", Value::size(&[1]))])));
    edit_all(&path, "model_states", &["param_shapes"], |_| Some(shapes.clone()));
    assert_refused(&path, &["leads out"]);
}

#[test]
fn a_wrong_or_absent_map_is_refused() {
    let model = |path: &Path| tag_folder(path).join("mp_rank_00_model_states.pt");
    let (info, pattern) =
        ("universal_checkpoint_info", r"^model\.layers\.0\.mlp\.down_proj\.weight$");
    let keys = [info, "affine_map", "params", pattern, "ranks", "0"];
    let first = Saved::load(&model(&fixture("ds_autotp_fused"))).contents(&keys[..5]);
    let cases = [
        (&[&keys[..5], &["1"]].concat(), first.get_index(0).cloned(), "the map of"),
        (&keys[..4].to_vec(), None, "no affine map says how 'model.layers.0.mlp.down_proj.weight'"),
        (&vec![info, "affine_map", "version"], Some(2.into()), "version 2"),
        (&vec![info], None, "ds_to_universal"),
    ];
    for (keys, value, words) in cases {
        let (_folder, path) = copy_of("ds_autotp_fused");
        edit(&model(&path), keys, |_| value.clone());
        assert_refused(&path, &["mp_rank_00_model_states.pt", words]);
    }
}

#[test]
fn kinds_that_are_not_read_are_refused_by_name() {
    for (file, words) in [
        ("layer_01-model_00-model_states.pt", "pipeline"),
        ("layer_0_expert_3_mp_rank_00_model_states.pt", "expert"),
        ("offloaded_tensors", "NVMe"),
    ] {
        let (_folder, path) = copy_of("ds_zero3_fp32");
        fs::write(tag_folder(&path).join(file), "").unwrap();
        assert_refused(&path, &[words]);
    }
}

#[test]
fn seeded_damage_changes_no_tensor_silently() {
    let (_ours, written) = written(&open(&fixture("ds_zero1_bf16")), Format::Zero3, &on(2));
    assert_damage_is_noticed(&written, |_| true, 0, 40, true);
    for (seed, name) in (1..).zip(["ds_zero2_aligned", "ds_autotp_fused", "ds_universal_zero3"]) {
        let (_folder, path) = copy_of(name);
        assert_damage_is_noticed(&path, |_| true, seed, 40, true);
    }
}
