//! Ranks without MPI.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use isoshard_runtime::ranks::{self, Membership, Resources, Seat, What};
use parking_lot::Mutex;

use crate::error::{ERRORS, or_panic, task_error};
use crate::{Error, Runtime};

/// Ranks that are threads of this process, to test a program without MPI. Their messages are delayed and
/// reordered at random.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Simulation {
    ranks: NonZeroUsize,
    devices_per_rank: NonZeroUsize,
    seed: u64,
}

impl Simulation {
    /// So many ranks.
    ///
    /// # Panics
    /// If there are none.
    #[track_caller]
    pub fn new(ranks: usize) -> Self {
        let ranks = NonZeroUsize::new(ranks).expect("a simulation needs a rank");
        Simulation { ranks, devices_per_rank: NonZeroUsize::MIN, seed: 0 }
    }

    /// Draws the delays from `seed`.
    pub fn seed(self, seed: u64) -> Self {
        Simulation { seed, ..self }
    }

    /// Deals so many devices to each rank in turn, as `ISOSHARD_DEVICES_PER_RANK` does.
    ///
    /// # Panics
    /// If that is none.
    #[track_caller]
    pub fn devices_per_rank(self, count: usize) -> Self {
        let devices_per_rank = NonZeroUsize::new(count).expect("a rank needs a device");
        Simulation { devices_per_rank, ..self }
    }

    /// Calls `program` on every rank, and gives their results in order. A rank's `Ok` turns into an error
    /// if the ranks did not run one program to its end.
    ///
    /// # Panics
    /// As the first rank that did, or if the system cannot start a thread.
    pub fn run<R: Send>(
        self,
        program: impl Fn() -> Result<R, Error> + Sync,
    ) -> Vec<Result<R, Error>> {
        let (ranks, first_panic) = (self.ranks.get(), Mutex::new(None));
        let cores =
            std::thread::available_parallelism().map_or(1, |all| (all.get() / ranks).max(1));
        let least_memory = isoshard_runtime::memory_limit() / ranks;
        let life = |membership: Option<Membership>| {
            let cluster = membership.as_ref().map(|membership| Arc::clone(membership.cluster()));
            let runtime = or_panic(Runtime::builder().build_among(cluster));
            // The others hear of a panic only afterwards, so theirs come later.
            let result = catch_unwind(AssertUnwindSafe(|| runtime.run(&program)));
            let result =
                result.map_err(|panic| _ = first_panic.lock().get_or_insert(panic)).ok()?;
            let left =
                membership.map_or(Ok(()), |it| it.leave(What::Text("the end of the program")));
            Some(result.and_then(|value| left.map(|()| value).map_err(task_error)))
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let start = |(rank, transport)| {
                let seat = Seat { rank, ranks, devices_at_a_time: self.devices_per_rank };
                let resources = Resources {
                    cores,
                    neighbourhood: (rank, ranks),
                    least_cores: cores,
                    least_memory,
                };
                let membership =
                    (ranks > 1).then(|| Membership::join(transport, (seat, resources), ERRORS));
                let membership = or_panic(membership.transpose().map_err(Error::from));
                scope.spawn(move || life(membership))
            };
            let threads: Vec<_> =
                ranks::loopback(ranks, self.seed).into_iter().enumerate().map(start).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect()
        });
        if let Some(panic) = first_panic.into_inner() {
            resume_unwind(panic);
        }
        results.into_iter().flatten().collect()
    }
}
