//! Runs the real command on small inputs, and looks at all that a user would see.

mod advise;
mod checkpoints;
mod cholesky;
mod completions;
mod devices;
mod einsum;
mod examples;
mod help;
mod interface;
mod layout;
mod maps;
mod matmul;
#[path = "../../../../tests/mpirun.rs"]
mod mpirun;
#[path = "../../../../tests/needs.rs"]
mod needs;
#[cfg(unix)]
mod paths;
mod ranks;
mod refusals;
mod released;
mod sandbox;
mod spilling;
mod traces;
