//! Notes on their way out, combined into one parcel for each rank.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Transport;
use super::note::{Kind, Note};

/// A parcel is sent when it has this many bytes.
const FULL: usize = 64 << 10;
/// How long small messages wait for others, while their rank has work to do.
const LINGER: Duration = Duration::from_micros(50);

#[derive(Debug)]
pub(super) struct Outbox {
    pub(super) transport: Box<dyn Transport>,
    parcels: FxHashMap<usize, Vec<u8>>,
    /// When they are to go.
    due: Option<Instant>,
    /// The parcels so far, by rank.
    posted: Vec<u64>,
    is_closed: bool,
}

impl Outbox {
    pub(super) fn new(transport: Box<dyn Transport>, ranks: usize) -> Self {
        let (parcels, due, is_closed) = Default::default();
        Outbox { transport, parcels, due, posted: vec![0; ranks], is_closed }
    }

    pub(super) fn add(&mut self, to: usize, note: Note) {
        if self.is_closed {
            return;
        }
        let can_wait = matches!(note.kind, Kind::Contents | Kind::Taken);
        let due = Instant::now() + if can_wait { LINGER } else { Duration::ZERO };
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        let parcel = self.parcels.entry(to).or_default();
        note.write(parcel);
        if parcel.len() >= FULL {
            self.posted[to] += 1;
            self.transport.post(to, self.parcels.remove(&to).expect("it was just filled"));
        }
    }

    /// Sends the parcels if they are due, or `at_once`.
    pub(super) fn flush(&mut self, at_once: bool) {
        if self.due.take_if(|due| at_once || *due <= Instant::now()).is_some() {
            for (to, parcel) in self.parcels.drain() {
                self.posted[to] += 1;
                self.transport.post(to, parcel);
            }
        }
    }

    /// Sends every rank but `own` its last parcel. Later notes are dropped.
    pub(super) fn close(&mut self, own: usize) {
        self.flush(true);
        for to in (0..self.posted.len()).filter(|&to| to != own) {
            self.add(to, Note::new(Kind::Goodbye, self.posted[to] + 1, &[]));
        }
        self.flush(true);
        self.is_closed = true;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether all that was added has left.
    pub(super) fn is_empty(&self) -> bool {
        self.due.is_none() && self.transport.is_idle()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranks::loopback::loopback;

    #[test]
    fn notes_for_one_rank_share_a_parcel_until_it_is_full_or_flushed() {
        let mut outbox = Outbox::new(loopback(3, 0).remove(0), 3);
        let note = |bytes| Note::new(Kind::Contents, 0, bytes);
        (0..512).for_each(|number| outbox.add(1 + number % 2, note(&[7; 32])));
        assert_eq!(outbox.posted, [0, 0, 0]);
        outbox.flush(true);
        assert_eq!(outbox.posted, [0, 1, 1]);
        (0..6).for_each(|_| outbox.add(2, note(&[7; FULL / 2])));
        assert_eq!(outbox.posted, [0, 1, 4]);
    }
}
