//! The tasks of running sums. A lane that is too long for one hands nodes from piece to piece, as shards do.

use std::ops::Range;

use isoshard_kernels::index::{self, Prefix};
use isoshard_kernels::{Dims, ReduceOp, tree};
use isoshard_layout::Region;

use crate::dtype::with_type;
use crate::lower::argument::Argument;
use crate::lower::crew::{Crew, with_addend};
use crate::lower::job::Job;
use crate::plan::Direction;
use crate::primitive::operation::{Fold, of_nodes};

/// One device's terms of a running sum.
#[derive(Clone, Copy)]
pub(super) struct Sums<'a> {
    pub(super) crew: Crew<'a>,
    pub(super) job: Job<'a>,
    pub(super) direction: Direction,
    pub(super) terms: &'a Argument,
}

impl Sums<'_> {
    fn last(self) -> usize {
        self.terms.indices.len() - 1
    }

    pub(super) fn turns(self) -> Range<usize> {
        self.direction.turns(self.terms.range(self.last()))
    }

    /// A new buffer with `count` nodes for each lane, which lie side by side.
    fn nodes(self, count: usize) -> Argument {
        let lanes = &self.terms.region().ranges()[..self.last()];
        let region: Region = [&(0..count)].into_iter().chain(lanes).cloned().collect();
        let indices = of_nodes(self.last());
        Argument::new(&region, self.crew.allocate(&region, self.crew.dtype), indices)
    }

    pub(super) fn cumsum(self, mut before: Option<Argument>, out: &Argument) {
        let Sums { crew, direction, terms, .. } = self;
        let (last, all, work, dtype) =
            (self.last(), self.turns(), terms.region().len(), crew.dtype);
        let lanes = work / all.len();
        let for_threads = if lanes < crew.tasks(&[], work) {
            all.len() / crew.runtime.threads()
        } else {
            usize::MAX
        };
        let most = (crew.room / lanes).max(crew.room.isqrt()).min(for_threads).max(1);
        let mut start = all.start;
        while start < all.end {
            let next = (start + 1).next_multiple_of(1 << most.ilog2());
            let turns = start..if all.end - start <= most { all.end } else { next };
            let [terms, out] =
                [terms, out].map(|x| x.narrowed(last, direction.turns(turns.clone())));
            let each = turns.len().max(start.count_ones() as usize);
            crew.for_each_lanes((&terms, last), (work, crew.room / each), |lanes| {
                let reads = [&terms].into_iter().chain(&before).map(|x| x.within(&x.on(&lanes)));
                let out = (out.within(&out.on(&lanes)).part, true);
                crew.spawn(("cumsum", work), reads, out, move |isa, reads, out| {
                    with_addend!(T = dtype => {
                        let before = (start > 0).then(|| Prefix { len: start, nodes: reads.view(1) });
                        let terms = (&reads.view(0), direction.is_reversed);
                        index::cumsum::<T>(isa, before.as_ref(), terms, out.view());
                    });
                    Ok(())
                });
            });
            start = turns.end;
            if start < all.end {
                let after = self.nodes(start.count_ones() as usize).in_order();
                self.advance(before.as_ref(), turns, &after);
                before = Some(after);
            }
        }
    }

    /// Stores in `after` the nodes of all terms up to the end of `turns`. Only a last, small task waits
    /// for those `before`.
    pub(super) fn advance(self, before: Option<&Argument>, turns: Range<usize>, after: &Argument) {
        let Sums { crew, job, direction, terms } = self;
        // On an axis without end, every node is a power of two, and has the same sum either way round.
        let spans: Vec<_> = tree::nodes(turns.clone(), usize::MAX, 1).collect();
        let (nodes, last, dtype) = (self.nodes(spans.len()), self.last(), crew.dtype);
        for (slot, span) in spans.iter().enumerate() {
            let space = terms.region().with(last, direction.turns(span.clone()));
            let (sum, out) = (Fold::Reduce(ReduceOp::Sum), nodes.part().at(slot));
            job.fold(sum, std::slice::from_ref(terms), &space, 0, &out);
        }
        let (nodes, start) = (nodes.in_order(), turns.start);
        let (work, each) = (nodes.region().len(), spans.len().max(turns.end.ilog2() as usize + 1));
        crew.for_each_lanes((&nodes, last), (work, crew.room / each), |lanes| {
            let reads = [&nodes].into_iter().chain(before).map(|x| x.within(&x.on(&lanes)));
            let out = (after.within(&after.on(&lanes)).part, true);
            let lens: Dims = spans.iter().map(Range::len).collect();
            crew.spawn(("merge", work), reads, out, move |_, reads, out| {
                with_addend!(T = dtype => {
                    let before = (start > 0).then(|| Prefix { len: start, nodes: reads.view(1) });
                    index::advance::<T>(before.as_ref(), (&reads.view(0), &lens), out.view());
                });
                Ok(())
            });
        });
    }
}
