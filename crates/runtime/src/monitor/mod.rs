//! What an executor observes: the costs that it learns, the bytes that it moves, and on request a log.

mod costs;
mod link;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use isoshard_layout::Device;
use parking_lot::Mutex;

use self::costs::Table;
pub use self::costs::{Costs, TaskCost};
pub(crate) use self::costs::{Estimate, Kind, KindKey};
use self::link::Fit;
pub use self::link::{Link, LinkCost};

/// What a task is called.
#[derive(Clone, Copy, Debug)]
pub enum Name {
    /// The place where it was spawned.
    Site(&'static Location<'static>),
    /// A name of its own.
    Given(&'static str),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Site(site) => site.fmt(f),
            Name::Given(name) => name.fmt(f),
        }
    }
}

/// One task's run.
#[derive(Clone, Debug)]
pub struct TaskEvent {
    /// Its place in program order.
    pub sequence: u64,
    /// Those of the tasks that it had to follow.
    pub earlier: Vec<u64>,
    /// What it is called.
    pub name: Name,
    /// Its device, if it was given one.
    pub device: Option<Device>,
    /// The thread that ran it.
    pub thread: usize,
    /// Whether that thread was inside another task, whose duration then includes this one's.
    pub is_nested: bool,
    /// When its body began.
    pub start: Instant,
    /// How long its body took.
    pub duration: Duration,
}

/// Bytes that went over a link.
#[derive(Clone, Debug)]
pub struct LinkEvent {
    /// Which one.
    pub link: Link,
    /// How many.
    pub bytes: usize,
    /// When they set out.
    pub start: Instant,
    /// How long they took.
    pub duration: Duration,
}

/// What happened during a recording, in no order.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The tasks that were spawned and run.
    pub tasks: Vec<TaskEvent>,
    /// The transfers.
    pub links: Vec<LinkEvent>,
}

/// The observations of one executor and its budget.
#[derive(Debug)]
pub struct Monitor {
    table: Mutex<Table>,
    /// By link, with the bytes that have gone over it.
    links: Mutex<[(Fit, u64); Link::ALL.len()]>,
    /// The number of the first task that is logged.
    horizon: AtomicU64,
    log: Mutex<Log>,
}

impl Monitor {
    /// Starts from the `known` costs. Of those of tasks, it uses the ones for this kind of `device`.
    pub fn new(device: &str, known: &Costs) -> Arc<Self> {
        let fit = |link| known.links.iter().find(|cost| cost.link == link).map(Fit::seeded);
        Arc::new(Monitor {
            table: Mutex::new(Table::new(device, &known.tasks)),
            links: Mutex::new(std::array::from_fn(|index| {
                (fit(Link::ALL[index]).unwrap_or_default(), 0)
            })),
            horizon: AtomicU64::new(u64::MAX),
            log: Mutex::default(),
        })
    }

    /// All that is known by now.
    pub fn costs(&self) -> Costs {
        let links = Link::ALL.iter().filter_map(|&link| self.link(link)).collect();
        Costs { tasks: self.table.lock().costs(), links }
    }

    /// [`Monitor::costs`], without those of other kinds of device.
    pub(crate) fn own_costs(&self) -> Costs {
        let (mut costs, table) = (self.costs(), self.table.lock());
        costs.tasks.retain(|cost| cost.device == table.device);
        costs
    }

    /// The bytes that have gone over `link`.
    pub fn bytes(&self, link: Link) -> u64 {
        self.links.lock()[link as usize].1
    }

    pub(crate) fn estimate(&self, kind: Kind) -> Arc<Estimate> {
        self.table.lock().estimate(kind)
    }

    /// The estimate for another kind of `device`.
    pub(crate) fn estimate_on(&self, device: &str, kind: Kind) -> Arc<Estimate> {
        self.table.lock().estimate_on(device, kind)
    }

    /// How long `bytes` would take over `link`, if any have gone that way.
    pub(crate) fn seconds(&self, link: Link, bytes: usize) -> Option<f64> {
        self.link(link).map(|cost| cost.seconds(bytes))
    }

    /// Notes that `bytes` have gone over `link` between `start` and now.
    pub(crate) fn moved(&self, link: Link, bytes: usize, start: Instant) {
        let duration = start.elapsed();
        let (fit, total) = &mut self.links.lock()[link as usize];
        fit.observe(bytes as f64, duration.as_secs_f64());
        *total += bytes as u64;
        if self.is_logging() {
            self.log.lock().links.push(LinkEvent { link, bytes, start, duration });
        }
    }

    #[inline]
    pub(crate) fn horizon(&self) -> u64 {
        self.horizon.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn is_logging(&self) -> bool {
        self.horizon() != u64::MAX
    }

    pub(crate) fn ran(&self, event: TaskEvent) {
        if event.sequence >= self.horizon() {
            self.log.lock().tasks.push(event);
        }
    }

    /// Logs the tasks from `sequence` on, unless a log is being kept already.
    pub(crate) fn start_log(&self, sequence: u64) -> bool {
        let mut log = self.log.lock();
        let is_free = !self.is_logging();
        if is_free {
            *log = Log::default();
            self.horizon.store(sequence, Ordering::Relaxed);
        }
        is_free
    }

    pub(crate) fn end_log(&self) -> Log {
        let mut log = self.log.lock();
        self.horizon.store(u64::MAX, Ordering::Relaxed);
        std::mem::take(&mut log)
    }

    fn link(&self, link: Link) -> Option<LinkCost> {
        self.links.lock()[link as usize].0.cost(link)
    }
}
