//! Misuse that must not compile, with the compiler's message for each.
//!
//! The wording around our messages is the compiler's, and changes with its version.
//! `TRYBUILD=overwrite cargo test -p isoshard --test ui` records the messages again.

use std::env;
use std::io::{Write, stderr};
use std::process::Command;

/// trybuild builds the library again, with the workspace's profile unless this overrides it.
const OPTIMISATION: &str = "CARGO_PROFILE_DEV_OPT_LEVEL";

/// The compiler whose messages are recorded.
const RECORDED: &str = "rustc 1.95.";

#[test]
fn misuse_does_not_compile() {
    if env::var_os(OPTIMISATION).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        return assert!(again.env(OPTIMISATION, "0").status().unwrap().success());
    }
    let cases = trybuild::TestCases::new();
    // With a case that passes, trybuild builds and does not only check, as two of the errors need.
    cases.pass("tests/ui/pass/*.rs");
    let version = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if !version.starts_with(RECORDED.as_bytes())
        && ["CI", "TRYBUILD"].map(env::var_os) == [None, None]
    {
        // Past the harness, which would hide it.
        return writeln!(stderr(), "skipped: the recorded errors are those of {RECORDED}x")
            .unwrap();
    }
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.compile_fail("tests/ui/flow/*.rs");
}
