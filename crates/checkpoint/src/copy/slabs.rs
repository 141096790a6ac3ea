//! Cutting a tensor into boxes of bounded size.

use isoshard_layout::Region;
use isoshard_layout::affine::Sizes;

/// A grid of boxes that covers a tensor, numbered in row-major order.
#[derive(Clone, Debug)]
pub struct Slabs {
    shape: Sizes,
    slab: Sizes,
}

impl Slabs {
    /// Slabs of at most `most` elements, each a run of the row-major tensor.
    pub fn rows(shape: &[usize], most: usize) -> Self {
        let mut slab = Sizes::from(shape);
        let mut room = most.max(1);
        for len in slab.iter_mut().rev() {
            *len = (*len).clamp(1, room);
            room /= *len;
        }
        Slabs { shape: shape.into(), slab }
    }

    /// Slabs that are long both along `axis` and along the last one. If one side of a copy is
    /// transposed, both then move long runs.
    pub fn squares(shape: &[usize], axis: usize, most: usize) -> Self {
        let mut across = Sizes::from(shape);
        across[axis] = 1;
        let row = across.iter().fold(1, |row: usize, &len| row.saturating_mul(len.max(1)));
        let long = shape[axis].clamp(1, most.isqrt().max(most / row).max(1));
        let mut slab = Slabs::rows(&across, most / long).slab;
        slab[axis] = long;
        Slabs { shape: shape.into(), slab }
    }

    /// The number of slabs.
    pub fn len(&self) -> usize {
        let counts = self.shape.iter().zip(&self.slab).map(|(len, slab)| len.div_ceil(*slab));
        counts.fold(1, usize::saturating_mul)
    }

    /// Whether the tensor has no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The slab with this number.
    pub fn get(&self, mut index: usize) -> Region {
        let mut starts = self.shape.clone();
        for (start, &slab) in starts.iter_mut().zip(&self.slab).rev() {
            let count = start.div_ceil(slab);
            (*start, index) = (index % count * slab, index / count);
        }
        (0..starts.len())
            .map(|axis| starts[axis]..self.shape[axis].min(starts[axis] + self.slab[axis]))
            .collect()
    }
}

/// The index in the tensor of the element at `address` in the row-major `region`.
pub(crate) fn index_in(region: &Region, mut address: usize) -> Vec<usize> {
    let mut index: Vec<_> = region.shape().collect();
    for (at, range) in index.iter_mut().zip(region.ranges()).rev() {
        (*at, address) = (range.start + address % range.len(), address / range.len());
    }
    index
}
