//! The ranks and threads that do an operation, and the running of its jobs.
//!
//! Every rank knows of all jobs, and runs its own as the tasks of one flow. They then tell each other what came
//! of them, so all have the same picture of the result while each holds only its share.

use isoshard::cluster::{self, agree, all_gather, locally};
use isoshard::flow::{self, Transfer};
use isoshard::layout::Device;
use isoshard::{Error, ErrorKind, Runtime};
use parking_lot::Mutex;

use crate::error::{Result, refuse};

const PARTITION_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=32 << 20;
/// A job may hold several partitions' worth outside the budget: its input, its output and their indices.
const PARTITIONS_FOR_A_THREAD: usize = 8;
/// Fewer rows than this are not worth a job of their own.
const GRAIN: usize = 1 << 15;

/// What all ranks agree on as an operation begins. None of it can change a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Team {
    pub(crate) rank: usize,
    pub(crate) ranks: usize,
    /// The threads of a rank.
    pub(crate) threads: usize,
    /// The size to which data is cut.
    pub(crate) partition_bytes: usize,
    /// The size of what every rank may hold whole.
    pub(crate) whole_bytes: usize,
    pub(crate) has_budget: bool,
}

impl Team {
    pub(crate) fn current() -> Result<Team> {
        let runtime = Runtime::current();
        let all = all_gather((runtime.threads(), runtime.memory_budget()))?;
        let (ranks, budget) = (all.len(), all.iter().filter_map(|(_, budget)| *budget).min());
        let threads = all.iter().map(|(threads, _)| *threads).max().unwrap_or(1);
        let share = budget.map_or(usize::MAX, |budget| budget / threads / PARTITIONS_FOR_A_THREAD);
        let most_whole = if ranks == 1 { 1 << 30 } else { 64 << 20 };
        Ok(Team {
            rank: if ranks == 1 { 0 } else { cluster::rank() },
            ranks,
            threads,
            partition_bytes: share.clamp(*PARTITION_BYTES.start(), *PARTITION_BYTES.end()),
            whole_bytes: budget.map_or(most_whole, |budget| most_whole.min(budget / 4)),
            has_budget: budget.is_some(),
        })
    }

    /// Into how many parts to cut so much data: enough for each to fit, and for all threads to have several.
    pub(crate) fn parts_for(&self, rows: usize, bytes: usize) -> usize {
        let for_speed = (rows / GRAIN).min(4 * self.threads * self.ranks);
        bytes.div_ceil(self.partition_bytes).max(for_speed).max(1)
    }

    /// The rank of each of so many things, which are dealt out in order.
    pub(crate) fn deal(&self, count: usize) -> Vec<usize> {
        (0..count).map(|number| number * self.ranks / count).collect()
    }

    /// The first device of `rank`.
    pub(crate) fn device(&self, rank: usize) -> Device {
        Device::cpu((rank * cluster::devices() / cluster::ranks()) as u32)
    }

    pub(crate) fn rank_of(&self, device: Device) -> usize {
        if self.ranks == 1 { 0 } else { cluster::rank_of(device) }
    }

    /// Checks that all ranks have been given the same `what`, as far as its `summary` tells.
    pub(crate) fn check_same<V: Transfer + PartialEq>(&self, what: &str, summary: V) -> Result<()> {
        let all = all_gather(summary)?;
        match all.iter().position(|other| *other != all[0]) {
            Some(rank) => refuse!(Ranks, "ranks 0 and {rank} have different {what}"),
            None => Ok(()),
        }
    }

    /// Runs each job on its rank. A job gives something for that rank to keep, and something for all to know.
    pub(crate) fn run<K: Send, M: Transfer>(
        &self,
        name: &'static str,
        ranks: &[usize],
        job: impl Fn(usize) -> Result<(K, M)> + Sync,
    ) -> Result<Vec<(Option<K>, M)>> {
        let own: Vec<_> = (0..ranks.len()).filter(|&job| ranks[job] == self.rank).collect();
        let results = agree(in_parallel(name, own.len(), |at| job(own[at])))?;
        let (kept, told): (Vec<K>, Vec<M>) = results.into_iter().unzip();
        let mut told: Vec<_> = all_gather(told)?.into_iter().map(Vec::into_iter).collect();
        let mut kept = kept.into_iter();
        let result = |&rank: &usize| {
            let differ =
                || Error::new(ErrorKind::Ranks, "the ranks are working on different tables");
            let kept = if rank == self.rank { kept.next() } else { None };
            Ok((kept, told[rank].next().ok_or_else(differ)?))
        };
        ranks.iter().map(result).collect()
    }

    /// [`Team::run`] for jobs that keep nothing.
    pub(crate) fn ask<M: Transfer>(
        &self,
        name: &'static str,
        ranks: &[usize],
        job: impl Fn(usize) -> Result<M> + Sync,
    ) -> Result<Vec<M>> {
        let results = self.run(name, ranks, |number| Ok(((), job(number)?)))?;
        Ok(results.into_iter().map(|(_, told)| told).collect())
    }
}

/// The results of so many jobs, which are tasks of this process alone.
pub(crate) fn in_parallel<R: Send>(
    name: &'static str,
    count: usize,
    job: impl Fn(usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (mut results, first) = (Vec::from_iter((0..count).map(|_| None)), FirstError::default());
    let slots = results.iter_mut();
    run_all(
        name,
        &mut slots.enumerate().map(|(number, slot)| {
            let (first, job) = (&first, &job);
            Box::new(move || *slot = first.attempt(number, || job(number))) as Job
        }),
    )?;
    first.into_result().map(|()| results.into_iter().flatten().collect())
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

fn run_all(name: &'static str, jobs: &mut dyn Iterator<Item = Job>) -> Result<()> {
    locally(|| {
        flow::run(|f| {
            for job in jobs {
                f.task().name(name).spawn((), |()| job())?;
            }
            Ok(())
        })
    })
}

/// The error of the earliest job that has failed. A flow would put a spawn site before it, which means
/// nothing to this crate's users.
#[derive(Debug, Default)]
pub(crate) struct FirstError(Mutex<Option<(usize, Error)>>);

impl FirstError {
    /// Does the job of this `number`, unless an earlier one has failed.
    pub(crate) fn attempt<R>(&self, number: usize, job: impl FnOnce() -> Result<R>) -> Option<R> {
        let is_late = |first: &Option<(usize, Error)>| {
            first.as_ref().is_some_and(|(first, _)| *first < number)
        };
        if is_late(&self.0.lock()) {
            return None;
        }
        let note = |error| {
            let mut first = self.0.lock();
            if !is_late(&first) {
                *first = Some((number, error));
            }
        };
        job().map_err(note).ok()
    }

    pub(crate) fn into_result(self) -> Result<()> {
        self.0.into_inner().map_or(Ok(()), |(_, error)| Err(error))
    }
}
