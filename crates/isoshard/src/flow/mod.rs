//! Serial code that runs in parallel.
//!
//! A *flow* is a serial program that spawns tasks. Each task declares what it [`read`]s, [`write`](write())s or
//! does both to ([`rw`]), and is lent views of just that. Tasks run on every core as soon as those
//! that they conflict with are done, and the result is the serial program's, bit for bit.
//!
//! ```
//! use isoshard::flow::{self, read, rw};
//!
//! let mut values = [1_u32; 1000];
//! let total = flow::run(|f| {
//!     let all = f.bind(&mut values, [1000]);
//!     for start in (0..1000).step_by(100) {
//!         f.spawn(rw(all.slice(start..start + 100)), move |mut block| block.fill(start as u32))?;
//!     }
//!     let sum = f.future(read(all.step_by([100])), |firsts| firsts.to_vec().iter().sum::<u32>())?;
//!     f.take(sum)
//! })?;
//! assert_eq!((total, values[999]), (4500, 900));
//! # Ok::<(), isoshard::Error>(())
//! ```
//!
//! The compiler refuses a task that could reach anything else mutably, so there are no data races.
//! Results are the same on every run if bodies are pure: they should not read a clock or share a lock.
//! [`Schedule::Random`] helps to check that. A body must not wait for another task of its flow.
//!
//! On several [ranks](crate::cluster) each runs the program, and each body runs on one of them.

mod binding;
pub mod kernels;
mod offload;
mod stored;
mod task;
mod tiled;
mod tiling;

use std::panic::Location;

/// The crate whose `Pod`, or plain data, the elements of a [`Part`] are.
///
/// ```
/// use isoshard::flow::bytemuck::{Pod, Zeroable};
///
/// #[derive(Clone, Copy, Pod, Zeroable)]
/// #[bytemuck(crate = "isoshard::flow::bytemuck")]
/// #[repr(C)]
/// struct Pixel { red: u8, green: u8, blue: u8 }
/// ```
pub use bytemuck;
use bytemuck::Pod;
use isoshard_core::internal::{self, conclusion_error, flow_error};
pub use isoshard_core::{CostModel, Timeline};
/// Makes a struct or an enum [`Transfer`](trait@Transfer), if all of its fields are.
///
/// ```
/// #[derive(isoshard::flow::Transfer)]
/// struct Histogram { bins: Vec<u64>, brightest: Option<usize> }
/// ```
///
#[doc(inline)]
pub use isoshard_macros::Transfer;
pub use isoshard_runtime::flow::{
    Arguments, Canceller, Future, Held, Local, Mutable, Outcome, Part, Ranges, ReadOnly, Readable,
    Reads, Transfer, Updates, Value, View, ViewMut, Writable, Writes, read, rw, write,
};
use isoshard_runtime::flow::{Scope, Setting, scope};
pub use isoshard_runtime::{Link, Schedule};

pub use self::binding::ShardPart;
pub use self::stored::Stored;
pub use self::task::Task;
pub use self::tiled::Tiled;
pub use self::tiling::Tiling;
use crate::{Error, Runtime};

/// Runs a flow on the [current runtime](Runtime::current), and returns when all its tasks are done.
///
/// # Errors
/// The error that the serial program would have met first, under any schedule: that of the earliest
/// task that failed or panicked, with its spawn site, or else the one that `program` returns. Tasks
/// before a failed one still run. What it and later ones were to write is left unspecified, and if
/// that is a [`Tiled`] buffer or an array, it gives the same error from then on.
pub fn run<'env, R>(
    program: impl for<'f> FnOnce(Flow<'f, 'env>) -> Result<R, Error>,
) -> Result<R, Error> {
    let runtime = Runtime::current();
    let (executor, isa, is_isolated) = internal::engine(&runtime);
    let enter = &|body: &mut dyn FnMut()| runtime.run(body);
    let (is_spread, offers_gpus) = (internal::seat().is_some(), internal::offers_gpus(&runtime));
    scope(Setting { executor, isa, is_isolated, is_spread, offers_gpus, enter }, |scope| {
        program(Flow(scope))
    })
    .map_err(conclusion_error)?
}

/// A running flow, which borrows data for `'env`. See [`run`].
///
/// Once a task has failed, `spawn` and the like return the flow's error, so `?` ends the program.
#[derive(Clone, Copy, Debug)]
pub struct Flow<'f, 'env>(&'f Scope<'f, 'env>);

impl<'f, 'env> Flow<'f, 'env> {
    /// Spawns a task. Its body gets a view for each of the `arguments`, and returns `()` or a `Result`.
    ///
    /// When 4096 tasks are unfinished, this runs some before it returns, so memory stays bounded.
    ///
    /// # Errors
    /// If the flow has failed or been cancelled; if two arguments overlap and one is written; or if the
    /// task's data alone exceeds a memory budget.
    #[track_caller]
    #[inline]
    pub fn spawn<A: Arguments<'f>, R: Outcome<Value = ()>>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<(), Error> {
        self.task().spawn(arguments, body)
    }

    /// Spawns a task that returns a value, or a `Result` of one.
    ///
    /// # Errors
    /// As [`Flow::spawn`].
    #[track_caller]
    pub fn future<A: Arguments<'f>, R: Outcome<Value: Sync>>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R + Send + 'env,
    ) -> Result<Future<'f, R::Value>, Error> {
        self.task().future(arguments, body)
    }

    /// A task to name, place or prioritise before it is spawned.
    #[inline]
    pub fn task(self) -> Task<'f, 'env> {
        Task::new(self.0)
    }

    /// Waits only for the tasks that write `part`, and copies its elements out as [`View::to_vec`] does.
    ///
    /// # Errors
    /// As [`Flow::spawn`].
    #[track_caller]
    pub fn get<T: Pod + Send + Sync, const N: usize, M: Send>(
        self,
        part: Part<'f, T, N, M>,
    ) -> Result<Vec<T>, Error> {
        self.with(read(part), |view| view.to_vec())
    }

    /// Waits only for the tasks that conflict with `arguments`, then calls `body` on this thread, and
    /// so on every rank.
    ///
    /// # Errors
    /// As [`Flow::spawn`].
    ///
    /// # Panics
    /// If `body` uses this flow.
    #[track_caller]
    pub fn with<A: Arguments<'f>, R>(
        self,
        arguments: A,
        body: impl for<'t> FnOnce(A::Views<'t>) -> R,
    ) -> Result<R, Error> {
        self.0.run(Location::caller(), arguments, body).map_err(flow_error)
    }

    /// Waits for the value of `future`.
    ///
    /// # Errors
    /// If its task failed, or was skipped or cancelled.
    #[track_caller]
    pub fn wait<'a, V: Value + Sync>(self, future: &'a Future<'f, V>) -> Result<&'a V, Error> {
        self.0.wait(Location::caller(), future).map_err(flow_error)
    }

    /// Waits for the value of `future` and for the tasks that read it, and moves it out.
    ///
    /// # Errors
    /// As [`Flow::wait`].
    ///
    /// # Panics
    /// If an argument that reads the future has been made and not yet spawned.
    #[track_caller]
    pub fn take<V: Value + Sync>(self, future: Future<'f, V>) -> Result<V, Error> {
        self.0.take(Location::caller(), future).map_err(flow_error)
    }

    /// A handle by which any thread, or one of the tasks, can cancel the flow.
    pub fn canceller(self) -> Canceller {
        self.0.canceller()
    }
}
