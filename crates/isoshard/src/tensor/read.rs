//! Reading values and shards, which is where a failure of earlier work comes back.

use super::Tensor;
use crate::{Element, Error, Fingerprint, Shard};

impl<S, T: Element> Tensor<S, T> {
    /// All the elements, in row-major order of the axes `S`.
    ///
    /// # Errors
    ///
    /// If the work that makes the tensor failed, or inside [`explain`](crate::explain), where
    /// tensors have no values.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        self.array.to_vec()
    }

    /// Waits until every shard is computed.
    ///
    /// # Errors
    ///
    /// As [`to_vec`](Tensor::to_vec).
    pub fn wait(&self) -> Result<(), Error> {
        self.array.wait()
    }

    /// The values as text, as from [`Array::preview`](crate::Array::preview).
    ///
    /// # Errors
    ///
    /// As [`Tensor::wait`].
    pub fn preview(&self) -> Result<String, Error> {
        self.array.preview()
    }

    /// A hash of the element type, the sizes and the values. Names and sharding are no part of it.
    ///
    /// ```
    /// # use isoshard::{Key, prelude::*};
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let x = Tensor::normal(Key::new(0), Batch.of(1000));
    /// let sharded = x.shard(&Mesh::new(X.of(7))?, Batch.over(X));
    /// assert_eq!(sharded.sum(Batch).fingerprint()?, x.sum(Batch).fingerprint()?);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`to_vec`](Tensor::to_vec).
    pub fn fingerprint(&self) -> Result<Fingerprint, Error> {
        self.array.fingerprint()
    }

    /// What each device holds, in the mesh's row-major order.
    ///
    /// ```
    /// # use isoshard::prelude::*;
    /// # axes!(Batch);
    /// # mesh_axes!(X);
    /// let x = Tensor::from_fn(Mesh::new(X.of(2))?.layout(Batch.over(X).of(5)), |[i]| i as f32);
    /// assert_eq!(x.local_shards()?[1].data().to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Where [`Array::local_shards`](crate::Array::local_shards) fails.
    pub fn local_shards(&self) -> Result<Vec<Shard>, Error> {
        self.array.local_shards()
    }
}

impl<T: Element> Tensor<(), T> {
    /// The one element of a tensor without axes.
    ///
    /// # Errors
    ///
    /// As [`to_vec`](Tensor::to_vec).
    pub fn item(&self) -> Result<T, Error> {
        self.array.item()
    }
}
