//! A task's name, place and priority.

use std::panic::Location;

use isoshard_core::internal::flow_error;
use isoshard_runtime::flow::{Options, Scope};

use super::{Arguments, Future, Outcome};
use crate::Error;
use crate::layout::Device;

/// A task that has yet to be spawned. Nothing that is set here can change a result.
///
/// ```
/// use isoshard::flow::{self, rw};
///
/// let mut count = 0_u64;
/// flow::run(|f| {
///     let count = f.bind_value(&mut count);
///     f.task().name("count").priority(1).spawn(rw(count), |count| *count += 1)
/// })?;
/// assert_eq!(count, 1);
/// # Ok::<(), isoshard::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Task<'f, 'env> {
    pub(super) scope: &'f Scope<'f, 'env>,
    pub(super) options: Options,
    /// Where it counts as spawned, if not where it is.
    site: Option<&'static Location<'static>>,
}

impl<'f, 'env> Task<'f, 'env> {
    #[inline]
    pub(super) fn new(scope: &'f Scope<'f, 'env>) -> Self {
        Task { scope, options: Options::default(), site: None }
    }

    pub(super) fn at(self, site: &'static Location<'static>) -> Self {
        Task { site: Some(site), ..self }
    }

    /// Names its kind, for timelines and learned costs. The default is its spawn site.
    pub fn name(mut self, name: &'static str) -> Self {
        self.options.name = Some(name);
        self
    }

    /// Has it run before ready tasks of a lower priority. The default is 0.
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.priority = priority;
        self
    }

    /// Places it on a device. The default is the device of the first shard that it writes, or else
    /// reads. In [isolated](crate::RuntimeBuilder::isolated) mode, what it needs of other devices is
    /// copied there, and what it writes is sent home. On a GPU, a task without a
    /// [kernel](Task::spawn_kernel) runs on the host.
    pub fn on(mut self, device: Device) -> Self {
        self.options.device = Some(device);
        self
    }

    /// Keeps it to one thread, counted modulo their number. Workers count from 1, and 0 is whichever
    /// thread waits on the runtime.
    pub fn on_thread(mut self, thread: usize) -> Self {
        self.options.thread = Some(thread);
        self
    }

    /// As [`Flow::spawn`](super::Flow::spawn).
    ///
    /// # Errors
    /// The same.
    #[track_caller]
    #[inline]
    pub fn spawn<A: Arguments<'f>, R: Outcome<Value = ()>>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<(), Error> {
        self.scope
            .spawn((self.options, self.site.unwrap_or(Location::caller())), arguments, body)
            .map_err(flow_error)
    }

    /// As [`Flow::future`](super::Flow::future).
    ///
    /// # Errors
    /// The same.
    #[track_caller]
    pub fn future<A: Arguments<'f>, R: Outcome<Value: Sync>>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<Future<'f, R::Value>, Error> {
        self.scope
            .future((self.options, self.site.unwrap_or(Location::caller())), arguments, body)
            .map_err(flow_error)
    }
}
