//! A bound on the copies that a rank keeps of other ranks' tiles.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Copies may always take this many bytes.
const LEAST_ROOM: usize = 64 << 20;

/// The tiles of which one rank has copies, by their last use. Every rank keeps the list of every other,
/// so all know when a copy goes.
#[derive(Clone, Debug)]
pub struct Copies<K> {
    /// With the bytes of each.
    by_use: BTreeMap<u64, (K, usize)>,
    last_uses: FxHashMap<K, u64>,
    uses: u64,
    bytes: usize,
}

impl<K> Default for Copies<K> {
    fn default() -> Self {
        Copies { by_use: BTreeMap::new(), last_uses: FxHashMap::default(), uses: 0, bytes: 0 }
    }
}

impl<K: Copy + Eq + Hash> Copies<K> {
    /// Notes a use of the copy of `tile`, which takes so many `bytes`.
    pub fn touch(&mut self, tile: K, bytes: usize) {
        self.uses += 1;
        match self.last_uses.insert(tile, self.uses) {
            Some(before) => _ = self.by_use.remove(&before),
            None => self.bytes += bytes,
        }
        self.by_use.insert(self.uses, (tile, bytes));
    }

    /// Strikes out the tile that has been idle longest, if copies take more than the rank's `own` bytes.
    pub fn pop_excess(&mut self, own: usize) -> Option<K> {
        if self.bytes > own.max(LEAST_ROOM) { self.pop() } else { None }
    }

    /// Strikes out the tile that has been idle longest.
    pub fn pop(&mut self) -> Option<K> {
        let (_, (tile, bytes)) = self.by_use.pop_first()?;
        self.last_uses.remove(&tile);
        self.bytes -= bytes;
        Some(tile)
    }
}
