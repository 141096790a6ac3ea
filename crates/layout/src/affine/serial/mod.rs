//! DeepSpeed's serialised form of maps, as JSON.

mod pattern;
mod python;
mod read;
mod write;

pub use pattern::{escape_pattern, unescape_pattern};
pub use read::StatedMap;
pub use write::MapWriter;

/// The version of the form that is written, and the latest that is read.
const VERSION: u32 = 1;
