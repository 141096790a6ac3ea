//! Misuse that must not compile, with the compiler's message for each.
//!
//! The wording around our messages is the compiler's, and changes with its version.
//! `TRYBUILD=overwrite cargo test -p isoshard --test ui` records the messages again.

#[test]
fn misuse_does_not_compile() {
    let cases = trybuild::TestCases::new();
    // With a case that passes, trybuild builds and does not only check, as two of the errors need.
    cases.pass("tests/ui/pass/*.rs");
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.compile_fail("tests/ui/flow/*.rs");
}
