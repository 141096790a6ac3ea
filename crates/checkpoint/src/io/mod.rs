//! Files, and the ranges of them that hold tensors.

mod blob;
mod files;
mod output;
mod storage;

pub use blob::{BlobId, Checksums};
pub use files::FileId;
pub(crate) use files::is_inside;
pub use output::{FileWriter, Output, Placed};
pub use storage::{Memory, Storage};
