//! What a task declares, and how it takes its place in program order.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Instant;

use isoshard_layout::Device;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::data::Extent;
use crate::failure::Moment;
use crate::lease::{self, Lease, Loan};
use crate::order::Grid;
use crate::schedule::{self, Place, Task, Tasks, enter_body};
use crate::{Cause, Failure, Group, Monitor, Name, Part, Read, Write, gpu, lent};

/// The number of the last task. With one lock over all of a task's buffers, two submitters cannot
/// weave a cycle.
static SEQUENCE: Mutex<u64> = Mutex::new(0);

/// A number that comes after every task so far, and before every later one.
pub(crate) fn next_sequence() -> u64 {
    sequences(1)
}

/// The first of `count` such numbers.
pub(crate) fn sequences(count: usize) -> u64 {
    let mut sequence = SEQUENCE.lock();
    *sequence += count as u64;
    *sequence + 1 - count as u64
}

/// Keeps every thread from giving a task its place, until the guard is dropped.
pub(crate) fn hold_program_order() -> impl Sized {
    SEQUENCE.lock()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Update,
    /// Every element is stored before any is read.
    Overwrite,
}

/// The parts that a task reads, those that it may read and write, and what the scheduler should know.
#[derive(Debug)]
#[must_use]
pub struct Access {
    pub(crate) parts: Vec<(Part, Mode)>,
    pub(crate) site: &'static Location<'static>,
    pub(crate) name: Name,
    pub(crate) group: Option<Arc<schedule::Group>>,
    pub(crate) device: Option<Device>,
    pub(crate) is_transfer: bool,
    /// Whether it may run on a GPU, and so is ordered by the boxes around its parts.
    pub(crate) is_boxed: bool,
    pub(crate) moment: Moment,
}

/// A task's place in program order.
pub(crate) struct Registration {
    pub(crate) task: Arc<Task>,
    pub(crate) earlier: Tasks,
    /// The bytes that it is the first to write, and which will take memory.
    pub(crate) fresh: usize,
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
        let mut access = Access::empty(Location::caller());
        access.parts.extend(reads.into_iter().map(|part| (part, Mode::Read)));
        access.parts.extend(writes.into_iter().map(|part| (part, Mode::Update)));
        assert!(access.conflict().is_none(), "a written part overlaps another");
        access
    }

    pub(crate) fn empty(site: &'static Location<'static>) -> Self {
        let (parts, group, device, is_transfer, is_boxed, moment) = Default::default();
        Access { parts, site, name: Name::Site(site), group, device, is_transfer, is_boxed, moment }
    }

    /// Promises that the body stores every written element before it reads any, so that their old
    /// values need not be fetched.
    pub fn overwriting(mut self) -> Self {
        let writes = self.parts.iter_mut().filter(|(_, mode)| *mode != Mode::Read);
        writes.for_each(|(_, mode)| *mode = Mode::Overwrite);
        self
    }

    /// Names the task, for traces and learned costs.
    pub fn named(self, name: &'static str) -> Self {
        Access { name: Name::Given(name), ..self }
    }

    /// Ranks the task by its critical path, among the others of `group`.
    pub fn in_group(self, group: &Group) -> Self {
        Access { group: Some(Arc::clone(&group.0)), ..self }
    }

    /// Counts what the task reads as sent from one device to another.
    pub fn transfer(self) -> Self {
        Access { is_transfer: true, ..self }
    }

    /// Runs `body` as a task on this thread, now, after waiting for the earlier tasks that conflict.
    /// This is how data enters and leaves. A panic in `body` poisons what it writes, and goes on.
    ///
    /// # Errors
    /// If a buffer is poisoned, or memory cannot be found for it.
    pub fn run<R>(self, body: impl FnOnce(&[Read], &mut [Write<'_>]) -> R) -> Result<R, Failure> {
        self.run_on_loans(&[], |loans| Ok(lent::with_views(&self, loans, body)))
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
        earlier.iter().chain(after).for_each(|earlier| earlier.hasten());
        earlier.iter().chain(after).for_each(|earlier| earlier.wait());
        let mut panic = None;
        let result = self.perform(task.sequence, None, |loans| {
            enter_body(|| body(loans))
                .unwrap_or_else(|payload| Err(Cause::of_panic(&**panic.insert(payload))))
        });
        task.finish(0);
        panic.map_or(result, |payload| resume_unwind(payload))
    }

    /// Gives the task its place in program order, and finds the tasks that it must follow.
    pub(crate) fn register(&self, place: Option<Place>) -> Registration {
        let is_queued = place.is_some();
        let mut sequence = SEQUENCE.lock();
        *sequence += 1;
        let (task, mut earlier, mut fresh) = (Task::new(*sequence, place), Tasks::new(), 0_usize);
        for (part, mode) in self.originals() {
            let (buffer, is_write) = (&part.buffer, mode != Mode::Read);
            let mut history = buffer.history.lock();
            let boxed = self.is_boxed.then(|| Extent::of_box(&part.bounds()));
            history.record(
                boxed.as_ref().unwrap_or(&part.extent).outline(),
                is_write,
                &task,
                &mut earlier,
            );
            if is_write && history.written < buffer.size && buffer.takes_memory() {
                let bytes = part.size().min(buffer.size - history.written);
                (history.written, fresh) = (history.written + bytes, fresh.saturating_add(bytes));
            }
        }
        if is_queued {
            lease::for_each_use(self, |store, tile| store.expect(tile, task.sequence));
        }
        drop(sequence);
        if self.is_boxed {
            // Its own boxes may overlap.
            earlier.retain(|other| other.sequence != task.sequence);
        }
        earlier.sort_unstable_by_key(|task| task.sequence);
        earlier.dedup_by_key(|task| task.sequence);
        Registration { task, earlier, fresh }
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
        start.inspect(|(monitor, start)| {
            monitor.moved(crate::Link::Devices, self.bytes_read(), *start)
        });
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
            None => catch_unwind(AssertUnwindSafe(attempt))
                .unwrap_or_else(|payload| Err(Cause::of_panic(&*payload)))
                .map_err(|cause| self.failure(sequence, cause)),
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

    /// The parts by which it is ordered.
    fn originals(&self) -> impl Iterator<Item = (&Part, Mode)> {
        self.parts.iter().map(|(part, mode)| (part.original(), *mode))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.parts.iter().map(|(part, _)| part.size()).fold(0, usize::saturating_add)
    }

    pub(crate) fn bytes_read(&self) -> usize {
        let reads = self.parts.iter().filter(|(_, mode)| *mode == Mode::Read);
        reads.map(|(part, _)| part.size()).sum()
    }

    /// The places of two parts that overlap though one of them is written.
    pub(crate) fn conflict(&self) -> Option<(usize, usize)> {
        let writes = || self.originals().enumerate().filter(|(_, (_, mode))| *mode != Mode::Read);
        if writes().count() <= 8 {
            return writes().find_map(|(index, (write, _))| {
                let clashes = |(other, (part, _)): (usize, (&Part, Mode))| {
                    let is_same = other != index && Arc::ptr_eq(&part.buffer, &write.buffer);
                    (is_same && part.outline().overlaps(write.outline())).then_some((index, other))
                };
                self.originals().enumerate().find_map(clashes)
            });
        }
        // Writes go first, so that each part meets all those before it in the index.
        let reads = self.originals().enumerate().filter(|(_, (_, mode))| *mode == Mode::Read);
        let (mut written, mut found) = (FxHashMap::default(), None);
        for (index, (part, mode)) in writes().chain(reads).filter(|(_, (part, _))| part.size() > 0)
        {
            let grid = (written.entry(Arc::as_ptr(&part.buffer)))
                .or_insert_with(|| Grid::new(&part.buffer.shape));
            grid.retain_near(part.outline(), |outline, &other| {
                found = found.or(outline.overlaps(part.outline()).then_some((other, index)));
                true
            });
            if found.is_some() {
                break;
            } else if mode != Mode::Read {
                grid.insert(part.outline(), index);
            }
        }
        found
    }
}

/// Foreign code can change a thread's mode at any time, so each task checks, for three additions.
#[inline]
pub(crate) fn check_floating_point_mode() -> Result<(), Cause> {
    let sum = |a: f32, b: f32| (black_box(a) + black_box(b)).to_bits();
    let (tiny, one) = (f32::from_bits(1), 1_f32.to_bits());
    let is_default = sum(tiny, tiny) == 2
        && sum(1.0, 0.25 * f32::EPSILON) == one
        && sum(1.0, 0.75 * f32::EPSILON) == one + 1;
    if is_default { Ok(()) } else { Err(Cause::FloatingPointMode) }
}
