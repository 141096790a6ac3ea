//! DeepSpeed's checkpoints: ZeRO stages 1 to 3, with or without AutoTP, and the universal form.
//!
//! Two cuts lie on top of each other. AutoTP first cuts a parameter into *slices*, one for each
//! tensor-parallel rank, as a stored affine map says ([`split`]). ZeRO then packs each slice into
//! flat buffers, of which each data-parallel *rank* keeps a part ([`packing`]). Readers and writers
//! deal with one slice at a time, and compose the two cuts at the end.

mod config;
mod packing;
mod rank_file;
mod read;
mod split;
mod write;

use crate::copy::read_count;
use crate::error::error;
use crate::io::Storage;
use crate::model::{Entry, Value};
use crate::{Error, Result};

pub(crate) use read::{read_universal, read_zero};
pub(crate) use write::{write_universal, write_zero};

/// The keys of a model file that say how it is laid out. All others belong to the job.
const LAYOUT_KEYS: [&str; 9] = [
    "module",
    "buffer_names",
    "param_shapes",
    "shared_params",
    "frozen_param_shapes",
    "frozen_param_fragments",
    "dp_world_size",
    "mp_world_size",
    "checkpoint_parallel_dimensions",
];

/// The keys of an optimizer file that belong to the job.
const SCALER_KEYS: [&str; 4] = ["loss_scaler", "dynamic_loss_scale", "overflow", "clip_grad"];

/// Our key among the extras for the type that the job computes in, where the master weights have
/// another: a type's name, or a name for each parameter.
const COMPUTE_TYPE: &str = "compute_dtype";

/// The file of a universal checkpoint that has the optimizer's groups.
const UNIVERSAL_STATE: &str = "zero/optimizer_state.pt";

/// The name that a universal checkpoint gives the master weights among a parameter's state.
const MASTER: &str = "fp32";

/// The value under `key` in a list of extras or settings.
fn find<'a>(items: &'a [(String, Value)], key: &str) -> Option<&'a Value> {
    items.iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// A count of updates: a number, or a tensor of one element.
fn step_of(value: &Value, storage: &Storage) -> Result<u64> {
    match value.as_view() {
        Some(tensor) => tensor_step(&tensor.entry("step".into()), storage),
        None => value.as_count().ok_or_else(no_count),
    }
}

/// The count of updates that `entry` holds.
fn tensor_step(entry: &Entry, storage: &Storage) -> Result<u64> {
    read_count(storage, entry)?.ok_or_else(no_count)
}

fn no_count() -> Error {
    error!(Format, "a step is not a count")
}
