//! Cutting a tensor into boxes of bounded size.

use isoshard_layout::Region;
use isoshard_layout::affine::Sizes;

/// Boxes that cover a tensor, or some parts of it one after another.
#[derive(Clone, Debug)]
pub struct Slabs(Vec<Grid>);

/// A grid of boxes that covers a part, numbered in row-major order.
#[derive(Clone, Debug)]
struct Grid {
    corner: Sizes,
    shape: Sizes,
    slab: Sizes,
}

impl Slabs {
    fn grid(shape: &[usize], slab: Sizes) -> Self {
        Slabs(vec![Grid { corner: Sizes::from_elem(0, shape.len()), shape: shape.into(), slab }])
    }

    /// The slabs into which `cut` cuts the shape of each of `parts`.
    pub(super) fn in_parts(parts: &[Region], cut: impl Fn(&[usize]) -> Slabs) -> Self {
        let grids = parts.iter().flat_map(|part| {
            let corner = move || part.ranges().iter().map(|range| range.start).collect();
            let Slabs(grids) = cut(&part.shape().collect::<Sizes>());
            grids.into_iter().map(move |grid| Grid { corner: corner(), ..grid })
        });
        Slabs(grids.collect())
    }

    /// Slabs of at most `most` elements, each a run of the row-major tensor.
    pub fn rows(shape: &[usize], most: usize) -> Self {
        let mut slab = Sizes::from(shape);
        let mut room = most.max(1);
        for len in slab.iter_mut().rev() {
            *len = (*len).clamp(1, room);
            room /= *len;
        }
        Slabs::grid(shape, slab)
    }

    /// Slabs that are long both along `axis` and along the last one. If one side of a copy is
    /// transposed, both then move long runs.
    pub fn squares(shape: &[usize], axis: usize, most: usize) -> Self {
        let mut across = Sizes::from(shape);
        across[axis] = 1;
        let row = across.iter().fold(1, |row: usize, &len| row.saturating_mul(len.max(1)));
        let long = shape[axis].clamp(1, most.isqrt().max(most / row).max(1));
        let mut slab = Slabs::rows(&across, most / long).0.remove(0).slab;
        slab[axis] = long;
        Slabs::grid(shape, slab)
    }

    /// The number of slabs.
    pub fn len(&self) -> usize {
        self.0.iter().map(Grid::len).fold(0, usize::saturating_add)
    }

    /// Whether they have no element.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The slab with this number.
    ///
    /// # Panics
    /// If there is none.
    pub fn get(&self, mut index: usize) -> Region {
        for grid in &self.0 {
            match index.checked_sub(grid.len()) {
                Some(rest) => index = rest,
                None => return grid.get(index),
            }
        }
        panic!("there are only {} slabs", self.len())
    }
}

impl Grid {
    fn len(&self) -> usize {
        let counts = self.shape.iter().zip(&self.slab).map(|(len, slab)| len.div_ceil(*slab));
        counts.fold(1, usize::saturating_mul)
    }

    fn get(&self, mut index: usize) -> Region {
        let mut starts = self.shape.clone();
        for (start, &slab) in starts.iter_mut().zip(&self.slab).rev() {
            let count = start.div_ceil(slab);
            (*start, index) = (index % count * slab, index / count);
        }
        (0..starts.len())
            .map(|axis| starts[axis]..self.shape[axis].min(starts[axis] + self.slab[axis]))
            .zip(&self.corner)
            .map(|(range, corner)| corner + range.start..corner + range.end)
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
