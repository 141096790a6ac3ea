//! The tasks of sorts. A lane that is too long for one is sorted in runs, which are merged as shards are.

use isoshard_kernels::expression::Input;
use isoshard_kernels::index::sort::{self, Format, Sink, Source};

use crate::DType;
use crate::lower::argument::Argument;
use crate::lower::crew::Crew;
use crate::lower::task::untyped;

/// Sorting an element takes as long as streaming this many.
const SORTED: usize = 32;

/// One device's share of a sort along the index `last`.
#[derive(Clone, Copy)]
pub(super) struct Sorter<'a> {
    pub(super) crew: Crew<'a>,
    pub(super) format: Format,
    pub(super) last: usize,
}

/// What is to be sorted, and whether that is runs of records rather than keys and perhaps a payload.
type Unsorted<'a> = (&'a [Argument], bool);

impl Sorter<'_> {
    /// Stores in `out` the items in order from number `skip` on.
    pub(super) fn sort(self, (inputs, are_runs): Unsorted, skip: usize, out: &Argument) {
        let (last, each) = (self.last, self.crew.room / self.format.words());
        let lens = inputs.iter().map(|input| input.range(last).len());
        if lens.clone().all(|len| len <= each) && out.range(last).len() <= each {
            return self.submit((inputs, are_runs), skip, out);
        }

        // The inputs, end to end, are cut into runs of one length. Each is stored by itself.
        let total = if are_runs { lens.sum() } else { inputs[0].range(last).len() };
        let new_run = |len: usize| {
            let lanes = out.region().ranges()[..last].iter().cloned();
            let region = lanes.chain([0..len, 0..self.format.words()]).collect();
            Argument::leading(&region, self.crew.allocate(&region, DType::U32))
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
