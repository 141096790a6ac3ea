//! Our own format: a safetensors file for each rank that stores anything, and a JSON manifest.
//! `docs/saving.md` is its specification.
//!
//! A rank can write its file knowing only its own shards, and the manifest needs no more from it than
//! checksums. So the manifest has no offsets: a shard is the tensor of its name in its rank's file.

mod manifest;
mod read;
mod runs;
mod write;

pub use manifest::check_manifest;
pub(crate) use read::{read, seal};
pub(crate) use write::write;

use super::marks::OWN_FILE;

fn file_name(rank: usize) -> String {
    format!("{}{rank:05}{}", OWN_FILE.0, OWN_FILE.1)
}
