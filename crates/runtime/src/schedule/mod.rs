//! The graph of unfinished tasks, and the choice of which to run next.

mod group;
mod links;
mod parking;
mod queue;
mod ranking;
mod sequence;
mod task;
mod window;

pub use self::group::Group;
pub(crate) use self::queue::{Courier, PATIENCE, Queue, THREAD};
pub(crate) use self::sequence::{hold_program_order, next_sequence, sequences};
pub(crate) use self::task::{
    Place, Task, Tasks, Way, body_depth, enter_body, is_in_body, try_body,
};

/// What `links` and `parking` are built from. Their tests put loom's models in its place.
mod sync {
    pub(super) use std::sync::{Condvar, Mutex, atomic};
}

/// How the next task is chosen among those that are ready. No choice can change a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// By learned costs. The task that heads the longest path goes first. Tasks under 20 µs go to
    /// work stealing instead, and those under 2 µs run on the thread that spawns them.
    #[default]
    Learned,
    /// Each thread runs the newest of the flow's tasks that it made ready, or else the oldest of
    /// another thread's.
    WorkStealing,
    /// Each task runs as it is spawned, which suits a debugger.
    Serial,
    /// In an order drawn from this seed, to check that a flow declares all that it depends on. On one
    /// thread the order can be repeated.
    Random(u64),
}
