//! A transport between threads, which delays and reorders all that it may.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Event, Transport};
use crate::mix;

/// Most things take up to this long, and one in so many takes as many times longer.
const DELAY: Duration = Duration::from_micros(100);
const STRAGGLERS: u64 = 32;

/// The ends of a network of so many `ranks`, with delays that are drawn from `seed`.
pub fn loopback(ranks: usize, seed: u64) -> Vec<Box<dyn Transport>> {
    let queues = (0..ranks).map(|_| BTreeMap::new()).collect();
    let network =
        Arc::new(Mutex::new(Network { queues, lanes: FxHashMap::default(), seed, items: 0 }));
    (0..ranks).map(|rank| Box::new(End { rank, network: Arc::clone(&network) }) as _).collect()
}

#[derive(Debug)]
struct End {
    rank: usize,
    network: Arc<Mutex<Network>>,
}

#[derive(Debug)]
struct Network {
    /// What is on its way to each rank, by its time of arrival and its number.
    queues: Vec<BTreeMap<(Instant, u64), Item>>,
    /// The open lanes, by receiver and number.
    lanes: FxHashMap<(usize, u8), (*mut [u8], u64)>,
    seed: u64,
    items: u64,
}

// SAFETY: the callers of `send` and `receive` have given its pointers over to the transport.
unsafe impl Send for Network {}

#[derive(Debug)]
enum Item {
    Event(Event),
    /// Its bytes are read only as it arrives, so a sender that touches them too early is found out.
    Message {
        from: usize,
        lane: u8,
        source: Option<(*const [u8], u64)>,
    },
}

impl Network {
    fn add(&mut self, to: usize, item: Item) {
        self.items += 1;
        let draw = mix(mix(self.seed) ^ self.items) >> 32;
        let stretch = if draw.is_multiple_of(STRAGGLERS) { STRAGGLERS as u32 } else { 1 };
        let delay = DELAY.mul_f64(draw as f64 / f64::from(u32::MAX)) * stretch;
        self.queues[to].insert((Instant::now() + delay, self.items), item);
    }
}

impl Transport for End {
    fn post(&mut self, to: usize, parcel: Vec<u8>) {
        self.network.lock().add(to, Item::Event(Event::Parcel(self.rank, parcel)));
    }

    unsafe fn receive(&mut self, _: usize, lane: u8, target: *mut [u8], ticket: u64) {
        let taken = self.network.lock().lanes.insert((self.rank, lane), (target, ticket));
        assert!(taken.is_none(), "the lane is open already");
    }

    unsafe fn send(&mut self, to: usize, lane: u8, source: *const [u8], ticket: u64) {
        let source = Some((source, ticket));
        self.network.lock().add(to, Item::Message { from: self.rank, lane, source });
    }

    fn withdraw(&mut self, to: usize, lane: u8, _: usize) {
        self.network.lock().add(to, Item::Message { from: self.rank, lane, source: None });
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        let (mut network, now) = (self.network.lock(), Instant::now());
        while let Some(next) =
            network.queues[self.rank].first_entry().filter(|next| next.key().0 <= now)
        {
            events.push(match next.remove() {
                Item::Event(event) => event,
                Item::Message { from, lane, source } => {
                    let open = network.lanes.remove(&(self.rank, lane));
                    let (target, ticket) = open.expect("the lane is open");
                    source.map_or(Event::Withdrawn(ticket), |(source, sent)| {
                        assert_eq!(
                            source.len(),
                            target.len(),
                            "the lane was opened for another size"
                        );
                        // SAFETY: neither side has had its ticket back, and each has only its own memory.
                        unsafe {
                            source.cast::<u8>().copy_to_nonoverlapping(target.cast(), target.len())
                        }
                        network.add(from, Item::Event(Event::Done(sent)));
                        Event::Done(ticket)
                    })
                }
            });
        }
    }

    fn is_idle(&self) -> bool {
        true
    }
}
