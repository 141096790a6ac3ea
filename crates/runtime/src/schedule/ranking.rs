//! Ready tasks in order of urgency: by priority, then by the age of their group, then by the estimated
//! time of the longest path that starts with them, then by their own age.

use std::cmp::{self, Reverse};
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{Group, Task, Way};
use crate::mix;

/// Paths are measured again once this many times the duration of the last pass has gone by, which
/// bounds what the passes cost however large the graph and however short the tasks.
const REST: u32 = 32;
/// The least that a task of unknown cost is taken to last, in seconds.
const UNKNOWN: f32 = 1e-4;
/// The bit of a level that puts it above all that lack it.
const AWAITED: u32 = 1 << 31;

#[derive(Debug, Default)]
pub(super) struct Ranking {
    /// The library's tasks, and those of flows.
    ready: [BinaryHeap<Entry>; 2],
    /// The tasks whose paths are measured, in program order. Some may have finished.
    watched: Vec<Arc<Task>>,
    next_pass: Option<Instant>,
    /// Tasks so far, and the seed of a random order.
    pushes: u64,
    seed: Option<u64>,
}

#[derive(Debug)]
struct Entry {
    priority: i32,
    group: Reverse<u64>,
    /// As in the task. The bits of a float that is not negative order as it does.
    level: u32,
    task: Arc<Task>,
}

impl Ranking {
    pub(super) fn new(seed: Option<u64>) -> Self {
        Ranking { seed, ..Ranking::default() }
    }

    /// Includes `task` in the measuring of paths.
    pub(super) fn watch(&mut self, task: &Arc<Task>) {
        if self.watched.len() == self.watched.capacity() {
            self.watched.retain(|task| !task.is_finished());
            self.watched.reserve(self.watched.len());
        }
        self.watched.push(Arc::clone(task));
    }

    pub(super) fn push(&mut self, task: Arc<Task>) {
        let (place, heap) = (task.place(), usize::from(task.is_of_flow()));
        self.pushes += 1;
        let (priority, group) = match self.seed {
            Some(seed) => (0, mix(mix(seed) ^ self.pushes)),
            None => (place.priority, place.group.as_ref().map_or(task.sequence, Group::sequence)),
        };
        let level = task.level.load(Ordering::Relaxed);
        self.ready[heap].push(Entry { priority, group: Reverse(group), level, task });
    }

    /// The most urgent task, of the library's alone unless `takes_flows`.
    pub(super) fn pop(&mut self, takes_flows: bool) -> Option<Arc<Task>> {
        let has_choice = self.ready[0].len() + self.ready[1].len() > 1 && !self.watched.is_empty();
        if has_choice && self.next_pass.is_none_or(|due| Instant::now() >= due) {
            let start = Instant::now();
            self.measure_paths();
            self.next_pass = Some(start + REST * start.elapsed());
        }
        let heap = usize::from(takes_flows && self.ready[1].peek() > self.ready[0].peek());
        self.ready[heap].pop().map(|entry| entry.task)
    }

    /// Puts the paths that lead to `task` first.
    pub(super) fn hasten(&mut self, task: &Task) {
        task.level.fetch_or(AWAITED, Ordering::Relaxed);
        self.next_pass = None;
    }

    /// Lets go of the watched tasks, which keep their queue alive.
    pub(super) fn clear(&mut self) {
        self.watched.clear();
    }

    /// Successors come later in program order, so one pass backwards finds every longest path.
    ///
    /// A message that goes out heads a path on another rank. That is taken to be as long as all the work
    /// that comes after it here, so what leads to the earliest message goes first.
    fn measure_paths(&mut self) {
        self.watched.retain(|task| !task.is_finished());
        // A kind that has never run counts as the dearest, so that it is tried, and learned, early.
        let seconds = |task: &Arc<Task>| task.place().estimate.seconds();
        let unknown = self.watched.iter().filter_map(seconds).fold(UNKNOWN, f32::max);
        let level = |task: &Arc<Task>| task.level.load(Ordering::Relaxed);
        let mut later_work = 0.0;
        for task in self.watched.iter().rev() {
            let (rest, awaited) = task.links.with_successors(|tasks| {
                let add = |(rest, awaited): (u32, u32), level: u32| {
                    (rest.max(level & !AWAITED), awaited | level)
                };
                tasks.iter().map(level).fold((0, level(task)), add)
            });
            let rest = f32::from_bits(rest);
            let path = match task.place().errand {
                Some(Way::Out) => rest.max(later_work),
                Some(Way::In) => rest,
                None => {
                    let own = seconds(task).unwrap_or(unknown);
                    later_work += own;
                    own + rest
                }
            };
            task.level.store(path.to_bits() | awaited & AWAITED, Ordering::Relaxed);
        }
        for heap in &mut self.ready {
            let mut entries = std::mem::take(heap).into_vec();
            entries.iter_mut().for_each(|entry| entry.level = level(&entry.task));
            *heap = entries.into();
        }
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        let key = |entry: &Entry| (entry.priority, entry.group, entry.level);
        key(self).cmp(&key(other)).then_with(|| other.task.sequence.cmp(&self.task.sequence))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}
