//! The readers and the writers.

mod boxes;
mod companions;
mod dcp;
mod deepspeed;
mod destination;
mod detect;
mod dtensor;
mod hugging_face;
mod listing;
mod marks;
mod native;
mod options;
mod plain;
mod read;
mod safetensors;
mod sniff;
mod tensor_parallel;
mod torch;
mod write;

pub use dcp::check_index;
pub use native::check_manifest;
pub use options::{ReadOptions, WriteOptions};
pub use plain::write_plain;
pub use read::{identity, open};
pub(crate) use tensor_parallel::with_hugging_face_names;
pub use write::{write, write_among};
