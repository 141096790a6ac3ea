//! The copies that a move takes.

use std::ops::Range;

use isoshard_kernels::Dims;

use super::{Forecast, Unit};
use crate::lower::compute::streamed_source;
use crate::lower::{product, tiles};
use crate::plan::{Kernel, Origin, ValueId};
use crate::primitive::operation::Fold;

impl Forecast<'_> {
    /// Notes the tasks that make value `to` of value `from`. Transfers are counted from the source's
    /// cuts, since a list of them can be as long as the square of the mesh.
    pub(super) fn transfers(&mut self, from: ValueId, to: ValueId) {
        let (source, target) = (&self.plan.values[from], &self.plan.values[to]);
        let (slabs, reader) = (self.slabs(to), to + 1);
        let is_streamed = streamed_source(self.plan, reader, self.runtime)
            .is_some_and(|(nodes, _)| nodes == from);
        for (position, wanted) in target.placement.blocks() {
            let meeting = |(range, cuts): (&Range<usize>, &Vec<Range<usize>>)| {
                let first = cuts.partition_point(|cut| cut.end <= range.start);
                (cuts.partition_point(|cut| cut.start < range.end) - first).max(1)
            };
            let pieces: Dims =
                wanted.ranges().iter().zip(source.placement.cuts()).map(meeting).collect();
            let count: usize = pieces.iter().product();
            let own = source.placement.mesh().position(target.placement.mesh().devices()[position]);
            let held = own.and_then(|own| source.placement.block(own));
            let local = held.and_then(|held| held.intersection(wanted)).map_or(0, |it| it.len());
            let stays = count == 1
                || slabs.is_some_and(|(dim, is_merge)| {
                    let most = product::most_slabs(wanted.ranges()[dim].len());
                    pieces[dim] == count && (is_merge || count <= most)
                });
            let (elements, count) = match stays && local > 0 {
                true => (wanted.len() - local, count - 1),
                false => (wanted.len(), count),
            };
            if count == 0 {
                continue;
            }

            let mut run = 1;
            for (dim, range) in wanted.ranges().iter().enumerate().rev() {
                run *= range.len().div_ceil(pieces[dim]);
                if source.placement.cuts()[dim].binary_search_by(|cut| order(cut, range)).is_err() {
                    break;
                }
            }
            let mut count = count as f64;
            if is_streamed {
                count *= self.stream_tiles(reader, position) as f64;
            }
            let each = (elements as f64 / count) as usize;
            let bytes = elements as f64 * target.dtype.size() as f64;
            let seconds = bytes * (self.rates[Unit::CopiedByte] + 2.0 * self.missed)
                + (elements / run) as f64 * self.rates[Unit::Run];
            self.spawn(count * tiles::count(self.runtime, &[each], each, 1) as f64, seconds, each);
        }
    }

    /// The dimension along which the reader of value `id` can take it in slabs, which need not be copied
    /// together, and whether that is a merge.
    fn slabs(&self, id: ValueId) -> Option<(usize, bool)> {
        self.plan.values[id..].iter().find_map(|value| {
            let Origin::Compute(step) = &value.origin else { return None };
            let (_, indices) = step.inputs.iter().find(|(input, _)| *input == id)?;
            match step.kernel {
                Kernel::Merge { .. } => Some((0, true)),
                Kernel::Fold(Fold::Dot) | Kernel::Partial { fold: Fold::Dot, .. } => {
                    let last = Some(self.plan.space.len() - 1);
                    Some((indices.iter().position(|index| *index == last)?, false))
                }
                _ => None,
            }
        })
    }
}

fn order(a: &Range<usize>, b: &Range<usize>) -> std::cmp::Ordering {
    (a.start, a.end).cmp(&(b.start, b.end))
}
