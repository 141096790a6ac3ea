//! `diff`.

use safetensors::Dtype;
use serde_json::{Value, json};

use super::support::{Tensor, floats, joined, named};
use crate::sandbox::{Sandbox, column};

/// The report of a comparison that finds differences.
#[track_caller]
fn differing(sandbox: &Sandbox, line: &str) -> Value {
    let (code, output, errors) = sandbox.run(&format!("diff {line} --json"));
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((code, &report["equal"]), (Some(1), &json!(false)), "{line}: {errors}");
    report
}

#[test]
fn each_kind_of_difference_is_named() {
    let sandbox = Sandbox::new();
    let counting = |shape: &[usize]| floats(shape, |at| at as f32);
    let first = named([
        ("flat", counting(&[2, 3])),
        ("gone", counting(&[1])),
        ("nan", floats(&[], |_| f32::NAN)),
        ("typed", counting(&[2])),
        ("zero", floats(&[2, 2], |_| 0.0)),
    ]);
    let second = named([
        ("flat", counting(&[6])),
        ("nan", floats(&[], |_| f32::NAN)),
        ("new\u{1b}[2J", counting(&[1])),
        ("typed", Tensor { dtype: Dtype::I32, ..counting(&[2]) }),
        ("zero", floats(&[2, 2], |at| if at == 2 { -0.0 } else { 0.0 })),
    ]);
    sandbox.write_tensors("a.safetensors", &first);
    sandbox.write_tensors("b.safetensors", &second);
    let report = differing(&sandbox, "a.safetensors b.safetensors");
    let expected = json!([
        { "name": "flat", "kind": "shape", "a": [2, 3], "b": [6] },
        { "name": "gone", "kind": "only_in_a" },
        { "name": "typed", "kind": "dtype", "a": "float32", "b": "int32" },
        { "name": "zero", "kind": "elements", "index": [1, 0], "a": "0.0", "b": "-0.0", "count": 1 },
        { "name": "new\u{1b}[2J", "kind": "only_in_b" },
    ]);
    assert_eq!((&report["differences"], &report["tensor_count"]), (&expected, &json!(6)));

    let (code, text, _) = sandbox.run("diff a.safetensors b.safetensors");
    assert!(code == Some(1) && text.contains("zero: 1 element differs, at [1, 0]: 0.0 and -0.0"));
    assert!(text.contains("new\\u{1b}[2J: only in b.safetensors") && !text.contains('\u{1b}'));
    assert_eq!(sandbox.json("diff a.safetensors b.safetensors --only nan")["tensor_count"], 1);
    sandbox.refuses("diff a.safetensors b.safetensors --only nun", 1, &["matches 'nun'"]);
}

#[test]
fn the_first_index_is_the_same_for_any_slabs_and_threads() {
    let sandbox = Sandbox::new();
    let changed = [7 * 3000 + 2999, 8 * 3000, 60 * 3000 + 5, 99 * 3000 + 2999];
    let value = |at: usize| if changed.contains(&at) { -1.0 } else { at as f32 };
    sandbox.write_tensors("a.safetensors", &named([("w", floats(&[100, 3000], |at| at as f32))]));
    sandbox.write_tensors("b.safetensors", &named([("w", floats(&[100, 3000], value))]));
    sandbox.text("convert b.safetensors b --to dcp --ranks 7");
    let expected = json!([
        { "name": "w", "kind": "elements", "index": [7, 2999], "a": "23999.0", "b": "-1.0", "count": 4 }
    ]);
    for flags in ["--threads 1", "--memory 16KiB", "--memory 1MiB --threads 4"] {
        assert_eq!(
            differing(&sandbox, &format!("a.safetensors b {flags}"))["differences"],
            expected
        );
    }
}

#[test]
fn an_optimizer_on_one_side_is_a_difference_unless_only_weights_count() {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    sandbox.text("convert ckpt weights.safetensors --to safetensors");
    let names = column(&differing(&sandbox, "ckpt weights.safetensors")["differences"], "name");
    let moments = sandbox.expected().into_keys().filter(|name| name.starts_with("optim."));
    assert_eq!(joined(&names).matches("optim.").count(), moments.count());
    assert!(sandbox.run("diff ckpt weights.safetensors").1.contains("--weights-only"));

    // The expected file does not say which of its tensors are moments, but the other side does.
    for other in ["weights.safetensors", "expected.safetensors"] {
        let report = sandbox.json(&format!("diff ckpt {other} --weights-only"));
        assert_eq!(report["tensor_count"], sandbox.read_tensors("weights.safetensors").len());
        assert!(joined(&report["notes"]).contains("not compared"));
    }
}

#[test]
fn a_tied_head_may_be_absent_but_not_different_or_without_its_owner() {
    let sandbox = Sandbox::with_fixture("ds_zero3_fp32");
    let mut tensors = sandbox.expected();
    tensors.get_mut("head.weight").unwrap().bytes[0] ^= 1;
    sandbox.write_tensors("other.safetensors", &tensors);
    let names = |line| column(&differing(&sandbox, line)["differences"], "name");
    assert_eq!(names("ckpt other.safetensors"), json!(["head.weight"]));

    tensors.remove("head.weight");
    sandbox.write_tensors("other.safetensors", &tensors);
    assert!(joined(&sandbox.json("diff other.safetensors ckpt")["notes"]).contains("head.weight"));

    tensors.remove("emb.weight");
    sandbox.write_tensors("other.safetensors", &tensors);
    assert_eq!(names("ckpt other.safetensors"), json!(["emb.weight", "head.weight"]));
}

#[test]
fn formats_that_name_tensors_and_keep_steps_differently_compare_equal() {
    let sandbox = Sandbox::with_fixture("dcp_fsdp2");
    sandbox.text("convert ckpt zero --to zero3 --ranks 2");
    let names =
        |path| joined(&column(&sandbox.json(&format!("inspect {path}"))["tensors"], "name"));
    assert!(names("ckpt").contains("optim.state.gain.step") && !names("zero").contains("step"));
    assert!(joined(&sandbox.json("diff ckpt zero")["notes"]).contains("group's step"));

    // A step that is not its group's is a difference. This file keeps the keys and the roles.
    sandbox.all_tensors("ckpt");
    let mut file = std::fs::read(sandbox.path("all.safetensors")).unwrap();
    let (header, layout) = safetensors::SafeTensors::read_metadata(&file).unwrap();
    file[8 + header + layout.info("optim.state.gain.step").unwrap().data_offsets.0] ^= 1;
    std::fs::write(sandbox.path("all.safetensors"), file).unwrap();
    let differences = &differing(&sandbox, "all.safetensors zero")["differences"];
    assert_eq!(column(differences, "name"), json!(["optim.state.gain.step"]));
}
