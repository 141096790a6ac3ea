//! The numerics contract on GPUs: one kernel text, run through OpenCL or CUDA.
//!
//! An [`Operation`] is a call of the CPU's kernels, on a GPU's memory. `launch` turns it into launches of
//! the kernels in `text`, and a `machine` compiles and queues those. The `mock` device runs the CPU's kernels
//! instead, and so is the twin that [`conformance`] holds every [`Card`] to.
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

// Without a back end, only the mock runs anything.
#![cfg_attr(not(any(feature = "opencl", feature = "cuda")), allow(dead_code))]

mod backend;
mod card;
pub mod conformance;
#[cfg(feature = "cuda")]
pub mod cuda;
mod element;
mod identity;
mod launch;
mod machine;
mod mock;
#[cfg(test)]
#[path = "../../../tests/needs.rs"]
mod needs;
#[cfg(feature = "opencl")]
mod opencl;
mod operation;
mod text;
mod user;

pub use card::{Card, list};
pub use identity::GpuInfo;
pub use isoshard_kernels::factor::Order;
pub use operation::{Factor, Operation, Terms};
pub use text::Function;
pub use user::Kernel;
