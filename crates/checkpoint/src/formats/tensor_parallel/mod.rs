//! A file for each tensor-parallel rank.
//!
//! Such files do not record how they were split, so rules say it. The user's come from a file, and
//! Llama's and Megatron's are made from the model's sizes; one reader and one writer follow them all.

mod architecture;
mod cut;
mod file_names;
mod gather;
pub(crate) mod llama;
mod llama_names;
pub(crate) mod megatron;
mod megatron_args;
mod pattern;
pub(crate) mod ruled;
mod rules;
mod scatter;
mod translate;

pub(crate) use translate::{configuration, with_hugging_face_names};
