//! What a task declares, and the views that it is lent in return.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use isoshard_kernels::{View, ViewMut};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::queue::Queue;
use crate::task::Task;
use crate::{Cause, Failure, Part};

/// The parts that a task reads, and those that it may read and write.
#[derive(Debug)]
pub struct Access {
    reads: SmallVec<[Read; 2]>,
    writes: SmallVec<[Part; 1]>,
    site: &'static Location<'static>,
}

/// A part that the running task may read. Only a body sees one, and only by reference.
#[derive(Debug)]
pub struct Read(Part);

/// A part that the running task has to itself.
#[derive(Debug)]
pub struct Write<'task>(&'task Part);

impl Read {
    /// The elements.
    ///
    /// # Panics
    /// If `T` does not have the buffer's element size.
    pub fn view<T: Pod>(&self) -> View<'_, T> {
        let (first, strides) = self.0.locate();
        // SAFETY: a part lies within its buffer, whose bytes are initialised. The body that was lent
        // `self` runs after every earlier writer of these elements, and before every later one.
        unsafe { View::from_raw(first, self.0.shape(), strides) }
    }
}

impl Write<'_> {
    /// The elements.
    ///
    /// # Panics
    /// If `T` does not have the buffer's element size.
    pub fn view<T: Pod>(&mut self) -> ViewMut<'_, T> {
        let (first, strides) = self.0.locate();
        // SAFETY: as for `Read`, with readers ordered too. A part names each element once, and
        // `Access::new` refuses an overlap with another part of the same task.
        unsafe { ViewMut::from_raw(first, self.0.shape(), strides) }
    }
}

impl Access {
    /// Declares a task's parts. Its body gets them in the same order.
    ///
    /// # Panics
    /// If a written part overlaps another of them.
    #[track_caller]
    pub fn new(
        reads: impl IntoIterator<Item = Part>,
        writes: impl IntoIterator<Item = Part>,
    ) -> Self {
        let reads: SmallVec<_> = reads.into_iter().map(Read).collect();
        let access =
            Access { reads, writes: writes.into_iter().collect(), site: Location::caller() };
        for (index, write) in access.writes.iter().enumerate() {
            let mut others = access.parts().take(access.reads.len() + index);
            assert!(!others.any(|other| other.overlaps(write)), "a written part overlaps another");
        }
        access
    }

    /// Runs `body` as a task on this thread, now, after waiting for the earlier tasks that conflict.
    /// This is how data enters and leaves. A panic in `body` poisons what it writes, and goes on.
    ///
    /// # Errors
    /// If a buffer is poisoned or cannot be allocated.
    pub fn run<R>(self, body: impl FnOnce(&[Read], &mut [Write<'_>]) -> R) -> Result<R, Failure> {
        let (task, earlier) = self.register(None);
        earlier.iter().for_each(|earlier| earlier.wait());
        let mut panic = None;
        let result = self.perform(task.sequence, |reads, writes| {
            catch_unwind(AssertUnwindSafe(|| body(reads, writes)))
                .map_err(|payload| Cause::of_panic(&**panic.insert(payload)))
        });
        task.finish();
        panic.map_or(result, |payload| resume_unwind(payload))
    }

    /// Gives the task its place in program order, and finds the tasks that it must follow.
    pub(crate) fn register(&self, queue: Option<Arc<Queue>>) -> (Arc<Task>, Vec<Arc<Task>>) {
        // With one lock over all of a task's buffers, two submitters cannot weave a cycle.
        static SEQUENCE: Mutex<u64> = Mutex::new(0);
        let mut sequence = SEQUENCE.lock();
        *sequence += 1;
        let (task, mut earlier) = (Task::new(*sequence, queue), Vec::new());
        for Read(part) in &self.reads {
            part.buffer.history.lock().read(&part.region, &task, &mut earlier);
        }
        for part in &self.writes {
            part.buffer.history.lock().write(&part.region, &task, &mut earlier);
        }
        (task, earlier)
    }

    /// Runs `body`, unless an earlier failure or this machine prevents it, and spreads any failure
    /// to the written buffers. All that `register` returned must have finished.
    pub(crate) fn perform<R>(
        &self,
        sequence: u64,
        body: impl FnOnce(&[Read], &mut [Write<'_>]) -> Result<R, Cause>,
    ) -> Result<R, Failure> {
        let attempt = || {
            check_floating_point_mode()?;
            self.parts().try_for_each(|part| part.allocate().map(drop))?;
            body(&self.reads, &mut self.writes.iter().map(Write).collect::<SmallVec<[_; 1]>>())
        };
        let poisons =
            self.parts().filter_map(|part| part.buffer.history.lock().poison_before(sequence));
        let result = match poisons.min_by_key(|failure| failure.sequence) {
            Some(failure) => Err(failure),
            None => attempt().map_err(|cause| Failure { sequence, site: self.site, cause }),
        };
        result.inspect_err(|failure| {
            self.writes.iter().for_each(|part| part.buffer.history.lock().poison(failure));
        })
    }

    pub(crate) fn bytes_written(&self) -> usize {
        self.writes.iter().map(Part::size).fold(0, usize::saturating_add)
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.reads.iter().map(|read| &read.0).chain(&self.writes)
    }
}

/// Foreign code can change a thread's mode at any time, so each task checks, for three additions.
fn check_floating_point_mode() -> Result<(), Cause> {
    let sum = |a: f32, b: f32| (black_box(a) + black_box(b)).to_bits();
    let (tiny, one) = (f32::from_bits(1), 1_f32.to_bits());
    let is_default = sum(tiny, tiny) == 2
        && sum(1.0, 0.25 * f32::EPSILON) == one
        && sum(1.0, 0.75 * f32::EPSILON) == one + 1;
    if is_default { Ok(()) } else { Err(Cause::FloatingPointMode) }
}
