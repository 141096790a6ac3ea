//! The readers and the writers.

mod detect;
pub(crate) mod listing;
pub(crate) mod marks;
mod options;
mod read;
pub(crate) mod safetensors;
mod sniff;

pub use options::{ReadOptions, WriteOptions};
pub use read::open;
