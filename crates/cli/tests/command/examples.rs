//! The examples in the help.

use std::collections::HashSet;
use std::fs;

use crate::help::Help;
use crate::sandbox::Sandbox;

/// A sandbox with every file that an example reads, and every folder that one writes in.
fn furnished() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.save("A.npy", &[4.0_f32, 1.0, 1.0, 3.0], &[2, 2]);
    sandbox.save("B.npy", &[1.0_f32; 6], &[2, 3]);
    sandbox.copy_fixture("ds_zero3_fp32", "");
    sandbox.copy_fixture("ds_zero3_fp32/ckpt", "run");
    sandbox.copy_fixture("llama_consolidated/ckpt", "llama");
    for (from, to) in [("ckpt", "resumed"), ("expected.safetensors", "model.safetensors")] {
        fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    }
    fs::write(sandbox.path("maps.json"), r#"{"version": 1, "params": {}}"#).unwrap();
    for folder in [".local/share/bash-completion/completions", ".zfunc", ".config/fish/completions"]
    {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    sandbox
}

#[test]
fn every_help_has_an_example_and_each_one_works_as_typed() {
    let (all, mut tried) = (Help::all("--help"), HashSet::new());
    assert!(all.iter().any(|help| help.name == "isoshard map check"), "the walk stops short");
    for help in &all {
        let examples: Vec<_> = help.section("Examples:").collect();
        let is_own = |example: &&str| example.starts_with(&help.name);
        assert!(examples.iter().any(is_own), "the help of `{}` has no example", help.name);
        for example in examples.into_iter().filter(|example| tried.insert(*example)) {
            furnished().bash(example);
        }
    }
}
