//! Streams: stages that run for as long as items come, with bounded buffers between them.
//!
//! A task must never wait, and a stage mostly does. So each stage has a thread of its own, which sleeps while
//! its buffers are empty or full, and the runtime's threads stay free for tasks.
//!
//! An error goes downstream behind the items before it, and a `signal` takes it upstream at once.

mod signal;
mod stages;
mod windows;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use isoshard::{Error, ErrorKind};

use self::signal::{Reader, Signal};
use crate::error::{Failure, Result, from_user};

type Source<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

/// Items that are made as they are asked for, up to an error if there is one.
///
/// Steps such as [`map`](Stream::map) add to the current stage. [`buffer`](Stream::buffer) ends that stage
/// and starts it on its own thread. The last stage is run by whoever takes the items.
///
/// ```
/// use isoshard_data::Stream;
///
/// let sums = Stream::new(1_u64..).buffer(64).map_parallel(2, 64, |n| n * n).chunks(3).map(|three| three.iter().sum::<u64>());
/// assert_eq!(sums.take(3).collect()?, [14, 77, 194]);
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// An error or a panic in any stage stops those before it, and reaches the taker after the items that came
/// before it. Dropping a stream stops the stages that no other needs. Stages work on the runtime that was
/// current when they started, and [locally](isoshard::cluster::locally), so each rank has its own streams.
#[must_use = "dropping a stream stops it"]
pub struct Stream<T> {
    items: Source<T>,
    reader: Reader,
}

impl<T: Send + 'static> Stream<T> {
    /// The stream of `items`, which may have no end.
    pub fn new(items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Self {
        Stream::try_new(items.into_iter().map(Ok::<T, Error>))
    }

    /// The stream of `items`, up to the first that is an error.
    pub fn try_new<E: Into<Failure> + 'static>(
        items: impl IntoIterator<Item = std::result::Result<T, E>, IntoIter: Send + 'static>,
    ) -> Self {
        let (reader, mut items) = (Reader::new(Vec::new()), items.into_iter());
        let signal = reader.signal();
        let next =
            move || signal.reason().map(Err).or_else(|| Some(items.next()?.map_err(from_user)));
        Stream { items: Box::new(std::iter::from_fn(next)), reader }
    }

    /// What `function` makes of each item.
    pub fn map<U>(self, mut function: impl FnMut(T) -> U + Send + 'static) -> Stream<U> {
        self.adapt(|items| items.map(move |item| item.map(&mut function)))
    }

    /// [`map`](Stream::map) for a function that can fail.
    pub fn try_map<U>(
        self,
        mut function: impl FnMut(T) -> std::result::Result<U, Failure> + Send + 'static,
    ) -> Stream<U> {
        self.adapt(|items| items.map(move |item| function(item?).map_err(from_user)))
    }

    /// The items for which `predicate` is true.
    pub fn filter(self, mut predicate: impl FnMut(&T) -> bool + Send + 'static) -> Self {
        self.adapt(|items| items.filter(move |item| item.as_ref().map_or(true, &mut predicate)))
    }

    /// All the items that `function` gives for each.
    pub fn flat_map<I>(self, mut function: impl FnMut(T) -> I + Send + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send, IntoIter: Send> + 'static,
    {
        self.adapt(|items| {
            items.flat_map(move |item| {
                let (made, error) = item.map_or_else(
                    |error| (None, Some(Err(error))),
                    |item| (Some(function(item).into_iter()), None),
                );
                made.into_iter().flatten().map(Ok).chain(error)
            })
        })
    }

    /// The first `count` items. The stages before it stop when the stream ends.
    pub fn take(self, count: usize) -> Self {
        self.adapt(|items| items.take(count))
    }

    /// A handle by which any thread can cancel this stream, and all the stages that feed it.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.reader.signal())
    }

    /// All items.
    ///
    /// # Errors
    /// That of a stage, or if the stream is cancelled.
    pub fn collect(self) -> Result<Vec<T>> {
        self.into_iter().collect()
    }

    /// Calls `function` with each item.
    ///
    /// # Errors
    /// As [`Stream::collect`].
    pub fn for_each(self, mut function: impl FnMut(T)) -> Result<()> {
        self.into_iter().try_for_each(|item| item.map(&mut function))
    }

    fn adapt<U, I: Iterator<Item = Result<U>> + Send + 'static>(
        self,
        adapter: impl FnOnce(Source<T>) -> I,
    ) -> Stream<U> {
        Stream { items: Box::new(adapter(self.items)), reader: self.reader }
    }

    /// Its items, and the claim on them, which goes to the stage that is to take them.
    fn split(self) -> (Items<T>, Reader) {
        (
            Items { source: Some(self.items), signal: self.reader.signal(), reader: None },
            self.reader,
        )
    }
}

impl<T: Send + 'static> IntoIterator for Stream<T> {
    type Item = Result<T>;
    type IntoIter = Items<T>;

    fn into_iter(self) -> Items<T> {
        let (items, reader) = self.split();
        Items { reader: Some(reader), ..items }
    }
}

/// The items of a [`Stream`]. An error is the last.
pub struct Items<T> {
    source: Option<Source<T>>,
    signal: Arc<Signal>,
    reader: Option<Reader>,
}

impl<T> Iterator for Items<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let source = self.source.as_mut()?;
        let item = self
            .signal
            .reason()
            .map(Err)
            .or_else(|| catching(|| source.next().transpose()).transpose());
        match &item {
            Some(Ok(_)) => return item,
            Some(Err(error)) => self.signal.stop(error),
            None => self.signal.leave(),
        }
        (self.source, self.reader) = (None, None);
        item
    }
}

/// Cancels a [`Stream`]. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Signal>);

impl Canceller {
    /// Has the stream end with [`ErrorKind::Cancelled`], even if its taker is waiting at a buffer. A function
    /// that is running is not interrupted.
    pub fn cancel(&self) {
        self.0.stop(&signal::cancelled());
    }
}

/// The result of `body`, or an error if it panics.
fn catching<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let message = payload
            .downcast_ref::<&str>()
            .copied()
            .or(payload.downcast_ref::<String>().map(String::as_str));
        Err(Error::new(
            ErrorKind::Task,
            format_args!("a stage of a stream panicked: {}", message.unwrap_or("no message")),
        ))
    })
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").field("is_over", &self.source.is_none()).finish()
    }
}
