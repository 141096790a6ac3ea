//! One rank's connection to the others, which all its executors share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use super::audit::Journal;
use super::errand::Errand;
use super::note::{Kind, Note};
use super::office::Office;
use super::outbox::Outbox;
use super::{ErrorCodec, Event, Resources, Seat, Transport, What};
use crate::Cause;
use crate::failure::Moment;
use crate::schedule::{Courier, Queue};

/// Threads move messages between their tasks. For when those are long, the cluster's own thread looks this
/// often. Each look takes about 10 µs from a task.
const TICK: Duration = Duration::from_millis(2);
/// It looks this often while bytes are under way and no other thread attends to them...
const HURRY: Duration = Duration::from_micros(250);
/// ...and after so many ticks without an errand, this often, which is enough for the audit.
const IDLE_TICKS: u32 = 5;
const DOZE: Duration = Duration::from_millis(10);

const HAS_LEFT: &str = "this runtime belongs to ranks that have parted";

/// A rank's connection to the others. A [`Membership`](super::Membership) opens and closes it.
#[derive(Debug)]
pub struct Cluster {
    seat: Seat,
    resources: Resources,
    pub(crate) errors: ErrorCodec,
    /// `None` once the rank has left.
    desk: Mutex<Option<Desk>>,
    /// Errands whose turn has come.
    started: Mutex<Vec<Errand>>,
    journal: Mutex<Journal>,
    steps: AtomicU64,
    /// The queue that took the last step.
    queue: Mutex<Weak<Queue>>,
    verdict: OnceLock<String>,
    /// Whether there is work for [`Courier::progress`], and whether a thread has done it since the last tick.
    is_busy: AtomicBool,
    is_attended: AtomicBool,
    thread: OnceLock<Thread>,
    is_dozing: AtomicBool,
}

/// What only one thread at a time works on.
#[derive(Debug)]
struct Desk {
    office: Office,
    /// By rank: the parcels that have come, and the number that its goodbye gave.
    heard: Vec<(u64, Option<u64>)>,
}

impl Cluster {
    pub(super) fn new(
        transport: Box<dyn Transport>,
        (seat, resources): (Seat, Resources),
        errors: ErrorCodec,
    ) -> Self {
        let office = Office::new(Outbox::new(transport, seat.ranks), seat.ranks, errors);
        let (started, steps, queue, verdict, is_busy, is_attended, thread, is_dozing) =
            Default::default();
        Cluster {
            seat,
            resources,
            errors,
            desk: Mutex::new(Some(Desk { office, heard: vec![(0, None); seat.ranks] })),
            started,
            journal: Mutex::new(Journal::new(seat)),
            steps,
            queue,
            verdict,
            is_busy,
            is_attended,
            thread,
            is_dozing,
        }
    }

    /// This rank's place.
    pub fn seat(&self) -> Seat {
        self.seat
    }

    /// What the ranks have to work with.
    pub fn resources(&self) -> Resources {
        self.resources
    }

    /// Why the ranks cannot go on together, if this one has heard that.
    pub(crate) fn verdict(&self) -> Option<Cause> {
        self.verdict.get().cloned().map(Cause::Ranks)
    }

    /// Fails the errands of all ranks, since this one will not do its part.
    pub(crate) fn abandon(&self, reason: impl std::fmt::Display) {
        let complaint = format!("rank {} cannot go on: {reason}", self.seat.rank);
        if let Some(desk) = &mut *self.desk.lock() {
            self.complain(&mut desk.office, complaint.clone());
            self.shut(&mut desk.office, complaint);
        }
        self.progress(true);
    }

    /// Notes a step that `queue` takes, and returns its number and trail.
    ///
    /// Another queue's tasks are finished first. No thread might run them otherwise, while other ranks
    /// wait for them.
    pub(super) fn add_step(&self, queue: &Arc<Queue>, hash: u64, what: What) -> (u64, u64) {
        let mut last = self.queue.lock();
        let is_other = !std::ptr::eq(last.as_ptr(), &raw const **queue);
        let other = is_other.then(|| std::mem::replace(&mut *last, Arc::downgrade(queue)));
        drop(last);
        if let Some(other) = other.as_ref().and_then(Weak::upgrade) {
            other.help_until(true, || other.is_empty());
        }
        while self.journal.lock().is_full() {
            // A neighbour is far behind, and may be waiting for these tasks.
            queue.help_until(true, || queue.is_empty());
            self.progress(true);
            thread::sleep(HURRY);
        }
        let (step, trail) = self.journal.lock().add(hash, what);
        self.steps.store(step, Relaxed);
        (step, trail)
    }

    /// Takes an errand whose turn has come.
    pub(super) fn start(&self, errand: Errand) {
        let mut started = self.started.lock();
        started.push(errand);
        self.is_busy.store(true, SeqCst);
        drop(started);
        if self.is_dozing.load(SeqCst) && self.is_dozing.swap(false, SeqCst) {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }

    /// The life of the cluster's own thread, until the rank has left.
    pub(super) fn serve(&self) {
        self.thread.get_or_init(thread::current);
        let mut idle_ticks = 0;
        while self.desk.try_lock().is_none_or(|desk| desk.is_some()) {
            let is_alone = !self.is_attended.swap(false, Relaxed);
            let is_moving = |desk: &Desk| !desk.office.outbox.is_empty();
            let hurries = is_alone
                && (self.work(true)
                    || self
                        .desk
                        .try_lock()
                        .is_some_and(|desk| desk.as_ref().is_some_and(is_moving)));
            idle_ticks += 1;
            self.is_dozing.store(idle_ticks > IDLE_TICKS, SeqCst);
            idle_ticks = if self.is_busy.load(SeqCst) { 0 } else { idle_ticks.min(IDLE_TICKS + 1) };
            thread::park_timeout(match idle_ticks {
                _ if hurries => HURRY,
                0..=IDLE_TICKS => TICK,
                _ => DOZE,
            });
        }
    }

    /// Says goodbye once no errand is left, and waits for all that the other ranks have sent. The
    /// transport is then dropped with nothing under way.
    pub(super) fn close(&self) {
        loop {
            self.work(true);
            let mut guard = self.desk.lock();
            let Some(Desk { office, heard }) = &mut *guard else { return };
            let has_left = |(rank, (parcels, all)): (usize, &(u64, Option<u64>))| {
                rank == self.seat.rank || *all == Some(*parcels)
            };
            if !office.outbox.is_closed() && !office.is_busy() {
                office.outbox.close(self.seat.rank);
            } else if !office.is_busy()
                && office.outbox.is_empty()
                && heard.iter().enumerate().all(has_left)
            {
                *guard = None;
                self.thread.get().inspect(|thread| thread.unpark());
                return;
            }
            drop(guard);
            thread::sleep(HURRY);
        }
    }

    /// Calls `body` while no other thread uses the transport, or else after `patience`.
    #[cfg(feature = "mpi")]
    pub(super) fn interrupt<R>(&self, patience: Duration, body: impl FnOnce() -> R) -> R {
        let _desk = self.desk.try_lock_for(patience);
        body()
    }

    /// [`Courier::progress`], for any thread.
    fn work(&self, is_idle: bool) -> bool {
        let Some(mut desk) = self.desk.try_lock() else { return false };
        // Users' code is called under guards of its own. After any other panic, an errand would never end,
        // and the transport could be left with freed memory.
        catch_unwind(AssertUnwindSafe(|| self.work_at(&mut desk, is_idle)))
            .unwrap_or_else(|_| std::process::abort())
    }

    fn work_at(&self, desk: &mut Option<Desk>, is_idle: bool) -> bool {
        let mut has_moved = false;
        loop {
            let errands = std::mem::take(&mut *self.started.lock());
            let has_errands = !errands.is_empty();
            let has_events = match &mut *desk {
                Some(desk) => self.round(desk, errands, is_idle),
                None => {
                    errands.into_iter().for_each(|errand| errand.refuse(HAS_LEFT.to_owned()));
                    self.journal.lock().clear();
                    false
                }
            };
            has_moved |= has_errands || has_events;
            // The lock keeps this from hiding an errand that has started meanwhile.
            let started = self.started.lock();
            if started.is_empty() && !(has_events && is_idle) {
                let is_busy = |desk: &Desk| desk.office.is_busy() || !desk.office.outbox.is_empty();
                self.is_busy.store(desk.as_ref().is_some_and(is_busy), SeqCst);
                return has_moved;
            }
        }
    }

    /// Sends what can be sent, and tells whether the transport had anything to report.
    fn round(&self, desk: &mut Desk, errands: Vec<Errand>, is_idle: bool) -> bool {
        let office = &mut desk.office;
        errands.into_iter().for_each(|errand| office.start(errand));
        office.fill_lanes();
        match office.verdict {
            Some(_) => self.journal.lock().clear(),
            None => self.journal.lock().review(&mut office.outbox),
        }
        office.outbox.flush(is_idle);
        let mut events = Vec::new();
        office.outbox.transport.poll(&mut events);
        if !events.is_empty() {
            events.iter().for_each(|event| self.handle(desk, event));
            desk.office.fill_lanes();
            desk.office.outbox.flush(is_idle);
        }
        !events.is_empty()
    }

    fn handle(&self, Desk { office, heard }: &mut Desk, event: &Event) {
        let &Event::Parcel(from, ref parcel) = event else { return office.conclude(event) };
        heard[from].0 += 1;
        let mut rest = &parcel[..];
        while let Some(note) = Note::read(&mut rest) {
            match note.kind {
                Kind::Steps | Kind::Checked | Kind::Differs if office.verdict.is_some() => {}
                Kind::Steps | Kind::Checked | Kind::Differs => {
                    let complaint = self.journal.lock().hear(from, note);
                    complaint.into_iter().for_each(|complaint| self.complain(office, complaint));
                }
                Kind::Complaint => self.complain(office, note.text()),
                Kind::Verdict => self.shut(office, note.text()),
                Kind::Goodbye => heard[from].1 = Some(note.number),
                _ => office.hear(from, note),
            }
        }
    }

    /// Rank 0 picks one complaint, so that all ranks fail in the same words.
    fn complain(&self, office: &mut Office, complaint: String) {
        if self.seat.rank != 0 {
            office.outbox.add(0, Note::new(Kind::Complaint, 0, complaint.as_bytes()));
        } else if office.verdict.is_none() {
            for rank in 1..self.seat.ranks {
                office.outbox.add(rank, Note::new(Kind::Verdict, 0, complaint.as_bytes()));
            }
            self.shut(office, complaint);
        }
    }

    fn shut(&self, office: &mut Office, verdict: String) {
        office.shut(self.verdict.get_or_init(|| verdict));
    }
}

impl Courier for Cluster {
    fn progress(&self, is_idle: bool) -> bool {
        self.is_attended.store(true, Relaxed);
        self.work(is_idle)
    }

    fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    fn moment(&self) -> Moment {
        Moment { step: self.steps.load(Relaxed), rank: self.seat.rank }
    }
}
