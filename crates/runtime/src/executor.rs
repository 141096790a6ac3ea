//! Worker threads, and the submission of tasks to them.

use std::io;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::queue::{Queue, State};
use crate::{Access, Cause, Read, Write};

/// The most unfinished tasks. Past it, the submitter runs tasks instead of adding more.
const WINDOW: usize = 4096;
/// The window also closes when unfinished tasks write this many bytes, so that cheap producers
/// cannot run far ahead of a slow consumer, but only once each thread has a few tasks.
const WINDOW_BYTES: u128 = 256 << 20;
const TASKS_PER_THREAD: usize = 16;

/// Runs tasks on a fixed number of threads. Dropping it finishes them all.
#[derive(Debug)]
pub struct Executor {
    queue: Arc<Queue>,
    workers: Vec<JoinHandle<()>>,
}

/// Whether a task is worth handing to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// A few microseconds at most: its submitter runs it at once if it is ready.
    Light,
    /// Anything longer.
    Heavy,
}

impl Executor {
    /// Starts one worker fewer than `threads`, since a thread that waits for a task runs tasks.
    ///
    /// # Errors
    /// If the system cannot start a thread.
    pub fn new(threads: NonZeroUsize) -> io::Result<Self> {
        let mut executor = Executor { queue: Arc::default(), workers: Vec::new() };
        for number in 1..threads.get() {
            let queue = Arc::clone(&executor.queue);
            let builder = thread::Builder::new().name(format!("isoshard-{number}"));
            executor.workers.push(builder.spawn(move || queue.work())?);
        }
        Ok(executor)
    }

    /// The number of threads, counting the one that waits.
    pub fn threads(&self) -> usize {
        self.workers.len() + 1
    }

    /// Submits a task. It runs after every earlier task that writes what it touches or reads what it
    /// writes. If it panics or inherits a failure, the buffers that it writes are poisoned.
    ///
    /// A body must not submit tasks or wait for them.
    pub fn spawn(
        &self,
        access: Access,
        weight: Weight,
        body: impl FnOnce(&[Read], &mut [Write<'_>]) + Send + 'static,
    ) {
        self.try_spawn(access, weight, |reads, writes| {
            body(reads, writes);
            Ok(())
        });
    }

    /// [`spawn`](Executor::spawn) for a body that can fail.
    pub fn try_spawn(
        &self,
        access: Access,
        weight: Weight,
        body: impl FnOnce(&[Read], &mut [Write<'_>]) -> Result<(), Cause> + Send + 'static,
    ) {
        self.queue.help_until(|state| self.has_room(state));
        let bytes = access.bytes_written();
        self.queue.admit(bytes);

        let (task, earlier) = access.register(Some(Arc::clone(&self.queue)));
        for earlier in earlier {
            match &earlier.queue {
                // Another executor may have no thread that would run it.
                Some(queue) if !Arc::ptr_eq(queue, &self.queue) => earlier.wait(),
                _ => task.follow(&earlier),
            }
        }
        let sequence = task.sequence;
        let job = move || {
            // A failure reaches whoever reads the result, through the poison.
            let _ = access.perform(sequence, |reads, writes| {
                catch_unwind(AssertUnwindSafe(|| body(reads, writes)))
                    .unwrap_or_else(|payload| Err(Cause::of_panic(&*payload)))
            });
        };
        task.set_job(Box::new(job), bytes);
        match (task.unblock(), weight) {
            (true, Weight::Light) => task.run(),
            (true, Weight::Heavy) => self.queue.push(task),
            (false, _) => {}
        }
    }

    /// Returns when no task is left.
    pub fn drain(&self) {
        self.queue.help_until(|state| state.unfinished == 0);
    }

    fn has_room(&self, state: &State) -> bool {
        let is_hungry = state.unfinished < TASKS_PER_THREAD * self.threads();
        is_hungry || (state.unfinished < WINDOW && state.unfinished_bytes < WINDOW_BYTES)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.drain();
        self.queue.close();
        for worker in self.workers.drain(..) {
            // A body's panic is caught where it runs, so there is none to pass on.
            let _ = worker.join();
        }
    }
}
