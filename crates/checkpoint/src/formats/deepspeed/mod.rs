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

use crate::copy::{cast, read_whole};
use crate::error::error;
use crate::io::Storage;
use crate::model::{Entry, StoredType, Value};
use crate::{Result, quoted};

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

/// A count of updates: an integer, or a tensor of one element.
fn step_of(value: &Value, storage: &Storage) -> Result<u64> {
    match value.as_view() {
        Some(tensor) => tensor_step(&tensor.entry("step".into()), storage),
        None => whole_step(value.as_float()),
    }
}

/// The count of updates that `entry` holds.
fn tensor_step(entry: &Entry, storage: &Storage) -> Result<u64> {
    if entry.elements() != 1 {
        return whole_step(None);
    }
    let (bytes, mut wide) = (read_whole(storage, entry)?, [0; 8]);
    whole_step(match entry.dtype {
        StoredType::I32 => bytes.try_into().ok().map(|it| i32::from_le_bytes(it).into()),
        StoredType::I64 => bytes.try_into().ok().map(|it| i64::from_le_bytes(it) as f64),
        dtype => dtype.is_float().then(|| {
            cast(dtype, &bytes, StoredType::F64, &mut wide);
            f64::from_le_bytes(wide)
        }),
    })
}

fn whole_step(step: Option<f64>) -> Result<u64> {
    let is_count = |step: &f64| (0.0..=2_f64.powi(53)).contains(step) && step.fract() == 0.0;
    let step = step.filter(is_count).ok_or_else(|| error!(Format, "a step is not a count"))?;
    Ok(step as u64)
}

/// A few of `names` for a note, and the number of the others.
fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 4;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name.as_ref())).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        others => format!("{} and {others} more", shown.join(", ")),
    }
}
