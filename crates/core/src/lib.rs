//! Sharded arrays, checked at run time, and the planner behind them.
//!
//! Every operation takes one way. A method of [`Array`] checks its arguments and states an
//! `Operation` in index form. `plan` turns that into steps and transfers, as plain data. `lower`
//! turns the plan into tasks, whose bodies call the kernels. Under `trace`, plans are recorded
//! instead of run.
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("files and fingerprints assume a little-endian processor");

mod array;
mod dtype;
mod einsum;
mod error;
mod explanation;
mod file;
mod fingerprint;
pub mod internal;
mod key;
pub mod linalg;
mod lower;
mod npy;
mod operation;
mod plan;
mod runtime;
mod trace;

pub use array::{Array, Dimensions, Shard};
pub use dtype::{DType, Element, Float};
pub use error::{Error, ErrorKind};
pub use explanation::{Explanation, PlannedTransfer};
pub use fingerprint::Fingerprint;
pub use key::Key;
pub use runtime::{CostModel, MemoryUse, Runtime, RuntimeBuilder, Timeline};
