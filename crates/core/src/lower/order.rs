//! The tasks of running sums and sorts.
//!
//! A lane that is too long for one task is treated as shards are: a running sum hands nodes from piece
//! to piece, and a sort merges runs.

use std::ops::Range;

use isoshard_kernels::expression::Input;
use isoshard_kernels::index::sort::{self, Format, Sink, Source};
use isoshard_kernels::index::{self, Prefix};
use isoshard_kernels::{Dims, ReduceOp, tree};
use isoshard_layout::Region;
use isoshard_runtime::Part;

use super::argument::Argument;
use super::compute::Share;
use super::crew::{Crew, with_addend};
use super::job::Job;
use super::task::untyped;
use super::{Lowering, Pieces, tiles};
use crate::DType;
use crate::dtype::with_type;
use crate::plan::{Along, Direction, Ordered, ValueId};
use crate::primitive::operation::{Fold, of_nodes};

/// Sorting an element takes as long as streaming this many.
const SORTED: usize = 32;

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
    /// A new buffer for `region`.
    fn fresh(self, region: &Region, dtype: DType) -> Argument {
        Argument::leading(region, self.allocate(region, dtype))
    }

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

/// One device's terms of a running sum.
#[derive(Clone, Copy)]
struct Sums<'a> {
    crew: Crew<'a>,
    job: Job<'a>,
    direction: Direction,
    terms: &'a Argument,
}

impl Sums<'_> {
    fn last(self) -> usize {
        self.terms.indices.len() - 1
    }

    fn turns(self) -> Range<usize> {
        self.direction.turns(self.terms.range(self.last()))
    }

    /// A new buffer with `count` nodes for each lane, which lie side by side.
    fn nodes(self, count: usize) -> Argument {
        let lanes = &self.terms.region().ranges()[..self.last()];
        let region: Region = [&(0..count)].into_iter().chain(lanes).cloned().collect();
        let indices = of_nodes(self.last());
        Argument::new(&region, self.crew.allocate(&region, self.crew.dtype), indices)
    }

    fn cumsum(self, mut before: Option<Argument>, out: &Argument) {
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
    fn advance(self, before: Option<&Argument>, turns: Range<usize>, after: &Argument) {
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

/// One device's share of a sort along the index `last`.
#[derive(Clone, Copy)]
struct Sorter<'a> {
    crew: Crew<'a>,
    format: Format,
    last: usize,
}

/// What is to be sorted, and whether that is runs of records rather than keys and perhaps a payload.
type Unsorted<'a> = (&'a [Argument], bool);

impl Sorter<'_> {
    /// Stores in `out` the items in order from number `skip` on.
    fn sort(self, (inputs, are_runs): Unsorted, skip: usize, out: &Argument) {
        let (last, each) = (self.last, self.crew.room / self.format.words());
        let lens = inputs.iter().map(|input| input.range(last).len());
        if lens.clone().all(|len| len <= each) && out.range(last).len() <= each {
            return self.submit((inputs, are_runs), skip, out);
        }

        // The inputs, end to end, are cut into runs of one length. Each is stored by itself.
        let total = if are_runs { lens.sum() } else { inputs[0].range(last).len() };
        let new_run = |len: usize| {
            let lanes = out.region().ranges()[..last].iter().cloned();
            self.crew.fresh(&lanes.chain([0..len, 0..self.format.words()]).collect(), DType::U32)
        };
        let first_run = |start: usize| {
            let (wanted, mut passed) = (start..total.min(start + each), 0);
            let pieces = inputs.iter().filter_map(|input| {
                let (own, first) = (input.range(last), passed);
                passed += if are_runs { own.len() } else { 0 };
                let [from, to] = [wanted.start, wanted.end]
                    .map(|edge| own.start + edge.saturating_sub(first).min(own.len()));
                (from < to).then(|| input.narrowed(last, from..to))
            });
            let run = new_run(wanted.len());
            self.submit((&pieces.collect::<Vec<_>>(), are_runs), 0, &run);
            run
        };
        let mut runs: Vec<_> = (0..total).step_by(each).map(first_run).collect();
        for (low, high) in sort::network(runs.len()).concat() {
            let pair = [runs[low].clone(), runs[high].clone()];
            for (number, skip) in [(low, 0), (high, each)] {
                runs[number] = new_run(runs[number].range(last).len());
                self.submit((&pair, true), skip, &runs[number]);
            }
        }
        let wanted = out.range(last);
        for (run, start) in runs.chunks(1).zip((0..).step_by(each)) {
            let (from, to) = (start.max(skip), (start + each).min(skip + wanted.len()));
            if from < to {
                let out = out.narrowed(last, wanted.start + from - skip..wanted.start + to - skip);
                self.submit((run, true), from - start, &out);
            }
        }
    }

    /// [`Sorter::sort`] for lanes that have room.
    fn submit(self, (inputs, are_runs): Unsorted, skip: usize, out: &Argument) {
        let Sorter { crew, format, last } = self;
        let longest = inputs.iter().chain([out]).map(|x| x.range(last).len()).max();
        let longest = longest.expect("there is a result") * format.words();
        // The kernel works on copies, which should stay in the cache.
        let most = crew.room.min(crew.runtime.grain().max(longest)) / longest;
        let (first, count) = (inputs[0].range(last).start, inputs.len());
        let (work, gives_run) = (SORTED * inputs[0].region().len(), out.indices.len() > last + 1);
        crew.for_each_lanes((out, last), (work, most), |lanes| {
            let reads = inputs.iter().map(|input| input.within(&input.on(&lanes)));
            let out = (out.within(&out.on(&lanes)).part, true);
            let dtype = crew.dtype;
            crew.spawn(("sort", work), reads, out, move |isa, reads, out| {
                let elements = |number: usize, size: usize| match size {
                    1 => Input::U8(reads.view(number)),
                    2 => Input::U16(reads.view(number)),
                    4 => Input::U32(reads.view(number)),
                    _ => Input::U64(reads.view(number)),
                };
                let (keys, payload);
                let source = if are_runs {
                    Source::Records((0..count).map(|number| reads.view(number)).collect())
                } else {
                    keys = elements(0, format.keys.size());
                    payload = (count > 1).then(|| elements(1, format.payload_size));
                    Source::Elements(&keys, payload.as_ref(), first)
                };
                let sink = if gives_run {
                    Sink::Records(out.view())
                } else {
                    Sink::Elements(untyped(out, dtype))
                };
                sort::sort(isa, format, &source, skip, sink);
                Ok(())
            });
        });
    }
}
