//! A rank's place among the others, and the devices that go with it.

use std::num::NonZeroUsize;

use isoshard_layout::Device;

/// Which rank this is, and which devices each rank has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seat {
    /// This rank's number.
    pub rank: usize,
    /// How many there are.
    pub ranks: usize,
    /// Devices are dealt to the ranks in turn, this many at a time.
    pub devices_at_a_time: NonZeroUsize,
}

impl Seat {
    /// The rank that has `device`.
    pub fn rank_of(self, device: Device) -> usize {
        device.id() as usize / self.devices_at_a_time % self.ranks
    }

    /// Whether this rank has `device`.
    pub fn has(self, device: Device) -> bool {
        self.rank_of(device) == self.rank
    }

    /// The place of `device` among those of its kind that its rank has.
    pub fn ordinal_of(self, device: Device) -> usize {
        let (id, run) = (device.id() as usize, self.devices_at_a_time.get());
        id / run / self.ranks * run + id % run
    }

    /// The first device of `rank`.
    pub fn first_device(self, rank: usize) -> Device {
        Device::cpu((rank * self.devices_at_a_time.get()) as u32)
    }
}

/// What ranks have to work with. Whatever shapes their messages may depend only on the least of each.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// This rank's share of its machine's cores.
    pub cores: usize,
    /// This rank's number among those on its machine, and how many those are.
    pub neighbourhood: (usize, usize),
    /// The least share that any rank has.
    pub least_cores: usize,
    /// The least share of its machine's memory that any rank has, in bytes.
    pub least_memory: usize,
}
