//! When each rank is expected to finish its tasks. Every rank works this out for itself, so it uses only
//! costs that all have agreed on.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::holders::Whereabouts;
use crate::monitor::{Kind, KindKey};
use crate::ranks::What;
use crate::{Executor, Failure, Link, LinkCost, Name, TaskCost};

/// Until something is learned: a task's least time in seconds and its bytes a second, and the link.
const UNKNOWN: (f64, f64) = (1e-4, 1e9);
const LINK: LinkCost = LinkCost { link: Link::Ranks, latency: 2e-5, bytes_per_second: 1e9 };

/// The runs that were timed, and the bits of their mean, by name and size. Those bits order as it does.
type Table = Vec<((String, u8), (u32, u32))>;

#[derive(Debug)]
pub(super) struct Forecast {
    seconds: BTreeMap<(String, u8), f64>,
    by_kind: FxHashMap<KindKey, f64>,
    link: LinkCost,
    threads: usize,
    /// By rank: when its threads will have done all that it has been given.
    busy_until: Vec<f64>,
}

impl Forecast {
    pub(super) fn new(ranks: usize) -> Self {
        let (seconds, by_kind) = Default::default();
        Forecast { seconds, by_kind, link: LINK, threads: 1, busy_until: vec![0.0; ranks] }
    }

    /// Takes a step in which all ranks get one table: each cost as known by the rank that has timed it most
    /// often, the slowest link, and the fewest threads.
    pub(super) fn agree(&mut self, executor: &Executor) -> Result<(), Failure> {
        let costs = executor.monitor().own_costs();
        let entry = |cost: TaskCost| ((cost.name, cost.size), (cost.runs, cost.seconds.to_bits()));
        let table: Table = costs.tasks.into_iter().map(entry).collect();
        let link = costs.links.iter().find(|cost| cost.link == Link::Ranks).unwrap_or(&LINK);
        let own = (table, link.latency, link.bytes_per_second, executor.threads());
        let step = ("costs", What::Text("a task that is free to run on any rank"));
        let (table, latency, bytes_per_second, threads) = executor.combine(step, own, |a, b| {
            (merged(a.0, b.0), a.1.max(b.1), a.2.min(b.2), a.3.min(b.3))
        })?;
        let mean = |(key, (_, bits))| (key, f64::from(f32::from_bits(bits)));
        (self.seconds, self.threads) = (table.into_iter().map(mean).collect(), threads);
        // A transfer is timed from its start, and the messages that arrange it come on top.
        self.link = LinkCost { latency: latency + LINK.latency, bytes_per_second, ..LINK };
        self.by_kind.clear();
        Ok(())
    }

    /// The rank on which a task with these `inputs` would finish first, the lowest among equals.
    pub(super) fn best_rank(&self, inputs: &[(Whereabouts, usize)]) -> usize {
        let starts = (0..self.busy_until.len()).map(|rank| (self.start(rank, inputs), rank));
        starts.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are ranks").1
    }

    /// Gives `rank` a task that touches so many `bytes`, and returns when it will finish.
    pub(super) fn book(
        &mut self,
        rank: usize,
        (name, bytes): (Name, usize),
        inputs: &[(Whereabouts, usize)],
    ) -> f64 {
        let seconds = *self.by_kind.entry(Kind::new(name, bytes).key()).or_insert_with(|| {
            let known = self.seconds.get(&(name.to_string(), TaskCost::size_of(bytes)));
            known.copied().unwrap_or(UNKNOWN.0 + bytes as f64 / UNKNOWN.1)
        });
        let start = self.start(rank, inputs);
        // While a task waits for its inputs, later ones can use the threads.
        self.busy_until[rank] += seconds / self.threads as f64;
        start + seconds
    }

    fn start(&self, rank: usize, inputs: &[(Whereabouts, usize)]) -> f64 {
        let (mut ready, mut missing) = (self.busy_until[rank], 0.0);
        for (Whereabouts { holders, ready: made }, bytes) in inputs {
            ready = ready.max(*made);
            missing += if holders.has(rank) { 0.0 } else { self.link.seconds(*bytes) };
        }
        ready + missing
    }
}

fn merged(a: Table, b: Table) -> Table {
    let mut table = BTreeMap::new();
    for (key, cost) in a.into_iter().chain(b) {
        table.entry(key).and_modify(|known| *known = cost.max(*known)).or_insert(cost);
    }
    table.into_iter().collect()
}
