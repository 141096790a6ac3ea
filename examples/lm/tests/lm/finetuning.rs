//! The command's runs: saved, killed, resumed on another mesh, and exported.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use isoshard::checkpoint::{Checkpoint, Selection};
use serde_json::Value;

use crate::support::{DISTILGPT2, Sandbox, json_of, stdout_of};

/// Starts `command`, and returns once it has printed a line that starts with `words`.
pub(crate) fn read_until(command: &mut Command, words: &str) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with(words)), "{:?}", child.wait_with_output());
    child
}

/// The same, but then nobody reads what it prints.
fn run_until(command: &mut Command, words: &str) -> Child {
    let mut child = read_until(command, words);
    child.stdout = None;
    child
}

pub(crate) fn assert_same(sandbox: &Sandbox, first: &str, second: &str) {
    let [first, second] = [first, second].map(|name| Checkpoint::open(sandbox.path(name)).unwrap());
    assert_eq!(first.diff(&second, &Selection::new()).unwrap().differences.len(), 0);
}

/// 4 steps on `data=4`, a kill, and 4 steps on `model=3`, against 8 on one device.
fn check_elastic(sandbox: &Sandbox, finetune: impl Fn(&str) -> Command) {
    let whole = json_of(&mut finetune("--output whole --steps 8"));
    // Small steps can outrun a kill, and pass the next save. Then there is another try.
    let resumed = (0..50).find_map(|_| {
        let _ = fs::remove_dir_all(sandbox.path("run"));
        let mut first = finetune("--output run --steps 8 --save-every 4 --mesh data=4");
        let mut child = run_until(&mut first, "saved step 4");
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(Checkpoint::open(sandbox.path("run/checkpoint")).unwrap().ranks(), 4);
        let resumed = json_of(&mut finetune("--output run --resume --mesh data=1,model=3"));
        Some(resumed).filter(|resumed| resumed["losses"] != Value::Array(Vec::new()))
    });
    let resumed = resumed.expect("a kill came in time");
    assert_eq!(resumed["losses"].as_array().unwrap()[..], whole["losses"].as_array().unwrap()[4..]);
    assert_eq!([&resumed["weights"], &resumed["moments"]], [&whole["weights"], &whole["moments"]]);
    assert_same(sandbox, "run/checkpoint", "whole/checkpoint");
    assert_same(sandbox, "run/model.safetensors", "whole/model.safetensors");
}

#[test]
fn a_killed_run_resumes_on_another_mesh() {
    let sandbox = Sandbox::new();
    check_elastic(&sandbox, |line| {
        sandbox
            .command(&format!("finetune text.txt --model gpt2 --length 32 --warmup 6 {line}"), &[])
    });
}

#[test]
#[ignore = "downloads 350 MB"]
fn a_killed_run_of_distilgpt2_resumes_on_another_mesh() {
    let sandbox = Sandbox::new();
    check_elastic(&sandbox, |line| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_isoshard-lm"));
        command.args(["finetune", "text.txt", "--model", DISTILGPT2, "--length", "8"]);
        command.args(line.split_whitespace()).current_dir(sandbox.path(""));
        command
    });
}

#[test]
fn an_interrupted_run_saves_its_last_step() {
    let sandbox = Sandbox::new();
    let line = "finetune text.txt --model gpt2 --length 8 --steps 1000000 --save-every 1000000";
    let child = run_until(&mut sandbox.command(line, &[]), "step 2/");
    stdout_of(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
    let message = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let steps = message.strip_prefix("error: interrupted, and saved step ").expect(&message);
    let next = (steps.split(';').next().unwrap().parse::<u32>().unwrap() + 1).to_string();

    let whole =
        sandbox.json("finetune text.txt --model gpt2 --length 8 -o whole --steps", &[&next]);
    // The run has all that it needs of the model.
    fs::remove_dir_all(sandbox.path("gpt2")).unwrap();
    let resumed = sandbox.json(
        "finetune text.txt --model gpt2 --resume --mesh fsdp=2 --micro-batch 3 --steps",
        &[&next],
    );
    assert_eq!(resumed["losses"].as_array().unwrap().len(), 1);
    assert_eq!(resumed["weights"], whole["weights"]);
}

#[test]
fn an_export_has_the_tensors_that_transformers_saved() {
    for name in ["gpt2", "gpt2_variant", "llama", "llama_variant"] {
        let sandbox = Sandbox::new();
        sandbox.copy_model(name, "base");
        sandbox.json(
            "finetune text.txt --model base --steps 1 --length 4 --rate 0 --mesh fsdp=2,model=2",
            &[],
        );
        let tensors = |path: &str| {
            let checkpoint = Checkpoint::open(sandbox.path(path)).unwrap();
            let (mut loader, mut all) = (checkpoint.loader(), Vec::new());
            for tensor in checkpoint.tensors().filter(|tensor| tensor.tied_to().is_none()) {
                let array = loader.array(tensor.name(), None).unwrap().cast(isoshard::DType::F32);
                all.push((tensor.name().to_owned(), array.fingerprint().unwrap().to_string()));
            }
            all.sort();
            all
        };
        assert_eq!(tensors("finetuned/model.safetensors"), tensors("base"), "{name}");
        assert_eq!(sandbox.read_json("finetuned/config.json")["dtype"], "float32");
        let rows =
            |model| sandbox.json("generate The --tokens 3 --model", &[model])["rows"].clone();
        assert_eq!(rows("finetuned"), rows("base"));
    }
}

#[test]
fn a_tuned_model_has_learned_its_text() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", "The night train crossed the river. ".repeat(30));
    sandbox.json(
        "finetune text.txt --model gpt2 --steps 60 --length 24 --rate 1e-2 --no-dropout",
        &[],
    );
    let answer = sandbox.json("generate --model finetuned --tokens 30", &["The night train"]);
    assert!(
        answer["rows"][0]["text"].as_str().unwrap().starts_with(" crossed the river."),
        "{answer}"
    );
}

#[test]
fn no_run_replaces_what_it_did_not_make() {
    let sandbox = Sandbox::new();
    let start = "finetune text.txt --model gpt2 --length 8";
    sandbox.refuses(start, &["--output", "gpt2"], "is not an empty folder");
    sandbox.refuses(start, &["--output", "text.txt"], "is not an empty folder");
    sandbox.refuses(start, &["--resume"], "has no run to resume");
    let first = sandbox.json(start, &["--steps", "2"]);
    sandbox.refuses(start, &[], "has a run already; continue it with --resume");
    sandbox.refuses(start, &["--resume", "--batch", "2"], "the run's batch is 4, not 2");
    sandbox.refuses(start, &["--resume", "--steps", "1"], "is at step 2 already");
    sandbox.write("other.txt", "The night train");
    sandbox.refuses("finetune other.txt --resume", &[], "started on another text");
    assert_eq!(sandbox.json(start, &["--resume", "--steps", "2"])["weights"], first["weights"]);
}

#[test]
fn a_step_that_diverges_is_not_saved() {
    let sandbox = Sandbox::new();
    let line = "finetune text.txt --model gpt2 --length 8";
    for rate in ["1e39", "1e10"] {
        sandbox.refuses(
            line,
            &["--steps", "1", "--rate", rate],
            "step 1 has diverged, and was not saved",
        );
    }
    sandbox.refuses(line, &["--steps", "9", "--rate", "1e10"], "the loss of step 2 is NaN");
    // This rate rises until it is too much.
    let rising = ["--steps", "99", "--save-every", "1", "--rate", "1e6", "--warmup", "10000"];
    sandbox.refuses(line, &[&rising[..], &["--decay", "1"]].concat(), "has diverged");
    sandbox.json("generate The --model finetuned --tokens 2", &[]);
}

#[test]
fn a_folder_has_one_run_at_a_time_and_is_free_again_if_that_saved_nothing() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("finetuned")).unwrap();
    sandbox.write("finetuned/.unfinished-abc", "{");
    let line = "finetune text.txt --model gpt2 --length 8";
    let endless = ["--steps", "1000000", "--save-every", "1000000"];
    let mut child = run_until(&mut sandbox.command(line, &endless), "step 1/");
    let second = sandbox.command(line, &["--resume", "--steps", "1"]).output();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        String::from_utf8(second.unwrap().stderr).unwrap().contains("another process is training")
    );

    sandbox.refuses(line, &["--resume", "--batch", "2"], "start it again without --resume");
    assert_eq!(sandbox.json(line, &["--batch", "2", "--steps", "1"])["steps"], 1);
}

#[test]
fn an_advised_mesh_keeps_the_budget_and_the_bits() {
    let sandbox = Sandbox::new();
    let line = "finetune text.txt --model gpt2 --steps 2 --batch 1 --length 4";
    // The weights, their gradients and their moments take 2.3 MiB, so they have to be split.
    let advised =
        sandbox.json(line, &["--mesh", "auto=6", "--device-memory", "1", "-o", "advised"]);
    let mesh: isoshard::layout::Mesh = advised["mesh"].as_str().unwrap().parse().unwrap();
    assert_eq!((mesh.devices().len(), mesh.axis_size("data")), (6, Some(1)));
    assert_eq!(advised["weights"], sandbox.json(line, &[])["weights"]);
    sandbox.refuses(
        line,
        &["--mesh", "auto=2", "--device-memory", "1", "-o", "tight"],
        "no layout fits",
    );

    let rows = |mesh| sandbox.json("generate The It --model gpt2 --mesh", &[mesh])["rows"].clone();
    assert_eq!(rows("auto=4"), rows("data=1"));
}
