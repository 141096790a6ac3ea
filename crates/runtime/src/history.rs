//! The unfinished accesses to one buffer, from which a new task learns whom it must follow.

use std::sync::Arc;

use isoshard_layout::Region;

use crate::Failure;
use crate::task::Task;

/// Readers and writers are kept apart, so a read never looks at other reads. Records of finished
/// tasks are dropped, so the work of an access is bounded by the window, not by the program.
#[derive(Debug, Default)]
pub(crate) struct History {
    writers: Vec<Record>,
    readers: Vec<Record>,
    /// The earliest failure of a task that was to write here.
    poison: Option<Failure>,
}

#[derive(Debug)]
struct Record {
    region: Region,
    task: Arc<Task>,
}

impl History {
    /// Records a read, and adds the tasks that it must follow to `earlier`.
    pub(crate) fn read(&mut self, region: &Region, task: &Arc<Task>, earlier: &mut Vec<Arc<Task>>) {
        conflicts(&mut self.writers, region, earlier, |_| true);
        if self.readers.len() == self.readers.capacity() {
            self.readers.retain(|record| !record.task.is_finished());
            // Leaving as much room as there are records keeps the pruning amortised.
            self.readers.reserve(self.readers.len());
        }
        self.readers.push(Record { region: region.clone(), task: Arc::clone(task) });
    }

    /// Records a write, and adds the tasks that it must follow to `earlier`.
    pub(crate) fn write(
        &mut self,
        region: &Region,
        task: &Arc<Task>,
        earlier: &mut Vec<Arc<Task>>,
    ) {
        // Whoever conflicts with a covered record will follow this task, and so that one too.
        for records in [&mut self.writers, &mut self.readers] {
            conflicts(records, region, earlier, |record| !region.contains(record));
        }
        self.writers.push(Record { region: region.clone(), task: Arc::clone(task) });
    }

    pub(crate) fn poison(&mut self, failure: &Failure) {
        if self.poison.as_ref().is_none_or(|known| failure.sequence < known.sequence) {
            self.poison = Some(failure.clone());
        }
    }

    /// The failure that the task numbered `sequence` inherits from this buffer.
    pub(crate) fn poison_before(&self, sequence: u64) -> Option<Failure> {
        self.poison.as_ref().filter(|failure| failure.sequence < sequence).cloned()
    }
}

/// Collects the unfinished tasks that overlap `region`, and keeps their records where `keep` says.
fn conflicts(
    records: &mut Vec<Record>,
    region: &Region,
    earlier: &mut Vec<Arc<Task>>,
    keep: impl Fn(&Region) -> bool,
) {
    records.retain(|record| {
        if record.task.is_finished() {
            return false;
        } else if !record.region.overlaps(region) {
            return true;
        }
        earlier.push(Arc::clone(&record.task));
        keep(&record.region)
    });
}
