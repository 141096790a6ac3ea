//! Starting MPI for a program that knows nothing of it, and ending it when the process exits.
//!
//! MPI must be finalised by the thread that initialised it, so one is kept for both. Finalising waits for
//! all ranks, and a rank that fails cannot count on the others coming. It gives them a moment, in which the
//! leader can print an error that they share, and then aborts the job.

use std::ffi::c_int;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::ranks::{Cluster, ErrorCodec, What};
use crate::schedule::is_in_body;

/// How long a rank that exits with a failure waits for the others.
const GRACE: Duration = Duration::from_secs(3);

static CLUSTER: OnceLock<Arc<Cluster>> = OnceLock::new();
/// The exit handler runs after its thread's locals are gone, which the locks of `std` do not need.
static STAGE: (Mutex<Stage>, Condvar) = (Mutex::new(Stage::Running), Condvar::new());

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Exiting(c_int),
    /// All ranks have come, so there is no need to abort.
    Finalising,
    /// With whether they ran one program to its end.
    Over(bool),
}

/// Joins the `expected` number of ranks. If the program has started MPI, its ranks are its own affair.
pub(in crate::ranks) fn join_world(
    expected: usize,
    errors: ErrorCodec,
) -> Result<Option<Arc<Cluster>>, String> {
    if mpi::environment::is_initialized() {
        return Ok(None);
    }
    let (sender, receiver) = mpsc::channel();
    let builder = thread::Builder::new().name("isoshard-mpi".to_owned());
    let keeper = builder.spawn(move || keep(expected, errors, |joined| _ = sender.send(joined)));
    keeper.map_err(|error| format!("cannot start a thread: {error}"))?;
    let cluster = receiver.recv().unwrap_or_else(|_| Err("cannot start MPI".to_owned()))?;
    CLUSTER.get_or_init(|| Arc::clone(&cluster));
    call_at_exit();
    Ok(Some(cluster))
}

/// The life of the thread that keeps MPI.
fn keep(expected: usize, errors: ErrorCodec, tell: impl FnOnce(Result<Arc<Cluster>, String>)) {
    let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Serialized) else {
        return;
    };
    let world = universe.world();
    let joined = if threading < Threading::Serialized {
        Err("this MPI cannot be called from several threads, which isoshard needs".to_owned())
    } else if world.size() == 1 {
        Err(format!(
            "this program was launched as {expected} ranks, but MPI sees only one; use the launcher of the \
             MPI that it was built with, or `srun --mpi=pmix`"
        ))
    } else {
        super::join(&world, errors)
    };
    let membership = match joined {
        Ok(membership) => membership,
        Err(reason) => {
            drop(universe);
            return tell(Err(reason));
        }
    };
    tell(Ok(Arc::clone(membership.cluster())));
    let Stage::Exiting(status) = wait(None, |stage| stage != Stage::Running) else { return };
    let outcome = membership.leave(match status {
        0 => What::Text("the end of the program"),
        _ => What::Other(Arc::new(format!("the end of the program, with the status {status}"))),
    });
    if let (Err(failure), 0, 0) = (&outcome, status, world.rank()) {
        eprintln!("isoshard: {failure}");
    }
    advance(Stage::Finalising);
    drop(universe);
    advance(Stage::Over(outcome.is_ok()));
}

fn exit(status: c_int) {
    // The task that is exiting would never finish.
    let is_stuck = is_in_body();
    if !is_stuck {
        advance(Stage::Exiting(status));
    }
    let have_come = |stage| matches!(stage, Stage::Finalising | Stage::Over(_));
    if is_stuck || !have_come(wait((status != 0).then_some(GRACE), have_come)) {
        let cluster = CLUSTER.get().expect("the handler comes after it");
        let status = if status == 0 { 1 } else { status };
        cluster.interrupt(GRACE / 3, || SimpleCommunicator::world().abort(status));
    }
    if wait(None, |stage| stage != Stage::Finalising) == Stage::Over(false) && status == 0 {
        // SAFETY: it ends the process, and may be called in an exit handler.
        unsafe { libc::_exit(1) }
    }
}

#[cfg(target_env = "gnu")]
fn call_at_exit() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        exit(status);
    }
    // SAFETY: this is glibc's declaration, and the handler ignores its argument.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Without the status, a rank that fails waits until the others hear of that at their next step.
#[cfg(not(target_env = "gnu"))]
fn call_at_exit() {
    extern "C" fn handler() {
        exit(0);
    }
    // SAFETY: the handler takes nothing and does not unwind.
    unsafe { libc::atexit(handler) };
}

fn advance(stage: Stage) {
    *STAGE.0.lock().unwrap_or_else(PoisonError::into_inner) = stage;
    STAGE.1.notify_all();
}

/// The stage once it `is_awaited`, or else after `limit`.
fn wait(limit: Option<Duration>, is_awaited: impl Fn(Stage) -> bool) -> Stage {
    let stage = STAGE.0.lock().unwrap_or_else(PoisonError::into_inner);
    let waited = STAGE
        .1
        .wait_timeout_while(stage, limit.unwrap_or(Duration::MAX), |stage| !is_awaited(*stage));
    *waited.unwrap_or_else(PoisonError::into_inner).0
}
