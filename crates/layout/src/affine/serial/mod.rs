//! DeepSpeed's serialised form of maps, as JSON.

mod pattern;

pub use pattern::{escape_pattern, unescape_pattern};
