//! Buffers, and the names that tasks have for their elements.

mod buffer;
mod extent;
mod part;

pub(crate) use self::buffer::{Buffer, Piece, Storage};
pub(crate) use self::extent::{Band, Extent, Outline, Steps};
pub use self::part::Part;
