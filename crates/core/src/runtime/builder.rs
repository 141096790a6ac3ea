//! The settings of a runtime.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isoshard_kernels::Isa;
use isoshard_layout::Device;
use isoshard_runtime::ranks::Cluster;
use isoshard_runtime::{Budget, Executor, Monitor, Schedule};

use super::{CostModel, Runtime, Shared, current_cluster};
use crate::Error;
use crate::error::{gpu_error, refuse};
use crate::file::display_path;

const MAX_THREADS: usize = 1024;

/// The settings of a [`Runtime`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    threads: Option<usize>,
    is_isolated: bool,
    pub(super) forbids_gathers: bool,
    is_portable: bool,
    pub(super) tile: Option<NonZeroUsize>,
    schedule: Schedule,
    costs: CostModel,
    memory: Option<usize>,
    spill_folder: Option<PathBuf>,
    pub(super) gpu_memory: Option<usize>,
    pub(super) gpus: Vec<Device>,
    /// The least work that is worth a task of its own, in elements streamed.
    pub(crate) grain: usize,
}

impl RuntimeBuilder {
    pub(super) fn new() -> Self {
        RuntimeBuilder {
            threads: None,
            is_isolated: false,
            forbids_gathers: false,
            is_portable: false,
            tile: None,
            schedule: Schedule::default(),
            costs: CostModel::default(),
            memory: None,
            spill_folder: None,
            gpu_memory: None,
            gpus: Vec::new(),
            grain: 1 << 16,
        }
    }

    /// Sets the number of threads, from 1 to 1024, counting one that waits for a result. The default is one
    /// for each core, of which ranks on one machine take equal shares.
    pub fn threads(self, threads: usize) -> Self {
        RuntimeBuilder { threads: Some(threads), ..self }
    }

    /// Gives every device private memory, so that each planned transfer is a real copy and each
    /// replica is computed by its own device. Otherwise devices share what is equal anyway.
    pub fn isolated(self, is_isolated: bool) -> Self {
        RuntimeBuilder { is_isolated, ..self }
    }

    /// Makes it an [error](crate::ErrorKind::Gather) for an operation to move an operand between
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

    /// Sets how the next task is chosen.
    pub fn schedule(self, schedule: Schedule) -> Self {
        RuntimeBuilder { schedule, ..self }
    }

    /// Starts from what an earlier runtime [learned](Runtime::cost_model).
    pub fn cost_model(self, costs: CostModel) -> Self {
        RuntimeBuilder { costs, ..self }
    }

    /// Keeps the arrays and tiled buffers that this runtime makes within so many bytes of memory. They
    /// are stored in tiles, and those that are needed latest wait in a file.
    pub fn memory(self, bytes: usize) -> Self {
        RuntimeBuilder { memory: Some(bytes), ..self }
    }

    /// Sets the folder for the file of a [`memory`](Self::memory) budget. The default is `TMPDIR` if
    /// that is set, and otherwise `/var/tmp`, since `/tmp` is often kept in memory.
    pub fn spill_folder(self, folder: impl Into<PathBuf>) -> Self {
        RuntimeBuilder { spill_folder: Some(folder.into()), ..self }
    }

    /// Keeps what this runtime allocates on each GPU within so many bytes. What does not fit goes back to the
    /// host, least recently used first. The default is most of the card's memory.
    pub fn gpu_memory(self, bytes: usize) -> Self {
        RuntimeBuilder { gpu_memory: Some(bytes), ..self }
    }

    /// Offers GPUs to the tasks of flows that have a kernel and are not placed on one. Each goes to whichever
    /// of them, or of the CPU, would finish it first. A rank takes those that are its own.
    pub fn gpus(self, devices: impl IntoIterator<Item = Device>) -> Self {
        RuntimeBuilder { gpus: devices.into_iter().collect(), ..self }
    }

    /// Starts the runtime. It spans the [ranks](crate::cluster) that the current one does.
    ///
    /// # Errors
    /// If the number of threads is out of range, the system cannot start them, there is a budget
    /// and no file can be made in the spill folder, or one of the [`gpus`](Self::gpus) cannot be used. And as [`cluster::join`](crate::cluster::join).
    pub fn build(self) -> Result<Runtime, Error> {
        self.build_among(current_cluster()?)
    }

    pub(crate) fn build_among(self, cluster: Option<Arc<Cluster>>) -> Result<Runtime, Error> {
        let all = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let cores = || cluster.as_ref().map_or_else(all, |cluster| cluster.resources().cores);
        let wanted = self.threads.unwrap_or_else(|| cores().min(MAX_THREADS));
        let Some(threads) = NonZeroUsize::new(wanted).filter(|n| n.get() <= MAX_THREADS) else {
            refuse!(Argument, "threads must be from 1 to {MAX_THREADS}, not {wanted}");
        };
        let isa = if self.is_portable { Isa::PORTABLE } else { Isa::best() };
        let monitor = Monitor::new(&format!("cpu/{isa}"), &self.costs.0);
        let budget = self.memory.map(|bytes| self.budget(bytes, &monitor)).transpose()?;
        let executor = Executor::new(threads, self.schedule, monitor, budget, cluster)
            .map_err(|error| Error::from(error).about("cannot start a thread"))?;
        let is_isolated = self.is_isolated;
        let shared = Arc::new(Shared { executor, settings: self, isa, cards: Arc::default() });
        let runtime = Runtime { shared, is_isolated };
        runtime.cards_for(None).map_err(gpu_error)?;
        Ok(runtime)
    }

    fn budget(&self, bytes: usize, monitor: &Arc<Monitor>) -> Result<Budget, Error> {
        let attempt = |folder: &Path| {
            let about = format!("cannot spill to {}", display_path(folder));
            Budget::new(bytes, folder, monitor).map_err(|error| Error::from(error).about(about))
        };
        match &self.spill_folder {
            Some(folder) => attempt(folder),
            None if std::env::var_os("TMPDIR").is_some() => attempt(&std::env::temp_dir()),
            None => attempt(Path::new("/var/tmp")).or_else(|_| attempt(&std::env::temp_dir())),
        }
    }
}
