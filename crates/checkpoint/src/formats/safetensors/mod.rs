//! safetensors: the container, the format that is one such file, and PyTorch's distributed variant.

mod annotations;
pub(crate) mod distributed;
mod header;
mod single;

pub(crate) use annotations::{Annotations, metadata_for};
pub(crate) use header::{Header, Planned, Slot, encode, lay_out};
pub(crate) use single::{place, read, read_entries, write};
