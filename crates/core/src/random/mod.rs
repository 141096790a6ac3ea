//! Random numbers, composed from primitives.
//!
//! An element is a function of a key and its own global index. So every device makes its shard alone,
//! the steps fuse into one pass, and transforms need no rules for any of it.

mod create;
mod key;
mod source;

pub use self::key::Key;
