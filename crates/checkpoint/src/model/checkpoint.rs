//! A checkpoint whose headers have been read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Entry, Format, State};
use crate::io::Storage;

/// The tensors of a checkpoint and where their bytes lie. None of those has been read yet.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The format that it is stored in.
    pub format: Format,
    /// Its files, and the ranges of them that hold tensors.
    pub storage: Storage,
    /// Its tensors, in the order of the source. No two have one name.
    pub entries: Vec<Entry>,
    /// All that is not a tensor.
    pub state: State,
    /// What a safetensors file says of itself, such as its licence.
    pub metadata: BTreeMap<String, String>,
    /// The number of ranks that share the data or the optimizer's state.
    pub ranks: usize,
    /// The number of tensor-parallel ranks.
    pub tensor_parallel: usize,
    /// The version of the numerics under which it was written, if its format records that.
    pub numerics: Option<u32>,
    /// Small files that belong with the model, such as its configuration and its tokenizer.
    pub companions: Vec<PathBuf>,
    /// Why the optimizer's state is not among the entries, although the job had some.
    pub optimizer_obstacle: Option<crate::Error>,
    /// What the user should be told: whatever was left out, or assumed.
    pub notes: Vec<String>,
}

impl Checkpoint {
    /// A checkpoint of one rank, with tensors and nothing else.
    pub fn new(format: Format, storage: Storage, entries: Vec<Entry>) -> Self {
        Checkpoint {
            format,
            storage,
            entries,
            state: State::default(),
            metadata: BTreeMap::new(),
            ranks: 1,
            tensor_parallel: 1,
            numerics: None,
            companions: Vec::new(),
            optimizer_obstacle: None,
            notes: Vec::new(),
        }
    }
}
