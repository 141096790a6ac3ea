//! A node of the dependency graph.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::links::Links;
use super::parking::Parking;
use super::{Group, Queue};
use crate::Cause;
use crate::memory::Stall;
use crate::monitor::Estimate;
use crate::unwinding::{catching, into_cause};

pub(crate) type Tasks = SmallVec<[Arc<Task>; 4]>;

/// Everything that a task does when it runs. Dropping it lets go of the task's buffers.
type Job = Box<dyn FnOnce(&Task) + Send>;

/// Where threads wait for a task that is in no queue.
static UNQUEUED: LazyLock<Parking> = LazyLock::new(Parking::default);

thread_local! {
    /// The number of bodies that this thread is inside.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Where a queued task waits, and what decides its turn.
#[derive(Debug)]
pub(crate) struct Place {
    pub(crate) queue: Arc<Queue>,
    pub(crate) group: Option<Group>,
    pub(crate) estimate: Arc<Estimate>,
    pub(crate) priority: i32,
    pub(crate) thread: Option<usize>,
    /// The way that its message goes, if it is an errand. Its job then only starts it, and takes no turn.
    pub(crate) errand: Option<Way>,
}

/// The direction of a message between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Out,
    In,
}

pub(crate) struct Task {
    pub(crate) sequence: u64,
    /// `None` if its submitter runs it.
    place: Option<Place>,
    pub(super) links: Links<Arc<Task>>,
    /// The bits of the estimated seconds on the longest path that starts here. The sign bit is set if
    /// a path leads to a task that someone waits for.
    pub(super) level: AtomicU32,
    job: Mutex<Option<Job>>,
    /// The bytes that it is the first to write.
    fresh: AtomicUsize,
}

impl Task {
    pub(crate) fn new(sequence: u64, place: Option<Place>) -> Arc<Self> {
        let (level, job, fresh) = Default::default();
        Arc::new(Task { sequence, place, links: Links::new(), level, job, fresh })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.links.is_finished()
    }

    pub(crate) fn is_logged(&self) -> bool {
        self.place.as_ref().is_some_and(|place| self.sequence >= place.queue.monitor.horizon())
    }

    pub(crate) fn place(&self) -> &Place {
        self.place.as_ref().expect("only a queued task has a job or a predecessor")
    }

    /// Gives the task its job, and tells whether it may run at once. Otherwise the last of the
    /// `earlier` tasks to finish will queue it.
    pub(crate) fn arm(self: &Arc<Self>, job: Job, fresh: usize, earlier: &[Arc<Task>]) -> bool {
        let Place { queue, group, .. } = self.place();
        *self.job.lock() = Some(job);
        self.fresh.store(fresh, Ordering::Relaxed);
        queue.admit(self.is_of_flow(), fresh);
        group.iter().for_each(Group::admit);
        for earlier in earlier {
            match &earlier.place {
                // Another executor may have no thread that would run it.
                Some(place) if !Arc::ptr_eq(&place.queue, queue) => earlier.wait(),
                _ => self.links.follow(&earlier.links, || Arc::clone(self)),
            }
        }
        self.links.unblock()
    }

    /// Runs the job of a task that has no blocker left, on the given thread.
    pub(crate) fn run(&self, thread: usize) {
        self.start();
        self.end(thread);
    }

    /// Does its job.
    pub(super) fn start(&self) {
        let job = self.job.lock().take().expect("a task runs once");
        // The job catches its body's panic. This is for one in dropping a body that was skipped.
        let _ = catching(|| job(self));
    }

    /// Releases its successors and its room in the window. Nothing may be left of its job.
    pub(crate) fn end(&self, thread: usize) {
        let Place { queue, group, .. } = self.place();
        self.finish(thread);
        group.iter().for_each(Group::retire);
        queue.retire(self.is_of_flow(), self.fresh.load(Ordering::Relaxed));
    }

    pub(crate) fn finish(&self, thread: usize) {
        for successor in self.links.finish().into_iter().filter(|task| task.links.unblock()) {
            successor.place().queue.push(&successor, thread);
        }
        if self.place.is_none() {
            UNQUEUED.wake_all();
        }
    }

    /// Returns when all of `tasks` have finished, which go first meanwhile.
    pub(crate) fn demand<'a>(tasks: impl Iterator<Item = &'a Arc<Task>> + Clone) {
        tasks.clone().for_each(|task| task.hasten());
        tasks.for_each(|task| task.wait());
    }

    /// Has a flow's task, and all that lead to it, go before the rest of the flow.
    fn hasten(&self) {
        if let Some(place) =
            self.place.as_ref().filter(|_| !self.is_finished() && self.is_of_flow())
        {
            place.queue.hasten(self);
        }
    }

    /// Returns when the task has finished, running others of its queue meanwhile. In one process the
    /// library's tasks never follow a flow's, so whoever waits for one does not have to run a user's code.
    pub(crate) fn wait(&self) {
        if let Some(place) = &self.place {
            return place.queue.help_until(self.is_of_flow(), || self.is_finished());
        }
        let _stall = Stall::begin();
        while !self.is_finished() {
            UNQUEUED.sleep_unless(|| self.is_finished());
        }
    }

    pub(crate) fn is_of_flow(&self) -> bool {
        self.place().group.as_ref().is_some_and(Group::is_flow)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", self.sequence)
    }
}

/// Whether this thread is inside a task. It must then wait for nothing that may wait for that task:
/// not for room in the window or the budget, nor for a flow's tasks.
#[inline]
pub(crate) fn is_in_body() -> bool {
    body_depth() > 0
}

#[inline]
pub(crate) fn body_depth() -> usize {
    DEPTH.get()
}

/// Calls `body` as the inside of a task, and catches its panic.
#[inline]
pub(crate) fn enter_body<R>(body: impl FnOnce() -> R) -> std::thread::Result<R> {
    let before = DEPTH.replace(DEPTH.get() + 1);
    let result = catch_unwind(AssertUnwindSafe(body));
    // `set` would go by way of the key's initialiser, which is not inlined.
    DEPTH.replace(before);
    result
}

/// [`enter_body`] for a body that can fail, whose panic is one more way to.
#[inline]
pub(crate) fn try_body<R>(body: impl FnOnce() -> Result<R, Cause>) -> Result<R, Cause> {
    enter_body(body).unwrap_or_else(|payload| Err(into_cause(payload)))
}
