//! The unfinished accesses to one buffer, from which a new task learns whom it must follow.

use std::sync::Arc;

use super::Grid;
use crate::data::Outline;
use crate::schedule::{Task, Tasks};

/// Readers and writers are kept apart, so a read never looks at other reads. Records of finished
/// tasks are dropped, so the work of an access is bounded by the window, not by the program.
#[derive(Debug)]
pub(crate) struct History {
    writers: Grid<Arc<Task>>,
    readers: Grid<Arc<Task>>,
    /// The number of records at which to look for finished ones everywhere.
    sweep_at: usize,
    /// The bytes that tasks have declared to write, ever.
    pub(crate) written: usize,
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
        let is_logged = task.is_logged();
        let mut visit = |other: Outline, task: &Arc<Task>| {
            if !counts(task) {
                return false;
            } else if !outline.overlaps(other) {
                return true;
            }
            earlier.push(Arc::clone(task));
            // Whoever conflicts with a covered record will follow this write, and so that task too.
            !(is_write && outline.covers(other)) || (task.is_logged() && !is_logged)
        };
        self.writers.retain_near(outline, &mut visit);
        if is_write {
            self.readers.retain_near(outline, &mut visit);
        }
        if self.writers.len() + self.readers.len() >= self.sweep_at {
            self.writers.retain(|_, task| counts(task));
            self.readers.retain(|_, task| counts(task));
            // Leaving as much room as there are records keeps the sweeps amortised.
            self.sweep_at = 8.max(2 * (self.writers.len() + self.readers.len()));
        }
        let records = if is_write { &mut self.writers } else { &mut self.readers };
        records.insert(outline, Arc::clone(task));
    }
}
