//! Checkpoint formats, each reduced to named tensors with affine maps over ranges of bytes.
//!
//! A reader in [`formats`] parses headers only, and gives a [`Checkpoint`]. A writer lays its files
//! out in an [`Output`](io::Output), leaving holes for the tensors. One copier then fills the holes,
//! whatever the two formats.
//!
//! This crate is internal to isoshard, which re-exports the stable part of it.

#![forbid(unsafe_code)]

pub mod copy;
mod error;
pub mod formats;
pub mod io;
pub mod model;
pub mod operations;
pub mod pickle;
pub mod torch;

pub use error::{Error, ErrorKind, Result, display_path, quoted, some_of};
pub use model::Checkpoint;
