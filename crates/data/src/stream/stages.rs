//! Starting stages, and the buffers that join them: one to one, in parallel, one to many and many to one.

use std::sync::Arc;

use crossbeam_channel::{Sender, bounded, unbounded};
use isoshard::cluster::locally;
use isoshard::{Error, ErrorKind, Runtime};
use parking_lot::Mutex;

use super::signal::{Reader, Signal};
use super::{Stream, catching};
use crate::error::{Failure, Result, from_user};

const MOST_ITEMS: usize = 1 << 24;
const MOST_WORKERS: usize = 1024;

/// Each of these panics if `capacity` is not from 1 to 2^24.
impl<T: Send + 'static> Stream<T> {
    /// Starts all steps so far on a thread of their own, which waits when it is `capacity` items ahead.
    #[track_caller]
    pub fn buffer(self, capacity: usize) -> Self {
        Stream::merge([self], capacity)
    }

    /// The items of all `streams` as they come, through one buffer. Each stream's keep their order, but
    /// timing decides how they mix; [`zip`](Stream::zip) is the same on every run.
    #[track_caller]
    pub fn merge(streams: impl IntoIterator<Item = Self>, capacity: usize) -> Self {
        let (sources, readers): (Vec<_>, Vec<_>) = streams.into_iter().map(Stream::split).unzip();
        let (inlet, merged) = Inlet::new(capacity, readers);
        for mut items in sources {
            let inlet = inlet.clone();
            start(&[merged.reader.signal()], move || _ = items.all(|item| inlet.put(item)));
        }
        merged
    }

    /// Pairs of its items and those of `other`, until either ends.
    pub fn zip<U: Send + 'static>(self, other: Stream<U>) -> Stream<(T, U)> {
        let ((mut left, first), (mut right, second)) = (self.split(), other.split());
        let pair = move || {
            left.next()?
                .and_then(|left| right.next().map(|right| Ok((left, right?))).transpose())
                .transpose()
        };
        Stream {
            items: Box::new(std::iter::from_fn(pair)),
            reader: Reader::new(vec![first, second]),
        }
    }

    /// `N` streams that each get every item, through buffers of their own. The slowest holds back all, so
    /// take their items on different threads, or in step. One that is dropped is left out, and an error in
    /// one stops all.
    #[track_caller]
    pub fn broadcast<const N: usize>(self, capacity: usize) -> [Self; N]
    where
        T: Clone,
    {
        check_capacity(capacity);
        let ((items, reader), mut inlets) = (self.split(), Vec::new());
        let branches = [(); N].map(|()| {
            let (inlet, branch) = Inlet::new(capacity, vec![reader.clone()]);
            inlets.push(inlet);
            branch
        });
        start(&branches.each_ref().map(|branch| branch.reader.signal()), move || {
            for item in items {
                inlets.retain(|inlet| inlet.put(item.clone()));
            }
        });
        branches
    }

    /// What `function` makes of each item, on so many `workers` at once and in the same order. They are at most
    /// `capacity` items ahead, and two more. The steps so far are run by whichever worker needs an item.
    ///
    /// # Panics
    /// If there are not from 1 to 1024 workers.
    #[track_caller]
    pub fn map_parallel<U: Send + 'static>(
        self,
        workers: usize,
        capacity: usize,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.try_map_parallel(workers, capacity, move |item| Ok(function(item)))
    }

    /// [`map_parallel`](Stream::map_parallel) for a function that can fail. The error is that of the earliest
    /// item.
    ///
    /// # Panics
    /// The same.
    #[track_caller]
    pub fn try_map_parallel<U: Send + 'static>(
        self,
        workers: usize,
        capacity: usize,
        function: impl Fn(T) -> std::result::Result<U, Failure> + Send + Sync + 'static,
    ) -> Stream<U> {
        assert!(
            (1..=MOST_WORKERS).contains(&workers),
            "a stage has from 1 to {MOST_WORKERS} workers, not {workers}"
        );
        let (items, reader) = self.split();
        // A worker says that it has the next item before another may take one. That queue is the order, and
        // the bound.
        let (upstream, (inlet, turns)) = (reader.signal(), Inlet::new(capacity, vec![reader]));
        let (shared, signal) =
            (Arc::new((Mutex::new((items, inlet)), function)), turns.reader.signal());
        let start_worker = |worker: usize| {
            let ((results, outlet), shared, upstream) =
                (unbounded(), Arc::clone(&shared), Arc::clone(&upstream));
            start(&[Arc::clone(&signal)], move || {
                let (input, function) = &*shared;
                let next = || {
                    let (items, inlet) = &mut *input.lock();
                    items.next().filter(|_| inlet.put(Ok(worker)))
                };
                for item in std::iter::from_fn(next) {
                    let result =
                        item.and_then(|item| catching(|| function(item).map_err(from_user)));
                    _ = results.send(result.inspect_err(|error| upstream.stop(error)));
                }
            });
            outlet
        };
        let outlets: Vec<_> = (0..workers).map(start_worker).collect();
        turns.adapt(|turns| {
            turns.map(move |worker| {
                signal.receive(&outlets[worker?]).expect("it has taken an item").flatten()
            })
        })
    }
}

/// The end of a buffer that is filled.
struct Inlet<T> {
    buffer: Sender<Result<T>>,
    /// That of the stage which reads it.
    signal: Arc<Signal>,
}

impl<T: Send + 'static> Inlet<T> {
    /// A buffer, and the stream of its items, which has these claims on the stages that fill it.
    #[track_caller]
    fn new(capacity: usize, upstream: Vec<Reader>) -> (Self, Stream<T>) {
        check_capacity(capacity);
        let ((buffer, outlet), reader) = (bounded(capacity), Reader::new(upstream));
        let (inlet, signal) = (Inlet { buffer, signal: reader.signal() }, reader.signal());
        let items = std::iter::from_fn(move || signal.receive(&outlet).map(Result::flatten));
        (inlet, Stream { items: Box::new(items), reader })
    }

    /// Waits for room for `item`, and tells whether the buffer is still read.
    fn put(&self, item: Result<T>) -> bool {
        self.signal.deliver(&self.buffer, item)
    }
}

impl<T> Clone for Inlet<T> {
    fn clone(&self) -> Self {
        Inlet { buffer: self.buffer.clone(), signal: Arc::clone(&self.signal) }
    }
}

#[track_caller]
fn check_capacity(capacity: usize) {
    assert!(
        (1..=MOST_ITEMS).contains(&capacity),
        "a buffer holds from 1 to {MOST_ITEMS} items, not {capacity}"
    );
}

/// Runs `body` on a new thread. If the system has none to give, the stages that were to read it are told.
fn start(readers: &[Arc<Signal>], body: impl FnOnce() + Send + 'static) {
    let (runtime, thread) =
        (Runtime::current(), std::thread::Builder::new().name("isoshard stage".to_owned()));
    if let Err(error) = thread.spawn(move || runtime.run(|| locally(body))) {
        let error = Error::new(ErrorKind::Io, error).about("cannot start a stage of a stream");
        readers.iter().for_each(|reader| reader.stop(&error));
    }
}
