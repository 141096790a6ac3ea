//! Worker threads, and the submission of tasks to them.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::access::Registration;
use crate::data::{Mode, Storage};
use crate::gpu::{self, Gpu, Operand, Session};
use crate::monitor::{Estimate, Kind};
use crate::ranks::{Cluster, PANICKED, is_in_step};
use crate::schedule::{Place, Queue, Task, is_in_body, next_sequence};
use crate::script::Tape;
use crate::turn::Turn;
use crate::{Access, Budget, Cause, Group, Link, Log, Monitor, Part, Read, Schedule, Write, lent};

type Body = Box<dyn FnOnce(&[Read], &mut [Write<'_>]) -> Result<(), Cause> + Send>;

/// Runs tasks on a fixed number of threads. Dropping it finishes them all.
#[derive(Debug)]
pub struct Executor {
    pub(crate) queue: Arc<Queue>,
    threads: usize,
    workers: Vec<JoinHandle<()>>,
    /// Where tasks go instead, if it is a recorder.
    pub(crate) tape: Option<Mutex<Tape>>,
    budget: Option<Budget>,
    pub(crate) cluster: Option<Arc<Cluster>>,
}

/// Whether a task is worth handing to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// A few microseconds at most: its submitter runs it at once if it is ready.
    Light,
    /// Anything longer.
    Heavy,
}

/// What a task's submitter decides, beside its [`Access`].
pub(crate) struct Terms<'a> {
    pub(crate) weight: Weight,
    pub(crate) estimate: Arc<Estimate>,
    /// Whether to time it even if it is not due a sample.
    pub(crate) is_timed: bool,
    pub(crate) priority: i32,
    pub(crate) thread: Option<usize>,
    /// Tasks to follow, whatever they access.
    pub(crate) after: &'a [Arc<Task>],
}

impl Executor {
    /// Starts one worker fewer than `threads`, since a thread that waits for a task runs tasks. With a
    /// `cluster`, it can take [steps](Executor::step) together with other ranks.
    ///
    /// # Errors
    /// If the system cannot start a thread.
    pub fn new(
        threads: NonZeroUsize,
        schedule: Schedule,
        monitor: Arc<Monitor>,
        budget: Option<Budget>,
        cluster: Option<Arc<Cluster>>,
    ) -> io::Result<Self> {
        let (threads, courier) = (threads.get(), cluster.clone().map(|cluster| cluster as _));
        let queue = Arc::new(Queue::new(threads, schedule, budget.is_some(), monitor, courier));
        let mut executor =
            Executor { queue, threads, workers: Vec::new(), tape: None, budget, cluster };
        for number in 1..threads {
            let queue = Arc::clone(&executor.queue);
            let builder = thread::Builder::new().name(format!("isoshard-{number}"));
            executor.workers.push(builder.spawn(move || queue.work(number))?);
        }
        Ok(executor)
    }

    /// An executor that runs nothing, and takes tasks down for a [script](Executor::script) that this
    /// one can play. They may use only new buffers, and nothing may wait for them.
    pub fn recorder(&self) -> Self {
        let monitor = Arc::clone(&self.queue.monitor);
        let (queue, tape) =
            (Queue::new(1, Schedule::Serial, false, monitor, None), Some(Mutex::default()));
        Executor {
            queue: queue.into(),
            threads: self.threads,
            workers: Vec::new(),
            tape,
            budget: None,
            cluster: None,
        }
    }

    /// Whether it is a [recorder](Executor::recorder).
    pub fn is_recorder(&self) -> bool {
        self.tape.is_some()
    }

    /// The number of threads, counting the one that waits.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// What it has observed.
    pub fn monitor(&self) -> &Monitor {
        &self.queue.monitor
    }

    /// The budget that it was given.
    pub fn budget(&self) -> Option<&Budget> {
        self.budget.as_ref()
    }

    /// The ranks that it was given.
    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref()
    }

    /// Submits a task. It runs after every earlier task that writes what it touches or reads what it
    /// writes. If it panics or inherits a failure, the buffers that it writes are poisoned.
    pub fn spawn(
        &self,
        access: Access,
        weight: Weight,
        body: impl FnOnce(&[Read], &mut [Write<'_>]) + Send + 'static,
    ) {
        self.try_spawn(access, weight, |reads, writes| {
            body(reads, writes);
            Ok(())
        });
    }

    /// [`spawn`](Executor::spawn) for a body that can fail.
    pub fn try_spawn(
        &self,
        access: Access,
        weight: Weight,
        body: impl FnOnce(&[Read], &mut [Write<'_>]) -> Result<(), Cause> + Send + 'static,
    ) {
        self.spawn_boxed(access, weight, Box::new(body));
    }

    /// [`try_spawn`](Executor::try_spawn) for a body that can run again, as a script needs.
    pub fn spawn_kernel(
        &self,
        access: Access,
        weight: Weight,
        body: impl Fn(&[Read], &mut [Write<'_>]) -> Result<(), Cause> + Send + Sync + 'static,
    ) {
        match &self.tape {
            Some(tape) => tape.lock().add(access, Box::new(body)),
            None => self.spawn_boxed(access, weight, Box::new(body)),
        }
    }

    /// Submits a task that queues commands on `gpu`, which is the owner of its last part.
    /// `work` gets the parts there, in their order.
    pub fn spawn_on(
        &self,
        gpu: &Arc<Gpu>,
        access: Access,
        work: impl FnOnce(&mut Session, Vec<Operand>) -> Result<(), Cause> + Send + 'static,
    ) {
        assert!(!self.is_recorder(), "a script has no tasks on GPUs");
        let (device, gpu) =
            (access.parts.last().and_then(|(part, _)| part.owner()), Arc::clone(gpu));
        // Queueing is quick, but what comes from elsewhere may have to be waited for.
        let is_local = access.parts.iter().all(|(part, _)| part.owner() == device);
        let terms = self.plain_terms(&access, if is_local { Weight::Light } else { Weight::Heavy });
        self.submit(Access { device, is_boxed: true, ..access }, terms, move |turn| {
            // A failure reaches whoever reads the result, through the poison.
            let _ = turn.perform_on(&gpu, None, work);
        });
    }

    /// Not generic, so that it is compiled once.
    fn spawn_boxed(&self, access: Access, weight: Weight, body: Body) {
        if let Some(tape) = &self.tape {
            return tape.lock().is_spoiled = true;
        }
        let terms = self.plain_terms(&access, weight);
        if access.is_transfer {
            terms.estimate.guess(|| self.monitor().seconds(Link::Devices, access.bytes_read()));
        }
        self.submit(access, terms, |turn: Turn| {
            let access = turn.access;
            // A failure reaches whoever reads the result, through the poison.
            // SAFETY: these are the turn's own access and loans.
            let _ = turn.perform(|loans| unsafe { lent::with_views(access, loans, body) });
        });
    }

    /// Frees the memory of `tile`, if that is a whole tile under no budget, once the tasks so far are done
    /// with it. Its elements are unspecified afterwards.
    pub fn discard(&self, tile: Part) {
        let piece = tile.buffer.first_piece(tile.outline());
        let is_whole = tile.buffer.is_in_one_tile(tile.outline()) && tile.size() == piece.tile_size;
        if !matches!(tile.buffer.storage, Storage::Tiles { .. }) || !is_whole {
            return;
        }
        let access = Access::new([], [tile.clone()]).named("discard");
        let terms = self.plain_terms(&access, Weight::Light);
        self.submit(access, Terms { priority: i32::MAX, ..terms }, move |turn| {
            // With nothing to save, it cannot fail.
            let _ = gpu::claim((&tile, Mode::Overwrite), turn.task.sequence, None);
            let Storage::Tiles { blocks, .. } = &tile.buffer.storage else {
                unreachable!("it was checked")
            };
            blocks[piece.tile].lock().take();
        });
    }

    fn plain_terms(&self, access: &Access, weight: Weight) -> Terms<'static> {
        let estimate = self.monitor().estimate(Kind::new(access.name, access.bytes()));
        Terms { weight, estimate, is_timed: false, priority: 0, thread: None, after: &[] }
    }

    /// Returns when no task is left. Inside a task, that moment cannot come, so it returns at once.
    pub fn drain(&self) {
        self.queue.help_until(true, || is_in_body() || self.queue.is_empty());
    }

    /// Calls `body`, waits for all tasks, and returns those that were spawned meanwhile. It does
    /// nothing if another log is being kept.
    pub fn record<R>(&self, body: impl FnOnce() -> R) -> Option<(R, Log)> {
        struct Recording<'a>(&'a Monitor);
        impl Drop for Recording<'_> {
            fn drop(&mut self) {
                self.0.end_log();
            }
        }
        if !self.monitor().start_log(next_sequence()) {
            return None;
        }
        let recording = Recording(self.monitor());
        let result = body();
        self.drain();
        std::mem::forget(recording);
        Some((result, self.monitor().end_log()))
    }

    /// Queues `work`, which calls [`Turn::perform`] or else poisons what the task writes.
    pub(crate) fn submit(
        &self,
        mut access: Access,
        terms: Terms,
        work: impl FnOnce(Turn) + Send + 'static,
    ) -> Arc<Task> {
        let Terms { weight, estimate, is_timed, priority, thread, after } = terms;
        let queue = &self.queue;
        let is_of_flow = access.group.as_ref().is_some_and(Group::is_flow);
        let may_wait = !is_in_step();
        queue.help_until(is_of_flow, || !may_wait || queue.has_room(is_of_flow) || is_in_body());
        access.moment = queue.moment();
        let place = Place {
            queue: Arc::clone(queue),
            group: access.group.take(),
            estimate,
            priority,
            thread,
            errand: None,
        };
        let Registration { task, mut earlier, fresh } = access.register(Some(place));
        earlier.extend(after.iter().cloned());
        let numbers = task.is_logged().then(|| earlier.iter().map(|task| task.sequence).collect());

        let job = Box::new(move |task: &Task| {
            work(Turn { access: &access, task, is_timed, earlier: numbers });
            access.release_tiles(task.sequence);
        });
        let is_serial =
            (queue.schedule == Schedule::Serial && may_wait) || (is_in_body() && is_of_flow);
        if is_serial {
            earlier.iter().for_each(|earlier| earlier.wait());
        }
        let is_light = weight == Weight::Light && !matches!(queue.schedule, Schedule::Random(_));
        let stays_here = (is_serial || is_light) && (thread.is_none() || is_in_body());
        match task.arm(job, fresh, &earlier) {
            true if stays_here => task.run(0),
            is_ready => queue.accept(&task, is_ready),
        }
        if is_serial {
            task.wait();
        }
        task
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        if let Some(cluster) = &self.cluster
            && thread::panicking()
            && !self.queue.is_empty()
            && !is_in_body()
        {
            cluster.abandon(PANICKED);
        }
        // Even inside a task of another executor, since none of these can be waiting for that one.
        self.queue.help_until(true, || self.queue.is_empty());
        self.queue.close();
        for worker in self.workers.drain(..) {
            // A body's panic is caught where it runs, so there is none to pass on.
            let _ = worker.join();
        }
    }
}
