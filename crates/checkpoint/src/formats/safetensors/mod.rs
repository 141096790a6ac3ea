//! safetensors: the container, and the format that is one such file.

mod annotations;
mod header;
mod single;

pub(crate) use annotations::{Annotations, metadata_for};
pub(crate) use header::{Header, Planned, Slot, encode, lay_out, starts_like};
pub(crate) use single::read;
