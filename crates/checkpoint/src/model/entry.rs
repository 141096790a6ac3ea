//! One tensor of a checkpoint, and where its elements lie.

use std::fmt;
use std::sync::Arc;

use isoshard_layout::Region;
use isoshard_layout::affine::{Addresses, AffineMap, Sizes};

use super::{StoredType, elements};
use crate::error::refuse;
use crate::io::{BlobId, Storage};
use crate::{Error, Result};

/// One tensor of a checkpoint.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name in a flat list, such as `model.norm.weight` or `optim.exp_avg.norm.weight`.
    pub name: String,
    /// The key in the model's own state dictionary of this tensor, or of the parameter whose
    /// optimizer state it is: `norm.weight` for both of the above.
    pub key: String,
    /// What it is to the model.
    pub role: Role,
    /// The name of the entry whose elements it shares. It has that entry's layout too.
    pub tied_to: Option<String>,
    /// The type of its elements.
    pub dtype: StoredType,
    /// The shape of the full tensor.
    pub shape: Sizes,
    /// Where its elements lie.
    pub layout: Layout,
}

impl Entry {
    /// A weight whose key is its name.
    pub fn new(name: String, dtype: StoredType, shape: &[usize], layout: Layout) -> Self {
        let (key, shape) = (name.clone(), shape.into());
        Entry { name, key, role: Role::Weight, tied_to: None, dtype, shape, layout }
    }

    /// Another name for this tensor's elements.
    #[must_use]
    pub fn alias(&self, name: &str) -> Self {
        Entry {
            name: name.into(),
            key: name.into(),
            tied_to: Some(self.name.clone()),
            ..self.clone()
        }
    }

    /// Whether it is part of the model itself: a parameter, frozen or not, or a buffer.
    pub(crate) fn is_in_model(&self) -> bool {
        matches!(self.role, Role::Weight | Role::Frozen | Role::Buffer)
    }

    /// Whether it is an optimizer's count of updates.
    pub(crate) fn is_step(&self) -> bool {
        matches!(&self.role, Role::Optimizer(field) if field == "step")
    }

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        elements(&self.shape) as u64
    }

    /// The size of the full tensor.
    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.dtype.size() as u64)
    }
}

/// A tensor, and a place in an [`Output`](crate::io::Output) for it. A tensor may have several.
#[derive(Debug)]
pub struct Placed<'a> {
    /// The tensor.
    pub entry: &'a Entry,
    /// The type to write it in.
    pub dtype: StoredType,
    /// Its shards in the output's blobs.
    pub layout: Layout,
}

/// What a tensor is to the model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A trained parameter, or any tensor of which the format says no more.
    Weight,
    /// A parameter that is not trained.
    Frozen,
    /// Part of the model, but not a parameter.
    Buffer,
    /// The optimizer's state for a parameter, under this name: `exp_avg`, `exp_avg_sq`, `step`.
    Optimizer(String),
    /// No part of the model or the optimizer, such as the state of a random number generator.
    Other,
}

/// Makes a tensor's [`Stored`] when it is needed.
///
/// A thousand ranks times a thousand tensors are too many pieces to keep, while a format's rule for
/// them is small.
#[derive(Clone)]
pub struct Layout {
    make: Arc<dyn Fn() -> Result<Stored> + Send + Sync>,
    share: Option<Arc<[Region]>>,
}

impl Layout {
    /// The layout that `make` gives, each time the same.
    pub fn new(make: impl Fn() -> Result<Stored> + Send + Sync + 'static) -> Self {
        Layout { make: Arc::new(make), share: None }
    }

    /// The same, of which this process copies only the boxes in `share` when it works in a
    /// [`Team`](crate::io::Team). The shares of all must tile the tensor. The leader copies a tensor that
    /// is not shared out.
    #[must_use]
    pub fn with_share(self, share: Vec<Region>) -> Self {
        Layout { share: Some(share.into()), ..self }
    }

    pub(crate) fn share(&self) -> Option<&[Region]> {
        self.share.as_deref()
    }

    /// The whole tensor in one view.
    pub fn whole(shape: &[usize], view: View) -> Self {
        let shape = Sizes::from(shape);
        Layout::new(move || {
            Ok(Stored { map: AffineMap::replicated(&shape, 1), views: vec![Some(view.clone())] })
        })
    }

    /// The whole tensor in each of `views`, of which there is one at least.
    pub(crate) fn replicas(shape: &[usize], views: Vec<View>) -> Self {
        let (shape, views) = (Sizes::from(shape), views.into_boxed_slice());
        Layout::new(move || {
            let map = AffineMap::replicated(&shape, views.len());
            Ok(Stored { map, views: views.iter().cloned().map(Some).collect() })
        })
    }

    /// The map and the views.
    ///
    /// # Errors
    /// If the files do not hold the tensor as their format says that they do.
    pub fn stored(&self) -> Result<Stored> {
        (self.make)()
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Layout")
    }
}

/// How a tensor is cut into shards, and where each of those lies.
#[derive(Clone, Debug)]
pub struct Stored {
    /// The shards. Padding is no part of them.
    pub map: AffineMap,
    /// A view for each shard of the map, in order. An empty shard needs none.
    pub views: Vec<Option<View>>,
}

impl Stored {
    /// Checks that each shard that has elements has a view, and that this stays inside its blob.
    ///
    /// # Errors
    /// If not, or if a sign or a scale is given for a type that cannot take it.
    pub fn check(&self, storage: &Storage, dtype: StoredType) -> Result<()> {
        let about = |blob, error: Error| error.about(storage.name(storage.file_of(blob)));
        self.check_within(dtype, |blob| storage.blob_len(blob), about)
    }

    /// [`Stored::check`] for blobs of the given lengths. `about` says where a faulty one is.
    pub(crate) fn check_within(
        &self,
        dtype: StoredType,
        blob_len: impl Fn(BlobId) -> u64,
        about: impl Fn(BlobId, Error) -> Error,
    ) -> Result<()> {
        assert_eq!(self.views.len(), self.map.shards().len(), "each shard has a place in `views`");
        let shards = self.map.shards().iter().zip(&self.views);
        for (shard, view) in shards.filter(|(shard, _)| !shard.shape.contains(&0)) {
            let Some(view) = view else {
                refuse!(Format, "rank {}'s shard is missing", shard.rank)
            };
            if !dtype.is_float() && shard.pieces.iter().any(|piece| piece.scale != 1.0) {
                refuse!(
                    Unsupported,
                    "rank {}'s shard has a scale, which {dtype} cannot take",
                    shard.rank
                );
            }
            view.check(dtype, &shard.shape, blob_len(view.blob))
                .map_err(|error| about(view.blob, error))?;
        }
        Ok(())
    }
}

/// Where the elements of a shard lie in a blob.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The blob.
    pub blob: BlobId,
    /// A stride for each axis of the shard, in elements from the start of the blob. A view that is
    /// read may visit an address twice.
    pub addresses: Addresses,
    /// Whether the stored values have the opposite sign, as PyTorch's lazy negation leaves them.
    pub is_negated: bool,
}

impl View {
    /// A row-major shard that starts `offset` elements into `blob`.
    pub fn dense(blob: BlobId, offset: u64, shape: &[usize]) -> Self {
        let offset = i64::try_from(offset).unwrap_or(i64::MAX);
        View { blob, addresses: Addresses::row_major(offset, shape), is_negated: false }
    }

    fn check(&self, dtype: StoredType, shape: &[usize], blob_len: u64) -> Result<()> {
        let (Addresses { offset, strides }, held) =
            (&self.addresses, blob_len / dtype.size() as u64);
        let bounds = self.addresses.bounds(shape).filter(|_| strides.len() == shape.len());
        if !bounds.is_some_and(|(low, high)| low >= 0 && (high as u64) < held) {
            refuse!(
                Format,
                "a shard of shape {shape:?} at offset {offset} with strides {strides:?} \
                 does not fit the {held} elements that are stored"
            );
        }
        if self.is_negated && matches!(dtype, StoredType::Bool | StoredType::F8E8M0) {
            refuse!(Format, "a shard is marked as negated, but {dtype} has no sign");
        }
        Ok(())
    }
}
