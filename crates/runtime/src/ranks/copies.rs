//! A bound on the copies that a rank keeps of other ranks' tiles.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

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
    /// Notes a use of the copy of `tile`, which takes so many `bytes`, and tells whether it is new.
    pub fn touch(&mut self, tile: K, bytes: usize) -> bool {
        self.uses += 1;
        let before = self.last_uses.insert(tile, self.uses);
        match before {
            Some(before) => _ = self.by_use.remove(&before),
            None => self.bytes += bytes,
        }
        self.by_use.insert(self.uses, (tile, bytes));
        before.is_none()
    }

    /// Strikes out the tile that has been idle longest, if copies take more bytes than there is `room` for.
    pub fn pop_excess(&mut self, room: usize) -> Option<K> {
        if self.bytes > room { self.pop() } else { None }
    }

    /// Strikes out the tile that has been idle longest.
    pub(crate) fn pop(&mut self) -> Option<K> {
        let (_, (tile, bytes)) = self.by_use.pop_first()?;
        self.last_uses.remove(&tile);
        self.bytes -= bytes;
        Some(tile)
    }
}
