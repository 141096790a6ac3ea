//! Every fixture through every writer and back.

use super::support::{Tensors, assert_holds, fixtures};
use crate::sandbox::Sandbox;

fn readable() -> impl Iterator<Item = (String, Sandbox)> {
    let names = fixtures().into_iter().filter(|name| !name.starts_with("orbax"));
    names.map(|name| (name.clone(), Sandbox::with_fixture(&name)))
}

/// Formats name tensors in their own ways. So the judge looks for each tensor's bits under any
/// name, and `diff` sees that they are under the right one.
#[track_caller]
fn assert_round_trip(sandbox: &Sandbox, name: &str, flags: &str, is_kept: impl Fn(&str) -> bool) {
    let output = flags.split(' ').next().unwrap();
    sandbox.text(&format!("convert ckpt {output} --with-optimizer --to {flags}"));
    sandbox.text(&format!("diff ckpt {output}"));
    let back = sandbox.all_tensors(output);
    let is_translated = (name, output) == ("llama_consolidated", "hf");
    let file = if is_translated { "expected_hf.safetensors" } else { "expected.safetensors" };
    for (key, tensor) in sandbox.read_tensors(file).iter().filter(|(key, _)| is_kept(key)) {
        assert!(back.values().any(|other| other == tensor), "{name} as {flags} lost {key}");
    }
}

#[test]
fn the_general_formats_hold_any_checkpoint() {
    for (name, sandbox) in readable() {
        for flags in ["hf --max-shard-size 20KB", "torch", "dcp --ranks 2", "isoshard --ranks 3"] {
            assert_round_trip(&sandbox, &name, flags, |_| true);
        }
    }
}

#[test]
fn deepspeeds_formats_hold_any_checkpoint_whose_optimizer_names_its_parameters() {
    for (name, sandbox) in readable() {
        for flags in ["zero1 --ranks 2", "zero2 --ranks 5", "zero3 --ranks 2", "universal"] {
            if name.starts_with("ds_") || name.starts_with("dcp_fsdp2") {
                // Step counts go into the groups.
                assert_round_trip(&sandbox, &name, flags, |key| !key.ends_with(".step"));
            } else {
                sandbox.refuses(&format!("convert ckpt out --to {flags}"), 1, &["optimizer"]);
            }
        }
    }
}

#[test]
fn llama_and_megatron_hold_any_model_whose_heads_are_known() {
    for (name, sandbox) in readable() {
        let expected: Tensors = match &name[..] {
            "llama_consolidated" => sandbox.read_tensors("expected_hf.safetensors"),
            "megatron_tp" | "hf_sharded" => sandbox.expected(),
            _ => Tensors::new(),
        };
        for format in ["llama", "megatron"] {
            let line = format!("convert ckpt {format} --to {format} --tp 1");
            if expected.is_empty() {
                sandbox.refuses(&line, 1, &["config.json"]);
                continue;
            }
            sandbox.text(&line);
            sandbox.text(&format!("diff ckpt {format}"));
            sandbox.text(&format!("convert {format} {format}-hf --to hf"));
            assert_holds(&sandbox.all_tensors(&format!("{format}-hf")), &expected, &line);
        }
    }
}
