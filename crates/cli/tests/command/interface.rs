//! The flags and the JSON keys against their listing, `tests/data/released/command.txt`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::help::Help;
use crate::sandbox::Sandbox;

const LISTING: &str = include_str!("../../../../tests/data/released/command.txt");

/// An argument, a flag or the path of a key, and its choices or its types.
type Lines<'a> = BTreeMap<&'a str, &'a str>;

/// What is listed for the command or a subcommand: its arguments and flags, and its keys.
fn listed(help: &Help) -> (Lines<'static>, Lines<'static>) {
    let blocks = LISTING.split("\n\n").filter_map(|block| block.split_once('\n'));
    let is_named = |heading: &str| heading.split(", ").any(|it| it == "*" || it == word_of(help));
    let lines = blocks.filter(|(heading, _)| is_named(heading)).flat_map(|(_, body)| body.lines());
    lines.map(columns).partition(|(line, _)| !line.starts_with('.'))
}

/// `map check` for `isoshard map check`.
fn word_of(help: &Help) -> &str {
    help.name.trim_start_matches("isoshard ")
}

/// What comes before a wide gap, and what comes after.
fn columns(line: &str) -> (&str, &str) {
    let (first, second) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
    (first, second.trim())
}

#[test]
fn the_flags_are_those_of_the_listing() {
    for help in Help::all("-h") {
        let lines = help.section("Arguments:").chain(help.section("Options:")).map(columns);
        let choices = |(flag, words): (_, &str)| {
            let choices = words.split_once("[possible values: ").map_or("", |(_, rest)| rest);
            (flag, choices.trim_end_matches(']').to_owned())
        };
        let mut shown: BTreeMap<_, _> = lines.map(choices).collect();
        let subcommands = Vec::from_iter(help.subcommands()).join(", ");
        shown.extend((!subcommands.is_empty()).then_some(("<COMMAND>", subcommands)));

        let shown = Lines::from_iter(shown.iter().map(|(flag, choices)| (*flag, &**choices)));
        assert_eq!(shown, listed(&help).0, "{}", help.name);
    }
}

/// Between them, these print every key. Each runs in a [`furnished`] sandbox, with `--json`.
const RUNS: &[&str] = &[
    "layout --mesh x=2 --spec x --shape 5",
    "matmul a.npy b.npy --mesh x=2 --explain --memory 16MiB --trace trace.json",
    "matmul a.npy b.npy --mesh x=2 --devices mock",
    "einsum ij-> a.npy --mesh x=2 --spec x --explain --memory 16MiB --trace trace.json",
    "einsum ij-> a.npy --mesh x=2 --devices mock",
    "cholesky --size 8 --mesh x=2 --explain --memory 16MiB --trace trace.json",
    "cholesky --size 8 --mesh x=2 --devices mock",
    "advise ij,jk->ik --shape 8,8 --shape 8,8 --mesh x=2 --calibration machine.json",
    "devices",
    "devices --check --devices cpu",
    "inspect ckpt",
    "verify ckpt --data",
    "verify a.npy",
    "diff ckpt other",
    "convert ckpt out --to dcp --dry-run",
    "reshard ckpt out --ranks 2 --dry-run",
    "map check wrong.json",
    "map export ckpt",
    "completions bash",
];

fn furnished() -> Sandbox {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    sandbox.copy_fixture("ds_zero2_bf16/ckpt", "other");
    let calibration = include_str!("../../../../tests/data/calibration.json");
    fs::write(sandbox.path("machine.json"), calibration).unwrap();
    let empty_shard = json!({ "shard_shape": [1], "pieces": [] });
    let wrong = json!({ "logical_shape": [1], "ranks": { "0": empty_shard } });
    fs::write(sandbox.path("wrong.json"), wrong.to_string()).unwrap();
    sandbox
}

/// Asserts that each key at or below `value` is listed with its type, and adds its path to `seen`.
fn check_keys(value: &Value, path: &str, listed: &Lines, seen: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        check_keys(item, &format!("{path}[]"), listed, seen);
    }
    for (key, value) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{key}");
        let types = *listed.get(&*path).unwrap_or_else(|| panic!("{path} is not listed"));
        let found = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "list",
            Value::Object(_) if types == "table" => "table",
            Value::Object(_) => "object",
        };
        assert!(types.contains(found), "{path} is listed as {types}, and found as {found}");
        if found != "table" {
            check_keys(value, &path, listed, seen);
        }
        seen.insert(path);
    }
}

#[test]
fn the_json_keys_are_those_of_the_listing() {
    let sandbox = furnished();
    for help in Help::all("-h").iter().filter(|help| help.subcommands().next().is_none()) {
        let (word, keys, mut seen) = (word_of(help), listed(help).1, BTreeSet::new());
        let misuse = format!("{word} --unknown");
        for line in RUNS.iter().copied().filter(|line| line.starts_with(word)).chain([&*misuse]) {
            let mut command = sandbox.command(&format!("{line} --json"));
            // With no driver of OpenCL to be found, a kind of device is missing on any machine.
            let output = command.env("OCL_ICD_VENDORS", sandbox.path("")).output().unwrap();
            let object: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(object.get("error").is_none(), output.status.success(), "{line}");
            check_keys(&object, "", &keys, &mut seen);
        }
        let unseen: Vec<_> = keys.keys().filter(|path| !seen.contains(**path)).collect();
        assert!(unseen.is_empty(), "no run of `{word}` prints {unseen:?}");
    }
}
