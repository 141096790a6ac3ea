//! GPUs as places for tasks and their data.
//!
//! A buffer always belongs to the host. A GPU holds *mirrors* of boxes of it, and `mirror` knows which of
//! their elements are current, and which the host lacks. A task brings what it needs to where it runs, so
//! data stays on a GPU until something else wants it or the `heap` needs its room.
//!
//! A GPU does its commands in order. So a task there ends as soon as its `session` has queued them: any
//! later use of its results is a later command, or waits for one.

mod driver;
mod heap;
mod mirror;
mod operand;
mod regions;
mod session;
mod traffic;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use self::driver::{Allocation, Driver, LARGEST_COPY, Rows};
use self::heap::{Heap, block_size};
pub(crate) use self::mirror::{Mirrors, claim, retire, stale_bytes, synchronize};
pub use self::operand::Operand;
pub use self::session::Session;
use crate::{Access, Cause, Part};

/// One GPU's memory under a budget, and the turn of tasks at its queue.
#[derive(Debug)]
pub struct Gpu {
    driver: Arc<dyn Driver>,
    budget: usize,
    /// Held by a session. It is taken before a buffer's mirrors, and those before the heap.
    turn: Mutex<()>,
    heap: Mutex<Heap>,
    /// When the tasks so far are expected to be done.
    busy_until: Mutex<Instant>,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
    tasks: AtomicU64,
}

/// What a GPU holds and has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuUse {
    /// The most bytes that may be allocated there.
    pub budget: usize,
    /// The bytes that hold data now.
    pub resident: usize,
    /// The most bytes that have been allocated at once.
    pub peak: usize,
    /// The bytes that have been copied to it.
    pub uploaded: u64,
    /// The bytes that have been copied from it.
    pub downloaded: u64,
    /// The tasks that have run there.
    pub tasks: u64,
}

impl Gpu {
    /// A place that allocates up to `budget` bytes from `driver`.
    pub fn new(driver: Arc<dyn Driver>, budget: usize) -> Arc<Self> {
        let (turn, heap, uploaded, downloaded, tasks) = Default::default();
        let busy_until = Mutex::new(Instant::now());
        Arc::new(Gpu { driver, budget, turn, heap, busy_until, uploaded, downloaded, tasks })
    }

    /// The most bytes that it allocates.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Its figures so far.
    pub fn usage(&self) -> GpuUse {
        let (resident, peak) = self.heap.lock().usage();
        let [uploaded, downloaded, tasks] =
            [&self.uploaded, &self.downloaded, &self.tasks].map(|count| count.load(Relaxed));
        GpuUse { budget: self.budget, resident, peak, uploaded, downloaded, tasks }
    }

    /// Waits for all commands so far.
    ///
    /// # Errors
    /// If one has failed.
    pub fn synchronize(&self) -> Result<(), Cause> {
        self.driver.synchronize()
    }

    /// What learned costs know it by.
    pub(crate) fn model(&self) -> &str {
        self.driver.model()
    }

    /// Whether a task would find room for its parts and some scratch.
    pub(crate) fn has_room_for(&self, access: &Access) -> bool {
        let sizes =
            || access.parts.iter().map(|(part, _)| block_size(part.footprint().min(self.budget)));
        let is_countable = |part: &Part| part.footprint() / part.element_size() < 1 << 31;
        access.parts.iter().all(|(part, _)| is_countable(part))
            && sizes().all(|size| size <= self.driver.largest_allocation())
            && sizes().sum::<usize>() <= self.budget / 2
    }

    /// The seconds that a new task is expected to wait for those before it.
    pub(crate) fn backlog(&self) -> f64 {
        self.busy_until.lock().saturating_duration_since(Instant::now()).as_secs_f64()
    }

    pub(crate) fn add_to_backlog(&self, seconds: f32) {
        let mut until = self.busy_until.lock();
        *until = Instant::now().max(*until) + Duration::from_secs_f32(seconds);
    }
}
