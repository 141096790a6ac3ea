//! One device's share of a step along an ordered index, whose tasks each take some lanes.

mod sorts;
mod sums;

use isoshard_kernels::Dims;
use isoshard_layout::Region;
use isoshard_runtime::Part;

use self::sorts::Sorter;
use self::sums::Sums;
use super::argument::Argument;
use super::compute::Share;
use super::crew::Crew;
use super::{Lowering, Pieces, tiles};
use crate::plan::{Along, Ordered, ValueId};

impl Lowering<'_> {
    pub(super) fn ordered(&mut self, share: Share, step: &Ordered, out: &Part) {
        self.make_in_rounds(share.id);
        let (crew, arguments) = self.crew(share);
        let arguments: Vec<_> = arguments.iter().map(Argument::in_order).collect();
        let out = Argument::new(share.region, out.clone(), step.indices.clone()).in_order();
        match step.task {
            Along::Cumsum(direction) | Along::Advance(direction) => {
                let sums = Sums { crew, job: self.job(share), direction, terms: &arguments[0] };
                let before = arguments.get(1).cloned();
                match step.task {
                    Along::Cumsum(_) => sums.cumsum(before, &out),
                    _ => sums.advance(before.as_ref(), sums.turns(), &out),
                }
            }
            Along::Sort(format) | Along::Merge(format) => {
                let (last, are_runs) =
                    (self.plan.output.shape.len() - 1, matches!(step.task, Along::Merge(_)));
                let lower =
                    |other: &&Argument| other.range(last).start < arguments[0].range(last).start;
                let skip = arguments.iter().filter(lower).map(|run| run.range(last).len()).sum();
                Sorter { crew, format, last }.sort((&arguments, are_runs), skip, &out);
            }
        }
    }

    /// Makes all values before `end` in order, unless that has begun. On demand, every round would stay in
    /// memory, and each would ask for the one before it as deeply as the mesh is long.
    fn make_in_rounds(&mut self, end: ValueId) {
        let (plan, first) = (self.plan, self.operands.len());
        if end == first || self.across.is_some() || self.made[first].iter().any(Option::is_some) {
            return;
        }
        for (id, released) in plan.releases().iter().enumerate().take(end).skip(first) {
            for (position, _) in plan.values[id].placement.blocks() {
                self.block(id, position);
            }
            // With no pieces, a value still counts as made.
            released.iter().for_each(|&id| self.made[id].fill(Some(Pieces::new())));
        }
    }
}

impl Crew<'_> {
    /// Cuts the first `rank` indices of `of` for the threads, and until no more than `most` are left.
    fn for_each_lanes(
        self,
        (of, rank): (&Argument, usize),
        (work, most): (usize, usize),
        mut visit: impl FnMut(Region),
    ) {
        let lanes: Region = of.region().ranges()[..rank].iter().cloned().collect();
        let shape: Dims = lanes.shape().collect();
        let pick = |lanes: &Region| tiles::longest(lanes, 0..rank).filter(|_| lanes.len() > most);
        for tile in tiles::cut(&shape, self.tasks(&shape, work), |_| true) {
            tiles::halve(tiles::shifted(&tile, &lanes), &pick, &mut visit);
        }
    }
}
