//! What readers and writers are told beside the files.

use std::path::PathBuf;

use crate::model::{Entry, StoredType};

/// How to read a checkpoint.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The file of rules by which tensor-parallel files are split.
    pub rules: Option<PathBuf>,
}

/// How to write a checkpoint.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// The type for floating-point tensors, or `None` for their own.
    pub dtype: Option<StoredType>,
    /// The number of ranks to share the data between, or `None` for as many as the source has.
    pub ranks: Option<usize>,
    /// The number of tensor-parallel ranks, or `None` for as many as the source has.
    pub tensor_parallel: Option<usize>,
    /// The most bytes of tensors in one Hugging Face shard.
    pub max_shard_size: Option<u64>,
    /// The file of rules by which tensor-parallel files are split.
    pub rules: Option<PathBuf>,
}

impl WriteOptions {
    /// The type in which to write `entry`. Step counts keep theirs, since 16 bits would round them.
    pub fn dtype_of(&self, entry: &Entry) -> StoredType {
        self.dtype.filter(|_| entry.dtype.is_float() && !entry.is_step()).unwrap_or(entry.dtype)
    }
}
