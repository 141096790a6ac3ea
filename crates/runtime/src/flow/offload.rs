//! A flow's tasks that a GPU can do as well as the host, and the choice between them.
//!
//! It is made when the task's turn has come, since only then is it known where its data is.

use std::sync::Arc;

use isoshard_layout::Device;
use smallvec::SmallVec;

use super::declarations::Declarations;
use crate::data::Mode;
use crate::gpu::{Gpu, Operand, Session, stale_bytes};
use crate::monitor::{Estimate, Kind};
use crate::turn::Turn;
use crate::{Cause, Failure, Link};

/// A copy is weighed as if so many tasks will use what it brings. Otherwise the first would never move.
const USES_OF_A_COPY: f64 = 4.0;

/// What a task does on the GPU at some place in [`Offload::gpus`].
pub type Work = Box<dyn FnOnce(usize, &mut Session, Vec<Lent>) -> Result<(), Cause> + Send>;

/// Gives the [`Offload`] of a task on some device, or of one that has none.
pub type Offer<'a> = Box<dyn FnOnce(Option<Device>) -> Result<Offload, Cause> + 'a>;

/// A task's other body.
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub struct Offload {
    /// Where it may run. If the task's device is a GPU, that is the only one, and the task runs there.
    pub gpus: Vec<Arc<Gpu>>,
    /// What it does there.
    pub work: Work,
}

/// A declared part on a GPU.
#[derive(Debug)]
pub struct Lent {
    /// All of its box.
    pub operand: Operand,
    /// Whether the task may write it.
    pub is_written: bool,
    /// Whether it was declared with `write`, so that the task must make zeros of what it leaves.
    pub is_replaced: bool,
}

/// An [`Offer`] for some arguments.
pub(super) struct Tender<'a> {
    offer: Offer<'a>,
    are_turned: SmallVec<[bool; 4]>,
}

/// A [`Tender`] that has been taken up.
pub(super) struct Alternative {
    offload: Result<Offload, Cause>,
    are_turned: SmallVec<[bool; 4]>,
}

impl<'a> Tender<'a> {
    /// # Panics
    /// If an argument is not a part.
    pub(super) fn new(offer: Offer<'a>, list: &Declarations) -> Self {
        let are_parts = list.futures.is_empty() && list.parts.iter().all(|part| !part.is_value);
        assert!(are_parts, "a task with a kernel takes only parts, not values or futures");
        Tender { offer, are_turned: list.parts.iter().map(|part| part.is_turned).collect() }
    }

    /// The alternative for a task on `device`, unless no GPU is to be had for it.
    pub(super) fn take_up(self, device: Option<Device>) -> Option<Alternative> {
        let offload = (self.offer)(device);
        let is_void = offload.as_ref().is_ok_and(|offload| offload.gpus.is_empty());
        (!is_void).then_some(Alternative { offload, are_turned: self.are_turned })
    }
}

impl Alternative {
    /// Runs the task on a GPU, or gives the turn back if the host would finish it first.
    pub(super) fn attempt<'t>(self, turn: Turn<'t>) -> Result<Result<(), Failure>, Turn<'t>> {
        let (access, are_turned) = (turn.access, self.are_turned);
        let Offload { gpus, work } = match self.offload {
            Ok(offload) => offload,
            Err(cause) => return Ok(access.guard(turn.task.sequence, || Err(cause))),
        };
        let Some((number, estimate)) = choose(&turn, &gpus) else { return Err(turn) };
        Ok(turn.perform_on(&gpus[number], Some(&estimate), |session, operands| {
            let modes = access.parts.iter().map(|(_, mode)| *mode);
            let lent = operands.into_iter().zip(modes).zip(are_turned).map(
                |((operand, mode), is_turned)| Lent {
                    operand: if is_turned { operand.transposed() } else { operand },
                    is_written: mode != Mode::Read,
                    is_replaced: mode == Mode::Overwrite,
                },
            );
            work(number, session, lent.collect())
        }))
    }
}

/// The GPU that would finish the task first, with its estimate there, unless the host would. A place whose
/// time for such tasks is unknown gets the task, and so becomes known.
fn choose(turn: &Turn, gpus: &[Arc<Gpu>]) -> Option<(usize, Arc<Estimate>)> {
    let (access, place) = (turn.access, turn.task.place());
    let (monitor, kind) = (&place.queue.monitor, Kind::new(access.name, access.bytes()));
    let finish = |estimate: &Estimate, gpu: Option<&Arc<Gpu>>| {
        let Some(seconds) = estimate.seconds() else { return -1.0 };
        let copies = access.parts.iter().flat_map(|(part, mode)| {
            stale_bytes((part, *mode), gpu).into_iter().zip([Link::FromGpu, Link::ToGpu])
        });
        let copying = copies
            .filter(|(bytes, _)| *bytes > 0)
            .filter_map(|(bytes, link)| monitor.seconds(link, bytes));
        gpu.map_or(0.0, |gpu| gpu.backlog())
            + f64::from(seconds)
            + copying.sum::<f64>() / USES_OF_A_COPY
    };
    let is_bound = access.device.is_some_and(Device::is_gpu);
    let bids = gpus.iter().enumerate().filter(|(_, gpu)| is_bound || gpu.has_room_for(access));
    let bids = bids.map(|(number, gpu)| {
        let estimate = monitor.estimate_on(gpu.model(), kind);
        (finish(&estimate, Some(gpu)), number, estimate)
    });
    let (seconds, number, estimate) = bids.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (is_bound || seconds <= finish(&place.estimate, None)).then_some((number, estimate))
}
