//! Programs on several ranks, through the public interface.
//!
//! The tests in `anywhere` run on simulated ranks, and `launched` runs them again under `mpirun`.

#![forbid(unsafe_code)]

#[path = "../../examples/train/model.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod model;
#[path = "../../../../tests/mpirun.rs"]
mod mpirun;
#[path = "../flow/random.rs"]
mod random;

mod anywhere {
    mod arrays;
    mod failures;
    mod files;
    mod flows;
    mod placement;
}
mod disagreement;
mod launched;
mod support;
