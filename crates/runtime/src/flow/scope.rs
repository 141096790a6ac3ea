//! One flow: the data that it has bound, the spawning of its tasks, and its first failure.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytemuck::Pod;
use isoshard_kernels::Isa;
use isoshard_layout::Device;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::arguments::{Declarations, Declared, Lending};
use super::future::Promise;
use super::part::Brand;
use super::{Arguments, Future, Held, Outcome, Part, ReadOnly, Value, clock};
use crate::access::{Mode, check_floating_point_mode, next_sequence};
use crate::data::{Buffer, Storage};
use crate::executor::{Terms, Turn};
use crate::monitor::{Estimate, Kind};
use crate::schedule::{Task, enter_body};
use crate::{Access, Cause, Executor, Failure, Group, Name, Schedule, Weight, lease};

type Site = &'static Location<'static>;

/// Calls `program` with a new flow, waits for all its tasks, and gives the failure that the serial
/// program would have met first, or else what `program` returned.
///
/// With `is_isolated`, values that go between devices go through bytes.
pub fn scope<'env, R>(
    executor: &Executor,
    (isa, is_isolated): (Isa, bool),
    program: impl for<'f> FnOnce(&'f Scope<'f, 'env>) -> R,
) -> Result<R, Failure> {
    let (bound, estimates, count, tick, lending, brand) = Default::default();
    let (group, status) = (Group::new(true), Arc::new(Status::new()));
    let scope = Scope {
        executor,
        isa,
        is_isolated,
        group,
        status,
        bound,
        estimates,
        count,
        tick,
        lending,
        brand,
    };
    let result = catch_unwind(AssertUnwindSafe(|| program(&scope)));
    let outcome = scope.settle();
    let result = result.unwrap_or_else(|payload| resume_unwind(payload));
    outcome.map(|()| result)
}

/// A running flow. It borrows data for `'env`, which outlasts it.
#[derive(Debug)]
pub struct Scope<'f, 'env: 'f> {
    executor: &'f Executor,
    isa: Isa,
    is_isolated: bool,
    group: Group,
    status: Arc<Status>,
    /// Each buffer, with the number of the last task that writes it.
    bound: RefCell<Vec<(crate::Part, u64)>>,
    /// The monitor's, without its lock.
    estimates: RefCell<FxHashMap<Kind, Arc<Estimate>>>,
    /// The tasks so far, and the coarse time of the last.
    count: Cell<u64>,
    tick: Cell<i64>,
    /// Borrowed while [`Scope::run`] has lent views to a body, which could reach the flow.
    lending: RefCell<()>,
    brand: PhantomData<(Brand<'f>, Brand<'env>)>,
}

/// What a flow's tasks share.
#[derive(Debug)]
struct Status {
    /// The number of the earliest task that has failed. Later ones are skipped, and earlier ones still
    /// run, so the failure that stands in the end is the serial program's under any schedule.
    limit: AtomicU64,
    failure: Mutex<Option<Failure>>,
    is_cancelled: AtomicBool,
}

impl Status {
    fn new() -> Self {
        Status { limit: u64::MAX.into(), failure: Mutex::default(), is_cancelled: false.into() }
    }

    fn fail(&self, sequence: u64, failure: Failure) {
        let mut first = self.failure.lock();
        if self.limit.fetch_min(sequence, Ordering::Relaxed) > sequence {
            *first = Some(failure);
        }
    }

    /// Why the task numbered `sequence` must not run.
    fn obstacle(&self, sequence: u64, site: Site) -> Option<Failure> {
        if self.limit.load(Ordering::Relaxed) < sequence {
            return self.failure.lock().clone();
        }
        self.is_cancelled.load(Ordering::Relaxed).then_some(Failure {
            sequence,
            site,
            cause: Cause::Cancelled,
        })
    }
}

/// Cancels a flow, from any thread or from one of its own tasks.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Status>);

impl Canceller {
    /// Skips every task that has not begun. If there is one, the flow ends with an error.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether the flow has been cancelled. A long task can ask, and stop early.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }
}

/// What a user may say of a task.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the public builder describes each")]
pub struct Options {
    pub name: Option<&'static str>,
    pub priority: i32,
    pub device: Option<Device>,
    pub thread: Option<usize>,
}

impl<'f, 'env> Scope<'f, 'env> {
    /// Borrows `data` as a row-major array of the given shape, which must fit it.
    #[track_caller]
    pub fn bind<T: Pod, const N: usize>(
        &self,
        data: &'env mut [T],
        shape: [usize; N],
    ) -> Part<'f, T, N> {
        self.borrow(data.as_mut_ptr(), data.len(), shape)
    }

    /// [`Scope::bind`], for reading.
    #[track_caller]
    pub fn bind_ref<T: Pod, const N: usize>(
        &self,
        data: &'env [T],
        shape: [usize; N],
    ) -> Part<'f, T, N, ReadOnly> {
        self.borrow(data.as_ptr().cast_mut(), data.len(), shape)
    }

    /// Borrows a whole value.
    pub fn bind_value<V: Value>(&self, value: &'env mut V) -> Held<'f, V> {
        let address = std::ptr::from_mut(value).expose_provenance();
        Held {
            buffer: self.borrow::<u8, 0, ReadOnly>(std::ptr::dangling_mut(), 1, []).buffer,
            address,
            marker: PhantomData,
        }
    }

    /// Takes in a whole buffer of the runtime's own.
    pub fn bind_buffer<T: Pod, const N: usize, M>(&self, part: &crate::Part) -> Part<'f, T, N, M> {
        const { assert!(align_of::<T>() <= 64, "an element is aligned to at most 64 bytes") };
        assert!(
            part.is_whole()
                && part.order.iter().copied().eq(0..N)
                && part.buffer.element_size == size_of::<T>()
        );
        Part::all(
            self.add(part.clone()),
            0,
            part.buffer.shape[..].try_into().expect("the rank fits"),
        )
    }

    /// A handle by which to cancel the flow.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.status))
    }

    /// Submits a task that returns no value.
    ///
    /// # Errors
    /// The flow's failure, if it has one by now or this task is refused.
    #[inline]
    pub fn spawn<A: Arguments<'f>, R: Outcome<Value = ()>>(
        &self,
        (options, site): (Options, Site),
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<(), Failure> {
        self.launch((options, site), arguments, body, None).map(drop)
    }

    /// Submits a task that returns a value.
    ///
    /// # Errors
    /// As [`Scope::spawn`].
    pub fn future<A: Arguments<'f>, R: Outcome<Value: Sync>>(
        &self,
        (options, site): (Options, Site),
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<Future<'f, R::Value>, Failure> {
        let promise = Arc::new(Promise { value: OnceLock::new(), is_cancelled: false.into() });
        let (task, device) =
            self.launch((options, site), arguments, body, Some(Arc::clone(&promise)))?.unzip();
        Ok(Future { promise, task, device: device.flatten(), brand: PhantomData })
    }

    /// Runs `body` on this thread, as soon as the earlier tasks that conflict with it have finished.
    ///
    /// # Errors
    /// As [`Scope::spawn`].
    pub fn run<A: Arguments<'f>, R>(
        &self,
        site: Site,
        mut arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R,
    ) -> Result<R, Failure> {
        self.check(site)?;
        let mut list = Declarations::default();
        arguments.declare(&mut list);
        let access = self.access(site, &list.parts, None)?;
        self.note_writes(written(&list.parts), next_sequence());
        let after = std::mem::take(&mut list.after);
        drop(list);
        let result = access.run_on_loans(&after, |loans| {
            let _guard = self.lending.borrow_mut();
            let lending = &mut Lending { loans: loans.iter(), isa: self.isa, device: None };
            // SAFETY: these are the loans of the declared parts, to a task whose turn has come.
            Ok(body(unsafe { arguments.lend(lending) }?))
        });
        result.map_err(|failure| self.stop(failure))
    }

    /// Waits for the value of `future`.
    ///
    /// # Errors
    /// The flow's failure, or else that the task was cancelled.
    pub fn wait<'a, V>(&self, site: Site, future: &'a Future<'f, V>) -> Result<&'a V, Failure> {
        self.check_not_lending();
        future.task.iter().for_each(|task| task.wait());
        future.promise.value.get().ok_or_else(|| match self.check(site) {
            Ok(()) => Failure { sequence: next_sequence(), site, cause: Cause::Cancelled },
            Err(failure) => failure,
        })
    }

    /// Waits for the value of `future` and for the tasks that read it, and moves it out.
    ///
    /// # Errors
    /// As [`Scope::wait`].
    #[track_caller]
    pub fn take<V>(&self, site: Site, future: Future<'f, V>) -> Result<V, Failure> {
        self.wait(site, &future)?;
        self.executor
            .queue
            .help_until(|| Arc::strong_count(&future.promise) == 1 || self.is_idle());
        let promise = Arc::into_inner(future.promise)
            .expect("take: an argument that reads the future was made, and not yet spawned");
        Ok(promise.value.into_inner().expect("it was waited for"))
    }

    #[track_caller]
    fn borrow<T, const N: usize, M>(
        &self,
        first: *mut T,
        len: usize,
        shape: [usize; N],
    ) -> Part<'f, T, N, M> {
        const { assert!(size_of::<T>() > 0, "an element has at least one byte") };
        // The lengths of an empty array must be as modest as those of one that exists.
        let count = shape
            .iter()
            .try_fold(1_isize, |count, &len| count.checked_mul(len.max(1).try_into().ok()?));
        let fits = count.is_some_and(|count| count < isize::MAX / 4)
            && shape.iter().product::<usize>() == len;
        assert!(fits, "bind: the shape {shape:?} does not fit {len} elements");
        let storage = Storage::Borrowed(AtomicPtr::new(first.cast()));
        let part = crate::Part::all(Buffer::new((&shape, &shape), size_of::<T>(), None, storage));
        Part::all(self.add(part), first.expose_provenance(), shape)
    }

    fn add(&self, part: crate::Part) -> usize {
        let mut bound = self.bound.borrow_mut();
        bound.push((part, 0));
        bound.len() - 1
    }

    /// Runs or queues a task. For a queued one it returns the task, and its private device.
    #[inline]
    fn launch<A: Arguments<'f>, R: Outcome>(
        &self,
        (options, site): (Options, Site),
        mut arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
        promise: Option<Arc<Promise<R::Value>>>,
    ) -> Result<Option<(Arc<Task>, Option<Device>)>, Failure>
    where
        Promise<R::Value>: Send + Sync,
    {
        self.check(site)?;
        let mut list = Declarations::default();
        arguments.declare(&mut list);
        let name = options.name.map_or(Name::Site(site), Name::Given);
        let bytes = list.parts.iter().map(|part| part.bytes).fold(0, usize::saturating_add);
        let (kind, mut estimates) = (Kind::new(name, bytes), self.estimates.borrow_mut());
        let estimate =
            estimates.entry(kind).or_insert_with(|| self.executor.monitor().estimate(kind));

        // A kind that was tiny may turn slow, and would hold up this thread until its next sample.
        // So a sample is also taken whenever the coarse clock has moved.
        let (count, tick) = (self.count.replace(self.count.get() + 1), clock::tick());
        let is_timed = self.tick.replace(tick) != tick || estimate.wants_sample(count);
        let is_tiny = estimate.is_tiny() && self.executor.queue.schedule == Schedule::Learned;

        let perform =
            |arguments: &mut A, lending: &mut Lending, promise: Option<&Promise<R::Value>>| {
                // SAFETY: both callers have the loans, and call this when the task's turn has come.
                let outcome = body(unsafe { arguments.lend(lending) }?);
                let value = outcome.into_result().map_err(|error| Cause::Error(error.into()))?;
                promise.map(|promise| promise.value.set(value));
                Ok(())
            };
        if is_tiny
            && options.device.is_none()
            && options.thread.is_none()
            && self.needs_no_order(&list.parts)
        {
            drop(list);
            let lending = &mut Lending { loans: [].iter(), isa: self.isa, device: None };
            let start = is_timed.then(Instant::now);
            let result = check_floating_point_mode().and_then(|()| {
                let result = enter_body(|| perform(&mut arguments, lending, promise.as_deref()));
                result.unwrap_or_else(|payload| Err(Cause::of_panic(&*payload)))
            });
            start.inspect(|start| estimate.observe(start.elapsed()));
            return result.map(|()| None).map_err(|cause| self.refuse(site, cause));
        }

        let access = Access { name, ..self.access(site, &list.parts, options.device)? };
        let written: smallvec::SmallVec<[usize; 2]> = written(&list.parts).collect();
        let (after, is_pure) = (std::mem::take(&mut list.after), written.is_empty());
        drop(list);
        let (status, isa, device) =
            (Arc::clone(&self.status), self.isa, access.device.filter(|_| self.is_isolated));
        let work = move |turn: Turn| {
            let (access, task) = (turn.access, turn.task);
            let is_cancelled = promise
                .as_ref()
                .is_some_and(|promise| promise.is_cancelled.load(Ordering::Relaxed));
            let cancelled = is_cancelled.then_some(Failure {
                sequence: task.sequence,
                site,
                cause: Cause::Cancelled,
            });
            let result = match status.obstacle(task.sequence, site).or(cancelled) {
                Some(_) if is_cancelled && is_pure => Ok(()),
                Some(failure) => Err(failure).inspect_err(|failure| access.poison(failure)),
                None => turn.perform(|loans| {
                    let device = device.map(|device| (device, &*task.place().queue.monitor));
                    perform(
                        &mut arguments,
                        &mut Lending { loans: loans.iter(), isa, device },
                        promise.as_deref(),
                    )
                }),
            };
            result.unwrap_or_else(|failure| status.fail(task.sequence, failure));
        };
        let work: Box<dyn FnOnce(Turn) + Send + '_> = Box::new(work);
        // SAFETY: only the lifetime changes. The task is in this flow's group, for which `scope` waits
        // before `'f` ends, and the group counts it until its job has been dropped.
        let work: Box<dyn FnOnce(Turn) + Send> = unsafe { std::mem::transmute(work) };
        let (weight, estimate) =
            (if is_tiny { Weight::Light } else { Weight::Heavy }, Arc::clone(estimate));
        let thread = options.thread.map(|thread| thread % self.executor.threads());
        let terms =
            Terms { weight, estimate, is_timed, priority: options.priority, thread, after: &after };
        let task = self.executor.submit(access.in_group(&self.group), terms, work);
        self.note_writes(written.into_iter(), task.sequence);
        Ok(Some((task, device)))
    }

    /// Whether a task can run now without leaving a record. Nobody else can name borrowed data, so
    /// with no task of this flow unfinished there is none to follow, and none can follow it.
    #[inline]
    fn needs_no_order(&self, parts: &[Declared]) -> bool {
        let clash = |a: &Declared, b: &Declared| {
            a.buffer == b.buffer
                && (a.mode != Mode::Read || b.mode != Mode::Read)
                && a.outline.overlaps(b.outline)
        };
        let is_plain = |(index, part): (usize, &Declared)| {
            part.is_borrowed && !parts[..index].iter().any(|other| clash(part, other))
        };
        parts.len() <= 8
            && self.is_idle()
            // A task may have failed since the first check, and before it was seen to finish.
            && self.status.limit.load(Ordering::Relaxed) == u64::MAX
            && self.executor.monitor().horizon() == u64::MAX
            && parts.iter().enumerate().all(is_plain)
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.group.0.unfinished.load(Ordering::Acquire) == 0
    }

    /// The access for `parts`, if a task may have them all at once. Unless it is placed, it runs on
    /// the owner of the first part that it writes.
    fn access(
        &self,
        site: Site,
        parts: &[Declared],
        device: Option<Device>,
    ) -> Result<Access, Failure> {
        let (mut access, bound) = (Access::empty(site), self.bound.borrow());
        access.parts.extend(parts.iter().map(|Declared { buffer, outline, mode, .. }| {
            let (whole, _) = &bound[*buffer];
            let (buffer, order) = (Arc::clone(&whole.buffer), whole.order.clone());
            (crate::Part { buffer, extent: outline.to_extent(), order }, *mode)
        }));
        let home = written(parts)
            .chain(parts.iter().map(|part| part.buffer))
            .find_map(|buffer| bound[buffer].0.owner());
        access.device = device.or(home);
        drop(bound);
        let overlap = access.conflict().map(|(a, b)| Cause::Overlap(a.min(b), a.max(b)));
        match overlap.or_else(|| lease::needs(&access).err()) {
            Some(cause) => Err(self.refuse(site, cause)),
            None => Ok(access),
        }
    }

    fn note_writes(&self, buffers: impl Iterator<Item = usize>, sequence: u64) {
        buffers.for_each(|buffer| self.bound.borrow_mut()[buffer].1 = sequence);
    }

    /// Fails if the flow has failed or been cancelled.
    #[inline]
    fn check(&self, site: Site) -> Result<(), Failure> {
        self.check_not_lending();
        let Status { limit, is_cancelled, .. } = &*self.status;
        let is_over =
            limit.load(Ordering::Relaxed) != u64::MAX || is_cancelled.load(Ordering::Relaxed);
        if is_over { Err(self.refuse(site, Cause::Cancelled)) } else { Ok(()) }
    }

    #[inline]
    fn check_not_lending(&self) {
        assert!(self.lending.try_borrow().is_ok(), "a body cannot use the flow that runs it");
    }

    #[cold]
    fn refuse(&self, site: Site, cause: Cause) -> Failure {
        self.stop(Failure { sequence: next_sequence(), site, cause })
    }

    /// Fails the flow at this point, and returns its failure, which may be an earlier one.
    fn stop(&self, failure: Failure) -> Failure {
        self.status.fail(next_sequence(), failure);
        self.settle().expect_err("it has just failed")
    }

    /// Waits for every task. If one failed, what it or any later one wrote is poisoned, since some of
    /// the later ones may have run.
    fn settle(&self) -> Result<(), Failure> {
        self.executor.queue.help_until(|| self.is_idle());
        let Some(failure) = self.status.failure.lock().clone() else { return Ok(()) };
        let limit = self.status.limit.load(Ordering::Relaxed);
        let bound = self.bound.borrow();
        bound
            .iter()
            .filter(|(_, last)| *last >= limit)
            .for_each(|(part, _)| part.buffer.poison(&failure));
        Err(failure)
    }
}

/// The buffers that `parts` write.
fn written<'a>(parts: &'a [Declared]) -> impl Iterator<Item = usize> + 'a {
    parts.iter().filter(|part| part.mode != Mode::Read).map(|part| part.buffer)
}
