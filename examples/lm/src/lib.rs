//! GPT-2 and Llama on isoshard's public interface.
//!
//! Read [`models::gpt2`] first. [`generate`] and [`train`] run either model, and [`files`] brings
//! them from Hugging Face's folders and back. No mesh, batch or cache changes a bit of what they give.

#![forbid(unsafe_code)]

pub mod axes;
pub mod files;
pub mod generate;
pub mod models;
pub mod ranks;
pub mod sample;
pub mod train;
