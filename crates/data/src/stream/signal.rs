//! Stopping a stage, and waiting at a buffer until that happens.

use std::sync::{Arc, OnceLock, Weak};

use crossbeam_channel::{Receiver, Sender, TryRecvError, TrySendError, bounded, select};
use isoshard::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::error::Result;

/// A stage lets others run so many times before it sleeps. Items then pass in batches, without a wake-up for
/// each.
const YIELDS: usize = 8;

/// Whether a stage has been stopped.
#[derive(Debug)]
pub(super) struct Signal {
    reason: OnceLock<Error>,
    /// Until it is stopped: the sender whose end wakes all who wait, and its claims on the stages before it.
    running: Mutex<Option<(Sender<()>, Vec<Reader>)>>,
    stopped: Receiver<()>,
    /// The stages that read it.
    downstream: Mutex<Vec<Weak<Signal>>>,
}

/// A claim on a stage's items. The stage stops when the last is dropped.
#[derive(Clone, Debug)]
pub(super) struct Reader(Arc<Claim>);

#[derive(Debug)]
struct Claim(Arc<Signal>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl Reader {
    /// The claim on a new stage, which reads these others.
    pub(super) fn new(upstream: Vec<Reader>) -> Self {
        let ((sender, stopped), (reason, downstream)) = (bounded(0), Default::default());
        let signal = Arc::new_cyclic(|own| {
            upstream.iter().for_each(|reader| reader.0.0.downstream.lock().push(own.clone()));
            Signal { reason, running: Mutex::new(Some((sender, upstream))), stopped, downstream }
        });
        Reader(Arc::new(Claim(signal)))
    }

    pub(super) fn signal(&self) -> Arc<Signal> {
        Arc::clone(&self.0.0)
    }
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the stream was cancelled")
}

impl Signal {
    #[inline]
    pub(super) fn reason(&self) -> Option<Error> {
        self.reason.get().cloned()
    }

    /// Stops this stage, all before it, and the other branches that read those.
    pub(super) fn stop(&self, reason: &Error) {
        for upstream in self.end(reason).iter().map(Reader::signal) {
            // An error from there is on its way to all branches, behind their items.
            if upstream.reason.get() == Some(reason) {
                continue;
            }
            let branches = upstream.downstream.lock().clone();
            // These go first, or the end of their items could pass for a good one.
            branches.iter().filter_map(Weak::upgrade).for_each(|branch| branch.stop(reason));
            upstream.stop(reason);
        }
    }

    /// Stops this stage, and those before it that no other reads.
    pub(super) fn leave(&self) {
        self.end(&cancelled());
    }

    fn end(&self, reason: &Error) -> Vec<Reader> {
        self.reason.get_or_init(|| reason.clone());
        let running = self.running.lock().take();
        running.map_or_else(Vec::new, |(_, upstream)| upstream)
    }

    /// The next item in `buffer`, or `None` at its end. If this stage is stopped first, it gives the reason.
    pub(super) fn receive<T>(&self, buffer: &Receiver<T>) -> Option<Result<T>> {
        for _ in 0..YIELDS {
            match (self.reason(), buffer.try_recv()) {
                (Some(reason), _) => return Some(Err(reason)),
                (_, Ok(item)) => return Some(Ok(item)),
                (_, Err(TryRecvError::Empty)) => std::thread::yield_now(),
                (_, Err(TryRecvError::Disconnected)) => break,
            }
        }
        let item = select! {
            recv(buffer) -> item => item.ok(),
            recv(self.stopped) -> _ => None,
        };
        // Those who fill the buffer end as soon as this stage is stopped, which must not pass for the end of
        // the items.
        self.reason().map(Err).or(item.map(Ok))
    }

    /// Puts `item` in a `buffer` that this stage reads, and tells whether it still does.
    pub(super) fn deliver<T>(&self, buffer: &Sender<T>, mut item: T) -> bool {
        for _ in 0..YIELDS {
            match buffer.try_send(item) {
                Err(TrySendError::Full(back)) => item = back,
                result => return result.is_ok(),
            }
            std::thread::yield_now();
        }
        select! {
            send(buffer, item) -> result => result.is_ok(),
            recv(self.stopped) -> _ => false,
        }
    }
}
