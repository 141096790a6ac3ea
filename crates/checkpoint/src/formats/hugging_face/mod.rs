//! Hugging Face folders: whole tensors in one file or in several with an index, and a configuration.

mod head;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;
