//! The protocol by which a message gets from one errand to the other.
//!
//! A small message travels in a parcel, and waits in the receiver's inbox if it is early. A large one is
//! offered. The receiver accepts when its own errand's turn has come and it has a lane free, and the
//! bytes then go from buffer to buffer. So a late rank holds its senders back instead of filling up.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::errand::{Errand, Place};
use super::note::{Kind, Label, Note};
use super::outbox::Outbox;
use super::{ErrorCodec, Event};
use crate::Failure;
use crate::schedule::Way;

/// The largest message that travels in a parcel, in bytes.
const SMALL: usize = 32 << 10;
/// The most bytes of them that one rank may have in another's inbox. Past it, they are offered too.
const CREDIT: usize = 1 << 20;
/// The most messages that a rank receives at once.
const LANES: u8 = 64;
/// No further message goes on a lane while those there [weigh](Place::load) this many bytes.
const LOAD: usize = 8 << 20;

type Address = (usize, Label);

/// What has come for an errand.
#[derive(Debug)]
enum Arrival {
    Contents(Vec<u8>),
    Offer(usize),
    Failed(Failure),
}

/// A message on a lane.
#[derive(Debug)]
struct Transit {
    errand: Errand,
    lane: u8,
    place: Place,
    start: Instant,
}

#[derive(Debug)]
pub(super) struct Office {
    pub(super) outbox: Outbox,
    errors: ErrorCodec,
    inbox: FxHashMap<Address, Arrival>,
    /// Receivers for which nothing has come, and senders whose offer has had no answer.
    expecting: FxHashMap<Address, Errand>,
    offering: FxHashMap<Address, Errand>,
    /// Those that could use a lane now, with their bytes. A sender has been given its lane.
    receivers: VecDeque<(Errand, usize)>,
    senders: VecDeque<(Errand, usize, u8)>,
    /// By ticket.
    transits: FxHashMap<u64, Transit>,
    tickets: u64,
    free_lanes: Vec<u8>,
    /// Of the messages on lanes, by [`Way`].
    loads: [usize; 2],
    /// By rank: the bytes that may be in its inbox, and those of its own that it has not heard were taken.
    lent: Vec<usize>,
    taken: Vec<usize>,
    /// Why every errand fails.
    pub(super) verdict: Option<String>,
}

impl Office {
    pub(super) fn new(outbox: Outbox, ranks: usize, errors: ErrorCodec) -> Self {
        let (inbox, expecting, offering, receivers, senders, transits) = Default::default();
        Office {
            outbox,
            errors,
            inbox,
            expecting,
            offering,
            receivers,
            senders,
            transits,
            tickets: 0,
            free_lanes: (1..=LANES).collect(),
            loads: [0; 2],
            lent: vec![0; ranks],
            taken: vec![0; ranks],
            verdict: None,
        }
    }

    /// Whether it has an errand.
    pub(super) fn is_busy(&self) -> bool {
        let waiting = self.expecting.len() + self.offering.len();
        waiting + self.receivers.len() + self.senders.len() + self.transits.len() > 0
    }

    /// Takes an errand whose turn has come.
    pub(super) fn start(&mut self, errand: Errand) {
        let address = (errand.peer, errand.label);
        if let Some(verdict) = &self.verdict {
            errand.refuse(verdict.clone());
        } else if errand.way() == Way::Out {
            self.dispatch(errand);
        } else if let Some(arrival) = self.inbox.remove(&address) {
            self.deliver(errand, arrival);
        } else {
            let twin = self.expecting.insert(address, errand);
            debug_assert!(twin.is_none(), "two messages have one label");
        }
    }

    /// Acts on a note about a message.
    pub(super) fn hear(&mut self, from: usize, note: Note) {
        let (address, len) = ((from, note.label), note.number as usize);
        let arrival = match note.kind {
            Kind::Contents => Arrival::Contents(note.bytes.to_vec()),
            Kind::Offer => Arrival::Offer(len),
            Kind::Failed => Arrival::Failed(self.errors.read(note.bytes)),
            Kind::Taken => return self.lent[from] -= len,
            Kind::Decline => {
                return self.offering.remove(&address).into_iter().for_each(|e| e.end(Ok(())));
            }
            Kind::Accept => {
                return match self.offering.remove(&address) {
                    Some(errand) => self.senders.push_back((errand, len, note.bytes[0])),
                    None => self.outbox.transport.withdraw(from, note.bytes[0], len),
                };
            }
            other => unreachable!("{other:?} is not about a message"),
        };
        match self.expecting.remove(&address) {
            Some(errand) => self.deliver(errand, arrival),
            None if self.verdict.is_none() => _ = self.inbox.insert(address, arrival),
            None => {}
        }
    }

    /// Acts on the end of a message's time on its lane.
    pub(super) fn conclude(&mut self, event: &Event) {
        let (Event::Done(ticket) | Event::Withdrawn(ticket)) = event else { return };
        let Transit { mut errand, lane, place, start } =
            self.transits.remove(ticket).expect("the ticket is one of these");
        self.loads[errand.way() as usize] -= place.load(errand.way());
        if errand.way() == Way::Out {
            return errand.end(Ok(()));
        }
        self.free_lanes.push(lane);
        if let Event::Withdrawn(_) = event {
            // The reason comes by parcel.
            return self.start(errand);
        }
        errand.count(place.bytes.len(), start);
        let outcome = place.staging.map_or(Ok(()), |mut block| errand.unpack(block.bytes()));
        errand.end(outcome);
    }

    /// Puts messages on lanes, as far as there is room. Once there, they need nothing but the transport,
    /// so the room always comes back.
    pub(super) fn fill_lanes(&mut self) {
        while self.loads[Way::Out as usize] < LOAD
            && let Some((mut errand, len, lane)) = self.senders.pop_front()
        {
            match errand.place(len) {
                Ok(place) => self.launch(errand, lane, place),
                Err(failure) => {
                    self.outbox.transport.withdraw(errand.peer, lane, len);
                    self.send_failure(errand, &failure);
                }
            }
        }
        while self.loads[Way::In as usize] < LOAD
            && let Some(&lane) = self.free_lanes.last()
            && let Some((mut errand, len)) = self.receivers.pop_front()
        {
            let (peer, label) = (errand.peer, errand.label);
            match errand.place(len) {
                Ok(place) => {
                    self.free_lanes.pop();
                    self.launch(errand, lane, place);
                    self.outbox
                        .add(peer, Note::new(Kind::Accept, len as u64, &[lane]).about(label));
                }
                Err(failure) => {
                    self.outbox.add(peer, Note::new(Kind::Decline, 0, &[]).about(label));
                    errand.end(Err(failure));
                }
            }
        }
    }

    /// Fails every errand that is not on a lane, and all later ones.
    pub(super) fn shut(&mut self, verdict: &str) {
        self.verdict = Some(verdict.to_owned());
        self.inbox.clear();
        let mut errands: Vec<_> =
            self.expecting.drain().chain(self.offering.drain()).map(|(_, errand)| errand).collect();
        errands.extend(self.receivers.drain(..).map(|(errand, _)| errand));
        for (errand, len, lane) in self.senders.drain(..) {
            self.outbox.transport.withdraw(errand.peer, lane, len);
            errands.push(errand);
        }
        errands.into_iter().for_each(|errand| errand.refuse(verdict.to_owned()));
    }

    fn dispatch(&mut self, mut errand: Errand) {
        let (peer, label) = (errand.peer, errand.label);
        let len = match errand.prepare() {
            Ok(len) => len,
            Err(failure) => return self.send_failure(errand, &failure),
        };
        if len > 0 && (len > SMALL || self.lent[peer] + len > CREDIT) {
            self.outbox.add(peer, Note::new(Kind::Offer, len as u64, &[]).about(label));
            self.offering.insert((peer, label), errand);
            return;
        }
        match errand.contents(len) {
            Ok(bytes) => {
                self.lent[peer] += len;
                self.outbox.add(peer, Note::new(Kind::Contents, 0, &bytes).about(label));
                errand.end(Ok(()));
            }
            Err(failure) => self.send_failure(errand, &failure),
        }
    }

    fn send_failure(&mut self, errand: Errand, failure: &Failure) {
        let bytes = self.errors.write(failure);
        self.outbox.add(errand.peer, Note::new(Kind::Failed, 0, &bytes).about(errand.label));
        errand.end(Ok(()));
    }

    fn deliver(&mut self, mut errand: Errand, arrival: Arrival) {
        match arrival {
            Arrival::Offer(len) => self.receivers.push_back((errand, len)),
            Arrival::Failed(failure) => errand.end(Err(failure)),
            Arrival::Contents(bytes) => {
                let (start, taken) = (Instant::now(), &mut self.taken[errand.peer]);
                *taken += bytes.len();
                if *taken >= CREDIT / 4 {
                    let note = Note::new(Kind::Taken, std::mem::take(taken) as u64, &[]);
                    self.outbox.add(errand.peer, note);
                }
                let outcome = errand.unpack(&bytes);
                errand.count(bytes.len(), start);
                errand.end(outcome);
            }
        }
    }

    fn launch(&mut self, errand: Errand, lane: u8, place: Place) {
        self.tickets += 1;
        self.loads[errand.way() as usize] += place.load(errand.way());
        let (transport, peer, ticket) = (&mut self.outbox.transport, errand.peer, self.tickets);
        // SAFETY: the memory is the place's own, or else the errand's to use in this way until it ends.
        // Both are kept until the ticket comes back.
        unsafe {
            match errand.way() {
                Way::Out => transport.send(peer, lane, place.bytes, ticket),
                Way::In => transport.receive(peer, lane, place.bytes, ticket),
            }
        }
        self.transits.insert(ticket, Transit { errand, lane, place, start: Instant::now() });
    }
}
