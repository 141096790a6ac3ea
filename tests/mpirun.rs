//! Launching ranks with Open MPI on the loopback interface. Several crates' tests include this file.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::ffi::OsStr;
use std::process::{Command, Output};

/// A job that is still running after this many seconds has hung, and `mpirun` ends it.
const LIMIT: &str = "300";

/// The command that runs `program` as so many ranks. Arguments added to it go to the program.
pub(crate) fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--oversubscribe", "--bind-to", "none", "--timeout", LIMIT]);
    // The library yields by itself, and not while it holds a lock.
    command.args(["--mca", "mpi_yield_when_idle", "0"]);
    command.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]);
    command.args(["--mca", "oob_tcp_if_include", "lo", "-n", &ranks.to_string()]).arg(program);
    // Containers run tests as root. For any other user these mean nothing.
    command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    command
}

/// Whether this process is one of the ranks of [`mpirun`].
pub(crate) fn is_launched() -> bool {
    std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some()
}

/// The command that runs those tests of this binary that match `filter` as so many ranks, one at a time.
pub(crate) fn own_tests(ranks: usize, filter: &str) -> Command {
    let mut command = mpirun(ranks, std::env::current_exe().unwrap());
    command.args([filter, "--test-threads=1", "--include-ignored", "--nocapture"]);
    command
}

/// Runs [`own_tests`], and checks that every rank has passed at least one.
pub(crate) fn assert_own_tests_pass(ranks: usize, filter: &str) {
    let output = own_tests(ranks, filter).output().expect("mpirun is installed");
    let text = printed(&output);
    assert!(
        output.status.success() && text.matches(" passed; 0 failed").count() == ranks,
        "{text}"
    );
    assert!(!text.contains(" 0 passed"), "{text}");
}

/// All that a job has printed.
pub(crate) fn printed(output: &Output) -> String {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat()
}

/// `command`, with its arguments, folder and environment, as so many ranks.
pub(crate) fn as_ranks(ranks: usize, command: &Command) -> Command {
    as_ranks_in_shell(ranks, r#"exec "$@""#, command)
}

/// The same, but each rank is a shell that runs `script`, with the command as `"$@"` and its number as `$RANK`.
pub(crate) fn as_ranks_in_shell(ranks: usize, script: &str, command: &Command) -> Command {
    let mut job = mpirun(ranks, "sh");
    job.args(["-c", &format!("RANK=$OMPI_COMM_WORLD_RANK; {script}"), "sh"]);
    job.arg(command.get_program()).args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        job.current_dir(folder);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => job.env(name, value),
            None => job.env_remove(name),
        };
    }
    job
}

/// The start of a script, after which rank 0's standard output is a pipe that nobody reads.
pub(crate) const LEADER_UNREAD: &str =
    "[ $RANK != 0 ] || { mkfifo unread; exec 3<>unread >unread 3<&-; }";

/// Runs `command` as so many ranks, each after the script `first`. It gives their exit codes, which `mpirun`
/// would merge, and what they have printed on standard output and on standard error.
pub(crate) fn run_each(ranks: usize, first: &str, command: &Command) -> (Vec<i32>, String, String) {
    let script = format!("{first}\n\"$@\"; echo \"exit code $?\" >&2");
    let output = as_ranks_in_shell(ranks, &script, command).output().expect("mpirun is installed");
    assert!(output.status.success(), "{}", printed(&output));
    let (mut codes, mut errors) = (Vec::new(), String::new());
    for line in String::from_utf8(output.stderr).unwrap().split_inclusive('\n') {
        match line.split_once("exit code ") {
            Some((before, code)) => {
                errors += before;
                codes.push(code.trim().parse().unwrap());
            }
            None => errors += line,
        }
    }
    (codes, String::from_utf8(output.stdout).unwrap(), errors)
}
