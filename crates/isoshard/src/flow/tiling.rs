//! How a buffer is cut into tiles, and which device owns each.

use isoshard_runtime::ranks::Owners;

/// The shape of a [`Tiled`](super::Tiled) buffer's tiles, and their owners. A shape alone converts to one.
///
/// Owners form a grid with an axis for each of the buffer's, and are the devices from 0 on in row-major
/// order. On several [ranks](crate::cluster), a tile stays on its owner's, and so does a task that writes it.
/// By default tiles are dealt [cyclically](Tiling::cyclic) among one device of each rank, in a grid that is as
/// square as their number and the tiles allow.
///
/// ```
/// use isoshard::flow::{Tiled, Tiling};
///
/// let rows = Tiled::<f32>::zeros([800, 800], Tiling::new([100, 100]).block([2, 1]))?;
/// let dealt = Tiled::<f32>::zeros([800, 800], Tiling::new([100, 100]).cyclic([2, 2]))?;
/// assert_eq!((rows.owner([5, 0]).id(), dealt.owner([5, 0]).id()), (1, 2));
/// # Ok::<(), isoshard::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tiling<const N: usize = 2> {
    pub(super) tile: [usize; N],
    pub(super) grid: Option<[usize; N]>,
    is_cyclic: bool,
}

impl<const N: usize> Tiling<N> {
    /// Tiles of this shape.
    pub fn new(tile: [usize; N]) -> Self {
        Tiling { tile, grid: None, is_cyclic: true }
    }

    /// Gives each owner in a grid of this shape one box of tiles, which suits stencils.
    pub fn block(self, grid: [usize; N]) -> Self {
        Tiling { grid: Some(grid), is_cyclic: false, ..self }
    }

    /// Deals the tiles to a grid of this shape in turn along each axis, as ScaLAPACK does, which suits
    /// factorisations.
    pub fn cyclic(self, grid: [usize; N]) -> Self {
        Tiling { grid: Some(grid), is_cyclic: true, ..self }
    }

    /// The owners of so many tiles along each axis, on so many `ranks` whose first devices are `step` apart.
    pub(super) fn owners(self, counts: [usize; N], (ranks, step): (usize, usize)) -> Owners {
        let (grid, step) =
            self.grid.map_or_else(|| (even_grid(ranks, counts), step), |grid| (grid, 1));
        let run =
            |axis: usize| if self.is_cyclic { 1 } else { counts[axis].div_ceil(grid[axis]).max(1) };
        Owners {
            counts: counts[..].into(),
            runs: (0..N).map(run).collect(),
            grid: grid[..].into(),
            step,
        }
    }
}

impl<const N: usize> From<[usize; N]> for Tiling<N> {
    fn from(tile: [usize; N]) -> Self {
        Tiling::new(tile)
    }
}

/// Gives each prime factor of `owners`, the largest first, to the last of the axes on which an owner has
/// the most tiles.
fn even_grid<const N: usize>(mut owners: usize, counts: [usize; N]) -> [usize; N] {
    let (mut grid, mut factors) = ([1; N], Vec::new());
    while let Some(factor) = (2..=owners).find(|&factor| owners.is_multiple_of(factor)) {
        factors.push(factor);
        owners /= factor;
    }
    for factor in factors.into_iter().rev() {
        (0..N).max_by_key(|&axis| counts[axis] / grid[axis]).inspect(|&axis| grid[axis] *= factor);
    }
    grid
}
