//! The tasks that are ready, and the threads that wait for one.
//!
//! Thread 0 is whichever thread is waiting for a result; the others are workers. A ready task goes to
//! one thread's own list if it is placed there, to that of the thread that made it ready if it is left
//! to work stealing, and otherwise to the shared [`Ranking`].

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::parking::Parking;
use super::ranking::Ranking;
use super::window::Window;
use super::{Schedule, Task, is_in_body};
use crate::failure::Moment;
use crate::memory::Stall;
use crate::monitor::Monitor;

/// How long an idle thread looks for work before it sleeps. Waking one takes about as long, which
/// would be a good part of a small product's time.
pub(crate) const PATIENCE: Duration = Duration::from_micros(200);

/// How long a thread that waits looks for messages before it leaves that to the courier's own thread.
const PATIENCE_FOR_MESSAGES: Duration = Duration::from_millis(50);

/// What carries messages between ranks. It does its work on the threads that call it.
pub(crate) trait Courier: std::fmt::Debug + Send + Sync {
    /// Moves messages on, and tells whether any did move. Unless this thread `is_idle`, small ones may
    /// wait a little for company.
    fn progress(&self, is_idle: bool) -> bool;

    /// Whether some errand has started and not ended.
    fn is_busy(&self) -> bool;

    fn moment(&self) -> Moment;
}

thread_local! {
    /// This thread's number, for traces.
    pub(crate) static THREAD: Cell<usize> = const { Cell::new(0) };
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) schedule: Schedule,
    /// Whether to keep to program order, which is what a memory budget plans for.
    keeps_order: bool,
    pub(crate) monitor: Arc<Monitor>,
    courier: Option<Arc<dyn Courier>>,
    /// By thread.
    placed: Box<[CachePadded<List>]>,
    stealable: Box<[CachePadded<List>]>,
    ranking: Mutex<Ranking>,
    /// The ranked tasks of the library and of flows, and those with a priority above the default.
    ranked: CachePadded<[AtomicUsize; 3]>,
    /// For the library and for flows.
    windows: CachePadded<[Window; 2]>,
    /// Workers sleep here until there is a task.
    work: Parking,
    /// Other threads sleep here until anything changes.
    progress: Parking,
    is_closed: AtomicBool,
}

/// Tasks, with a count that idle threads can watch without the lock.
#[derive(Debug, Default)]
struct List {
    tasks: Mutex<VecDeque<Arc<Task>>>,
    len: AtomicUsize,
}

impl List {
    fn push(&self, task: Arc<Task>) {
        let mut tasks = self.tasks.lock();
        tasks.push_back(task);
        self.len.store(tasks.len(), Relaxed);
    }

    fn pop(&self, end: fn(&mut VecDeque<Arc<Task>>) -> Option<Arc<Task>>) -> Option<Arc<Task>> {
        let mut tasks = self.has_tasks().then(|| self.tasks.lock())?;
        end(&mut tasks).inspect(|_| self.len.store(tasks.len(), Relaxed))
    }

    fn has_tasks(&self) -> bool {
        self.len.load(Relaxed) > 0
    }
}

impl Queue {
    pub(crate) fn new(
        threads: usize,
        schedule: Schedule,
        keeps_order: bool,
        monitor: Arc<Monitor>,
        courier: Option<Arc<dyn Courier>>,
    ) -> Self {
        let lists = || (0..threads).map(|_| CachePadded::default()).collect();
        let seed = if let Schedule::Random(seed) = schedule { Some(seed) } else { None };
        let (ranked, windows, work, progress, is_closed) = Default::default();
        let (placed, stealable, ranking) = (lists(), lists(), Mutex::new(Ranking::new(seed)));
        Queue {
            schedule,
            keeps_order,
            monitor,
            courier,
            placed,
            stealable,
            ranking,
            ranked,
            windows,
            work,
            progress,
            is_closed,
        }
    }

    pub(crate) fn threads(&self) -> usize {
        self.placed.len()
    }

    pub(crate) fn moment(&self) -> Moment {
        self.courier.as_ref().map_or_else(Moment::default, |courier| courier.moment())
    }

    /// Whether one more task of a flow, or else of the library, may be submitted.
    pub(crate) fn has_room(&self, is_of_flow: bool) -> bool {
        self.window(is_of_flow).has_room(self.threads())
    }

    pub(crate) fn is_empty(&self) -> bool {
        // A flow's task may leave one of the library's behind, so those are counted last.
        [true, false].iter().all(|&of_flows| self.window(of_flows).is_empty())
    }

    pub(super) fn admit(&self, is_of_flow: bool, fresh: usize) {
        self.window(is_of_flow).admit(fresh);
    }

    /// Undoes [`Queue::admit`].
    pub(super) fn retire(&self, is_of_flow: bool, fresh: usize) {
        self.window(is_of_flow).retire(fresh);
        self.progress.wake_all();
    }

    fn window(&self, of_flows: bool) -> &Window {
        &self.windows[usize::from(of_flows)]
    }

    pub(super) fn hasten(&self, task: &Task) {
        self.ranking.lock().hasten(task);
    }

    /// Under a budget a tiny task may wait long for its tiles, and has to be seen coming.
    #[inline]
    pub(crate) fn runs_tiny_tasks_at_once(&self) -> bool {
        self.schedule == Schedule::Learned && !self.keeps_order
    }

    /// Takes a task that has just been [armed](Task::arm), and has the longest path through it measured if
    /// that could decide a turn.
    pub(crate) fn accept(&self, task: &Arc<Task>, is_ready: bool) {
        if self.schedule == Schedule::Learned && !self.keeps_order && task.place().group.is_some() {
            self.ranking.lock().watch(task);
        }
        if is_ready {
            self.push(task, 0);
        }
    }

    /// Takes a task that `thread` has made ready.
    pub(super) fn push(&self, task: &Arc<Task>, thread: usize) {
        let place = task.place();
        if place.errand.is_some() {
            return task.start();
        }
        let is_left_to_stealing = match self.schedule {
            Schedule::Learned => place.estimate.is_short() && !self.keeps_order,
            schedule => schedule == Schedule::WorkStealing,
        };
        if let Some(thread) = place.thread {
            self.placed[thread].push(Arc::clone(task));
            self.work.wake_all();
        } else if is_left_to_stealing && place.priority == 0 && task.is_of_flow() {
            self.stealable[thread].push(Arc::clone(task));
            self.work.wake_one();
        } else {
            let mut ranking = self.ranking.lock();
            self.counts_of(task).for_each(|count| _ = count.fetch_add(1, Relaxed));
            ranking.push(Arc::clone(task));
            drop(ranking);
            self.work.wake_one();
        }
        self.progress.wake_all();
    }

    /// Makes the workers return. No task may be left.
    pub(crate) fn close(&self) {
        self.ranking.lock().clear();
        self.is_closed.store(true, Relaxed);
        self.work.wake_all();
    }

    /// The life of a worker.
    pub(crate) fn work(&self, thread: usize) {
        THREAD.set(thread);
        self.run_until(thread, true, &self.work, || self.is_closed.load(Relaxed));
    }

    /// Runs tasks until `is_done`, which may turn true only as one of this queue's tasks finishes.
    /// Those of flows are among them if it `takes_flows` or another rank may be waiting for them, unless
    /// it is inside a task.
    pub(crate) fn help_until(&self, takes_flows: bool, is_done: impl Fn() -> bool) {
        if !is_done() {
            let _stall = Stall::begin();
            let takes_flows = (takes_flows || self.courier.is_some()) && !is_in_body();
            self.run_until(0, takes_flows, &self.progress, is_done);
        }
    }

    fn run_until(
        &self,
        thread: usize,
        takes_flows: bool,
        parking: &Parking,
        is_done: impl Fn() -> bool,
    ) {
        let has_reason = || is_done() || self.has_tasks(thread, takes_flows);
        let courier = || self.courier.as_deref().filter(|courier| courier.is_busy());
        let progress = |is_idle| courier().is_some_and(|courier| courier.progress(is_idle));
        let patience = || match courier() {
            Some(_) if thread == 0 => PATIENCE_FOR_MESSAGES,
            _ => PATIENCE,
        };
        progress(false);
        while !is_done() {
            if let Some(task) = self.pop(thread, takes_flows) {
                task.run(thread);
                progress(false);
                continue;
            }
            let (start, mut is_crowded) = (Instant::now(), false);
            while !has_reason() && start.elapsed() < patience() {
                if progress(true) {
                    continue;
                } else if is_crowded {
                    std::thread::sleep(PATIENCE / 4);
                } else {
                    // Where other work is waiting for the core, a thread that yields gets it back late, and
                    // one that sleeps early.
                    let before = start.elapsed();
                    std::thread::yield_now();
                    is_crowded = start.elapsed() > before + 5 * PATIENCE;
                }
            }
            if !has_reason() {
                parking.sleep_unless(has_reason);
            }
        }
        // The thread goes back to its program, perhaps for long.
        progress(true);
    }

    fn has_tasks(&self, thread: usize, takes_flows: bool) -> bool {
        let has_listed =
            || self.stealable.iter().chain([&self.placed[thread]]).any(|l| l.has_tasks());
        self.has_ranked(takes_flows) || (takes_flows && has_listed())
    }

    fn has_ranked(&self, takes_flows: bool) -> bool {
        self.ranked[..=usize::from(takes_flows)].iter().any(|count| count.load(Relaxed) > 0)
    }

    /// Short tasks go before ranked ones, since they cost little and may hold up much.
    fn pop(&self, thread: usize, takes_flows: bool) -> Option<Arc<Task>> {
        if !takes_flows {
            return self.pop_ranked(false);
        }
        let (before, after) = self.stealable.split_at(thread);
        let urgent = || (self.ranked[2].load(Relaxed) > 0).then(|| self.pop_ranked(true)).flatten();
        let stolen = || after.iter().chain(before).find_map(|list| list.pop(VecDeque::pop_front));
        (self.placed[thread].pop(VecDeque::pop_front))
            .or_else(urgent)
            .or_else(|| self.stealable[thread].pop(VecDeque::pop_back))
            .or_else(stolen)
            .or_else(|| self.pop_ranked(true))
    }

    fn pop_ranked(&self, takes_flows: bool) -> Option<Arc<Task>> {
        let mut ranking = self.has_ranked(takes_flows).then(|| self.ranking.lock())?;
        let task = ranking.pop(takes_flows)?;
        self.counts_of(&task).for_each(|count| _ = count.fetch_sub(1, Relaxed));
        Some(task)
    }

    /// The counters in `ranked` that include `task`.
    fn counts_of(&self, task: &Task) -> impl Iterator<Item = &AtomicUsize> {
        let urgent = (task.place().priority > 0).then_some(&self.ranked[2]);
        [&self.ranked[usize::from(task.is_of_flow())]].into_iter().chain(urgent)
    }
}
