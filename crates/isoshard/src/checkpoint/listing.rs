//! What a checkpoint's headers say.

use std::path::Path;

use isoshard_checkpoint::model::{Entry, State, Value};
use isoshard_checkpoint::operations;

use super::{Checkpoint, Format, OptimizerGroup, Role, Setting, StoredType, labels, public};
use crate::Error;
use crate::layout::affine::AffineMap;

impl Checkpoint {
    /// The format that it is stored in.
    pub fn format(&self) -> Format {
        self.inner.format
    }

    /// The number of ranks that share the data or the optimizer's state.
    pub fn ranks(&self) -> usize {
        self.inner.ranks
    }

    /// The number of tensor-parallel ranks.
    pub fn tensor_parallel(&self) -> usize {
        self.inner.tensor_parallel
    }

    /// The files that it is read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.inner.storage.paths()
    }

    /// Its tensors, in the order of its files. No two have one name.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = StoredTensor<'_>> {
        self.inner.entries.iter().map(StoredTensor)
    }

    /// The optimizer's groups, in order.
    pub fn groups(&self) -> Vec<OptimizerGroup> {
        operations::groups(&self.inner.state)
    }

    /// What else it holds, by key: step counts, the scheduler, the user's own values, and the
    /// constants of a tree by their paths.
    pub fn values(&self) -> Vec<(String, Setting)> {
        let mut values = Vec::new();
        for (key, value) in &self.inner.state.extras {
            match (key.as_str(), value.named_items::<&Value>()) {
                (labels::AXES | labels::RULES | labels::VARIANTS, _) => {}
                (State::TREE_CONSTANTS, Ok(items)) => values.extend(items),
                (key, _) => values.push((key, value)),
            }
        }
        operations::settings(values)
    }

    /// Whatever was left out or assumed in reading it.
    pub fn notes(&self) -> &[String] {
        &self.inner.notes
    }
}

/// One tensor of a [`Checkpoint`].
#[derive(Clone, Copy, Debug)]
pub struct StoredTensor<'a>(&'a Entry);

impl<'a> StoredTensor<'a> {
    /// Its name in a flat list, such as `model.norm.weight` or `optim.exp_avg.norm.weight`.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The model's own key for it, or for the parameter whose optimizer state it is:
    /// `norm.weight` for both of the above.
    pub fn key(self) -> &'a str {
        &self.0.key
    }

    /// What it is to the model.
    pub fn role(self) -> &'a Role {
        &self.0.role
    }

    /// The name of the tensor whose elements it shares.
    pub fn tied_to(self) -> Option<&'a str> {
        self.0.tied_to.as_deref()
    }

    /// The type of its elements.
    pub fn dtype(self) -> StoredType {
        self.0.dtype
    }

    /// The shape of the full tensor.
    pub fn shape(self) -> &'a [usize] {
        &self.0.shape
    }

    /// The size of the full tensor.
    pub fn bytes(self) -> u64 {
        self.0.bytes()
    }

    /// Where each of its elements lies in its stored shards.
    ///
    /// # Errors
    /// If its layout does not fit the files.
    pub fn map(self) -> Result<AffineMap, Error> {
        Ok(self.0.layout.stored().map_err(public)?.map)
    }

    /// How it is stored, in words that are for people: `4 shards along axis 0`.
    ///
    /// # Errors
    /// If its layout does not fit the files.
    pub fn describe_layout(self) -> Result<String, Error> {
        operations::describe_layout(self.0).map_err(public)
    }
}
