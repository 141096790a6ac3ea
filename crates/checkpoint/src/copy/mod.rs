//! The one copier, which streams tensors from any layout on disk to any other.
//!
//! A tensor is cut into slabs that fit the processor's cache. A thread gathers a slab from the source's
//! shards, and scatters it to the target's. Both sides are affine maps over blobs, so the copier knows
//! no format, and every byte is read once and written once, at its final place.

mod copier;
mod count;
mod elements;
mod options;
mod parallel;
mod parts;
mod reader;
mod slabs;
mod stack;
mod strided;
mod windows;

pub use copier::Copier;
pub(crate) use count::read_count;
pub use elements::{cast, round_to_odd};
pub use options::{CopyOptions, Progress, Replicas, Tally};
pub use parallel::{Buffers, for_each_slab};
pub use reader::{Reader, Scratch, TensorReader, read_whole};
pub use slabs::Slabs;
pub(crate) use slabs::index_in;
