//! Skipping a test whose driver or library is missing. Several crates' tests include this file.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fmt::Display;
use std::io::{self, Write};

/// Whether a dependency was `found`. If not, it says that the test is skipped, or in CI fails it.
pub(crate) fn is_met<T>(found: Result<T, impl Display>) -> bool {
    let Err(reason) = found else { return true };
    assert!(std::env::var_os("CI").is_none(), "CI skips no test: {reason}");
    // The test harness would swallow `eprintln!`.
    let _ = writeln!(
        io::stderr(),
        "skipped {}: {reason}",
        std::thread::current().name().unwrap_or("a test")
    );
    false
}

/// [`is_met`] for two of the devices that were `listed`.
pub(crate) fn has_two<T>(listed: Result<Vec<T>, impl Display>) -> bool {
    let two = |all: Vec<T>| (all.len() > 1).then_some(()).ok_or("it needs two devices".to_owned());
    is_met(listed.map_err(|reason| reason.to_string()).and_then(two))
}
