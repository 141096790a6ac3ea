//! Spawning a flow's tasks.
//!
//! A task that is known to be tiny runs at once if nothing can stand in its way, which takes no lock
//! and no allocation. Every other one goes to the executor.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use isoshard_layout::Device;
use smallvec::SmallVec;

use super::declarations::{Declarations, Lending, are_plain, bytes, written};
use super::future::{Promise, Promised};
use super::kinds::Known;
use super::offload::{Alternative, Offer, Tender};
use super::scope::Site;
use super::spread::Dispatch;
use super::{Arguments, Enter, Future, Outcome, Scope, Value};
use crate::executor::Terms;
use crate::float_mode::check_floating_point_mode;
use crate::monitor::{Estimate, Kind};
use crate::schedule::{Task, try_body};
use crate::turn::Turn;
use crate::{Access, Cause, Failure, Name, Weight};

/// A user's body, with its arguments.
type Body<'a> = Box<dyn FnOnce(&mut Lending) -> Result<(), Cause> + Send + 'a>;

/// What a user may say of a task.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the public builder describes each")]
pub struct Options {
    pub name: Option<&'static str>,
    pub priority: i32,
    pub device: Option<Device>,
    pub thread: Option<usize>,
}

impl Options {
    /// What a task that is spawned at `site` is called.
    #[inline]
    pub(super) fn name_at(self, site: Site) -> Name {
        self.name.map_or(Name::Site(site), Name::Given)
    }
}

/// What is expected of a task.
struct Outlook<'a> {
    estimate: &'a Arc<Estimate>,
    is_tiny: bool,
    is_timed: bool,
}

/// A task on its way to the executor.
struct Request<'f> {
    access: Access,
    options: Options,
    after: Vec<Arc<Task>>,
    written: SmallVec<[usize; 2]>,
    estimate: Arc<Estimate>,
    is_tiny: bool,
    is_timed: bool,
    /// On several ranks.
    dispatch: Option<Dispatch<'f>>,
}

impl<'f, 'env> Scope<'f, 'env> {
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
        self.launch((options, site), arguments, body, None, None)
    }

    /// [`Scope::spawn`] for a task that a GPU can do too.
    ///
    /// # Errors
    /// The same.
    ///
    /// # Panics
    /// If an argument is not a part.
    pub fn spawn_offering<A: Arguments<'f>, R: Outcome<Value = ()>>(
        &self,
        (options, site): (Options, Site),
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
        offer: Offer,
    ) -> Result<(), Failure> {
        self.launch((options, site), arguments, body, None, Some(offer))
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
        let promise = Promise::new();
        self.launch((options, site), arguments, body, Some(&promise), None)?;
        Ok(Future { promise, brand: PhantomData })
    }

    /// Runs or queues a task.
    #[inline]
    fn launch<A: Arguments<'f>, R: Outcome<Value: Sync>>(
        &self,
        (options, site): (Options, Site),
        mut arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
        promise: Option<&Arc<Promise<R::Value>>>,
        offer: Option<Offer>,
    ) -> Result<(), Failure> {
        self.check(site)?;
        let perform =
            |arguments: &mut A, lending: &mut Lending, promise: Option<&Promise<R::Value>>| {
                // SAFETY: both callers have the loans, and call this when the task's turn has come.
                let outcome = body(unsafe { arguments.lend(lending) }?);
                let value = outcome.into_result().map_err(|error| Cause::Error(error.into()))?;
                promise.map(|promise| promise.value.set(value));
                Ok(())
            };
        let mut kinds = self.kinds.borrow_mut();
        let known = kinds.get(Kind::new(options.name_at(site), bytes(&arguments)), self.monitor);
        let outlook = self.outlook(known, offer.is_none() && options.thread.is_none());
        if outlook.is_tiny && self.is_clear() && options.device.is_none() && are_plain(&arguments) {
            let lending = &mut Lending { loans: [].iter(), isa: self.isa, device: None };
            let start = outlook.is_timed.then(Instant::now);
            let result = check_floating_point_mode().and_then(|()| {
                try_body(|| perform(&mut arguments, lending, promise.map(Arc::as_ref)))
            });
            start.inspect(|start| outlook.estimate.observe(start.elapsed()));
            return result.map_err(|cause| self.refuse(site, cause));
        }
        self.queue((options, site), (arguments, perform), promise, offer, outlook)
    }

    /// Counts a task of a `known` kind, which may be `free` to run on this thread.
    #[inline(always)]
    fn outlook<'k>(&self, known: &'k mut Known, is_free: bool) -> Outlook<'k> {
        let Known { estimate, tick: last_tick, .. } = known;
        // A kind that was tiny may turn slow, and would hold up this thread until its next sample.
        // So a sample is also taken whenever the coarse clock has moved.
        let (count, tick) = self.pace.count();
        let is_timed = std::mem::replace(last_tick, tick) != tick || estimate.wants_sample(count);
        let is_tiny =
            estimate.is_tiny() && self.pace.is_hurried() && is_free && self.runs_tiny_tasks_at_once;
        Outlook { estimate, is_tiny, is_timed }
    }

    /// Whether a task on borrowed data can run now without leaving a record. Nobody else can name that
    /// data, so with no task of this flow unfinished there is none to follow, and none can follow it.
    #[inline(always)]
    fn is_clear(&self) -> bool {
        (self.is_idle() || self.clear_tiny_tasks())
            && !self.uses_gpus.get()
            // A task may have failed since the first check, and before it was seen to finish.
            && !self.status.is_over()
            && !self.monitor.is_logging()
    }

    /// Finishes the unfinished tasks if all are tiny. A backlog of those would keep itself going, since
    /// each new one would have to queue behind it.
    fn clear_tiny_tasks(&self) -> bool {
        if self.status.long_tasks.load(Relaxed) == 0 {
            self.executor.queue.help_until(true, || self.is_idle());
        }
        self.is_idle()
    }

    /// Hands a task to the executor, unless another rank runs it. This stays out of line, where it takes
    /// no registers from a loop that spawns tiny tasks.
    #[inline(never)]
    fn queue<A: Arguments<'f>, V: Value + Sync>(
        &self,
        (options, site): (Options, Site),
        (mut arguments, perform): (
            A,
            impl FnOnce(&mut A, &mut Lending, Option<&Promise<V>>) -> Result<(), Cause> + Send,
        ),
        promise: Option<&Arc<Promise<V>>>,
        offer: Option<Offer>,
        outlook: Outlook,
    ) -> Result<(), Failure> {
        let list = Declarations::of(&arguments);
        let tender = offer.map(|offer| Tender::new(offer, &list));
        let future = promise.map(|promise| (&**promise as _, V::CODEC.is_none()));
        let Some(request) = self.request((options, site), (list, future), outlook)? else {
            return Ok(());
        };
        let is_pure = request.written.is_empty();
        // Ranks that each run it would not all be in time.
        let can_skip = request.dispatch.as_ref().is_none_or(|it| !it.is_everywhere());
        let own = promise.cloned();
        let body = Box::new(move |lending: &mut Lending| match own.as_deref() {
            Some(promise) if can_skip && promise.is_cancelled.load(Relaxed) => {
                is_pure.then_some(()).ok_or(Cause::Cancelled)
            }
            promise => perform(&mut arguments, lending, promise),
        });
        let alternative = tender.and_then(|tender| tender.take_up(request.access.device));
        let (task, device) = self.enqueue(request, body, alternative);
        if let Some(promise) = promise {
            _ = promise.task.set(task);
            device.map(|device| promise.device.set(device));
        }
        Ok(())
    }

    /// A task that returns a value has a `future`, with whether that value is local.
    fn request(
        &self,
        (options, site): (Options, Site),
        (list, future): (Declarations, Option<(&dyn Promised, bool)>),
        Outlook { estimate, is_tiny, is_timed }: Outlook,
    ) -> Result<Option<Request<'f>>, Failure> {
        let name = options.name_at(site);
        let access = Access { name, ..self.access(site, &list.parts, options.device)? };
        let dispatch =
            self.is_spread().then(|| self.dispatch((options, site), &list, future)).transpose()?;
        let dispatch = match dispatch {
            Some(dispatch) if !dispatch.runs_here => {
                self.file(dispatch);
                return Ok(None);
            }
            dispatch => dispatch,
        };
        let (written, after) = (written(&list.parts).collect(), list.after());
        let estimate = Arc::clone(estimate);
        Ok(Some(Request { access, options, after, written, estimate, is_tiny, is_timed, dispatch }))
    }

    /// Returns the task, and its device if that has private memory.
    fn enqueue(
        &self,
        request: Request<'f>,
        body: Body,
        alternative: Option<Alternative>,
    ) -> (Arc<Task>, Option<Device>) {
        let Request { mut access, options, after, written, estimate, is_tiny, is_timed, dispatch } =
            request;
        let step = dispatch.as_ref().map(|dispatch| dispatch.step.number());
        // SAFETY: only the lifetime changes. The box owns all that it has captured: a promise, and a body
        // and arguments that `launch` has seen to outlive `'f`. The task is in this flow's group, for
        // which `scope` waits before `'f` ends, and the group counts it until its job has been dropped.
        let body = unsafe { std::mem::transmute::<Body, Body<'static>>(body) };
        // SAFETY: as above; it is borrowed for `'f`.
        let enter = unsafe { std::mem::transmute::<Enter, Enter<'static>>(self.enter) };
        let (status, isa) = (Arc::clone(&self.status), self.isa);
        let device = access.device.filter(|_| self.is_isolated);
        access.is_boxed = alternative.is_some();
        self.uses_gpus.set(self.uses_gpus.get() || access.is_boxed);
        status.long_tasks.fetch_add((!is_tiny).into(), Relaxed);
        let work = move |turn: Turn| {
            let (access, task) = (turn.access, turn.task);
            let number = step.unwrap_or(task.sequence);
            let cancelled = || access.failure(task.sequence, Cause::Cancelled);
            let on_host = |turn: Turn| {
                turn.perform(|loans| {
                    let device = device.map(|device| (device, &*task.place().queue.monitor));
                    let mut lending = Lending { loans: loans.iter(), isa, device };
                    let (mut body, mut result) = (Some(body), Ok(()));
                    enter(&mut || {
                        body.take().into_iter().for_each(|body| result = body(&mut lending))
                    });
                    result
                })
            };
            let result = match (status.obstacle(number, cancelled), alternative) {
                (Some(failure), _) => {
                    Err(failure).inspect_err(|failure| access.poison(task.sequence, failure))
                }
                (None, Some(alternative)) => alternative.attempt(turn).unwrap_or_else(on_host),
                (None, None) => on_host(turn),
            };
            result.unwrap_or_else(|failure| status.fail(number, failure));
            status.long_tasks.fetch_sub((!is_tiny).into(), Relaxed);
        };
        let weight = if is_tiny { Weight::Light } else { Weight::Heavy };
        let thread = options.thread.map(|thread| thread % self.executor.threads());
        let terms =
            Terms { weight, estimate, is_timed, priority: options.priority, thread, after: &after };
        let task = self.executor.submit(access.in_group(&self.group), terms, work);
        match dispatch {
            Some(dispatch) => self.file(dispatch),
            None => self.note_writes(written.into_iter(), task.sequence),
        }
        (task, device)
    }
}
