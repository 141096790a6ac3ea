//! The readers and the writers.

mod options;

pub use options::{ReadOptions, WriteOptions};
