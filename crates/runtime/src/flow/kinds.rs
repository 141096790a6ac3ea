//! The kinds of task that one flow has spawned, found without the monitor's lock.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Monitor;
use crate::monitor::{Estimate, Kind, KindKey};

#[derive(Debug, Default)]
pub(super) struct Kinds {
    known: Vec<Known>,
    places: FxHashMap<KindKey, usize>,
    /// Most tasks are of the same kind as the one before.
    last: usize,
}

#[derive(Debug)]
pub(super) struct Known {
    key: KindKey,
    pub(super) estimate: Arc<Estimate>,
    /// The coarse time at which one was last spawned.
    pub(super) tick: i64,
}

impl Kinds {
    #[inline]
    pub(super) fn get(&mut self, kind: Kind, monitor: &Monitor) -> &mut Known {
        if self.known.get(self.last).is_none_or(|known| known.key != kind.key()) {
            self.find(kind, monitor);
        }
        &mut self.known[self.last]
    }

    fn find(&mut self, kind: Kind, monitor: &Monitor) {
        self.last = *self.places.entry(kind.key()).or_insert_with(|| {
            self.known.push(Known { key: kind.key(), estimate: monitor.estimate(kind), tick: 0 });
            self.known.len() - 1
        });
    }
}
