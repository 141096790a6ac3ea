//! Files, and the ranges of them that hold tensors.

mod blob;
mod files;
mod filling;
mod ledger;
mod output;
mod staging;
mod storage;
mod team;

pub(crate) use blob::Block;
pub use blob::{BlobId, Checksums};
pub use files::FileId;
pub(crate) use files::is_inside;
pub(crate) use filling::{Filling, Summed};
pub(crate) use ledger::Ledger;
pub use output::{FileWriter, Output, Written};
pub(crate) use staging::sweep;
pub use staging::{Staging, is_staging, link_target};
pub use storage::{Memory, Stamp, Storage, digest};
pub use team::{Gather, Team};
