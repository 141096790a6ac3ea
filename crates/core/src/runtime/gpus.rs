//! The cards behind a runtime's GPU devices.

use std::borrow::Cow;
use std::sync::Arc;

use isoshard_gpu::{Card, Operation};
use isoshard_layout::{Device, Mesh};
use isoshard_runtime::gpu::{GpuUse, Operand};
use isoshard_runtime::{Access, Cause, Part, Weight};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Room, Runtime};
use crate::Error;
use crate::error::{gpu_error, refuse};

/// What a runtime has opened, or has failed to.
#[derive(Debug, Default)]
pub(super) struct Cards(RwLock<FxHashMap<Device, Result<Card, Cause>>>);

/// A GPU that a task is meant for. If that cannot be opened, the task fails, and so all ranks hear of it.
pub(crate) struct OnGpu<'a>(&'a Runtime, Result<Card, Cause>);

impl Runtime {
    /// Opens and tests those GPUs of `mesh` that are this process's. Operations do so as they first need
    /// them, and poison their results if that fails. On several ranks it is collective.
    ///
    /// # Errors
    /// If one is missing, or cannot keep the numerics contract.
    pub fn open(&self, mesh: &Mesh) -> Result<(), Error> {
        let seat = self.seat();
        let is_own =
            |device: &&Device| device.is_gpu() && seat.is_none_or(|seat| seat.has(**device));
        let opened = mesh
            .devices()
            .iter()
            .filter(is_own)
            .try_for_each(|&device| self.card(device).map(drop));
        self.run(|| crate::cluster::agree(opened.map_err(gpu_error)))
    }

    /// Waits for all work, then tells what the GPU `device` holds and has moved. Without a
    /// [budget](crate::RuntimeBuilder::gpu_memory) of its own, a runtime shares the card and these figures with
    /// all others.
    ///
    /// # Errors
    /// If `device` is no GPU, and as [`open`](Runtime::open).
    pub fn gpu_use(&self, device: Device) -> Result<GpuUse, Error> {
        if !device.is_gpu() {
            refuse!(Argument, "gpu_use: {device} is not a GPU");
        }
        self.executor().drain();
        let card = self.card(device).and_then(|card| card.gpu().synchronize().map(|()| card));
        card.map(|card| card.gpu().usage()).map_err(gpu_error)
    }

    /// This runtime as it works on `mesh`. GPUs have private memory, so a mesh with any is isolated.
    #[inline]
    pub(crate) fn on(&self, mesh: &Mesh) -> Cow<'_, Runtime> {
        self.isolated_if(mesh.has_gpus())
    }

    #[inline]
    pub(crate) fn isolated_if(&self, has_gpus: bool) -> Cow<'_, Runtime> {
        match has_gpus && !self.is_isolated {
            true => Cow::Owned(Runtime { shared: Arc::clone(&self.shared), is_isolated: true }),
            false => Cow::Borrowed(self),
        }
    }

    /// The GPU whose memory `part` is, if any.
    #[inline]
    pub(crate) fn gpu_of(&self, part: &Part) -> Option<OnGpu<'_>> {
        part.owner().filter(|owner| owner.is_gpu()).map(|device| OnGpu(self, self.card(device)))
    }

    /// How large a task on `part` may be, if that is a GPU's.
    #[inline]
    pub(super) fn room_on_gpu(&self, part: &Part) -> Option<Room> {
        Some(Room::on_gpu(self.gpu_of(part)?.1.ok()?.gpu().budget()))
    }

    /// Whether a task on the GPU of `owned` that takes a room's worth of `view` might have to hold much more.
    pub(crate) fn is_unwieldy(&self, view: &Part, owned: &Part) -> bool {
        let most = self.room_on_gpu(owned).map_or(usize::MAX, Room::elements);
        !view.is_box() && view.footprint() / view.element_size() > most
    }

    pub(crate) fn offers_gpus(&self) -> bool {
        !self.shared.settings.gpus.is_empty()
    }

    /// The cards for a flow's task on `device`: that one if it is a GPU, and else those that it may choose among.
    pub(crate) fn cards_for(&self, device: Option<Device>) -> Result<Vec<Card>, Cause> {
        let (seat, offered) =
            (self.executor().cluster().map(|cluster| cluster.seat()), &self.shared.settings.gpus);
        let is_own = |device: &&Device| seat.is_none_or(|seat| seat.has(**device));
        match device.filter(|device| device.is_gpu()) {
            Some(device) => Ok(vec![self.card(device)?]),
            None => offered.iter().filter(is_own).map(|&device| self.card(device)).collect(),
        }
    }

    fn card(&self, device: Device) -> Result<Card, Cause> {
        let Cards(cards) = &*self.shared.cards;
        if let Some(card) = cards.read().get(&device) {
            return card.clone();
        }
        let card = self.physical(device).and_then(|(physical, sharers)| {
            let card = Card::open(physical)?;
            let share = (sharers > 1).then(|| card.gpu().budget() / sharers);
            let budget = self.shared.settings.gpu_memory.or(share);
            Ok(budget.map_or(card.clone(), |bytes| card.with_budget(bytes)))
        });
        cards.write().entry(device).or_insert(card).clone()
    }

    /// What `device` is called in a process that is alone, and how many ranks are likely to share it. Ranks on
    /// one machine begin at different cards.
    fn physical(&self, device: Device) -> Result<(Device, usize), Cause> {
        let Some(cluster) = self.executor().cluster() else { return Ok((device, 1)) };
        let (seat, (neighbour, neighbours)) = (cluster.seat(), cluster.resources().neighbourhood);
        let (ordinal, count) = (seat.ordinal_of(device), isoshard_gpu::list(device.kind())?.len());
        if ordinal >= count {
            let (rank, needed) = (seat.rank, ordinal + 1);
            return Err(Cause::Gpu(format!(
                "there is no {device}: rank {rank} would need {needed}, and has {count}"
            )));
        }
        let id = (neighbour * (count / neighbours).max(1) + ordinal) % count;
        let cards_each = seat.devices_at_a_time.get().max(ordinal + 1);
        let sharers = (neighbours * cards_each).div_ceil(count).min(neighbours);
        Ok((Device::new(device.kind(), id as u32), sharers))
    }
}

impl OnGpu<'_> {
    /// Submits a task, as [`Card::spawn`].
    pub(crate) fn spawn(
        self,
        access: Access,
        operation: impl FnOnce(&[Operand], &mut Operand) -> Operation + Send + 'static,
    ) {
        match self {
            OnGpu(runtime, Ok(card)) => card.spawn(runtime.executor(), access, operation),
            OnGpu(runtime, Err(cause)) => {
                runtime.executor().try_spawn(access, Weight::Light, |_, _| Err(cause))
            }
        }
    }

    /// Has the GPU fetch `part` now rather than at its first use, if that leaves room for others.
    pub(crate) fn fetch(self, part: &Part) {
        match &self.1 {
            Ok(card) if part.size() > card.gpu().budget() / 4 => {}
            Ok(card) => self.0.executor().spawn_on(
                card.gpu(),
                Access::new([part.clone()], []).named("upload"),
                |_, _| Ok(()),
            ),
            Err(_) => {
                self.spawn(Access::new([], [part.clone()]), |_, _| unreachable!("the task fails"))
            }
        }
    }
}
