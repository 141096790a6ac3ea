//! The command under `mpirun`.

use std::fs;
use std::process::Command;

use isoshard::checkpoint::Checkpoint;

use crate::finetuning::{assert_same, read_until};
use crate::mpirun::{LEADER_UNREAD, as_ranks, as_ranks_in_shell, run_each};
use crate::support::{Sandbox, json_of, stdout_of};

const FINETUNE: &str = "finetune text.txt --model gpt2 --length 8 --warmup 6";

/// A script that leaves each rank's process id in a file.
const NOTE_ID: &str = r#"echo $$ > id$RANK; exec "$@""#;

fn signal(sandbox: &Sandbox, name: &str, rank: usize) {
    let line = format!("kill -{name} $(cat id{rank})");
    stdout_of(Command::new("sh").args(["-c", &line]).current_dir(sandbox.path("")));
}

/// Asserts that 3 ranks take the run in `run`, which has saved the step `done`, to the end of one that never
/// stopped.
fn assert_resumes(sandbox: &Sandbox, done: usize) {
    let steps = &(done + 2).to_string();
    let whole = sandbox.json(FINETUNE, &["-o", "whole", "--steps", steps]);
    let resume = sandbox.command(FINETUNE, &["-o", "run", "--resume", "--steps", steps]);
    let resumed = json_of(&mut as_ranks(3, &resume));
    assert_eq!(resumed["mesh"], "data=3");
    assert_eq!(
        resumed["losses"].as_array().unwrap()[..],
        whole["losses"].as_array().unwrap()[done..]
    );
    assert_eq!([&resumed["weights"], &resumed["moments"]], [&whole["weights"], &whole["moments"]]);
    assert_same(sandbox, "run/checkpoint", "whole/checkpoint");
    assert_same(sandbox, "run/model.safetensors", "whole/model.safetensors");
}

/// The step of the checkpoint in `run`, which must be whole.
fn saved_step(sandbox: &Sandbox) -> usize {
    let checkpoint = Checkpoint::open(sandbox.path("run/checkpoint")).unwrap();
    checkpoint.verify_data().unwrap();
    let steps = checkpoint.loader().array("optimizer.steps", None).unwrap();
    steps.cast(isoshard::DType::F64).item::<f64>().unwrap() as usize
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn ranks_generate_the_text_of_one_process() {
    let sandbox = Sandbox::new();
    let generate =
        |more| sandbox.command("generate The It --model gpt2 --tokens 4 --top-k 9", more);
    let expected = stdout_of(&mut generate(&[]));
    for (ranks, more, mesh) in [
        (1, &[][..], "on data=1,"),
        (2, &[], "on model=2,"),
        (3, &["--mesh", "auto=3"], "chose --mesh"),
        (4, &["--mesh", "data=2,fsdp=2"], "on data=2,fsdp=2,"),
    ] {
        let (codes, text, notes) = run_each(ranks, "", &generate(more));
        assert_eq!((codes, &text), (vec![0; ranks], &expected), "{notes}");
        assert_eq!(
            [" tokens in ", mesh].map(|words| notes.matches(words).count()),
            [1, 1],
            "{notes}"
        );
    }

    sandbox.write("prompts.txt", "The\nIt\n");
    let piped =
        sandbox.command("generate --file /dev/stdin --model gpt2 --tokens 4 --top-k 9", &[]);
    let prompts = fs::File::open(sandbox.path("prompts.txt")).unwrap();
    assert_eq!(stdout_of(as_ranks(2, &piped).stdin(prompts)), expected);

    let (codes, _, notes) = run_each(2, LEADER_UNREAD, &generate(&[]));
    assert_eq!((codes, notes.as_str()), (vec![0; 2], ""));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_failure_is_told_once_and_is_that_of_all_ranks() {
    let sandbox = Sandbox::new();
    sandbox.copy_model("llama", "other/gpt2");
    for (first, line, code, cause) in [
        ("[ $RANK = 0 ] || cd other", "generate The --model gpt2", 1, "rank 1 has another"),
        (
            "[ $RANK = 0 ] || cd gpt2",
            "generate The --model ./gpt2",
            1,
            "on rank 1: there is no such",
        ),
        ("", "finetune text.txt --model gpt2 -o other", 1, "is not an empty folder"),
        ("", "generate The --tokens 0", 2, "--tokens"),
    ] {
        let (codes, _, errors) = run_each(2, first, &sandbox.command(line, &[]));
        assert_eq!((codes, errors.matches("error: ").count()), (vec![code; 2], 1), "{errors}");
        assert!(errors.contains(cause), "{errors}");
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn a_job_whose_rank_is_killed_resumes_on_other_ranks() {
    let sandbox = Sandbox::new();
    // It saves all the time, so the kill may well come in the middle of that.
    let flags = ["-o", "run", "--steps", "1000000", "--save-every", "1", "--mesh", "fsdp=2"];
    let mut job = as_ranks_in_shell(2, NOTE_ID, &sandbox.command(FINETUNE, &flags));
    let job = read_until(&mut job, "step 3/");
    signal(&sandbox, "KILL", 1);
    let output = job.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(128 + 9), "{output:?}");
    let done = saved_step(&sandbox);
    assert!(done >= 2);
    assert_resumes(&sandbox, done);
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn an_interruption_of_one_rank_has_all_save() {
    let sandbox = Sandbox::new();
    let flags = ["-o", "run", "--steps", "1000000", "--save-every", "1000000"];
    let mut job = as_ranks_in_shell(2, NOTE_ID, &sandbox.command(FINETUNE, &flags));
    let job = read_until(&mut job, "step 2/");
    signal(&sandbox, "INT", 1);
    let output = job.wait_with_output().unwrap();
    let (done, errors) = (saved_step(&sandbox), String::from_utf8(output.stderr).unwrap());
    let told = errors.matches(&format!("interrupted, and saved step {done};")).count();
    assert_eq!((output.status.code(), told), (Some(1), 1), "{errors}");
    assert_resumes(&sandbox, done);
}
