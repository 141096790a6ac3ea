//! PyTorch's distributed checkpoint: a pickled index, and files in which each chunk of a tensor and
//! each other value is a whole `torch.save` archive.

mod allowance;
mod metadata;
mod nesting;
mod read;
mod tables;
mod write;

pub use metadata::check_index;
pub(crate) use read::read;
pub(crate) use write::write;

/// The index.
const METADATA: &str = ".metadata";

/// The module of the index's classes.
const MODULE: &str = "torch.distributed.checkpoint.metadata";
