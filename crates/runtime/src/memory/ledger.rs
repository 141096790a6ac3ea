//! The books of a budget: where each tile is, when it is needed next, and so which to evict or fetch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use isoshard_kernels::Memory;
use rustc_hash::FxHashMap;

/// A buffer's number, and a tile's within it.
pub(crate) type Key = (u64, usize);

/// The next use of a tile that no task in the window names.
const NEVER: u64 = u64::MAX;

#[derive(Debug, Default)]
pub(super) struct Tile {
    pub(super) size: usize,
    pub(super) memory: Option<Memory>,
    /// Where the file has it. A tile that is nowhere is all zeros.
    pub(super) offset: Option<u64>,
    /// Whether the file lacks changes.
    pub(super) is_dirty: bool,
    /// Whether some thread is moving it, with the lock released.
    pub(super) is_busy: bool,
    /// Whether it was fetched ahead, and has not been used yet.
    pub(super) is_early: bool,
    pub(super) pins: usize,
    /// The unfinished tasks that name it, in program order, each with whether it needs the contents.
    pub(super) uses: VecDeque<(u64, bool)>,
    pub(super) last_use: u64,
}

impl Tile {
    pub(super) fn next_use(&self) -> u64 {
        self.uses.front().map_or(NEVER, |&(sequence, _)| sequence)
    }
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    tiles: BTreeMap<Key, Tile>,
    /// Tiles that could be evicted, clean and dirty, by next use and then by idleness.
    evictable: [BTreeSet<(u64, Reverse<u64>, Key)>; 2],
    /// Tiles on disk that a task will need, by next use.
    wanted: BTreeSet<(u64, Key)>,
    /// The bytes of tiles in memory, and of those that are early.
    pub(super) resident: usize,
    pub(super) early: usize,
    /// Stretches of the file that are free again, by length, and where its unused part begins.
    free: FxHashMap<u64, Vec<u64>>,
    end: u64,
}

impl Ledger {
    /// The tile, which is new and all zeros if it was not known.
    pub(super) fn tile(&mut self, key: Key, size: usize) -> &Tile {
        self.tiles.entry(key).or_insert_with(|| Tile { size, ..Tile::default() })
    }

    /// Changes a known tile, and keeps the lists in step.
    pub(super) fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut Tile) -> R) -> R {
        self.list(key, false);
        let result = change(self.tiles.get_mut(&key).expect("the tile is known"));
        self.list(key, true);
        result
    }

    /// The tile that is best given up as of the task numbered `now`: the one needed latest, where a
    /// dirty one has to be further off by its `penalty`. If none is needed, the one idle longest.
    pub(super) fn victim(
        &self,
        now: u64,
        penalty: impl FnOnce(usize) -> f64,
    ) -> Option<(Key, &Tile)> {
        let (.., key) = match self.evictable.each_ref().map(BTreeSet::last) {
            [Some(clean), Some(dirty)] if clean.0 != NEVER && dirty.0 != NEVER => {
                let distance = |next_use: u64| next_use.saturating_sub(now) as f64;
                let penalty = penalty(self.tiles[&dirty.2].size);
                if distance(dirty.0) > penalty * distance(clean.0) { dirty } else { clean }
            }
            [clean, dirty] => clean.max(dirty)?,
        };
        Some((*key, &self.tiles[key]))
    }

    /// The tile on disk that is needed soonest.
    pub(super) fn most_wanted(&self) -> Option<(Key, &Tile)> {
        self.wanted.first().map(|(_, key)| (*key, &self.tiles[key]))
    }

    /// Some tile of the given buffer.
    pub(super) fn any_of(&self, buffer: u64) -> Option<(Key, &Tile)> {
        self.tiles.range((buffer, 0)..=(buffer, usize::MAX)).next().map(|(key, tile)| (*key, tile))
    }

    /// Strikes a tile out, and returns its memory.
    pub(super) fn remove(&mut self, key: Key) -> Option<Memory> {
        self.list(key, false);
        let tile = self.tiles.remove(&key)?;
        tile.offset.into_iter().for_each(|offset| self.free_room(offset, tile.size));
        tile.memory
    }

    /// Finds a place in the file for `size` bytes.
    pub(super) fn take_room(&mut self, size: usize) -> u64 {
        let len = stretch(size);
        self.free.get_mut(&len).and_then(Vec::pop).unwrap_or_else(|| {
            self.end += len;
            self.end - len
        })
    }

    pub(super) fn free_room(&mut self, offset: u64, size: usize) {
        self.free.entry(stretch(size)).or_default().push(offset);
    }

    /// Adds the tile to the lists and sums that it belongs in, or takes it off them.
    fn list(&mut self, key: Key, is_added: bool) {
        fn set<T: Ord>(list: &mut BTreeSet<T>, entry: T, is_added: bool) {
            _ = if is_added { list.insert(entry) } else { list.remove(&entry) };
        }
        let tile = &self.tiles[&key];
        for (sum, counts) in
            [(&mut self.resident, tile.memory.is_some()), (&mut self.early, tile.is_early)]
        {
            let size = if counts { tile.size } else { 0 };
            *sum = if is_added { *sum + size } else { *sum - size };
        }
        match (&tile.memory, tile.offset, tile.uses.front()) {
            _ if tile.is_busy || tile.pins > 0 => {}
            (Some(_), ..) => {
                let entry = (tile.next_use(), Reverse(tile.last_use), key);
                set(&mut self.evictable[usize::from(tile.is_dirty)], entry, is_added);
            }
            (None, Some(_), Some(&(sequence, true))) => {
                set(&mut self.wanted, (sequence, key), is_added)
            }
            (None, ..) => {}
        }
    }
}

/// The length in the file for `size` bytes. With eight lengths for each power of two, freed stretches
/// are soon used again.
fn stretch(size: usize) -> u64 {
    let size = size as u64;
    size.next_multiple_of((size.next_power_of_two() / 16).max(1))
}
