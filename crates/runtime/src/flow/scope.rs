//! One flow: its life, its waiting, and the way that it fails.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use isoshard_kernels::Isa;
use isoshard_layout::Device;

use super::arguments::{Declarations, Declared, Lending};
use super::kinds::Kinds;
use super::pace::Pace;
use super::part::Brand;
use super::status::Status;
use super::{Arguments, Canceller, Future};
use crate::access::{Mode, next_sequence};
use crate::schedule::body_depth;
use crate::{Access, Cause, Executor, Failure, Group, lease};

pub(super) type Site = &'static Location<'static>;

/// Calls a body with the flow's runtime as the thread's current one.
pub type Enter<'a> = &'a (dyn Fn(&mut dyn FnMut()) + Sync);

/// What a flow runs on.
#[derive(Clone, Copy)]
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub struct Setting<'a> {
    /// The threads.
    pub executor: &'a Executor,
    /// The instruction set of the tile kernels.
    pub isa: Isa,
    /// Whether values that go between devices go through bytes.
    pub is_isolated: bool,
    /// For bodies that are queued, since any thread may run those.
    pub enter: Enter<'a>,
}

/// Calls `program` with a new flow, waits for all its tasks, and gives the failure that the serial
/// program would have met first, or else what `program` returned.
pub fn scope<'env, R>(
    setting: Setting,
    program: impl for<'f> FnOnce(&'f Scope<'f, 'env>) -> R,
) -> Result<R, Failure> {
    let (bound, kinds, pace, brand) = Default::default();
    let (group, status, depth) = (Group::new(true), Arc::new(Status::new()), body_depth());
    let Setting { executor, isa, is_isolated, enter } = setting;
    let scope = Scope {
        executor,
        isa,
        is_isolated,
        enter,
        group,
        status,
        bound,
        kinds,
        pace,
        depth,
        brand,
    };
    let result = catch_unwind(AssertUnwindSafe(|| program(&scope)));
    let outcome = scope.settle();
    let result = result.unwrap_or_else(|payload| resume_unwind(payload));
    outcome.map(|()| result)
}

/// A running flow. It borrows data for `'env`, which outlasts it.
pub struct Scope<'f, 'env: 'f> {
    pub(super) executor: &'f Executor,
    pub(super) isa: Isa,
    pub(super) is_isolated: bool,
    pub(super) enter: Enter<'f>,
    pub(super) group: Group,
    pub(super) status: Arc<Status>,
    /// Each buffer, with the number of the last task that writes it.
    pub(super) bound: RefCell<Vec<(crate::Part, u64)>>,
    pub(super) kinds: RefCell<Kinds>,
    pub(super) pace: Pace,
    /// The number of bodies that the flow runs inside. One that is deeper must not use it.
    depth: usize,
    brand: PhantomData<(Brand<'f>, Brand<'env>)>,
}

/// Nothing implements this. It turns the compiler's list of a scope's cells into one sentence.
#[diagnostic::on_unimplemented(
    message = "a task cannot use its flow",
    label = "this body captures the flow",
    note = "only the flow's program spawns and waits; return a value, and let it decide"
)]
trait LeavesItsThread {}

// SAFETY: the bound never holds, so no scope is `Sync`.
#[allow(private_bounds, reason = "it must stay unimplemented")]
unsafe impl Sync for Scope<'_, '_> where Self: LeavesItsThread {}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("status", &self.status).finish_non_exhaustive()
    }
}

impl<'f, 'env> Scope<'f, 'env> {
    /// A handle by which to cancel the flow.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.status))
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
        self.check_depth();
        if let Some(task) = &future.task {
            task.hasten();
            task.wait();
        }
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
            .help_until(true, || Arc::strong_count(&future.promise) == 1 || self.is_idle());
        let promise = Arc::into_inner(future.promise)
            .expect("take: an argument that reads the future was made, and not yet spawned");
        Ok(promise.value.into_inner().expect("it was waited for"))
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.group.0.unfinished.load(Ordering::Acquire) == 0
    }

    /// The access for `parts`, if a task may have them all at once. Unless it is placed, it runs on
    /// the owner of the first part that it writes.
    pub(super) fn access(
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

    pub(super) fn note_writes(&self, buffers: impl Iterator<Item = usize>, sequence: u64) {
        buffers.for_each(|buffer| self.bound.borrow_mut()[buffer].1 = sequence);
    }

    /// Fails if the flow has failed or been cancelled.
    #[inline]
    pub(super) fn check(&self, site: Site) -> Result<(), Failure> {
        self.check_depth();
        if self.status.is_over() { Err(self.refuse(site, Cause::Cancelled)) } else { Ok(()) }
    }

    #[inline]
    fn check_depth(&self) {
        assert!(body_depth() == self.depth, "a body cannot use a flow that it runs inside");
    }

    #[cold]
    pub(super) fn refuse(&self, site: Site, cause: Cause) -> Failure {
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
        self.executor.queue.help_until(true, || self.is_idle());
        let Some((limit, failure)) = self.status.failure() else { return Ok(()) };
        let bound = self.bound.borrow();
        bound
            .iter()
            .filter(|(_, last)| *last >= limit)
            .for_each(|(part, _)| part.buffer.poison(limit, &failure));
        Err(failure)
    }
}

/// The buffers that `parts` write.
pub(super) fn written<'a>(parts: &'a [Declared]) -> impl Iterator<Item = usize> + 'a {
    parts.iter().filter(|part| part.mode != Mode::Read).map(|part| part.buffer)
}
