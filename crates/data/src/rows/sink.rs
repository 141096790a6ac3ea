//! Making partitions: jobs leave their rows in sinks, and all ranks learn what each has left.

use isoshard::flow::{Stored, Transfer};

use super::{Chunk, Partition, even_cuts};
use crate::error::Result;
use crate::team::Team;

/// Each column of a partition costs some bytes to keep track of, on every rank.
const LEAST_COLUMN_BYTES: usize = 1 << 10;

/// Where a job leaves its rows. They are stored at once, so that they can spill while it goes on.
#[derive(Debug)]
pub(crate) struct Sink {
    /// The bytes of a partition.
    pub(crate) limit: usize,
    stored: Vec<Stored<Chunk>>,
    facts: Vec<Facts>,
}

/// What all ranks are told of a partition.
#[derive(Debug, Transfer)]
struct Facts {
    tag: usize,
    len: usize,
    /// Those of each column.
    bytes: Vec<usize>,
}

impl Sink {
    pub(crate) fn push(&mut self, chunk: Chunk) -> Result<()> {
        self.push_tagged(0, chunk)
    }

    pub(super) fn push_tagged(&mut self, tag: usize, chunk: Chunk) -> Result<()> {
        // What was cut to the limit seldom comes out exactly so.
        let limit = self.limit.max(chunk.columns.len() * LEAST_COLUMN_BYTES);
        for rows in even_cuts(chunk.len, (chunk.bytes() + limit / 2) / limit) {
            let slice = chunk.slice(rows);
            self.facts.push(Facts { tag, len: slice.len, bytes: slice.column_bytes().collect() });
            self.stored.push(Stored::new(slice)?);
        }
        Ok(())
    }
}

/// Runs a job on each of `ranks`, and gives all the rows that they leave, in order. No partition is empty.
pub(crate) fn make(
    team: &Team,
    name: &'static str,
    ranks: &[usize],
    job: impl Fn(usize, &mut Sink) -> Result<()> + Sync,
) -> Result<Vec<Partition>> {
    Ok(make_tagged(team, name, ranks, &job)?.into_iter().map(|(_, part)| part).collect())
}

/// [`make`], with the tag of each partition.
pub(super) fn make_tagged(
    team: &Team,
    name: &'static str,
    ranks: &[usize],
    job: &(dyn Fn(usize, &mut Sink) -> Result<()> + Sync),
) -> Result<Vec<(usize, Partition)>> {
    let results = team.run(name, ranks, |number| {
        let mut sink = Sink { limit: team.partition_bytes, stored: Vec::new(), facts: Vec::new() };
        job(number, &mut sink).map(|()| (sink.stored, sink.facts))
    })?;
    let parts = results.into_iter().zip(ranks).flat_map(|((stored, facts), &rank)| {
        let mut stored = stored.into_iter().flatten();
        facts.into_iter().map(move |Facts { tag, len, bytes }| {
            (tag, Partition::held(rank, stored.next(), len, bytes))
        })
    });
    Ok(parts.collect())
}
