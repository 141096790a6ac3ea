//! Finding GPUs, opening them, and giving them tasks.

use std::sync::{Arc, LazyLock, OnceLock};

use isoshard_layout::{Device, DeviceKind};
use isoshard_runtime::flow::offload::Lent;
use isoshard_runtime::gpu::{Gpu, Operand, Session};
use isoshard_runtime::{Access, Cause, Executor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::backend::Backend;
use crate::{GpuInfo, Kernel, Operation, conformance, mock};

/// An open GPU that keeps the contract, and a budget of its memory. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Card {
    backend: Arc<dyn Backend>,
    gpu: Arc<Gpu>,
}

/// The GPUs of one `kind` that this process can see, of which there is at least one.
///
/// # Errors
/// If there is none, with the reason: this build, the driver, or the machine.
pub fn list(kind: DeviceKind) -> Result<Vec<GpuInfo>, Cause> {
    let found = match kind {
        #[cfg(feature = "opencl")]
        DeviceKind::OpenCl => crate::opencl::list(),
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => crate::cuda::list(),
        DeviceKind::Mock => Ok(mock::list()),
        DeviceKind::Cpu => Err("it is no kind of GPU".to_owned()),
        _ => Err(format!("this build lacks the cargo feature `{kind}`")),
    };
    let found = found.and_then(|all| {
        if all.is_empty() { Err("the driver has found none".to_owned()) } else { Ok(all) }
    });
    found.map_err(|reason| Cause::Gpu(format!("there is no {kind} device: {reason}")))
}

impl Card {
    /// The card that [`list`] gives as `device`. It is opened and tested once, and then shared by the whole
    /// process, budget and all.
    ///
    /// # Errors
    /// If there is no such card, or it cannot keep the contract.
    pub fn open(device: Device) -> Result<Card, Cause> {
        type Opening = OnceLock<Result<Card, Cause>>;
        static CARDS: LazyLock<Mutex<FxHashMap<Device, Arc<Opening>>>> =
            LazyLock::new(Mutex::default);
        let opening = Arc::clone(CARDS.lock().entry(device).or_default());
        opening.get_or_init(|| Card::tested(connect(device)?)).clone()
    }

    /// A card on `backend`, if that gives the known answers.
    pub(crate) fn tested(backend: Arc<dyn Backend>) -> Result<Card, Cause> {
        let card = Card::untested(backend);
        match conformance::known_answers(&card.with_budget(card.gpu.budget()))? {
            Some(flaw) => Err(card
                .backend
                .identity()
                .fault(format_args!("cannot keep the numerics contract: {flaw}"))),
            None => Ok(card),
        }
    }

    pub(crate) fn untested(backend: Arc<dyn Backend>) -> Card {
        Card { gpu: Gpu::new(Arc::clone(&backend) as _, backend.identity().budget), backend }
    }

    /// The same card with a budget of its own, which is at most its memory. Under CUDA it is at most the
    /// default, since a launch fails if it finds no room for the kernel's private memory.
    #[must_use]
    pub fn with_budget(&self, bytes: usize) -> Card {
        let (backend, info) = (Arc::clone(&self.backend), self.info());
        let is_cuda = info.device.kind() == DeviceKind::Cuda;
        let most = if is_cuda { backend.identity().budget } else { info.memory };
        Card { gpu: Gpu::new(Arc::clone(&backend) as _, bytes.min(most)), backend }
    }

    /// What its driver says of it.
    pub fn info(&self) -> &GpuInfo {
        &self.backend.identity().info
    }

    /// Its memory.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// The text of each of the library's kernels that it has compiled.
    pub fn kernel_texts(&self) -> Vec<String> {
        self.backend.texts()
    }

    /// Submits a task that writes the last part of `access`. Given the others and that one, of which it may
    /// take another view, `operation` says what it does.
    pub fn spawn(
        &self,
        executor: &Executor,
        access: Access,
        operation: impl FnOnce(&[Operand], &mut Operand) -> Operation + Send + 'static,
    ) {
        let backend = Arc::clone(&self.backend);
        executor.spawn_on(&self.gpu, access, move |session, mut reads| {
            let mut out = reads.pop().expect("the task writes a part");
            backend.run(session, operation(&reads, &mut out), out)
        });
    }

    /// Queues `operation`, which writes `out`.
    ///
    /// # Errors
    /// If there is no room for its scratch, or the card fails.
    pub fn run(
        &self,
        session: &mut Session,
        operation: Operation,
        out: Operand,
    ) -> Result<(), Cause> {
        self.backend.run(session, operation, out)
    }

    /// Queues a user's kernel.
    ///
    /// # Errors
    /// If it does not compile, or the card fails.
    ///
    /// # Safety
    /// It must declare these `parts` and its values, and touch nothing else.
    pub unsafe fn run_users(
        &self,
        session: &mut Session,
        kernel: &Kernel,
        parts: &[Lent],
    ) -> Result<(), Cause> {
        // SAFETY: the caller's promise.
        unsafe { self.backend.run_users(session, kernel, parts) }
    }
}

fn connect(device: Device) -> Result<Arc<dyn Backend>, Cause> {
    let all = list(device.kind())?;
    let Some(info) = all.get(device.id() as usize).cloned() else {
        let (count, kind) = (all.len(), device.kind());
        return Err(Cause::Gpu(format!(
            "there is no {device}: the {kind} driver has found only {count}"
        )));
    };
    let name = info.name.clone();
    let opened: Result<Arc<dyn Backend>, String> = match (info.flaw.clone(), device.kind()) {
        (Some(flaw), _) => Err(flaw),
        #[cfg(feature = "opencl")]
        (_, DeviceKind::OpenCl) => {
            crate::opencl::OpenCl::open(info, "").map(|it| Arc::new(it) as _)
        }
        #[cfg(feature = "cuda")]
        (_, DeviceKind::Cuda) => crate::cuda::Cuda::open(info).map(|it| Arc::new(it) as _),
        (_, DeviceKind::Mock) => Ok(Arc::new(mock::Mock::new(info))),
        (_, kind) => unreachable!("no {kind} device is listed"),
    };
    opened.map_err(|reason| Cause::Gpu(format!("{device} ({name}) cannot be used: {reason}")))
}
