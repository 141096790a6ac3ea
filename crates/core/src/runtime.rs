//! The threads and modes under which operations run.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use isoshard_kernels::Isa;
use isoshard_layout::Device;
use isoshard_runtime::{Executor, Part};

use crate::error::refuse;
use crate::{DType, Error, ErrorKind};

const MAX_THREADS: usize = 1024;

thread_local!(static CURRENT: RefCell<Option<Runtime>> = const { RefCell::new(None) });

/// Worker threads and settings. None of them can change a result. Cloning is cheap.
///
/// Operations use a default runtime with one thread for each core, except inside
/// [`run`](Runtime::run). Arrays are not tied to the runtime that made them.
#[derive(Clone, Debug)]
pub struct Runtime(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    executor: Executor,
    settings: RuntimeBuilder,
    isa: Isa,
    bytes_copied: Arc<AtomicU64>,
}

/// The settings of a [`Runtime`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    threads: usize,
    is_isolated: bool,
    forbids_gathers: bool,
    is_portable: bool,
    tile: Option<NonZeroUsize>,
    /// The least work that is worth a task of its own, in elements streamed.
    pub(crate) grain: usize,
}

impl RuntimeBuilder {
    /// Sets the number of threads, from 1 to 1024, counting one that waits for a result.
    pub fn threads(self, threads: usize) -> Self {
        RuntimeBuilder { threads, ..self }
    }

    /// Gives every device private memory, so that each planned transfer is a real copy and each
    /// replica is computed by its own device. Otherwise devices share what is equal anyway.
    pub fn isolated(self, is_isolated: bool) -> Self {
        RuntimeBuilder { is_isolated, ..self }
    }

    /// Makes it an error of kind [`ErrorKind::Gather`] for an operation to move an operand between
    /// devices. It is still allowed to place an unplaced array, to exchange partial results and
    /// the computed tiles of a factorisation, and to finish a leaf of a dot product that a shard's
    /// edge cuts.
    pub fn forbid_gathers(self, forbids_gathers: bool) -> Self {
        RuntimeBuilder { forbids_gathers, ..self }
    }

    /// Uses the portable kernels instead of the fastest that the processor has.
    pub fn portable(self, is_portable: bool) -> Self {
        RuntimeBuilder { is_portable, ..self }
    }

    /// Sets the side of the tiles in which linear algebra works, or with 0 leaves it to the library.
    /// It is raised where a matrix would have more than 256 tiles along both sides.
    pub fn tile(self, side: usize) -> Self {
        RuntimeBuilder { tile: NonZeroUsize::new(side), ..self }
    }

    /// Starts the runtime.
    ///
    /// # Errors
    /// If the number of threads is out of range, or the system cannot start them.
    pub fn build(self) -> Result<Runtime, Error> {
        let Some(threads) = NonZeroUsize::new(self.threads).filter(|n| n.get() <= MAX_THREADS)
        else {
            refuse!(Argument, "threads must be from 1 to {MAX_THREADS}, not {}", self.threads);
        };
        let executor = Executor::new(threads)
            .map_err(|error| Error::new(ErrorKind::Io, error).about("cannot start a thread"))?;
        let isa = if self.is_portable { Isa::PORTABLE } else { Isa::best() };
        Ok(Runtime(Arc::new(Shared {
            executor,
            settings: self,
            isa,
            bytes_copied: Arc::default(),
        })))
    }
}

impl Runtime {
    /// The default settings, to change and then [`build`](RuntimeBuilder::build).
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder {
            threads: std::thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS)),
            is_isolated: false,
            forbids_gathers: false,
            is_portable: false,
            tile: None,
            grain: 1 << 16,
        }
    }

    /// The runtime that this thread's operations use.
    pub fn current() -> Runtime {
        static DEFAULT: LazyLock<Runtime> = LazyLock::new(|| {
            let runtime =
                Runtime::builder().build().or_else(|_| Runtime::builder().threads(1).build());
            runtime.expect("a runtime of one thread starts none")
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
        self.0.executor.threads()
    }

    /// The kernels' instruction set: `avx512`, `avx2+fma` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.0.isa.name()
    }

    /// The most bytes that arrays may hold at once: the machine's memory, or its container's.
    pub fn memory_limit(&self) -> usize {
        isoshard_runtime::memory_limit()
    }

    /// Waits for all work, then gives the bytes that tasks have copied from one device's private
    /// memory to another's. That happens only in [isolated](RuntimeBuilder::isolated) mode.
    pub fn bytes_copied(&self) -> u64 {
        self.0.executor.drain();
        self.0.bytes_copied.load(Ordering::Relaxed)
    }

    pub(crate) fn executor(&self) -> &Executor {
        &self.0.executor
    }

    pub(crate) fn isa(&self) -> Isa {
        self.0.isa
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.0.settings.is_isolated
    }

    pub(crate) fn forbids_gathers(&self) -> bool {
        self.0.settings.forbids_gathers
    }

    pub(crate) fn tile(&self) -> Option<usize> {
        self.0.settings.tile.map(NonZeroUsize::get)
    }

    pub(crate) fn grain(&self) -> usize {
        self.0.settings.grain
    }

    pub(crate) fn traffic(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.0.bytes_copied)
    }

    /// A new buffer for `device`.
    pub(crate) fn allocate(&self, shape: &[usize], dtype: DType, device: Device) -> Part {
        Part::new(shape, dtype.size(), self.is_isolated().then_some(device))
    }
}
