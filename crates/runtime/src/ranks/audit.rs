//! Finding the first step at which two ranks differ.
//!
//! Each rank sends the hashes of its steps to the next, now and then, which compares them with its own.
//! If any two ranks differ then two neighbours do, so this needs no timeout.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Seat;
use super::note::{Kind, Note};
use super::outbox::Outbox;
use crate::mix;

/// How often hashes are sent.
const PERIOD: Duration = Duration::from_millis(10);
/// The most steps that a rank may be ahead of a neighbour, which bounds what it remembers.
const MOST_AHEAD: usize = 1 << 16;

/// A step, for the message that says where ranks differ.
#[derive(Clone)]
pub enum What {
    /// Fixed words.
    Text(&'static str),
    /// A call in a flow: what it does, how many tasks came before, and where it is.
    Flow(&'static str, u64, &'static Location<'static>),
    /// Anything else.
    Other(Arc<dyn fmt::Display + Send + Sync>),
}

#[derive(Debug)]
pub(super) struct Journal {
    seat: Seat,
    /// The hash of all steps so far.
    trail: u64,
    /// The steps from number `first` on, each with its trail.
    steps: VecDeque<(u64, What)>,
    first: u64,
    /// The number of steps that the next rank has been sent and has confirmed, and of those compared here.
    sent: u64,
    confirmed: u64,
    compared: u64,
    /// The previous rank's trails that are yet to be compared, by the number of the first.
    theirs: BTreeMap<u64, Vec<u64>>,
    due: Instant,
}

impl Journal {
    pub(super) fn new(seat: Seat) -> Self {
        let (trail, steps, first, sent, confirmed, compared, theirs) = Default::default();
        Journal {
            seat,
            trail,
            steps,
            first,
            sent,
            confirmed,
            compared,
            theirs,
            due: Instant::now(),
        }
    }

    /// Adds a step that has this `hash`, and returns its number and trail.
    pub(super) fn add(&mut self, hash: u64, what: What) -> (u64, u64) {
        self.trail = mix(self.trail ^ mix(hash));
        self.steps.push_back((self.trail, what));
        (self.len(), self.trail)
    }

    pub(super) fn is_full(&self) -> bool {
        self.steps.len() >= MOST_AHEAD
    }

    /// Drops what is remembered, for when there is nothing more to find.
    pub(super) fn clear(&mut self) {
        self.first = self.len();
        self.steps.clear();
    }

    /// Acts on a neighbour's note, and returns the complaint if that ends the search.
    pub(super) fn hear(&mut self, from: usize, note: Note) -> Option<String> {
        match note.kind {
            Kind::Steps => {
                let trails = note.bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned);
                self.theirs.insert(note.number, trails.collect());
            }
            Kind::Checked => self.confirmed = self.confirmed.max(note.number),
            _ => return Some(self.complaint(note.number, from, note.text())),
        }
        None
    }

    /// Sends and compares hashes, if it is time.
    pub(super) fn review(&mut self, outbox: &mut Outbox) {
        let now = Instant::now();
        if now < self.due && !self.is_full() {
            return;
        }
        self.due = now + PERIOD;
        let Seat { rank, ranks, .. } = self.seat;
        if self.sent < self.len() {
            let unsent = self.steps.range((self.sent - self.first) as usize..);
            let trails: Vec<u64> = unsent.map(|(trail, _)| *trail).collect();
            let note = Note::new(Kind::Steps, self.sent, bytemuck::cast_slice(&trails));
            outbox.add((rank + 1) % ranks, note);
            self.sent = self.len();
        }
        self.compare((rank + ranks - 1) % ranks, outbox);
        let settled = self.compared.min(self.confirmed);
        self.steps.drain(..(settled - self.first) as usize);
        self.first = settled;
    }

    fn compare(&mut self, previous: usize, outbox: &mut Outbox) {
        let before = self.compared;
        while self.compared < self.len()
            && let Some(mut theirs) = self.theirs.remove(&self.compared)
        {
            let own = self.steps.range((self.compared - self.first) as usize..);
            let same = own.zip(&theirs).take_while(|((own, _), theirs)| own == *theirs).count();
            self.compared += same as u64;
            if same < theirs.len() && self.compared < self.len() {
                let text = self.step(self.compared).to_string();
                return outbox
                    .add(previous, Note::new(Kind::Differs, self.compared, text.as_bytes()));
            } else if same < theirs.len() {
                self.theirs.insert(self.compared, theirs.split_off(same));
            }
        }
        if self.compared > before {
            outbox.add(previous, Note::new(Kind::Checked, self.compared, &[]));
        }
    }

    fn complaint(&self, step: u64, other: usize, theirs: String) -> String {
        let mut both = [(self.seat.rank, self.step(step).to_string()), (other, theirs)];
        both.sort();
        let [(a, first), (b, second)] = both;
        let start =
            format!("ranks {a} and {b} run different programs: after {step} steps in common");
        if first == second {
            format!("{start}, both came to {first}, but with different arguments or settings")
        } else {
            format!("{start}, rank {a} came to {first}, and rank {b} to {second}")
        }
    }

    fn step(&self, number: u64) -> &What {
        &self.steps[(number - self.first) as usize].1
    }

    fn len(&self) -> u64 {
        self.first + self.steps.len() as u64
    }
}

impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            What::Text(text) => text.fmt(f),
            What::Flow(action, tasks, site) => write!(f, "{action} {tasks} of a flow, at {site}"),
            What::Other(other) => other.fmt(f),
        }
    }
}

impl fmt::Debug for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
