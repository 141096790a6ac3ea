//! All contact between programs and the runtime.

use std::sync::Arc;

use isoshard_kernels::{self as kernels, Isa};
use isoshard_layout::Device;
use isoshard_runtime::{Access, Cause, Group, Part, Read, Weight, Write};

use super::Spacing;
use crate::array_type::ArrayType;
use crate::dtype::with_type;
use crate::{DType, Error, Runtime, lower};

/// The most tiles along a matrix's shorter side. Tasks grow with the cube of it.
const MOST_TILES: usize = 256;

/// What a program runs on.
pub(crate) struct Machine<'a> {
    runtime: &'a Runtime,
    is_rehearsal: bool,
    /// For the rows of the first operand.
    spacing: Spacing,
    group: Group,
}

impl<'a> Machine<'a> {
    /// The machine for a routine whose first operand has the type `of`, and whose tasks may take
    /// columns of tiles with up to `panel_rows` rows.
    pub(crate) fn new(
        runtime: &'a Runtime,
        of: &ArrayType,
        panel_rows: Option<usize>,
        is_rehearsal: bool,
    ) -> Self {
        Machine {
            runtime,
            is_rehearsal,
            spacing: spacing(runtime, of, tile_size(runtime, of, panel_rows)),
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

    pub(super) fn has_private_memory(&self) -> bool {
        self.is_rehearsal || self.runtime.is_isolated()
    }

    /// A new buffer for `device`. In a rehearsal no task touches it, so it never gets memory.
    pub(crate) fn allocate(&self, shape: &[usize], dtype: DType, device: Device) -> Part {
        if self.is_rehearsal {
            return Part::new(shape, dtype.size(), Some(device));
        }
        match (self.runtime.room_for([]), shape) {
            // Tasks then find their tiles in one piece. Those of a thin matrix are taller.
            (Some(_), &[rows, columns]) => {
                let Spacing { tile, square, height } = self.spacing;
                let is_tall = square > 0 && rows > 2 * square;
                let tile = [
                    if is_tall { height } else { tile * (tile / columns.max(1)).clamp(1, 16) },
                    tile,
                ];
                self.runtime.allocate_tiled(shape, &tile, dtype, device)
            }
            _ => self.runtime.allocate(shape, dtype, device),
        }
    }

    #[track_caller]
    pub(super) fn spawn(
        &self,
        name: &'static str,
        reads: Vec<Part>,
        writes: Vec<Part>,
        body: impl FnOnce(Isa, &[Read], &mut [Write<'_>]) -> Result<(), Error> + Send + 'static,
    ) {
        if self.is_rehearsal {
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

    pub(super) fn copy(&self, dtype: DType, from: &Part, to: &Part, is_transfer: bool) {
        if !self.is_rehearsal {
            lower::copy(self.runtime, dtype, from, to, is_transfer);
        }
    }

    /// Fills a tile with zeros. It may have been written before, if it was cleared since.
    pub(super) fn zero(&self, dtype: DType, tile: &Part) {
        self.spawn("zero", Vec::new(), vec![tile.clone()], move |_, _, writes| {
            with_type!(sized T = dtype => kernels::fill::<T>(0, writes[0].view()));
            Ok(())
        });
    }
}

/// The side of a tile, which never changes a result. Large tiles spend less of their time packing,
/// but the threads need enough of them to stay busy while a diagonal tile is factored.
/// Under a budget, a tile must fit the room, and a panel must fit a few times over.
fn tile_size(runtime: &Runtime, of: &ArrayType, panel_rows: Option<usize>) -> usize {
    let side = of.shape.iter().copied().min().unwrap_or(1);
    let fitting = (side / (4 * runtime.threads())).next_multiple_of(64).clamp(128, 512);
    let allowed = runtime.room_for([]).map_or(usize::MAX, |room| {
        let width = panel_rows.map_or(room.side, |rows| 4 * room.elements() / rows.max(1));
        1 << width.clamp(1, room.side).ilog2()
    });
    runtime.tile().unwrap_or(fitting.min(allowed)).max(side.div_ceil(MOST_TILES))
}

/// Tiles that were narrowed for the sake of a tall matrix's panels make up for it in height.
fn spacing(runtime: &Runtime, of: &ArrayType, tile: usize) -> Spacing {
    match (runtime.room_for([]).filter(|_| runtime.tile().is_none()), &of.shape[..]) {
        (Some(room), &[rows, columns]) if rows > 2 * columns && columns > 0 => {
            let height =
                room.elements() / columns.next_power_of_two().clamp(tile.min(room.side), room.side);
            Spacing { tile, square: columns, height: height.next_multiple_of(tile) }
        }
        _ => Spacing::even(tile),
    }
}
