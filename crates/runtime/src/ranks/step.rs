//! Steps, and the submission of their errands.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use isoshard_layout::Region;
use rustc_hash::FxBuildHasher;

use super::errand::{Errand, Manner, Witness};
use super::note::Label;
use super::{Cargo, Cluster, PANICKED, Seat, What};
use crate::access::Registration;
use crate::data::Mode;
use crate::packing::Elements;
use crate::schedule::{Place, Task, Way, is_in_body};
use crate::{Access, Executor, Group, Part, Schedule};

/// A larger part travels in pieces, so that its first elements can be used while the last are made.
const PIECE: usize = 4 << 20;

thread_local!(static IS_IN_STEP: Cell<bool> = const { Cell::new(false) });

/// What tells a message from the others between two ranks in its step.
pub type Key = [usize; 4];

/// Something that all ranks do at the same point of their program. Until it is dropped, submitting a task
/// never waits: another rank may need an errand that is yet to come.
pub struct Step<'a> {
    executor: &'a Executor,
    cluster: &'a Arc<Cluster>,
    number: u64,
    trail: u64,
    /// The messages that have had a [counted](Step::count) key.
    counted: Cell<usize>,
    group: Option<Group>,
    pub(super) manner: Manner,
    thread: PhantomData<*const ()>,
}

/// Whether this thread is taking a step.
#[inline]
pub(crate) fn is_in_step() -> bool {
    IS_IN_STEP.get()
}

impl Executor {
    /// The ranks that this thread works with. The inside of a task runs on one rank alone.
    pub fn ranks(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref().filter(|_| !is_in_body())
    }

    /// Begins the next step, once the window has room. `essence` is what must be the same on all ranks.
    ///
    /// # Panics
    /// If it has no [`ranks`](Executor::ranks).
    pub fn step(&self, essence: impl Hash, what: What) -> Step<'_> {
        let cluster = self.ranks().expect("only ranks take steps");
        debug_assert!(!is_in_step(), "steps do not nest");
        let (number, trail) = cluster.add_step(&self.queue, FxBuildHasher.hash_one(essence), what);
        self.queue.help_until(true, || self.queue.has_room(false) && self.queue.has_room(true));
        IS_IN_STEP.set(true);
        let (counted, group, manner, thread) = Default::default();
        Step { executor: self, cluster, number, trail, counted, group, manner, thread }
    }
}

impl Step<'_> {
    /// Has its errands belong to `group`, whose tasks are then ranked by the messages that they lead to.
    #[must_use]
    pub fn in_group(mut self, group: &Group) -> Self {
        self.group = Some(group.clone());
        self
    }

    /// Has the failures of its errands told to `witness`. Unless it `heeds_poison`, parts are sent as they are.
    pub(crate) fn watched(mut self, witness: Witness, heeds_poison: bool) -> Self {
        (self.manner.witness, self.manner.ignores_poison) = (Some(witness), !heeds_poison);
        self
    }

    /// This rank's place.
    pub fn seat(&self) -> Seat {
        self.cluster.seat()
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// The next key, in a step in which every rank goes through all messages.
    pub fn count(&self) -> Key {
        [self.counted.replace(self.counted.get() + 1), 0, 0, 0]
    }

    /// Sends `part`, which is not empty, when the tasks so far have written it. If it is poisoned by then,
    /// the receiver's part gets that poison.
    #[track_caller]
    pub fn send(&self, to: usize, key: Key, part: &Part) {
        self.in_pieces((Way::Out, to), key, part, &mut 0);
    }

    /// Fills `part` with what rank `from` sends under `key`, which has the same shape.
    #[track_caller]
    pub fn receive(&self, from: usize, key: Key, part: &Part) {
        self.in_pieces((Way::In, from), key, part, &mut 0);
    }

    #[track_caller]
    fn in_pieces(&self, route: (Way, usize), key: Key, part: &Part, pieces: &mut usize) {
        let shape = part.shape();
        match shape.iter().position(|&len| len > 1).filter(|_| part.size() > PIECE) {
            Some(axis) => {
                for half in [0..shape[axis] / 2, shape[axis] / 2..shape[axis]] {
                    let half = part.slice(&Region::whole(&shape).with(axis, half));
                    self.in_pieces(route, key, &half, pieces);
                }
            }
            None => {
                let cargo = Cargo::Elements(Elements::of(part.clone()));
                self.errand(route, (key, *pieces), (cargo, None), &[]);
                *pieces += 1;
            }
        }
    }

    /// Submits one errand, which follows the tasks in `after`. A cargo other than elements is ordered as a
    /// write of the part that comes with it, whichever way it goes.
    #[track_caller]
    pub(crate) fn errand(
        &self,
        (way, peer): (Way, usize),
        (key, piece): (Key, usize),
        (cargo, guard): (Cargo, Option<Part>),
        after: &[Arc<Task>],
    ) -> Arc<Task> {
        debug_assert_ne!(peer, self.seat().rank, "a rank sends nothing to itself");
        let (queue, mut access) = (&self.executor.queue, Access::empty(Location::caller()));
        access.parts.extend(match &cargo {
            Cargo::Elements(elements) => Some((elements.part.clone(), elements.mode(way))),
            _ => guard.map(|part| (part, Mode::Update)),
        });
        access.moment = queue.moment();
        let place = Place {
            queue: Arc::clone(queue),
            group: self.group.clone(),
            estimate: Arc::default(),
            priority: 0,
            thread: None,
            errand: Some(way),
        };
        let Registration { task, mut earlier, fresh } = access.register(Some(place));
        earlier.extend(after.iter().cloned());

        let [a, b, c, d] = key;
        let label = Label { trail: self.trail, key: [a, b, c, d, piece].map(|part| part as u32) };
        let manner = self.manner.clone();
        let errand = Errand { task: Arc::clone(&task), access, peer, label, cargo, manner };
        let cluster = Arc::clone(self.cluster);
        let is_ready = task.arm(Box::new(move |_| cluster.start(errand)), fresh, &earlier);
        queue.accept(&task, is_ready);
        task
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        IS_IN_STEP.set(false);
        if std::thread::panicking() {
            self.cluster.abandon(PANICKED);
        } else if self.executor.queue.schedule == Schedule::Serial {
            self.executor.drain();
        }
    }
}

impl std::fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Step({})", self.number)
    }
}
