//! One device's share of sliding windows. Its tasks read the halos where they arrive.

use std::sync::Arc;

use isoshard_kernels::windows::{Block, overlap, unfold};
use isoshard_kernels::{Dims, Float, View, fill};
use isoshard_layout::Region;
use isoshard_runtime::{Access, Part, Read, Weight};

use super::compute::Share;
use super::{Lowering, Pieces, tiles};
use crate::dtype::with_type;
use crate::primitive::windows::Windows;
use crate::{DType, Runtime};

impl Lowering<'_> {
    /// Stores the result of `share` in `out`.
    pub(super) fn windows(&mut self, share: Share, windows: &Arc<Windows>, out: &Part) {
        let Share { id, step, position, region } = share;
        let (runtime, input) = (self.runtime, step.inputs[0].0);
        let pieces = match self.plan.values[input].placement.block(position) {
            Some(_) => self.pieces(input, position, |_| true),
            None => Pieces::new(),
        };
        let (shape, work) = (out.shape(), windows.space(region).len());
        let (dtype, weight) = (self.plan.values[id].dtype, tiles::weight(runtime, work));
        let job = Job { runtime, windows, dtype, weight, pieces: &pieces, out: (region, out) };
        for tile in tiles::cut(&shape, tiles::count(runtime, &shape, work, 1), |_| true) {
            job.submit(windows.space(&tiles::shifted(&tile, region)));
        }
    }
}

struct Job<'a> {
    runtime: &'a Runtime,
    windows: &'a Arc<Windows>,
    dtype: DType,
    weight: Weight,
    pieces: &'a Pieces,
    /// A block of the result, and its memory.
    out: (&'a Region, &'a Part),
}

impl Job<'_> {
    /// Submits the work in `space`, halved until it fits any budget.
    fn submit(&self, space: Region) {
        let (reach, block) = (self.windows.reach(&space), self.windows.block(&space));
        let parts = self.pieces.iter().map(|(_, part)| part).chain([self.out.1]);
        let most = self.runtime.room_for(parts).map_or(usize::MAX, |room| room.elements());
        if reach.iter().chain([&block]).all(|region| region.len() <= most) {
            return self.spawn(&space, reach, &block);
        }
        // Taps are added in row-major order, so only the first dimension that has several divides.
        let (taps, len) = (self.windows.taps(&space), |dim: &usize| space.ranges()[*dim].len());
        let others = (0..space.ranges().len()).filter(|dim| !taps.contains(dim));
        let dim = others.chain(taps.clone().find(|dim| len(dim) > 1)).rev().max_by_key(len);
        let dim = dim.expect("a large space has a dimension");
        for half in tiles::halves(&space.ranges()[dim], 1) {
            self.submit(space.with(dim, half));
        }
    }

    fn spawn(&self, space: &Region, reach: Option<Region>, block: &Region) {
        let read = |(piece, part): &(Region, Part)| {
            let wanted = reach.as_ref()?.intersection(piece)?;
            Some((tiles::corner(&wanted), part.slice(&wanted.within(piece))))
        };
        let (corners, reads): (Vec<_>, Vec<_>) = self.pieces.iter().filter_map(read).unzip();
        let taps = space.ranges()[self.windows.taps(space)].to_vec();
        let is_first = taps.iter().all(|taps| taps.start == 0);
        let access = Access::new(reads, [self.out.1.slice(&block.within(self.out.0))]);
        let access = match **self.windows {
            Windows::Unfold(..) => access.named("windows").overwriting(),
            Windows::Overlap(..) if is_first => access.named("add_windows").overwriting(),
            Windows::Overlap(..) => access.named("add_windows"),
        };
        let (windows, dtype, isa, corner) =
            (Arc::clone(self.windows), self.dtype, self.runtime.isa(), tiles::corner(block));
        self.runtime.executor().spawn_kernel(access, self.weight, move |reads, writes| {
 match &*windows {
            Windows::Unfold(slides, padding) => with_type!(sized T = dtype => {
                let from = (&blocks(&corners, reads)[..], padding.get());
                unfold::<T>(isa, slides, from, (corner.clone(), writes[0].view()));
            }),
            Windows::Overlap(slides, _) => with_type!(float T = dtype => {
                if is_first {
                    fill(<T as Float>::ZERO, writes[0].view());
                }
                overlap::<T>(isa, slides, (&blocks(&corners, reads), &taps), (corner.clone(), writes[0].view()));
            }),
}
Ok(())
        });
    }
}

fn blocks<'a, T: bytemuck::Pod>(corners: &[Dims], reads: &'a [Read]) -> Vec<Block<View<'a, T>>> {
    corners.iter().cloned().zip(reads.iter().map(Read::view)).collect()
}
