//! Running a task's body on its parts, and spreading its failure to those that it writes.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Instant;

use crate::access::Registration;
use crate::data::Mode;
use crate::float_mode::check_floating_point_mode;
use crate::lease::{Lease, Loan};
use crate::schedule::{Task, enter_body, next_sequence};
use crate::unwinding::catching;
use crate::{Access, Cause, Failure, Link, Monitor, Read, Write, gpu, lent};

impl Access {
    /// Runs `body` as a task on this thread, now, after waiting for the earlier tasks that conflict.
    /// This is how data enters and leaves. A panic in `body` poisons what it writes, and goes on.
    ///
    /// # Errors
    /// If a buffer is poisoned, or memory cannot be found for it.
    pub fn run<R>(self, body: impl FnOnce(&[Read], &mut [Write<'_>]) -> R) -> Result<R, Failure> {
        // SAFETY: it is called in this task's turn, with its loans.
        self.run_on_loans(&[], |loans| Ok(unsafe { lent::with_views(&self, loans, body) }))
    }

    /// Waits for the earlier tasks that conflict, without touching any element.
    ///
    /// # Errors
    /// If a buffer is poisoned.
    pub fn wait(&self) -> Result<(), Failure> {
        let Registration { task, earlier, .. } = self.register(None);
        earlier.iter().for_each(|earlier| earlier.wait());
        task.finish(0);
        self.inherited(task.sequence).map_or(Ok(()), Err)
    }

    /// [`Access::wait`], which also waits for GPUs to do what those tasks have queued.
    ///
    /// # Errors
    /// If a buffer is poisoned, or a GPU has failed.
    pub fn complete(self) -> Result<(), Failure> {
        self.wait()?;
        let outcome = self.parts.iter().try_for_each(|(part, _)| gpu::synchronize(part));
        outcome.map_err(|cause| self.failure(next_sequence(), cause))
    }

    /// [`Access::run`], which also waits for the tasks in `after`.
    pub(crate) fn run_on_loans<R>(
        &self,
        after: &[Arc<Task>],
        body: impl FnOnce(&[Loan]) -> Result<R, Cause>,
    ) -> Result<R, Failure> {
        let Registration { task, earlier, .. } = self.register(None);
        Task::demand(earlier.iter().chain(after));
        let mut panic = None;
        let result = self.perform(task.sequence, None, |loans| {
            enter_body(|| body(loans))
                .unwrap_or_else(|payload| Err(Cause::of_panic(&**panic.insert(payload))))
        });
        task.finish(0);
        panic.map_or(result, |payload| resume_unwind(payload))
    }

    /// Runs `body`, unless an earlier failure or this machine prevents it, and spreads any failure
    /// to the written buffers. All that `register` returned must have finished.
    pub(crate) fn perform<R>(
        &self,
        sequence: u64,
        monitor: Option<&Monitor>,
        body: impl FnOnce(&[Loan]) -> Result<R, Cause>,
    ) -> Result<R, Failure> {
        self.guard(sequence, || {
            check_floating_point_mode()?;
            let lease = Lease::new(self, sequence, monitor)?;
            let result = self.counting_transfer(monitor, || body(&lease.loans))?;
            lease.end().map(|()| result)
        })
    }

    /// Calls `body`, and tells `monitor` of the task's bytes if it is a transfer.
    pub(crate) fn counting_transfer<R>(
        &self,
        monitor: Option<&Monitor>,
        body: impl FnOnce() -> Result<R, Cause>,
    ) -> Result<R, Cause> {
        let start = monitor.filter(|_| self.is_transfer).map(|monitor| (monitor, Instant::now()));
        let result = body()?;
        start.inspect(|(monitor, start)| monitor.moved(Link::Devices, self.bytes_read(), *start));
        Ok(result)
    }

    /// [`Access::perform`], for an `attempt` that finds its own memory.
    pub(crate) fn guard<R>(
        &self,
        sequence: u64,
        attempt: impl FnOnce() -> Result<R, Cause>,
    ) -> Result<R, Failure> {
        let result = match self.inherited(sequence) {
            Some(failure) => Err(failure),
            // A fault in the lending must poison the result as surely as one in the body.
            None => catching(attempt).flatten().map_err(|cause| self.failure(sequence, cause)),
        };
        result.inspect_err(|failure| self.poison(sequence, failure))
    }

    pub(crate) fn failure(&self, sequence: u64, cause: Cause) -> Failure {
        Failure::new((self.moment, sequence), self.site, cause)
    }

    /// The earliest failure before `sequence` that has poisoned one of the buffers.
    pub(crate) fn inherited(&self, sequence: u64) -> Option<Failure> {
        let poisons = self.originals().filter_map(|(part, _)| part.buffer.poison_before(sequence));
        poisons.min_by_key(|failure| failure.order)
    }

    pub(crate) fn poison(&self, sequence: u64, failure: &Failure) {
        let writes = self.originals().filter(|(_, mode)| *mode != Mode::Read);
        writes.for_each(|(part, _)| part.buffer.poison(sequence, failure));
    }
}
