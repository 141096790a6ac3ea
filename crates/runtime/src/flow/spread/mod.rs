//! A flow on several ranks. Each walks the whole program, and keeps the same books.
//!
//! A task runs where it is placed, or on the owner of what it first writes, or else where the `forecast`
//! has it finish first. One that changes a local value, or returns one, runs on every rank. The `directory`
//! says what its rank has to be sent, and what it has written goes home at once. At the end, every rank
//! that keeps a buffer is sent what it lacks of it.
//!
//! A rank that hears of a failure keeps walking, since the others may not have. They stop together, in
//! `outcome`.

mod delivery;
mod directory;
mod forecast;
mod holders;
mod outcome;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

pub(super) use self::delivery::Contents;
use self::delivery::{Books, Destination};
use self::directory::Patch;
use self::forecast::Forecast;
use self::holders::Holders;
pub(super) use self::holders::Whereabouts;
use super::Options;
use super::declarations::{Declarations, Declared};
use super::future::Promised;
use super::scope::{Scope, Site};
use crate::Failure;
use crate::ranks::{Seat, Step, What};

/// After so many tasks, the ranks tell each other of failures, and of the costs that they have learned.
const PERIOD: u64 = 1024;

/// The books of a flow on several ranks.
pub(super) struct Spread {
    pub(super) books: Books,
    forecast: Forecast,
    has_agreed_costs: bool,
    tasks: u64,
    /// Whether all ranks know that the flow has failed or been cancelled.
    pub(super) is_over: bool,
}

/// A task whose inputs are on their way to its rank.
pub(super) struct Dispatch<'a> {
    pub(super) step: Step<'a>,
    pub(super) runs_here: bool,
    /// What it writes, by buffer, and where that is then.
    writes: Vec<(usize, Patch)>,
    place: Whereabouts,
}

impl Dispatch<'_> {
    pub(super) fn is_everywhere(&self) -> bool {
        matches!(self.place.holders, Holders::All)
    }
}

impl Spread {
    pub(super) fn new(seat: Seat) -> Self {
        let (books, forecast) = (Books::new(seat), Forecast::new(seat.ranks));
        Spread { books, forecast, has_agreed_costs: false, tasks: 0, is_over: false }
    }
}

impl<'f> Scope<'f, '_> {
    /// Finds the rank for a task, and has it sent what it lacks. [`Scope::file`] must follow. A task that
    /// returns a value has a `future`, with whether that value is local.
    pub(super) fn dispatch(
        &self,
        (options, site): (Options, Site),
        list: &Declarations,
        future: Option<(&dyn Promised, bool)>,
    ) -> Result<Dispatch<'f>, Failure> {
        let number = self.spread().tasks;
        if number % PERIOD == PERIOD - 1 {
            self.compare_notes(site)?;
            self.check(site)?;
            self.spread().has_agreed_costs = false;
        }
        let mut spread = self.spread();
        let Spread { books, forecast, has_agreed_costs, tasks, .. } = &mut *spread;
        *tasks += 1;
        let writes = books.writes(list);
        let is_everywhere = future.is_some_and(|(_, is_local)| is_local)
            || writes.iter().any(|(buffer, _)| books.is_local(*buffer));
        let placed = options.device.map(|device| books.seat.rank_of(device));
        let given = placed.or_else(|| writes.iter().find_map(|write| books.owner(write)));
        if given.is_none() && !is_everywhere && !std::mem::replace(has_agreed_costs, true) {
            // A failure to agree fails every errand too, and so the flow.
            let _ = forecast.agree(self.executor);
        }

        let inputs = books.inputs(list);
        let rank = given.unwrap_or_else(|| forecast.best_rank(&inputs));
        let name = options.name_at(site);
        let ready = forecast.book(rank, (name, list.bytes()), &inputs);
        let to = if is_everywhere { Destination::All } else { Destination::Rank(rank) };
        let step = self.step(
            (options.name, to, books.bindings, essence(site, list)),
            What::Flow("task", number, site),
            true,
        );
        books.fetch(&step, list, to);
        let runs_here = is_everywhere || rank == books.seat.rank;
        let holders = if is_everywhere { Holders::All } else { Holders::of([rank]) };
        let place = Whereabouts { holders, ready };
        future.inspect(|(future, _)| future.set_origin(step.number(), place.clone()));
        Ok(Dispatch { step, runs_here, writes, place })
    }

    /// Notes what a dispatched task writes, once its rank has submitted it.
    pub(super) fn file(&self, Dispatch { step, writes, place, .. }: Dispatch) {
        self.note_writes(writes.iter().map(|(buffer, _)| *buffer), step.number());
        self.spread().books.file((&step, self.executor), &writes, &place);
    }

    /// Has every rank sent what it lacks of `list`, for the program itself to use on each.
    pub(super) fn fetch_for_all(&self, site: Site, list: &Declarations) {
        let what = What::Flow("a wait after task", self.spread().tasks.saturating_sub(1), site);
        let bindings = self.spread().books.bindings;
        let step = self.step((bindings, essence(site, list)), what, true);
        let books = &mut self.spread().books;
        // Copies that earlier waits have left count too.
        (0..books.seat.ranks).for_each(|rank| books.make_room(self.executor, rank));
        books.fetch(&step, list, Destination::All);
        books.write(&books.writes(list), &Whereabouts { holders: Holders::All, ready: 0.0 });
    }

    fn step(&self, essence: impl Hash, what: What, heeds_poison: bool) -> Step<'f> {
        let step = self.executor.step(essence, what).in_group(&self.group);
        let (status, number) = (Arc::clone(&self.status), step.number());
        step.watched(Arc::new(move |failure| status.fail(number, failure.clone())), heeds_poison)
    }

    fn spread(&self) -> std::cell::RefMut<'_, Spread> {
        self.spread.as_ref().expect("the flow is on several ranks").borrow_mut()
    }
}

/// What must be the same on all ranks of a call at `site`.
fn essence(site: Site, list: &Declarations) -> u64 {
    let mut hasher = FxHasher::default();
    site.hash(&mut hasher);
    for Declared { buffer, outline, mode, bytes, .. } in &list.parts {
        (buffer, outline.axes, outline.band, *mode as u8, bytes).hash(&mut hasher);
    }
    list.futures.iter().for_each(|future| future.origin().hash(&mut hasher));
    hasher.finish()
}
