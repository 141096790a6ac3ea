//! Hugging Face folders: whole tensors in one file or in several with an index, and a configuration.

mod config;
mod read;
mod write;

pub(crate) use config::{companion, companions, read_json, write_cast_config};
pub(crate) use read::read;
pub(crate) use write::write;
