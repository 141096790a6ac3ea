//! Buffers, and the names that tasks have for their elements.

mod buffer;
mod part;
mod piece;

pub(crate) use self::buffer::{Buffer, Storage};
pub(crate) use self::part::Mode;
pub use self::part::Part;
pub(crate) use self::piece::{Piece, copy_piece, resident, use_of, visit_piece};
