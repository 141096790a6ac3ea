//! One tensor of a checkpoint, and where its elements lie.

use std::fmt;
use std::sync::Arc;

use isoshard_layout::affine::{Addresses, AffineMap, Sizes};

use super::StoredType;
use crate::Result;
use crate::io::BlobId;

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

    /// The number of elements.
    pub fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len as u64))
    }

    /// The size of the full tensor.
    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.dtype.size() as u64)
    }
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
pub struct Layout(Arc<dyn Fn() -> Result<Stored> + Send + Sync>);

impl Layout {
    /// The layout that `make` gives, each time the same.
    pub fn new(make: impl Fn() -> Result<Stored> + Send + Sync + 'static) -> Self {
        Layout(Arc::new(make))
    }

    /// The whole tensor in one view.
    pub fn whole(shape: &[usize], view: View) -> Self {
        let shape = Sizes::from(shape);
        Layout::new(move || {
            Ok(Stored { map: AffineMap::replicated(&shape, 1), views: vec![Some(view.clone())] })
        })
    }

    /// The map and the views.
    ///
    /// # Errors
    /// If the files do not hold the tensor as their format says that they do.
    pub fn stored(&self) -> Result<Stored> {
        (self.0)()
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
}
