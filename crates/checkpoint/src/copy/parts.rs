//! Finding where the elements of a slab lie in blobs.

use isoshard_layout::Region;
use isoshard_layout::affine::{Finder, Piece};

use super::strided::Strided;
use crate::Result;
use crate::error::error;
use crate::model::{Stored, View};

/// A tensor's layout, ready to be asked for slabs.
#[derive(Debug)]
pub(super) struct Located {
    pub(super) stored: Stored,
    finder: Finder,
}

/// Elements of a slab that one shard holds.
#[derive(Debug)]
pub(super) struct Part {
    /// The shard's index in the map.
    pub(super) shard: usize,
    /// The elements, by their addresses in the slab and in the shard.
    pub(super) piece: Piece,
}

/// Elements of a slab that lie in one blob, at one scale.
#[derive(Debug)]
pub(super) struct Share<'a> {
    pub(super) view: &'a View,
    pub(super) scale: f64,
    pub(super) elements: Vec<Strided>,
}

impl Located {
    pub(super) fn new(stored: Stored) -> Result<Self> {
        let finder = Finder::new(&stored.map).map_err(|error| error!(Unsupported, "{error}"))?;
        Ok(Located { stored, finder })
    }

    /// What each shard holds of `slab`, by ascending shard. Two parts are replicas or disjoint.
    pub(super) fn parts(&self, slab: &Region) -> Vec<Part> {
        self.finder.within(slab).into_iter().map(|(shard, piece)| Part { shard, piece }).collect()
    }

    /// The view of a shard that holds something.
    pub(super) fn view(&self, shard: usize) -> &View {
        self.stored.views[shard]
            .as_ref()
            .expect("a shard with elements has been checked for a view")
    }

    /// `parts` in their blobs.
    pub(super) fn shares(&self, parts: &[Part]) -> impl Iterator<Item = Share<'_>> {
        let are_alike = |a: &Part, b: &Part| a.shard == b.shard && a.piece.scale == b.piece.scale;
        parts.chunk_by(are_alike).map(|parts| {
            let Part { shard, piece: Piece { scale, .. } } = parts[0];
            let (view, shape) = (self.view(shard), &self.stored.map.shards()[shard].shape);
            let pieces = parts.iter().flat_map(|part| part.piece.through(shape, &view.addresses));
            Share { view, scale, elements: pieces.map(|piece| Strided::new(&piece)).collect() }
        })
    }

    /// The axis along which the stored elements are consecutive, if that is not the last.
    pub(super) fn transposed_axis(&self) -> Option<usize> {
        let Stored { map, views } = &self.stored;
        let (shard, view) = map.shards().iter().zip(views).find(|(_, view)| view.is_some())?;
        let strides = &view.as_ref()?.addresses.strides;
        let last = shard.shape.iter().rposition(|&len| len > 1)?;
        let axis = (0..last).find(|&axis| strides[axis] == 1 && shard.shape[axis] > 1)?;
        (shard.shape.len() == map.shape().len()).then_some(axis)
    }
}
