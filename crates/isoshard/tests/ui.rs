//! Misuse that must not compile, with the compiler's message for each.
//!
//! The wording around our messages is the compiler's, and changes with its version.
//! `TRYBUILD=overwrite cargo test -p isoshard --test ui` records the messages again.

use std::env;
use std::process::Command;

/// trybuild builds the library again, with the workspace's profile unless this overrides it.
const OPTIMISATION: &str = "CARGO_PROFILE_DEV_OPT_LEVEL";

#[test]
fn misuse_does_not_compile() {
    if env::var_os(OPTIMISATION).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        return assert!(again.env(OPTIMISATION, "0").status().unwrap().success());
    }
    let cases = trybuild::TestCases::new();
    // With a case that passes, trybuild builds and does not only check, as two of the errors need.
    cases.pass("tests/ui/pass/*.rs");
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.compile_fail("tests/ui/flow/*.rs");
}
