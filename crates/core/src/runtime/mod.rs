//! The threads and modes under which operations run.

mod builder;
mod cost_model;
mod gpus;
mod ranks;
mod room;
mod timeline;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};
use std::thread::LocalKey;
use std::time::Instant;

use isoshard_kernels::Isa;
use isoshard_layout::Device;
use isoshard_runtime::{Budget, Executor, Link, Part};

pub use self::builder::RuntimeBuilder;
pub use self::cost_model::CostModel;
use self::gpus::Cards;
pub use self::ranks::seat;
pub(crate) use self::ranks::{IS_ALONE, current_cluster, or_exit};
pub(crate) use self::room::Room;
pub use self::timeline::Timeline;
use crate::DType;

thread_local!(static CURRENT: RefCell<Option<Runtime>> = const { RefCell::new(None) });
thread_local!(static IS_EXEMPT: Cell<bool> = const { Cell::new(false) });

/// Worker threads and settings. None of them can change a result. Cloning is cheap.
///
/// Operations use a default runtime with one thread for each core, except inside
/// [`run`](Runtime::run). Arrays are not tied to the runtime that made them.
#[derive(Clone, Debug)]
pub struct Runtime {
    shared: Arc<Shared>,
    /// As its settings say, unless this is how it works [on](Runtime::on) a mesh with GPUs.
    is_isolated: bool,
}

#[derive(Debug)]
struct Shared {
    executor: Executor,
    settings: RuntimeBuilder,
    isa: Isa,
    cards: Arc<Cards>,
}

/// What decides the tasks that a runtime without a budget makes of a plan.
#[derive(Debug, PartialEq)]
pub(crate) struct Cutting {
    threads: usize,
    grain: usize,
    instruction_set: &'static str,
    is_isolated: bool,
    forbids_gathers: bool,
}

/// What a runtime's [memory budget](RuntimeBuilder::memory) holds and has moved, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The tiles that are in memory now.
    pub resident: usize,
    /// The most that tiles and copies of them have taken at once.
    pub peak: usize,
    /// Written to the spill file so far.
    pub written: u64,
    /// Read from it so far.
    pub read: u64,
}

impl Runtime {
    /// The default settings, to change and then [`build`](RuntimeBuilder::build).
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::new()
    }

    /// The runtime that this thread's operations use. If a launcher has started several ranks that cannot be
    /// [joined](crate::cluster::join), the default one says why and exits.
    pub fn current() -> Runtime {
        static DEFAULT: LazyLock<Runtime> = LazyLock::new(|| {
            or_exit(Runtime::builder().build().or_else(|_| Runtime::builder().threads(1).build()))
        });
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(|| DEFAULT.clone())
    }

    /// Calls `body` with this runtime as the calling thread's current one.
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Runtime>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        body()
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.shared.executor.threads()
    }

    /// The kernels' instruction set: `avx512`, `avx2+fma` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.shared.isa.name()
    }

    /// The most bytes that arrays may hold at once: the machine's memory, or its container's. Under a
    /// [budget](RuntimeBuilder::memory), it is that plus the space that the spill folder had free.
    ///
    /// On several ranks it is the same on each: their number times the least share that one has of its
    /// machine's memory, and under a budget no limit at all.
    pub fn memory_limit(&self) -> usize {
        match (self.seat().and(self.shared.executor.cluster()), self.shared.executor.budget()) {
            (Some(_), Some(_)) => isize::MAX as usize,
            (Some(cluster), None) => {
                cluster.resources().least_memory.saturating_mul(cluster.seat().ranks)
            }
            (None, budget) => budget.map_or_else(isoshard_runtime::memory_limit, Budget::capacity),
        }
    }

    /// The [budget](RuntimeBuilder::memory) in bytes, if there is one.
    pub fn memory_budget(&self) -> Option<usize> {
        self.shared.executor.budget().map(Budget::bytes)
    }

    /// Waits for all work, then tells how the [budget](RuntimeBuilder::memory) is used, if there is one.
    pub fn memory_use(&self) -> Option<MemoryUse> {
        let executor = &self.shared.executor;
        executor.drain();
        let (resident, peak) = executor.budget()?.resident();
        let [written, read] =
            [Link::ToDisk, Link::FromDisk].map(|link| executor.monitor().bytes(link));
        Some(MemoryUse { resident, peak, written, read })
    }

    /// What the runtime has learned so far of the costs of tasks and transfers.
    pub fn cost_model(&self) -> CostModel {
        CostModel(self.shared.executor.monitor().costs())
    }

    /// Like [`run`](Runtime::run), but also waits for all work, and returns a record of the tasks that
    /// were spawned meanwhile. It takes memory for each.
    ///
    /// # Panics
    /// If the runtime is being recorded already.
    #[track_caller]
    pub fn record<R>(&self, body: impl FnOnce() -> R) -> (R, Timeline) {
        self.shared.executor.drain();
        let start = Instant::now();
        let recorded = self.shared.executor.record(|| self.run(body));
        let (result, log) = recorded.expect("record: the runtime is being recorded already");
        (result, Timeline::new(log, start, self.threads()))
    }

    /// Waits for all work, then gives the bytes that tasks have copied from one device's private
    /// memory to another's. That happens only on GPUs and in [isolated](RuntimeBuilder::isolated) mode.
    pub fn bytes_copied(&self) -> u64 {
        self.shared.executor.drain();
        self.shared.executor.monitor().bytes(Link::Devices)
    }

    /// Waits for all work, then gives the bytes of elements and values that other ranks have sent this one.
    pub fn bytes_received(&self) -> u64 {
        self.shared.executor.drain();
        self.shared.executor.monitor().bytes(Link::Ranks)
    }

    pub(crate) fn executor(&self) -> &Executor {
        &self.shared.executor
    }

    pub(crate) fn cutting(&self) -> Cutting {
        Cutting {
            threads: self.threads(),
            grain: self.grain(),
            instruction_set: self.instruction_set(),
            is_isolated: self.is_isolated(),
            forbids_gathers: self.forbids_gathers(),
        }
    }

    /// A runtime with the same settings, whose tasks go into a script.
    pub(crate) fn recorder(&self) -> Runtime {
        let Shared { executor, settings, isa, cards } = &*self.shared;
        let (executor, settings, cards) =
            (executor.recorder(), settings.clone(), Arc::clone(cards));
        Runtime { shared: Arc::new(Shared { executor, settings, isa: *isa, cards }), ..*self }
    }

    pub(crate) fn isa(&self) -> Isa {
        self.shared.isa
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.is_isolated
    }

    pub(crate) fn forbids_gathers(&self) -> bool {
        self.shared.settings.forbids_gathers && !IS_EXEMPT.get()
    }

    pub(crate) fn tile(&self) -> Option<usize> {
        self.shared.settings.tile.map(usize::from)
    }

    pub(crate) fn grain(&self) -> usize {
        self.shared.settings.grain
    }

    /// How large a task on `parts` may be, if they or this runtime are under a budget, or they are a GPU's.
    pub(crate) fn room_for<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Option<Room> {
        let under = |budget: Option<usize>| budget.map(|budget| Room::new(budget, self.threads()));
        let rooms =
            parts.into_iter().flat_map(|part| [under(part.budget()), self.room_on_gpu(part)]);
        rooms.chain([under(self.memory_budget())]).flatten().min()
    }

    /// The same for GPUs, as far as all ranks know: by the budget that was given, if any.
    pub(crate) fn common_room_on_gpus(&self) -> Option<Room> {
        self.shared.settings.gpu_memory.map(Room::on_gpu)
    }

    /// Whose memory a new buffer for `device` is, if not everybody's.
    fn owner(&self, device: Device) -> Option<Device> {
        (self.is_isolated || device.is_gpu()).then_some(device)
    }

    /// A new buffer for `device`.
    pub(crate) fn allocate(&self, shape: &[usize], dtype: DType, device: Device) -> Part {
        match self.room_for([]) {
            Some(room) => self.allocate_tiled(shape, &room.tile(shape), dtype, device),
            None => Part::new(shape, dtype.size(), self.owner(device)),
        }
    }

    /// A new buffer of zeros for `device`, whose tiles take memory only while they are needed.
    pub(crate) fn allocate_tiled(
        &self,
        shape: &[usize],
        tile: &[usize],
        dtype: DType,
        device: Device,
    ) -> Part {
        let (owner, budget) = (self.owner(device), self.shared.executor.budget());
        Part::tiled((shape, tile), dtype.size(), owner, budget)
    }
}

/// Calls `body`, whose operations may gather even if the runtime forbids that.
pub fn allowing_gathers<R>(body: impl FnOnce() -> R) -> R {
    setting(&IS_EXEMPT, body)
}

/// Calls `body` while this thread's `flag` is set.
pub(crate) fn setting<R>(flag: &'static LocalKey<Cell<bool>>, body: impl FnOnce() -> R) -> R {
    struct Restore(&'static LocalKey<Cell<bool>>, bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(flag, flag.replace(true));
    body()
}
