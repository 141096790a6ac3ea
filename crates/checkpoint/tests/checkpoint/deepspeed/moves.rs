//! The fixtures, and their way through each writer.

use std::fs;

use isoshard_checkpoint::Checkpoint;
use isoshard_checkpoint::formats::WriteOptions;
use isoshard_checkpoint::model::{Format, Role, StoredType, Value};

use super::{Saved, extra, on, tag_folder};
use crate::support::{
    assert_holds, assert_matches, expected, files_in, fixture, fixtures, open, tensors,
    try_written, written,
};

/// What each tensor is to the model.
fn roles(checkpoint: &Checkpoint) -> Vec<(&str, &str, &Role, Option<&str>)> {
    let entries = checkpoint.entries.iter();
    entries.map(|it| (&*it.name, &*it.key, &it.role, it.tied_to.as_deref())).collect()
}

#[test]
fn every_fixture_is_read_bit_for_bit() {
    fixtures("ds_").iter().for_each(|name| assert_matches(name));
}

#[test]
fn every_fixture_survives_every_writer() {
    let targets = [Format::Zero1, Format::Zero2, Format::Zero3, Format::Universal];
    for (number, name) in fixtures("ds_").iter().enumerate() {
        let (source, wanted) = (open(&fixture(name)), expected(name));
        for (turn, format) in targets.into_iter().enumerate() {
            let ranks = [1, 2, 5, 12, 3][(number + turn) % 5];
            let options =
                if format == Format::Universal { WriteOptions::default() } else { on(ranks) };
            let (_folder, path) = written(&source, format, &options);
            let (copy, subject) = (open(&path), format!("{name} as {format} on {ranks}"));
            assert_holds(&tensors(&copy), &wanted, &subject);
            assert_eq!((copy.format, copy.ranks), (format, options.ranks.unwrap_or(source.ranks)));
            assert_eq!(roles(&copy), roles(&source), "{subject}");
            assert_eq!(copy.state.groups, source.state.groups, "{subject}");
            for extra in source.state.extras.iter().filter(|it| it.0 != "universal_checkpoint_info")
            {
                assert!(copy.state.extras.contains(extra), "{subject} has lost {}", extra.0);
            }
            assert_eq!(copy.notes, [""; 0], "{subject}");
        }
    }
}

#[test]
fn stage_1_keeps_what_it_does_not_list() {
    let source = open(&fixture("ds_zero1_fp32"));
    let roles = roles(&source);
    assert!(roles.contains(&("pos.weight", "pos.weight", &Role::Frozen, None)));
    assert!(roles.contains(&("counts", "counts", &Role::Buffer, None)));
    assert!(roles.contains(&("head.weight", "head.weight", &Role::Weight, Some("emb.weight"))));
}

#[test]
fn a_step_that_float32_would_round_is_kept() {
    let mut source = open(&fixture("ds_zero2_fp32"));
    let steps = [Some((1 << 24) + 1), Some((1 << 40) + 3)];
    source.state.groups.iter_mut().zip(steps).for_each(|(group, step)| group.step = step);
    for format in [Format::Zero2, Format::Zero3, Format::Universal, Format::Torch, Format::Dcp] {
        let (_folder, path) = written(&source, format, &WriteOptions::default());
        let groups = open(&path).state.groups;
        assert_eq!(Vec::from_iter(groups.iter().map(|group| group.step)), steps, "{format}");
    }
}

#[test]
fn each_group_keeps_its_rate_its_decay_and_its_step() {
    for name in ["ds_zero3_fp32", "ds_zero3_subgroups", "ds_universal_zero2", "ds_universal_zero3"]
    {
        let source = open(&fixture(name));
        let steps = extra(&source, "global_steps").as_usize().map(|steps| steps as u64);
        for ranks in [2, 5] {
            let (_folder, path) = written(&source, Format::Zero3, &on(ranks));
            let groups = open(&path).state.groups.into_iter().map(|group| {
                let settings = Value::dict(group.settings);
                let number = |key| settings.field::<f64>(key).unwrap();
                (number("lr"), number("weight_decay"), group.step)
            });
            assert_eq!(Vec::from_iter(groups), [(0.01, 0.1, steps), (0.003, 0.0, steps)], "{name}");
        }
    }
}

/// DeepSpeed loads flat buffers by position, so reading our own files back proves too little.
#[test]
fn flat_buffers_are_those_that_deepspeed_made() {
    for name in [fixtures("ds_zero"), fixtures("ds_autotp")].concat() {
        let source = open(&fixture(&name));
        let (_folder, other) = written(&source, Format::Zero3, &on(source.ranks + 1));
        let (_folder, back) = written(&open(&other), source.format, &on(source.ranks));
        let (theirs, ours) = (files_in(&tag_folder(&fixture(&name))), files_in(&tag_folder(&back)));
        assert!(theirs.iter().map(|it| it.file_name()).eq(ours.iter().map(|it| it.file_name())));
        for (theirs, ours) in theirs.iter().zip(&ours) {
            let (wanted, got) = (Saved::load(theirs), Saved::load(ours));
            let places: &[&[&str]] = match wanted.root.get("module") {
                Some(_) => &[&["param_shapes"], &["buffer_names"]],
                None if source.format == Format::Zero3 => &[
                    &["optimizer_state_dict", "fp32_flat_groups"],
                    &["optimizer_state_dict", "optimizer_state_dict", "param_groups"],
                ],
                None => &[
                    &["optimizer_state_dict", "single_partition_of_fp32_groups"],
                    &["optimizer_state_dict", "base_optimizer_state"],
                    &["optimizer_state_dict", "group_paddings"],
                    &["optimizer_state_dict", "param_alignment_paddings"],
                ],
            };
            for place in places {
                assert!(got.contents(place) == wanted.contents(place), "{place:?} of {theirs:?}");
            }
        }
    }
}

#[test]
fn the_working_weights_are_rounded_as_deepspeed_rounds_them() {
    let source = open(&fixture("ds_zero2_bf16"));
    let (_folder, path) = written(&source, Format::Zero2, &on(2));
    let module = |path| {
        let file = Saved::load(&tag_folder(path).join("mp_rank_00_model_states.pt"));
        file.contents(&["module"]).as_items().unwrap().to_vec()
    };
    assert!(module(&path) == module(&fixture("ds_zero2_bf16")));
}

#[test]
fn a_cast_spares_integers() {
    let options = WriteOptions { dtype: Some(StoredType::BF16), ..on(2) };
    let (_folder, path) = written(&open(&fixture("ds_zero2_fp32")), Format::Zero3, &options);
    let got = tensors(&open(&path));
    assert_eq!(got["counts"], expected("ds_zero2_fp32")["counts"]);
    assert_eq!(got["emb.weight"].0, StoredType::BF16);
}

#[test]
fn autotp_keeps_its_cut_or_drops_it() {
    for name in fixtures("ds_autotp") {
        let source = open(&fixture(&name));
        let degree = |degree| WriteOptions { tensor_parallel: Some(degree), ..on(3) };
        let (_folder, path) = written(&source, Format::Zero2, &on(3));
        let (kept, key) = (open(&path), "universal_checkpoint_info");
        assert_eq!(kept.tensor_parallel, source.tensor_parallel);
        assert_eq!(extra(&kept, key), extra(&source, key));

        let (_folder, path) = written(&source, Format::Zero2, &degree(1));
        let whole = open(&path);
        assert_holds(&tensors(&whole), &expected(&name), &name);
        assert!(whole.tensor_parallel == 1 && extra(&whole, key).get("affine_map").is_none());

        for source in [&source, &whole] {
            let refusal = try_written(source, Format::Zero2, &degree(kept.tensor_parallel * 2));
            assert!(refusal.unwrap_err().to_string().contains("convert to universal"));
        }
    }
}

#[test]
fn more_ranks_than_elements_or_open_files_are_written_and_read() {
    let source = open(&fixture("ds_zero3_subgroups"));
    for format in [Format::Zero2, Format::Zero3] {
        let (_folder, path) = written(&source, format, &on(101));
        assert_holds(&tensors(&open(&path)), &expected("ds_zero3_subgroups"), format.name());
    }
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    for format in [Format::Zero2, Format::Zero3, Format::Universal] {
        let bytes = || {
            let (_folder, path) =
                written(&open(&fixture("ds_autotp_gqa")), format, &Default::default());
            Vec::from_iter(files_in(&path).iter().map(|file| fs::read(file).unwrap()))
        };
        assert!(bytes() == bytes(), "{format}");
    }
}

#[test]
fn what_the_source_lacks_is_refused() {
    type Change = fn(&mut Checkpoint);
    let cases: [(&str, Change); 5] = [
        ("the source has none", |it| it.state.groups.clear()),
        ("not its step", |it| it.state.groups[1].step = None),
        ("no learning rate", |it| it.state.groups[0].settings.clear()),
        ("same kinds of state", |it| it.entries.retain(|it| it.name != "optim.exp_avg.gain")),
        ("no state for it", |it| it.entries.retain(|it| !it.name.starts_with("optim."))),
    ];
    for (words, change) in cases {
        let mut source = open(&fixture("ds_zero2_fp32"));
        change(&mut source);
        let refusal = try_written(&source, Format::Zero3, &on(2)).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_source_without_roles_or_a_job_is_completed_with_notes() {
    let mut source = open(&fixture("ds_zero2_fp32"));
    source.state.extras.clear();
    for entry in source.entries.iter_mut().filter(|it| !it.name.starts_with("optim.")) {
        entry.role = Role::Weight;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("output");
    let output = isoshard_checkpoint::formats::write(
        &source,
        Format::Zero3,
        &path,
        &on(2),
        &Default::default(),
    );
    let notes = output.unwrap().notes.join("\n");
    for words in ["'pos.weight'", "'counts'", "global_steps", "loss scaler", "sub_group_size"] {
        assert!(notes.contains(words), "{notes}");
    }
    assert_eq!(roles(&open(&path)), roles(&open(&fixture("ds_zero2_fp32"))));
}
