//! A queued task's run, on the host or on a GPU, and what the monitor learns from it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::gpu::{Gpu, Operand, Session};
use crate::lease::Loan;
use crate::monitor::Estimate;
use crate::schedule::{Place, THREAD, Task, is_in_body, try_body};
use crate::{Access, Cause, Failure, TaskEvent};

/// A task whose turn has come.
pub(crate) struct Turn<'a> {
    pub(crate) access: &'a Access,
    pub(crate) task: &'a Task,
    pub(crate) is_timed: bool,
    /// The numbers of the tasks that it followed, if it is logged.
    pub(crate) earlier: Option<Vec<u64>>,
}

impl Turn<'_> {
    /// Runs `body` on the task's memory, catches its panic, and learns from its time.
    pub(crate) fn perform<R>(
        self,
        body: impl FnOnce(&[Loan]) -> Result<R, Cause>,
    ) -> Result<R, Failure> {
        let (access, sequence) = (self.access, self.task.sequence);
        let Place { queue, estimate, .. } = self.task.place();
        access.perform(sequence, Some(&queue.monitor), |loans| {
            let is_timed =
                self.is_timed || self.earlier.is_some() || estimate.wants_sample(sequence);
            let start = is_timed.then(Instant::now);
            let result = try_body(|| body(loans));
            if let Some((start, duration)) = start.map(|start| (start, start.elapsed())) {
                estimate.observe(duration);
                self.log(start, duration);
            }
            result
        })
    }

    /// [`Turn::perform`] on `gpu`. To time a task there is to wait for it, so that is done only for a log, or
    /// now and then for an `estimate`.
    pub(crate) fn perform_on(
        self,
        gpu: &Arc<Gpu>,
        estimate: Option<&Estimate>,
        work: impl FnOnce(&mut Session, Vec<Operand>) -> Result<(), Cause>,
    ) -> Result<(), Failure> {
        let (access, task) = (self.access, self.task);
        let is_timed =
            self.earlier.is_some() || estimate.is_some_and(|it| it.is_due_a_sample(task.sequence));
        let timed = |session: &mut Session, operands| {
            if !is_timed {
                estimate
                    .and_then(Estimate::seconds)
                    .inspect(|&seconds| gpu.add_to_backlog(seconds));
                return work(session, operands);
            }
            gpu.synchronize()?;
            let start = Instant::now();
            work(session, operands)?;
            gpu.synchronize()?;
            let duration = start.elapsed();
            estimate.filter(|_| !session.is_cold()).inspect(|estimate| estimate.observe(duration));
            self.log(start, duration);
            Ok(())
        };
        let monitor = Some(&*task.place().queue.monitor);
        access.guard(task.sequence, || {
            access.counting_transfer(monitor, || Session::run(gpu, (access, task), timed))
        })
    }

    fn log(self, start: Instant, duration: Duration) {
        let Turn { access, task, earlier: Some(earlier), .. } = self else { return };
        task.place().queue.monitor.ran(TaskEvent {
            sequence: task.sequence,
            earlier,
            name: access.name,
            device: access.device,
            thread: THREAD.get(),
            is_nested: is_in_body(),
            start,
            duration,
        });
    }
}
