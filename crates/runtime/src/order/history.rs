//! The unfinished accesses to one buffer, from which a new task learns whom it must follow.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Grid;
use crate::extent::Outline;
use crate::schedule::{Task, Tasks};

/// A write that follows more tasks than this looks for records that others make needless.
const MANY: usize = 12;

/// Readers and writers are kept apart, so a read never looks at other reads. Records of finished
/// tasks are dropped, so the work of an access is bounded by the window, not by the program.
#[derive(Debug)]
pub(crate) struct History {
    writers: Grid<Record>,
    readers: Grid<Record>,
    /// The number of records at which to look for finished ones everywhere.
    sweep_at: usize,
    /// The bytes that tasks have declared to write, ever.
    pub(crate) written: usize,
}

#[derive(Debug)]
struct Record {
    task: Arc<Task>,
    /// The number of the first task that had to follow it here.
    follower: Cell<u64>,
}

impl History {
    pub(crate) fn new(shape: &[usize]) -> Self {
        History { writers: Grid::new(shape), readers: Grid::new(shape), sweep_at: 8, written: 0 }
    }

    /// Records an access, and adds the tasks that it must follow to `earlier`. Tasks that are being
    /// logged count even when they have finished, so that the log has every edge.
    pub(crate) fn record(
        &mut self,
        outline: Outline,
        is_write: bool,
        task: &Arc<Task>,
        earlier: &mut Tasks,
    ) {
        if outline.len() == 0 {
            return;
        }
        let counts = |task: &Task| !task.is_finished() || task.is_logged();
        let (is_logged, sequence, known) = (task.is_logged(), task.sequence, earlier.len());
        let mut visit = |other: Outline, Record { task, follower }: &Record| {
            if !counts(task) {
                return false;
            } else if !outline.overlaps(other) {
                return true;
            }
            earlier.push(Arc::clone(task));
            follower.set(follower.get().min(sequence));
            // Whoever conflicts with a covered record will follow this write, and so that task too.
            !(is_write && outline.covers(other)) || (task.is_logged() && !is_logged)
        };
        self.writers.retain_near(outline, &mut visit);
        if is_write {
            self.readers.retain_near(outline, &mut visit);
            if earlier.len() - known > MANY {
                self.drop_repeated_reads(outline);
            }
        }
        if self.writers.len() + self.readers.len() >= self.sweep_at {
            self.writers.retain(|_, record| counts(&record.task));
            self.readers.retain(|_, record| counts(&record.task));
            // Leaving as much room as there are records keeps the sweeps amortised.
            self.sweep_at = 8.max(2 * (self.writers.len() + self.readers.len()));
        }
        let records = if is_write { &mut self.writers } else { &mut self.readers };
        records.insert(outline, Record { task: Arc::clone(task), follower: Cell::new(u64::MAX) });
    }

    pub(crate) fn writers(&self) -> usize {
        self.writers.len()
    }

    /// Whether a task that writes has yet to finish.
    pub(crate) fn has_writers(&mut self) -> bool {
        let mut is_written = false;
        if self.writers.len() > 0 {
            self.writers.retain(|_, Record { task, .. }| {
                let is_unfinished = !task.is_finished();
                is_written |= is_unfinished;
                is_unfinished || task.is_logged()
            });
        }
        is_written
    }

    /// Drops reads near `outline` that a later read of the same region follows, by way of a write. No
    /// single write covers a read with a halo, so a stencil's would otherwise pile up.
    fn drop_repeated_reads(&mut self, outline: Outline) {
        let mut latest = FxHashMap::default();
        self.readers.retain_near(outline, |region, record| {
            let sequence = latest.entry(region.to_extent()).or_insert(0);
            *sequence = record.task.sequence.max(*sequence);
            true
        });
        self.readers.retain_near(outline, |region, record| {
            latest[&region.to_extent()] <= record.follower.get()
        });
    }
}
