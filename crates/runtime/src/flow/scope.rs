//! One flow: its life, and the way that it fails.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;

use isoshard_kernels::Isa;
use isoshard_layout::Device;

use super::Canceller;
use super::declarations::{Declared, written};
use super::kinds::Kinds;
use super::pace::Pace;
use super::part::Brand;
use super::spread::Spread;
use super::status::Status;
use crate::data::Storage;
use crate::ranks::PANICKED;
use crate::schedule::{body_depth, next_sequence};
use crate::unwinding::catching;
use crate::{Access, Cause, Executor, Failure, Group, Monitor, gpu, lease};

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
    /// Whether it spans the executor's [ranks](Executor::ranks).
    pub is_spread: bool,
    /// Whether its runtime offers any GPU to tasks.
    pub offers_gpus: bool,
    /// For bodies that are queued, since any thread may run those.
    pub enter: Enter<'a>,
}

/// Why a flow does not give what its program returned.
#[derive(Debug)]
pub enum Conclusion {
    /// The one that the serial program would have met first.
    Failure(Failure),
    /// The programs of several ranks returned different things, of which this was the first error.
    Error(Arc<dyn Error + Send + Sync>),
}

/// Calls `program` with a new flow, waits for all its tasks, and gives what `program` returned.
///
/// # Errors
/// If something else takes the place of that.
pub fn scope<'env, R, E: Error + Clone + Send + Sync + 'static>(
    setting: Setting,
    program: impl for<'f> FnOnce(&'f Scope<'f, 'env>) -> Result<R, E>,
) -> Result<Result<R, E>, Conclusion> {
    let scope = Scope::new(setting);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let result = program(&scope);
        let error = || result.as_ref().err().map(|error| Arc::new(error.clone()) as _);
        match scope.is_spread() {
            true => scope.conclude(error()),
            false => scope.settle().map_err(Conclusion::Failure),
        }
        .map(|()| result)
    }));
    if outcome.is_err() {
        // To unwind from here would free data that tasks still use.
        catching(|| scope.abandon()).unwrap_or_else(|_| std::process::abort());
    }
    let returned = scope.return_borrowed_data();
    let result = outcome.unwrap_or_else(|payload| resume_unwind(payload))?;
    returned.map(|()| result).map_err(Conclusion::Failure)
}

/// A running flow. It borrows data for `'env`, which outlasts it.
pub struct Scope<'f, 'env: 'f> {
    pub(super) executor: &'f Executor,
    /// These two are kept at hand, which spares each tiny task a chain of loads.
    pub(super) monitor: &'f Monitor,
    pub(super) runs_tiny_tasks_at_once: bool,
    pub(super) isa: Isa,
    pub(super) is_isolated: bool,
    pub(super) enter: Enter<'f>,
    pub(super) group: Group,
    pub(super) status: Arc<Status>,
    /// Each buffer, with the number of the last task that writes it.
    pub(super) bound: RefCell<Vec<(crate::Part, u64)>>,
    pub(super) kinds: RefCell<Kinds>,
    pub(super) pace: Pace,
    /// Whether a GPU is offered to its tasks, or owns one of its buffers.
    pub(super) sees_gpus: Cell<bool>,
    /// Whether GPUs may have some of the data that it has borrowed.
    pub(super) uses_gpus: Cell<bool>,
    pub(super) spread: Option<Box<RefCell<Spread>>>,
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
    fn new(setting: Setting<'f>) -> Self {
        let (bound, kinds, pace, uses_gpus, brand) = Default::default();
        let Setting { executor, isa, is_isolated, is_spread, offers_gpus, enter } = setting;
        let cluster = executor.ranks().filter(|_| is_spread);
        Scope {
            executor,
            monitor: executor.monitor(),
            runs_tiny_tasks_at_once: cluster.is_none() && executor.queue.runs_tiny_tasks_at_once(),
            isa,
            is_isolated,
            enter,
            group: Group::new(true),
            status: Arc::new(Status::new()),
            bound,
            kinds,
            pace,
            sees_gpus: offers_gpus.into(),
            uses_gpus,
            spread: cluster.map(|cluster| Box::new(RefCell::new(Spread::new(cluster.seat())))),
            depth: body_depth(),
            brand,
        }
    }

    /// Whether it is on several ranks.
    pub fn is_spread(&self) -> bool {
        self.spread.is_some()
    }

    /// Whether a task that is placed on `device`, or else is not, could come to run on a GPU.
    #[inline]
    pub fn may_offload(&self, device: Option<Device>) -> bool {
        self.sees_gpus.get() || device.is_some_and(Device::is_gpu)
    }

    /// A handle by which to cancel the flow.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.status))
    }

    /// The [number](Status) of this point of the program.
    pub(super) fn number(&self) -> u64 {
        if self.is_spread() { self.executor.queue.moment().step } else { next_sequence() }
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.group.is_idle()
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

    pub(super) fn note_writes(&self, buffers: impl Iterator<Item = usize>, number: u64) {
        buffers.for_each(|buffer| self.bound.borrow_mut()[buffer].1 = number);
    }

    /// Fails if the flow has failed or been cancelled.
    #[inline]
    pub(super) fn check(&self, site: Site) -> Result<(), Failure> {
        self.check_depth();
        let is_over = self.status.is_over()
            && self.spread.as_ref().is_none_or(|spread| spread.borrow().is_over);
        if is_over { Err(self.refuse(site, Cause::Cancelled)) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn check_depth(&self) {
        assert!(body_depth() == self.depth, "a body cannot use a flow that it runs inside");
    }

    /// Fails the flow at this point, and returns its failure, which may be an earlier one.
    #[cold]
    pub(super) fn refuse(&self, site: Site, cause: Cause) -> Failure {
        // On several ranks, the last step is an earlier task's.
        self.status.fail(self.number() + u64::from(self.is_spread()), self.failure(site, cause));
        self.settle().expect_err("it has just failed")
    }

    pub(super) fn failure(&self, site: Site, cause: Cause) -> Failure {
        Failure::new((self.executor.queue.moment(), next_sequence()), site, cause)
    }

    /// Waits for every task, while the program unwinds.
    fn abandon(&self) {
        self.executor
            .cluster()
            .filter(|_| self.is_spread())
            .inspect(|cluster| cluster.abandon(PANICKED));
        let _ = self.settle();
    }

    /// Takes all borrowed data back from GPUs, so that none of them can touch it once the flow has ended.
    fn return_borrowed_data(&self) -> Result<(), Failure> {
        let (bound, mut outcome) = (self.bound.borrow(), Ok(()));
        for (part, _) in bound.iter().filter(|_| self.uses_gpus.get()) {
            if let Storage::Borrowed(_) = part.buffer.storage {
                outcome = outcome.and(gpu::retire(&part.buffer, next_sequence(), self.monitor));
            }
        }
        outcome.map_err(|cause| self.failure(Location::caller(), cause))
    }

    /// Waits for every task. If one failed, what it or any later one wrote is poisoned, since some of
    /// the later ones may have run.
    pub(super) fn settle(&self) -> Result<(), Failure> {
        self.executor.queue.help_until(true, || self.is_idle());
        let failure =
            if self.is_spread() { self.agree_on_failure() } else { self.status.failure() };
        let Some((limit, failure)) = failure else { return Ok(()) };
        let (bound, sequence) =
            (self.bound.borrow(), if self.is_spread() { next_sequence() } else { limit });
        bound
            .iter()
            .filter(|(_, last)| *last >= limit)
            .for_each(|(part, _)| part.buffer.poison(sequence, &failure));
        Err(failure)
    }
}
