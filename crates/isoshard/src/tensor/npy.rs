//! NumPy's `.npy` files. They hold no names, so dimensions and axes pair up by position.

use std::path::Path;

use isoshard_core::internal::display_path;

use super::Tensor;
use super::convert::check_type;
use crate::layout::NamedSharding;
use crate::shape::{Covers, Distinct, Unsharded, WellSharded};
use crate::{Array, Element, Error, Mesh};

impl<S: Distinct, T: Element> Tensor<S, T> {
    /// Reads a `.npy` file onto one device.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch, Embed);
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// Tensor::ones((Batch.of(8), Embed.of(16))).save_npy(&path)?;
    /// let x = Tensor::<(Batch, Embed)>::load_npy(&path)?;
    /// assert_eq!(x.size(Embed), 16);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Where [`Array::load_npy`] fails, and if the file has another element type or rank.
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self, Error>
    where
        S: Unsharded,
    {
        Self::load(path.as_ref(), &NamedSharding::unplaced())
    }

    /// Reads a `.npy` file onto `mesh`, sharded as `S` says.
    ///
    /// # Errors
    ///
    /// As [`load_npy`](Tensor::load_npy).
    pub fn load_npy_on<M: Covers<S>>(path: impl AsRef<Path>, mesh: &Mesh<M>) -> Result<Self, Error>
    where
        Tensor<S>: WellSharded,
    {
        Self::load(path.as_ref(), &mesh.sharding::<S>())
    }

    fn load(path: &Path, sharding: &NamedSharding) -> Result<Self, Error> {
        let array = Array::load_npy(path, sharding)?;
        check_type(&array, S::INFO, T::DTYPE).map_err(|fault| fault.about(display_path(path)))?;
        Ok(Self::unchecked(array))
    }

    /// Writes the whole tensor as a `.npy` file, which does not depend on the sharding.
    ///
    /// # Errors
    ///
    /// Where [`Array::save_npy`] fails.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.array.save_npy(path)
    }
}
