//! The numerics contract on plain memory: all of isoshard's arithmetic on arrays, and all of its SIMD.
//!
//! A kernel takes strided [`View`]s, runs on the calling thread, and gives the same bits on every
//! [`Isa`]. Kernels panic on shapes that do not fit: callers validate their users' input first.
//!
//! This crate is internal to isoshard and has no stable interface.

mod canonical;
mod copy;
mod dot;
mod dtype;
pub mod expression;
pub mod factor;
mod float;
pub mod index;
mod known_answer;
mod loops;
pub mod math;
pub mod matrix;
mod memory;
pub mod orthogonal;
mod pack;
pub mod random;
mod reduce;
mod reverse;
mod scratch;
mod simd;
pub mod sparse;
mod sparse_sum;
mod strided;
pub mod strides;
pub mod tree;
mod view;
pub mod windows;

pub use canonical::canonical;
pub use copy::{copy, fill};
pub use dot::{Carry, Slabs, dot, dot_widening, tuning};
pub use dtype::DType;
pub use float::{Float, is_in_default_mode};
pub use memory::Memory;
pub use reduce::{ReduceOp, merge, reduce};
pub use reverse::reverse;
pub use simd::Isa;
pub use sparse_sum::SparseSum;
pub use strides::Dims;
pub use view::{View, ViewMut, for_each_index};
