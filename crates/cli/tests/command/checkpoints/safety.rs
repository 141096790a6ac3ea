//! The input is never written over, and the destination is absent, old or complete.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::support::{floats, named};
use crate::sandbox::{Contents, Sandbox, contents};

#[test]
fn no_file_goes_over_an_input() {
    let sandbox = Sandbox::with_fixture("hf_sharded");
    symlink("expected.safetensors", sandbox.path("symbolic")).unwrap();
    fs::hard_link(sandbox.path("expected.safetensors"), sandbox.path("hard")).unwrap();
    for output in ["expected.safetensors", "ckpt/../expected.safetensors", "symbolic", "hard"] {
        let line = format!("convert expected.safetensors {output} --to safetensors --dtype f16");
        sandbox.refuses(&line, 1, &["input expected.safetensors"]);
    }
    sandbox.refuses("convert symbolic expected.safetensors --to torch", 1, &["input"]);
    let shard = &sandbox.files("ckpt", ".safetensors")[0];
    for output in [shard, "ckpt/config.json", "ckpt/model.safetensors.index.json"] {
        sandbox.refuses(&format!("convert ckpt {output} --to safetensors"), 1, &["input"]);
    }
}

#[test]
fn no_folder_goes_over_an_input_or_around_it() {
    let sandbox = Sandbox::with_fixture("ds_zero3_fp32");
    let tag = fs::read_to_string(sandbox.path("ckpt/latest")).unwrap();
    fs::create_dir(sandbox.path("runs")).unwrap();
    fs::rename(sandbox.path("ckpt"), sandbox.path("runs/ckpt")).unwrap();
    symlink("runs/ckpt", sandbox.path("link")).unwrap();
    let tagged = format!("runs/ckpt/{tag}");
    for source in ["runs/ckpt", "link", &tagged] {
        for output in ["runs/ckpt", "runs/ckpt/", "link", &tagged, "runs", "."] {
            sandbox.refuses(&format!("reshard {source} {output} --ranks 2"), 1, &["input"]);
        }
    }
    sandbox.refuses("convert link link/latest --to torch", 1, &["input"]);

    // A new name inside the source replaces nothing.
    let before = contents(&sandbox.path("link"));
    sandbox.text("convert link link/export --to hf");
    let mut after = contents(&sandbox.path("link"));
    after.retain(|path, _| !path.starts_with("export"));
    assert!(after == before);
    sandbox.text("diff link expected.safetensors");
}

/// A sandbox with `in.safetensors`, of 4 MB, and the empty folder `place`.
fn with_input() -> Sandbox {
    let sandbox = Sandbox::new();
    let tensors = [("a", floats(&[700, 1000], |at| at as f32)), ("b", floats(&[300_000], |_| 1.0))];
    sandbox.write_tensors("in.safetensors", &named(tensors));
    fs::create_dir(sandbox.path("place")).unwrap();
    sandbox
}

/// A folder that is still empty does not count: it could be a live process's, so none removes it.
fn is_staged(sandbox: &Sandbox) -> bool {
    let entries = fs::read_dir(sandbox.path("place")).unwrap().map(Result::unwrap);
    let mut others = entries.filter(|entry| entry.file_name() != "out");
    others.any(|entry| fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_some()))
}

/// What `place` holds of the destination, `place/out`.
fn destination(sandbox: &Sandbox) -> Contents {
    let mut found = contents(&sandbox.path("place"));
    found.retain(|path, _| path.starts_with("out"));
    found
}

/// Starts `line` with small slabs, and returns once it has begun to write, or has ended.
fn start(sandbox: &Sandbox, line: &str) -> Child {
    let mut command = sandbox.command(&format!("{line} --memory 16KiB"));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    while !is_staged(sandbox) && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child
}

const FORMATS: [&str; 3] = ["safetensors", "dcp --ranks 5", "hf --max-shard-size 3MB"];

#[test]
fn a_kill_at_any_moment_leaves_the_destination_absent_old_or_complete() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut cut_short = 0;
    for format in FORMATS {
        let sandbox = with_input();
        let new_line = format!("convert in.safetensors place/out --to {format}");
        let old_line = format!("{new_line} --dtype f16");
        sandbox.text(&new_line);
        let complete = destination(&sandbox);
        for round in 0..8 {
            // This also shows that a later run removes what a killed one left.
            sandbox.text(&old_line);
            assert!(!is_staged(&sandbox), "{format}");
            if round % 2 == 0 {
                fs::remove_dir_all(sandbox.path("place")).unwrap();
                fs::create_dir(sandbox.path("place")).unwrap();
            }
            let before = destination(&sandbox);
            let mut child = start(&sandbox, &new_line);
            let pause = std::time::Duration::from_micros(1 << rng.random_range(6..16));
            std::thread::sleep(pause);
            child.kill().and_then(|()| child.wait()).unwrap();
            let after = destination(&sandbox);
            assert!(after == before || after == complete, "{format}, after {pause:?}");
            cut_short += usize::from(after == before);
        }
    }
    assert!(cut_short > 0, "every run ended before it was killed");
}

#[test]
fn a_request_to_end_leaves_nothing_behind() {
    let sandbox = with_input();
    let was_ended = (0..20).any(|_| {
        let mut child = start(&sandbox, "convert in.safetensors place/out --to dcp --ranks 200");
        if child.try_wait().unwrap().is_none() {
            let script = format!("kill -TERM {}", child.id());
            assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
        }
        let status = child.wait().unwrap();
        assert!(!is_staged(&sandbox) && (status.success() || status.signal() == Some(15)));
        // If there is one, the signal came too late.
        fs::remove_dir_all(sandbox.path("place/out")).is_err()
    });
    assert!(was_ended);
}

/// A limit on the size of files stands in for a full disk, and would raise a signal.
#[test]
fn a_full_disk_is_an_error_that_changes_nothing() {
    for format in FORMATS.into_iter().chain(["torch", "isoshard"]) {
        let sandbox = with_input();
        let line = format!("convert in.safetensors place/out --to {format}");
        for blocks in [0, 1, 700] {
            let before = contents(&sandbox.path("place"));
            let output = sandbox.limited(&format!("-f {blocks}"), &line).output().unwrap();
            let errors = String::from_utf8(output.stderr).unwrap();
            assert_eq!(output.status.code(), Some(1), "{format} in {blocks} blocks: {errors}");
            assert!(errors.starts_with("error: cannot write place/out"), "{errors}");
            assert!(contents(&sandbox.path("place")) == before, "{format} in {blocks} blocks");
            sandbox.text(&format!("{line} --dtype f16"));
        }
    }
}
