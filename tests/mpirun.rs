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
