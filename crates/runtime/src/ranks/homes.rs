//! Which ranks hold a buffer.

use isoshard_kernels::Dims;
use isoshard_layout::Device;

use super::Seat;

/// The ranks that hold a buffer between flows.
#[derive(Clone, Debug, Hash)]
pub enum Homes {
    /// Each has all of it.
    Everywhere,
    /// Each of these has all of it, and the first is its owner.
    Ranks(Vec<usize>),
    /// Each tile is on its owner's.
    Tiles(Owners),
}

/// The device that owns each tile of a buffer. Along each axis, runs of tiles go to a grid of devices in turn.
#[derive(Clone, Debug, Hash)]
pub struct Owners {
    /// The tiles along each axis.
    pub counts: Dims,
    /// The tiles in a run.
    pub runs: Dims,
    /// The shape of the grid, whose devices are numbered in row-major order.
    pub grid: Dims,
    /// How far apart their numbers are.
    pub step: usize,
}

impl Homes {
    /// The rank that owns the tile with this number, if one does.
    pub fn owner(&self, tile: usize, seat: Seat) -> Option<usize> {
        match self {
            Homes::Everywhere => None,
            Homes::Ranks(ranks) => Some(ranks[0]),
            Homes::Tiles(owners) => Some(seat.rank_of(owners.of(tile))),
        }
    }
}

impl Owners {
    /// The owner of the tile that has this number in row-major order.
    pub fn of(&self, mut tile: usize) -> Device {
        let (mut device, mut stride) = (0, self.step);
        for ((count, run), side) in self.counts.iter().zip(&self.runs).zip(&self.grid).rev() {
            device += tile % count / run % side * stride;
            (tile, stride) = (tile / count, stride * side);
        }
        Device::cpu(device as u32)
    }
}
