//! Sharded arrays, checked at run time, and the planner behind them.
//!
//! Every operation takes one way. A method of [`Array`] checks its arguments and calls primitives.
//! `plan` turns a call into steps and transfers, as plain data. `lower` turns the plan into tasks,
//! whose bodies call the kernels. A call on traced arrays is recorded in a `graph` instead, and
//! [`transform`] maps graphs to graphs.
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("files and fingerprints assume a little-endian processor");

pub mod advice;
mod array;
mod array_type;
mod byte_size;
pub mod cluster;
mod document;
mod dtype;
mod einsum;
mod error;
mod explanation;
mod file;
mod fingerprint;
mod graph;
pub mod internal;
pub mod linalg;
mod lower;
mod npy;
mod plan;
mod primitive;
pub mod random;
mod runtime;
pub mod transform;

pub use array::{Array, ArrayLike, Dimensions, Keep, Reduced, Shard};
pub use array::{Dimension, Padding, Position, Slice, Sliding, Subscript, Subscripts};
pub use dtype::{Bitwise, DType, Element, Float, Integer, Number, WideFloat, bf16, f16};
pub use error::{Error, ErrorKind};
pub use explanation::{DeviceUse, Explanation, PlannedTransfer};
pub use fingerprint::Fingerprint;
pub use random::Key;
pub use runtime::{CostModel, MemoryUse, Runtime, RuntimeBuilder, Timeline};
