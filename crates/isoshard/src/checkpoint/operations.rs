//! Verifying, comparing and converting checkpoints.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use isoshard_checkpoint::operations;

use super::{Checkpoint, Comparison, Conversion, Converted, Selection, Verified, public};
use crate::{Error, cluster};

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
    /// On several ranks it is collective: the leader reads, and all get its answer.
    ///
    /// # Errors
    /// If a file cannot be read, a checksum differs, or replicas do, and as
    /// [`verify`](Checkpoint::verify).
    pub fn verify_data(&self) -> Result<Verified, Error> {
        let verify = || operations::verify_data(&self.inner, &self.options).map_err(public);
        if cluster::ranks() == 1 {
            return verify();
        }
        let mut verified = Verified::default();
        (verified.bytes_checked, verified.bytes_unchecked) =
            cluster::on_leader(|| verify().map(|it| (it.bytes_checked, it.bytes_unchecked)))?;
        Ok(verified)
    }

    /// Compares the selected tensors with those of `other`, bit for bit, whatever the two formats
    /// and layouts. Both are read with this checkpoint's options.
    ///
    /// Tensors are paired by name, or else by their key and role. One that has no partner is a
    /// difference, unless it is tied to one that has, or is a step count that the other
    /// checkpoint keeps in a group.
    ///
    /// On several ranks it is collective, and each of them reads both checkpoints.
    ///
    /// ```
    /// # use isoshard::checkpoint::{Checkpoint, Selection, save};
    /// # use isoshard::prelude::*;
    /// # axes!(Embed);
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
    /// save(&old, &vec![Tensor::zeros(Embed.of(2))])?;
    /// save(&new, &vec![Tensor::zeros(Embed.of(3))])?;
    /// let found = Checkpoint::open(&old)?.diff(&Checkpoint::open(&new)?, &Selection::new())?;
    /// assert_eq!(found.differences[0].to_string(), "'0': the shapes are [2] and [3]");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If a pattern matches nothing, or either checkpoint is damaged.
    pub fn diff(&self, other: &Checkpoint, selection: &Selection) -> Result<Comparison, Error> {
        let both = [&self.inner, &other.inner];
        let compared = operations::diff(both, selection, &self.options).map_err(public);
        if cluster::ranks() == 1 { compared } else { cluster::agree(compared) }
    }

    /// Writes the checkpoint to `destination` in another format or layout, and checks its
    /// checksums and replicas on the way.
    ///
    /// Whatever happens, the destination is absent, or its old self, or complete.
    ///
    /// On several ranks it is collective: the leader converts, and all get its answer.
    ///
    /// # Errors
    /// If the conversion does not fit the checkpoint, the checkpoint is damaged, the destination
    /// would replace part of it, or the system refuses.
    pub fn convert(
        &self,
        destination: impl AsRef<Path>,
        conversion: &Conversion,
    ) -> Result<Converted, Error> {
        let convert = || {
            operations::convert(self.inner.clone(), destination.as_ref(), conversion, &self.options)
                .map_err(public)
        };
        if cluster::ranks() == 1 {
            return convert();
        }
        let mut converted = Converted::default();
        let files: Vec<(Vec<u8>, u64)>;
        (converted.tensors, converted.notes, files) = cluster::on_leader(|| {
            let Converted { tensors, notes, files, .. } = convert()?;
            let to_bytes = |(path, len): (PathBuf, u64)| (path.into_os_string().into_vec(), len);
            Ok((tensors, notes, files.into_iter().map(to_bytes).collect()))
        })?;
        let to_path = |(bytes, len)| (OsString::from_vec(bytes).into(), len);
        converted.files = files.into_iter().map(to_path).collect();
        Ok(converted)
    }
}
