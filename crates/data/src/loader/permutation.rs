//! A random order that can be told for any row without the others.

use isoshard::Key;

use crate::error::Result;

const ROUNDS: usize = 8;

/// A Feistel network on the least even number of bits that counts the rows. Its constants are part of the
/// result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Permutation {
    len: u64,
    half: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    pub(super) fn new(len: usize, key: &Key) -> Result<Self> {
        let mut keys = [0; ROUNDS];
        for (slot, key) in keys.iter_mut().zip(key.split(ROUNDS)) {
            *slot = key.words().map(|[high, low]| u64::from(high) << 32 | u64::from(low))?;
        }
        // Halves of under 4 bits would favour some orders.
        Ok(Permutation {
            len: len as u64,
            half: len.next_power_of_two().ilog2().div_ceil(2).max(4),
            keys,
        })
    }

    /// The place of `row`. One beyond the end is mapped again, which must come back since the map is one to
    /// one.
    pub(super) fn place(&self, row: usize) -> usize {
        let mask = (1 << self.half) - 1;
        let round =
            |(left, right): (u64, u64), key: &u64| (right, left ^ (mix(right ^ key) & mask));
        let mut place = row as u64;
        loop {
            let (left, right) = self.keys.iter().fold((place >> self.half, place & mask), round);
            place = left << self.half | right;
            if place < self.len {
                return place as usize;
            }
        }
    }
}

/// The finaliser of SplitMix64.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
