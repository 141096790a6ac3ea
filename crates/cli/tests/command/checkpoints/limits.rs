//! Conversions within a budget of memory, and a limit on open files.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::support::{assert_holds, floats, named};
use crate::sandbox::Sandbox;

const MIB: u64 = 1 << 20;
/// What the command may use beside `--memory`.
const ALLOWANCE: u64 = 32 * MIB;

/// Runs `line`, which writes `output`, with 256 open files at most. Gives its peak resident bytes.
///
/// The peak in a child's resource usage includes its parent's. So the child is kept alive by a
/// standard output that is full, while its own peak is read from `/proc`.
#[track_caller]
fn peak_memory(sandbox: &Sandbox, line: &str, output: &str) -> u64 {
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    while theirs.write(&[0; 4096]).is_ok() {}
    theirs.set_nonblocking(false).unwrap();
    let mut child = sandbox.limited("-n 256", line).stdout(OwnedFd::from(theirs)).spawn().unwrap();
    while !sandbox.path(output).exists() {
        assert!(child.try_wait().unwrap().is_none(), "{line} failed");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    io::copy(&mut ours, &mut io::sink()).unwrap();
    assert!(child.wait().unwrap().success(), "{line}");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn a_tensor_far_larger_than_the_budget_converts_within_it() {
    let sandbox = Sandbox::new();
    // It has 48 MiB, and even one row exceeds the budget.
    let tensors = named([("wide", floats(&[6, 2 << 20], |at| at as f32))]);
    sandbox.write_tensors("0", &tensors);
    for (step, format) in ["dcp --ranks 5", "torch", "safetensors"].iter().enumerate() {
        let output = (step + 1).to_string();
        let line = format!("convert {step} {output} --to {format} --memory 2MiB");
        let peak = peak_memory(&sandbox, &line, &output);
        assert!(peak <= 2 * MIB + ALLOWANCE, "{line} took {peak} bytes");
    }
    assert_holds(&sandbox.read_tensors("3"), &tensors, "through three formats");
}

#[test]
fn a_thousand_ranks_need_few_open_files_and_little_memory() {
    let sandbox = Sandbox::with_fixture("ds_zero3_fp32");
    for (line, output) in [
        ("reshard ckpt three --ranks 1024", "three"),
        ("convert three two --to zero2", "two"),
        ("convert two out.safetensors --to safetensors --with-optimizer", "out.safetensors"),
    ] {
        let peak = peak_memory(&sandbox, &format!("{line} --memory 1MiB"), output);
        assert!(peak <= MIB + ALLOWANCE, "{line} took {peak} bytes");
    }
    assert_eq!(sandbox.files("two", "optim_states.pt").len(), 1024);
    assert_holds(&sandbox.read_tensors("out.safetensors"), &sandbox.expected(), "on 1024 ranks");
}

#[test]
fn a_hundred_thousand_chunks_of_dcp_need_little_memory() {
    let sandbox = Sandbox::new();
    let tensor = |number| (format!("layer{number}"), floats(&[1024], |at| (number + at) as f32));
    let tensors = (0..100).map(tensor).collect();
    sandbox.write_tensors("0", &tensors);
    for (line, output) in [("0 1 --to dcp --ranks 1024", "1"), ("1 2 --to safetensors", "2")] {
        let peak = peak_memory(&sandbox, &format!("convert {line} --memory 1MiB"), output);
        assert!(peak <= MIB + ALLOWANCE, "{line} took {peak} bytes");
    }
    assert_holds(&sandbox.read_tensors("2"), &tensors, "through 1024 ranks");
}
