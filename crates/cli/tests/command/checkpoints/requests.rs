//! What `inspect` shows, and what the flags of `convert` and `reshard` do.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::{assert_holds, floats, joined, named};
use crate::sandbox::{Sandbox, column, contents};

#[test]
fn inspect_gives_types_roles_ties_and_groups() {
    let sandbox = Sandbox::with_fixture("ds_zero1_fp32");
    let (report, expected) = (sandbox.json("inspect ckpt"), sandbox.expected());
    let ranks = sandbox.files("ckpt", "optim_states.pt").len();
    assert_eq!((&report["format"], &report["ranks"]), (&json!("zero1"), &json!(ranks)));
    let tensor = |name: &str| {
        report["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == name).unwrap()
    };
    assert!(expected.iter().all(|(name, wanted)| tensor(name)["shape"] == json!(wanted.shape)));
    let roles =
        ["gain", "pos.weight", "counts", "optim.exp_avg.gain"].map(|it| &tensor(it)["role"]);
    assert_eq!(roles, ["weight", "frozen", "buffer", "optimizer"]);
    assert_eq!(tensor("counts")["dtype"], "int64");
    assert_eq!(tensor("head.weight")["tied_to"], "emb.weight");
    let untied = expected.iter().filter(|(name, _)| *name != "head.weight");
    assert_eq!(report["bytes"], untied.map(|(_, tensor)| tensor.bytes.len()).sum::<usize>());
    assert_eq!(column(&column(&report["groups"], "settings"), "lr"), json!([0.01, 0.003]));

    let text = sandbox.text("inspect ckpt");
    assert!(["tied to emb.weight", "flat shards", "lr=0.003"].iter().all(|it| text.contains(it)));
}

#[test]
fn inspect_describes_layouts_and_escapes_names() {
    let sandbox = Sandbox::with_fixture("dcp_mesh2d");
    let text = sandbox.text("inspect ckpt");
    let line = |name: &str| text.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(line("experts ").ends_with("shards along axes 0, 2"), "{text}");
    assert!(line("replica_cols ").ends_with("shards along axis 1"), "{text}");
    assert!(line("scalar ").ends_with("whole"), "{text}");

    sandbox.write_tensors("odd.safetensors", &named([("a\n\u{1b}[2J", floats(&[1], |_| 0.0))]));
    assert!(sandbox.text("inspect odd.safetensors").contains("a\\n\\u{1b}[2J"));
}

#[test]
fn an_export_has_the_frozen_weight_and_the_tied_head_and_tells_of_the_optimizer() {
    let sandbox = Sandbox::with_fixture("ds_zero1_fp32");
    let text = sandbox.text("convert ckpt out.safetensors --to safetensors");
    let mut weights = sandbox.expected();
    weights.retain(|name, _| !name.starts_with("optim."));
    assert!(weights.contains_key("pos.weight") && weights.contains_key("head.weight"));
    assert!(sandbox.read_tensors("out.safetensors") == weights);
    assert!(
        text.contains("left out the optimizer's state, which --with-optimizer keeps"),
        "{text}"
    );

    let has_optimizer = |flags: &str| {
        sandbox.text(&format!("convert ckpt out --to dcp{flags}"));
        joined(&column(&sandbox.json("inspect out")["tensors"], "role")).contains("optimizer")
    };
    assert_eq!(["", " --weights-only"].map(has_optimizer), [true, false]);
}

#[test]
fn a_cast_is_reported_and_spares_integers() {
    let sandbox = Sandbox::with_fixture("ds_zero3_fp32");
    let report = sandbox.json("convert ckpt out.safetensors --to safetensors --dtype bf16");
    let (written, expected) = (sandbox.read_tensors("out.safetensors"), sandbox.expected());
    assert_eq!((written["counts"].dtype, &written["counts"]), (Dtype::I64, &expected["counts"]));
    let wide = expected["emb.weight"].bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it));
    let narrow: Vec<_> = wide.flat_map(|it| isoshard::bf16::from_f32(it).to_le_bytes()).collect();
    assert_eq!((written["emb.weight"].dtype, &written["emb.weight"].bytes), (Dtype::BF16, &narrow));
    let notes = joined(&report["notes"]);
    assert!(
        notes.contains("cast from float32 to bfloat16") && notes.contains("'counts'"),
        "{notes}"
    );
}

#[test]
fn patterns_choose_weights_with_their_moments() {
    let sandbox = Sandbox::with_fixture("dcp_fsdp2");
    let names = |flags: &str| {
        let report =
            sandbox.json(&format!("convert ckpt out.safetensors --to safetensors {flags}"));
        assert!(joined(&report["notes"]).contains("left out what --only does not match"));
        let written = sandbox.read_tensors("out.safetensors");
        assert_holds(&sandbox.expected(), &written, flags);
        written.into_keys().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("--only **.[1-9].u?.* --only gain"), "model.gain model.layers.1.up.weight");
    assert_eq!(
        names("--only model.gain --with-optimizer"),
        "model.gain optim.state.gain.exp_avg optim.state.gain.exp_avg_sq optim.state.gain.step"
    );
    assert_eq!(names("--only *gain.step --with-optimizer"), "optim.state.gain.step");
}

#[test]
fn a_request_that_would_be_ignored_is_refused() {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    for (flags, code, words) in [
        ("safetensors --only gain --only lyers.*", 1, "no tensor matches 'lyers.*'"),
        ("safetensors --only optim.*", 1, "matches no weight"),
        ("safetensors --only [", 1, "not a pattern"),
        ("safetensors --ranks 2", 1, "--ranks does not apply"),
        ("megatron --with-optimizer", 1, "--with-optimizer does not apply"),
        ("dcp --tp 2", 1, "--tp does not apply"),
        ("torch --max-shard-size 1GB", 1, "--max-shard-size does not apply"),
        ("safetensors --rules absent.json", 1, "absent.json"),
        ("zero3 --ranks 0", 2, "--ranks"),
        ("hf --dtype int8", 2, "bfloat16"),
        ("hf --with-optimizer --weights-only", 2, "--weights-only"),
        ("onnx", 2, "safetensors, hf"),
    ] {
        sandbox.refuses(&format!("convert ckpt out --to {flags}"), code, &[words]);
    }
    sandbox.refuses("reshard ckpt out", 2, &["--ranks", "--tp"]);
    sandbox.refuses("reshard expected.safetensors out --ranks 2", 1, &["safetensors", "convert"]);
    sandbox.refuses("convert ckpt out/ --to safetensors", 1, &["names a folder"]);
    sandbox.refuses("convert absent out --to hf", 1, &["absent"]);
}

#[test]
fn a_dry_run_lists_the_real_files_and_writes_none() {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    for flags in ["hf --max-shard-size 4KB", "zero3 --ranks 3", "dcp", "universal", "isoshard"] {
        let before = contents(&sandbox.path(""));
        let planned = sandbox.json(&format!("convert ckpt deep/out --to {flags} --dry-run"));
        assert!(contents(&sandbox.path("")) == before, "{flags}");

        let report = sandbox.json(&format!("convert ckpt deep/out --to {flags}"));
        let names = |report: &Value| column(&report["files"], "name");
        assert_eq!(names(&planned), names(&report), "{flags}");
        let written = contents(&sandbox.path("deep/out")).into_values().flatten();
        assert_eq!(report["bytes"], written.map(|file| file.len()).sum::<usize>(), "{flags}");
        // A manifest's length depends on the digits of its checksums.
        assert!(flags == "isoshard" || planned["files"] == report["files"], "{flags}");
        std::fs::remove_dir_all(sandbox.path("deep")).unwrap();
    }
}

#[test]
fn each_group_keeps_its_settings_and_step_on_other_ranks() {
    for name in ["ds_zero3_fp32", "ds_zero3_subgroups"] {
        let sandbox = Sandbox::with_fixture(name);
        let before = sandbox.json("inspect ckpt");
        let setting = |key| column(&column(&before["groups"], "settings"), key);
        assert_eq!(
            [setting("lr"), setting("weight_decay")],
            [json!([0.01, 0.003]), json!([0.1, 0.0])]
        );
        let steps = &before["values"]["global_steps"];
        assert!(steps.is_u64() && column(&before["groups"], "step") == json!([steps, steps]));
        for ranks in [2, 5, 12] {
            sandbox.text(&format!("reshard ckpt out --ranks {ranks}"));
            let after = sandbox.json("inspect out");
            assert_eq!(sandbox.files("out", "optim_states.pt").len(), ranks);
            assert_eq!((&after["format"], &after["groups"]), (&json!("zero3"), &before["groups"]));
            assert_holds(&sandbox.all_tensors("out"), &sandbox.expected(), name);
        }
    }
}

#[test]
fn six_elements_go_to_four_ranks_and_to_twelve() {
    let sandbox = Sandbox::new();
    let tensors =
        named([("six", floats(&[6], |at| at as f32)), ("long", floats(&[35], |at| at as f32))]);
    sandbox.write_tensors("in.safetensors", &tensors);
    for ranks in [4, 12] {
        sandbox.text(&format!("convert in.safetensors out --to dcp --ranks {ranks}"));
        assert_eq!(sandbox.files("out", ".distcp").len(), ranks);
        assert_eq!(sandbox.all_tensors("out"), tensors);
    }
}
