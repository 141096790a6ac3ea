//! How fast a flow spawns, by a clock that is cheap enough to read for every task.
//!
//! Running a task as it is spawned saves about a microsecond, and risks holding up the program if the
//! task is unusually slow. That pays only while tasks follow each other within a few microseconds.

use std::cell::Cell;

/// The most nanoseconds from one task to the next, on average, at which a flow is in a hurry.
const HURRIED: i64 = 4000;

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The tasks so far, and their number and the time when the clock last moved.
    count: Cell<u64>,
    last: Cell<(u64, i64)>,
    /// Fading sums of tasks and of nanoseconds.
    recent: Cell<(i64, i64)>,
}

impl Pace {
    /// Counts a task, and returns its number and the coarse time.
    #[inline]
    pub(super) fn count(&self) -> (u64, i64) {
        let (count, now) = (self.count.replace(self.count.get() + 1), coarse_nanoseconds());
        if now != self.last.get().1 {
            let ((before, then), (tasks, time)) =
                (self.last.replace((count, now)), self.recent.get());
            // The clock's first move may come at any moment, and says nothing.
            if before > 0 {
                self.recent.set((
                    tasks - tasks / 8 + (count - before).cast_signed(),
                    time - time / 8 + now - then,
                ));
            }
        }
        (count, now)
    }

    #[inline]
    pub(super) fn is_hurried(&self) -> bool {
        let (tasks, time) = self.recent.get();
        time <= HURRIED * tasks
    }
}

/// It moves only every few milliseconds.
#[cfg(target_os = "linux")]
#[inline]
fn coarse_nanoseconds() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

#[cfg(not(target_os = "linux"))]
fn coarse_nanoseconds() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64 * 1_000_000)
}
