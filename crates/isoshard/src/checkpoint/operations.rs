//! Verifying, comparing and converting checkpoints.

use std::path::Path;

use isoshard_checkpoint::operations;

use super::{Checkpoint, Comparison, Conversion, Converted, Selection, Verified, public};
use crate::Error;

impl Checkpoint {
    /// Checks that the checkpoint is complete. [Opening](Checkpoint::open) it has done most of
    /// that, but accepts one of which only the weights can be read.
    ///
    /// # Errors
    /// If the optimizer's state is missing or cannot be read.
    pub fn verify(&self) -> Result<(), Error> {
        operations::verify(&self.inner).map_err(public)
    }

    /// Reads every tensor, compares all replicas, and checks every checksum that the files have.
    ///
    /// # Errors
    /// If a file cannot be read, a checksum differs, or replicas do, and as
    /// [`verify`](Checkpoint::verify).
    pub fn verify_data(&self) -> Result<Verified, Error> {
        operations::verify_data(&self.inner, &self.options).map_err(public)
    }

    /// Compares the selected tensors with those of `other`, bit for bit, whatever the two formats
    /// and layouts. Both are read with this checkpoint's options.
    ///
    /// Tensors are paired by name, or else by their key and role. One that has no partner is a
    /// difference, unless it is tied to one that has, or is a step count that the other
    /// checkpoint keeps in a group.
    ///
    /// # Errors
    /// If a pattern matches nothing, or either checkpoint is damaged.
    pub fn diff(&self, other: &Checkpoint, selection: &Selection) -> Result<Comparison, Error> {
        operations::diff([&self.inner, &other.inner], selection, &self.options).map_err(public)
    }

    /// Writes the checkpoint to `destination` in another format or layout, and checks its
    /// checksums and replicas on the way.
    ///
    /// Whatever happens, the destination is absent, or its old self, or complete.
    ///
    /// # Errors
    /// If the conversion does not fit the checkpoint, the checkpoint is damaged, the destination
    /// would replace part of it, or the system refuses.
    pub fn convert(
        self,
        destination: impl AsRef<Path>,
        conversion: &Conversion,
    ) -> Result<Converted, Error> {
        operations::convert(self.inner, destination.as_ref(), conversion, &self.options)
            .map_err(public)
    }
}
