//! All contact between programs and the runtime.

use std::hash::Hash;
use std::sync::Arc;

use isoshard_gpu::Operation;
use isoshard_kernels::{self as kernels, Isa};
use isoshard_layout::{Device, Mesh};
use isoshard_runtime::gpu::Operand;
use isoshard_runtime::ranks::{Seat, Step, What};
use isoshard_runtime::{Access, Cause, Group, Part, Read, Weight, Write};
use rustc_hash::FxHashSet;

use super::Spacing;
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::lower::Shards;
use crate::primitive::Call;
use crate::runtime::Room;
use crate::{DType, Error, Runtime, lower};

/// The most tiles along a matrix's shorter side. Tasks grow with the cube of it.
const MOST_TILES: usize = 256;
const TILES_IN_A_STRIP: usize = 4;

/// What a program runs on.
pub(crate) struct Machine<'a> {
    runtime: &'a Runtime,
    call: Arc<Call>,
    is_rehearsal: bool,
    /// If the call spans ranks. Each goes through all tasks, as a step each, and submits its own.
    seat: Option<Seat>,
    /// For the rows of the first operand.
    spacing: Spacing,
    group: Group,
}

impl<'a> Machine<'a> {
    /// The machine for a routine whose tasks may take columns of tiles with up to `panel_rows` rows.
    pub(crate) fn new(
        runtime: &'a Runtime,
        call: &Arc<Call>,
        panel_rows: Option<usize>,
        is_rehearsal: bool,
    ) -> Self {
        let (of, seat) = (&call.operands[0], runtime.seat().filter(|_| call.is_placed()));
        let ranks = seat.map(|seat| members(seat, call.results[0].mesh()).len());
        let (threads, room) = match ranks {
            Some(ranks) => {
                let threads = runtime.common_threads();
                (
                    if ranks > 1 { 2 * (ranks - 1).isqrt() + 2 } else { 1 } * threads,
                    runtime.memory_budget().map(|bytes| Room::new(bytes, threads)),
                )
            }
            None => (runtime.threads(), runtime.room_for([])),
        };
        // A task on a GPU takes a few tiles, never a panel.
        let on_gpus = runtime
            .common_room_on_gpus()
            .filter(|_| call.has_gpus)
            .map_or(usize::MAX, |room| room.side);
        let tile = tile_size(runtime.tile(), (threads, room, on_gpus), of, panel_rows);
        Machine {
            runtime,
            call: Arc::clone(call),
            is_rehearsal,
            seat,
            spacing: spacing(room.filter(|_| runtime.tile().is_none()), of, tile),
            group: Group::begin(),
        }
    }

    pub(super) fn tile(&self) -> usize {
        self.spacing.tile
    }

    pub(super) fn spacing(&self) -> Spacing {
        self.spacing
    }

    pub(super) fn is_rehearsal(&self) -> bool {
        self.is_rehearsal
    }

    pub(super) fn is_isolated(&self) -> bool {
        self.is_rehearsal || self.runtime.is_isolated()
    }

    pub(super) fn has_private_memory(&self) -> bool {
        self.is_isolated() || self.seat.is_some()
    }

    /// The device that stands for all that share the memory of `device`.
    pub(super) fn memory_of(&self, device: Device) -> Device {
        match self.seat {
            _ if self.is_isolated() => device,
            Some(seat) => seat.first_device(seat.rank_of(device)),
            None => self.call.results[0].mesh().devices()[0],
        }
    }

    /// The rank that has `device`, if there are several.
    pub(super) fn rank_of(&self, device: Device) -> Option<usize> {
        self.seat.map(|seat| seat.rank_of(device))
    }

    /// Whether this process has memory for `device`, and runs its tasks.
    pub(super) fn has(&self, device: Device) -> bool {
        !self.is_rehearsal && self.seat.is_none_or(|seat| seat.has(device))
    }

    /// A device on each rank of the mesh, if there are several and tiles may be dealt among them.
    pub(super) fn dealers(&self) -> Option<Vec<Device>> {
        let seat = self.seat.filter(|_| !self.runtime.forbids_gathers())?;
        Some(members(seat, self.call.results[0].mesh())).filter(|devices| devices.len() > 1)
    }

    /// On several ranks, the bytes that a device's copies of tiles may take: a rank's share of the first
    /// operand, or 64 MiB at the usual grain. Under a budget they spill instead.
    pub(super) fn room_for_copies(&self) -> Option<usize> {
        let seat = self.seat.filter(|_| self.runtime.memory_budget().is_none())?;
        let share = (self.call.operands[0].bytes() / seat.ranks as u128) as usize;
        Some(share.max(self.runtime.grain() << 10))
    }

    /// The `shards` of an operand, each in its device's memory if other ranks count on that.
    pub(crate) fn adopt(&self, of: &ArrayType, shards: Shards) -> Shards {
        if self.seat.is_none() || !self.runtime.is_isolated() {
            return shards;
        }
        let own = |(position, shard): (usize, &Part)| {
            let device = of.mesh().devices()[position];
            if shard.owner() == Some(device) {
                return (position, shard.clone());
            }
            let copy = self.runtime.allocate(&shard.shape(), of.dtype, device);
            lower::copy(self.runtime, of.dtype, shard, &copy, false);
            (position, copy)
        };
        shards.iter().map(own).collect()
    }

    /// A name for elements that `device` has, where no task of this process touches them.
    pub(super) fn stand_in(&self, shape: &[usize], dtype: DType, device: Device) -> Part {
        Part::new(shape, dtype.size(), self.is_isolated().then_some(device))
    }

    /// A new buffer for `device`. Of one that `is_sparse`, it may touch only a few tiles.
    pub(super) fn allocate(
        &self,
        shape: &[usize],
        dtype: DType,
        device: Device,
        is_sparse: bool,
    ) -> Part {
        let tile = <[usize; 2]>::try_from(shape).map(|shape| self.stored_tile(shape));
        match tile {
            _ if !self.has(device) => self.stand_in(shape, dtype, device),
            Ok(tile) if self.runtime.memory_budget().is_some() => {
                self.runtime.allocate_tiled(shape, &tile, dtype, device)
            }
            Ok(tile) if is_sparse && self.seat.is_some() => {
                Part::sparse((shape, &tile), dtype.size(), self.is_isolated().then_some(device))
            }
            _ => self.runtime.allocate(shape, dtype, device),
        }
    }

    /// The rows of a strip: tiles above each other that a rank stores and updates as one. An update packs
    /// one of its operands, which costs a tall one less, and the narrow tiles keep ranks from waiting.
    pub(super) fn strip(&self) -> Option<usize> {
        self.seat
            .filter(|_| self.runtime.memory_budget().is_none())
            .map(|_| TILES_IN_A_STRIP * self.tile())
    }

    /// The tile in which to store a matrix, so that tasks find theirs in one piece. A thin one's are taller.
    pub(super) fn stored_tile(&self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        let Spacing { tile, square, height } = self.spacing;
        let is_tall = square > 0 && rows > 2 * square;
        let rows = if is_tall { height } else { tile * (tile / columns.max(1)).clamp(1, 16) };
        [rows.next_multiple_of(self.strip().unwrap_or(1)), tile]
    }

    /// The step for the next task or shard, which must have the same `essence` on all ranks.
    pub(super) fn step(&self, essence: impl Hash) -> Option<Step<'a>> {
        self.seat.filter(|_| !self.is_rehearsal)?;
        let step = self.runtime.step(
            (&self.call, self.room_for_copies(), essence),
            What::Other(Arc::clone(&self.call) as _),
        );
        Some(step.in_group(&self.group))
    }

    #[track_caller]
    pub(super) fn spawn(
        &self,
        (name, device): (&'static str, Device),
        reads: Vec<Part>,
        writes: Vec<Part>,
        body: impl FnOnce(Isa, &[Read], &mut [Write<'_>]) -> Result<(), Error> + Send + 'static,
    ) {
        if !self.has(device) {
            return;
        }
        let parts = || reads.iter().chain(&writes);
        assert!(
            !self.runtime.is_isolated() || parts().all(|part| part.owner() == writes[0].owner()),
            "{name}: not this device's memory"
        );
        let is_light = parts().map(Part::size).sum::<usize>() < self.runtime.grain() / 4;
        let (weight, isa) =
            (if is_light { Weight::Light } else { Weight::Heavy }, self.runtime.isa());
        self.runtime.executor().try_spawn(
            Access::new(reads, writes).named(name).in_group(&self.group),
            weight,
            move |reads, writes| {
                body(isa, reads, writes).map_err(|error| Cause::Error(Arc::new(error)))
            },
        );
    }

    /// [`Machine::spawn`] for a GPU of this process.
    pub(super) fn spawn_on_gpu(
        &self,
        name: &'static str,
        (reads, out): (Vec<Part>, Part),
        operation: impl FnOnce(&[Operand], &mut Operand) -> Operation + Send + 'static,
    ) {
        let gpu = self.runtime.gpu_of(&out).expect("the part is a GPU's");
        gpu.spawn(Access::new(reads, [out]).named(name).in_group(&self.group), operation);
    }

    /// Copies `source` to `target`. The first is on the device `from`, or else on every rank.
    pub(super) fn copy(
        &self,
        (step, dtype): (Option<&Step>, DType),
        (from, source): (Option<Device>, &Part),
        (to, target): (Device, &Part),
        is_transfer: bool,
    ) {
        match (step, from.and_then(|from| self.rank_of(from)).zip(self.rank_of(to))) {
            (Some(step), Some((from, to))) if from != to => {
                let (key, own) = (step.count(), step.seat().rank);
                if own == from {
                    lower::send(self.runtime, step, dtype, (to, key), source);
                } else if own == to {
                    step.receive(from, key, target);
                }
            }
            _ if self.has(to) => lower::copy(self.runtime, dtype, source, target, is_transfer),
            _ => {}
        }
    }

    /// Fills a tile with zeros. It may have been written before, if it was cleared since.
    pub(super) fn zero(&self, dtype: DType, device: Device, tile: &Part) {
        self.spawn(("zero", device), Vec::new(), vec![tile.clone()], move |_, _, writes| {
            with_type!(sized T = dtype => kernels::fill::<T>(0, writes[0].view()));
            Ok(())
        });
    }

    /// Frees the copy that `device` has of a tile.
    pub(super) fn discard(&self, device: Device, tile: Part) {
        if self.has(device) {
            self.runtime.executor().discard(tile);
        }
    }
}

/// The first device of `mesh` on each rank that has one, and all its GPUs.
fn members(seat: Seat, mesh: &Mesh) -> Vec<Device> {
    let mut seen = FxHashSet::default();
    mesh.devices()
        .iter()
        .copied()
        .filter(|&device| seen.insert(seat.rank_of(device)) || device.is_gpu())
        .collect()
}

/// The side of a tile, which never changes a result. Large tiles spend less of their time packing,
/// but the threads need enough of them to stay busy while a diagonal tile is factored.
/// Under a budget, a tile must fit the room, and a panel must fit a few times over.
fn tile_size(
    chosen: Option<usize>,
    (threads, room, most): (usize, Option<Room>, usize),
    of: &ArrayType,
    panel_rows: Option<usize>,
) -> usize {
    let side = of.shape.iter().copied().min().unwrap_or(1);
    let fitting = (side / (4 * threads)).next_multiple_of(64).clamp(128, 512);
    let allowed = room.map_or(usize::MAX, |room| {
        let width = panel_rows.map_or(room.side, |rows| 4 * room.elements() / rows.max(1));
        1 << width.clamp(1, room.side).ilog2()
    });
    chosen.unwrap_or(fitting.min(allowed).min(most)).max(side.div_ceil(MOST_TILES))
}

/// Tiles that were narrowed for the sake of a tall matrix's panels make up for it in height.
fn spacing(room: Option<Room>, of: &ArrayType, tile: usize) -> Spacing {
    match (room, &of.shape[..]) {
        (Some(room), &[rows, columns]) if rows > 2 * columns && columns > 0 => {
            let height =
                room.elements() / columns.next_power_of_two().clamp(tile.min(room.side), room.side);
            Spacing { tile, square: columns, height: height.next_multiple_of(tile) }
        }
        _ => Spacing::even(tile),
    }
}
