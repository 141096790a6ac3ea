//! A node of the dependency graph.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use crate::queue::Queue;

/// Everything that a task does when it runs. Dropping it lets go of the task's buffers.
pub(crate) type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Task {
    pub(crate) sequence: u64,
    /// Where it runs; `None` if its submitter runs it.
    pub(crate) queue: Option<Arc<Queue>>,
    /// Unfinished predecessors, plus one until submission is complete.
    blockers: AtomicUsize,
    is_finished: AtomicBool,
    links: Mutex<Links>,
    finished: Condvar,
}

#[derive(Default)]
struct Links {
    /// The job, with the bytes that it writes.
    job: Option<(Job, usize)>,
    successors: SmallVec<[Arc<Task>; 2]>,
}

impl Task {
    pub(crate) fn new(sequence: u64, queue: Option<Arc<Queue>>) -> Arc<Self> {
        let (blockers, is_finished) = (AtomicUsize::new(1), AtomicBool::new(false));
        let (links, finished) = (Mutex::default(), Condvar::new());
        Arc::new(Task { sequence, queue, blockers, is_finished, links, finished })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Acquire)
    }

    /// Holds this task back until `earlier` has finished.
    pub(crate) fn follow(self: &Arc<Self>, earlier: &Task) {
        let mut links = earlier.links.lock();
        if !earlier.is_finished() {
            self.blockers.fetch_add(1, Ordering::Relaxed);
            links.successors.push(Arc::clone(self));
        }
    }

    pub(crate) fn set_job(&self, job: Job, bytes: usize) {
        self.links.lock().job = Some((job, bytes));
    }

    /// Lifts one blocker, and tells whether it was the last.
    pub(crate) fn unblock(&self) -> bool {
        self.blockers.fetch_sub(1, Ordering::AcqRel) == 1
    }

    /// Runs the job of a task that has no blocker left.
    pub(crate) fn run(&self) {
        let (job, bytes) = self.links.lock().job.take().expect("a task runs once");
        job();
        self.finish();
        self.home().retire(bytes);
    }

    pub(crate) fn finish(&self) {
        let successors = {
            let mut links = self.links.lock();
            self.is_finished.store(true, Ordering::Release);
            std::mem::take(&mut links.successors)
        };
        self.finished.notify_all();
        for successor in successors.into_iter().filter(|successor| successor.unblock()) {
            successor.home().push(Arc::clone(&successor));
        }
    }

    /// Returns when the task has finished, running others of its queue meanwhile.
    pub(crate) fn wait(&self) {
        match &self.queue {
            Some(queue) => queue.help_until(|_| self.is_finished()),
            None => self.finished.wait_while(&mut self.links.lock(), |_| !self.is_finished()),
        }
    }

    fn home(&self) -> &Queue {
        self.queue.as_ref().expect("only a queued task has a job or a predecessor")
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", self.sequence)
    }
}
