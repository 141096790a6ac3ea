//! Tables, graphs and streams through the public interface.
//!
//! The tests in `anywhere` run alone, under a budget and on simulated ranks, and then again under `mpirun`.

#![forbid(unsafe_code)]

#[path = "../../../../tests/mpirun.rs"]
mod mpirun;

mod anywhere {
    mod arrays;
    mod files;
    mod graphs;
    mod groups;
    mod joins;
    mod loader;
    mod tables;
}
mod csv;
mod examples;
mod placement;
mod streams;
mod support;

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs the `mpi` feature")]
fn under_mpirun() {
    mpirun::assert_own_tests_pass(3, "anywhere::");
}
