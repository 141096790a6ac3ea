//! Rows that one rank holds and all know of.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use isoshard::flow::Stored;

use super::Chunk;
use crate::error::Result;
use crate::team::Team;

/// Each column of a partition costs some bytes to keep track of, on every rank.
const LEAST_COLUMN_BYTES: usize = 1 << 10;

pub(crate) type Visitor<'a> = &'a mut dyn FnMut(Chunk) -> Result<()>;

/// Rows that stay in a file until they are needed. Any rank can read them.
pub(crate) trait Lazy: Debug + Send + Sync {
    /// Calls `visit` with these `rows` and `columns`, so many rows `at_a_time`.
    fn read(
        &self,
        rows: Range<usize>,
        columns: &[usize],
        at_a_time: usize,
        visit: Visitor,
    ) -> Result<()>;
}

/// Some rows and columns of a source.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) rank: usize,
    source: Source,
    rows: Range<usize>,
    /// The place of each in the source, and about its bytes.
    columns: Vec<(usize, usize)>,
}

#[derive(Clone, Debug)]
enum Source {
    Here(Stored<Chunk>),
    Elsewhere,
    File(Arc<dyn Lazy>),
}

impl Partition {
    /// The partition that `rank` holds, whose columns have so many `bytes`. Only there is it `stored`.
    pub(crate) fn held(
        rank: usize,
        stored: Option<Stored<Chunk>>,
        len: usize,
        bytes: impl IntoIterator<Item = usize>,
    ) -> Self {
        let source = stored.map_or(Source::Elsewhere, Source::Here);
        Partition { rank, source, rows: 0..len, columns: bytes.into_iter().enumerate().collect() }
    }

    pub(crate) fn lazy(file: Arc<dyn Lazy>, len: usize, bytes: Vec<usize>) -> Self {
        Partition { source: Source::File(file), ..Partition::held(0, None, len, bytes) }
    }

    pub(crate) fn is_lazy(&self) -> bool {
        matches!(self.source, Source::File(_))
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn column_bytes(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|(_, bytes)| *bytes)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.column_bytes().sum()
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Partition {
        let share = |bytes: usize| {
            (bytes as u128 * rows.len() as u128 / self.len().max(1) as u128) as usize
        };
        Partition {
            rank: self.rank,
            source: self.source.clone(),
            rows: self.rows.start + rows.start..self.rows.start + rows.end,
            columns: self.columns.iter().map(|&(place, bytes)| (place, share(bytes))).collect(),
        }
    }

    /// It in so many slices of about one length, none of them empty.
    pub(crate) fn split(&self, count: usize) -> impl Iterator<Item = Partition> {
        even_cuts(self.len(), count).map(|rows| self.slice(rows))
    }

    /// Its rows, for a job on its rank.
    pub(crate) fn load(&self) -> Result<Chunk> {
        let mut chunks = Vec::new();
        self.scan(self.len(), &mut |chunk| {
            chunks.push(chunk);
            Ok(())
        })?;
        Chunk::concat(&chunks)
    }

    /// Calls `visit` with its rows in order. From a file, they come so many `at_a_time`.
    pub(crate) fn scan(&self, at_a_time: usize, visit: Visitor) -> Result<()> {
        let (rows, places) = (self.rows.clone(), self.columns.iter().map(|(place, _)| *place));
        match &self.source {
            Source::Here(stored) => visit(stored.get()?.project(places).slice(rows)),
            Source::File(file) => file.read(rows, &places.collect::<Vec<_>>(), at_a_time, visit),
            Source::Elsewhere => unreachable!("a job runs on the rank of its partitions"),
        }
    }
}

/// What can be said of partitions that follow each other, and be made of them.
pub(crate) trait Partitions {
    fn all(&self) -> &[Partition];

    fn rows(&self) -> usize {
        self.all().iter().map(Partition::len).sum()
    }

    fn bytes(&self) -> usize {
        self.all().iter().map(Partition::bytes).sum()
    }

    fn ranks(&self) -> Vec<usize> {
        self.all().iter().map(|part| part.rank).collect()
    }

    /// The rows of each, counted from the first of all.
    fn ranges(&self) -> Vec<Range<usize>> {
        let next = |end: &mut usize, part: &Partition| {
            Some(std::mem::replace(end, *end + part.len())..*end)
        };
        self.all().iter().scan(0, next).collect()
    }

    fn project(&self, places: &[usize]) -> Vec<Partition> {
        let project = |part: &Partition| Partition {
            columns: places.iter().map(|&place| part.columns[place]).collect(),
            ..part.clone()
        };
        self.all().iter().map(project).collect()
    }

    /// The slices that make up each of `ranges`, which ascend. Nothing moves.
    fn cut(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Vec<Partition>> {
        let own = self.ranges();
        let cut = |wanted: Range<usize>| {
            let first = own.partition_point(|rows| rows.end <= wanted.start);
            let met = own[first..].iter().zip(&self.all()[first..]);
            let met = met.take_while(|(rows, _)| rows.start.max(wanted.start) < wanted.end);
            let slice = |(rows, part): (&Range<usize>, &Partition)| {
                part.slice(
                    wanted.start.saturating_sub(rows.start)..wanted.end.min(rows.end) - rows.start,
                )
            };
            met.map(slice).collect()
        };
        ranges.into_iter().map(cut).collect()
    }

    /// All their rows, for a job on their rank. It is `None` if there is no partition.
    fn load(&self) -> Result<Option<Chunk>> {
        let chunks = self.all().iter().map(Partition::load).collect::<Result<Vec<_>>>()?;
        (!chunks.is_empty()).then(|| Chunk::concat(&chunks)).transpose()
    }

    /// What `function` makes of each, which it is given with the number of its first row.
    fn map(
        &self,
        team: &Team,
        name: &'static str,
        function: impl Fn(usize, Chunk) -> Result<Chunk> + Sync,
    ) -> Result<Vec<Partition>> {
        let (parts, ranges) = (self.all(), self.ranges());
        make(team, name, &self.ranks(), |at, sink| {
            sink.push(function(ranges[at].start, parts[at].load()?)?)
        })
    }
}

impl Partitions for [Partition] {
    fn all(&self) -> &[Partition] {
        self
    }
}

/// Where a job leaves its rows. They are stored at once, so that they can spill while it goes on.
#[derive(Debug)]
pub(crate) struct Sink {
    /// The bytes of a partition.
    pub(crate) limit: usize,
    stored: Vec<Stored<Chunk>>,
    /// Each one's tag, rows, and bytes by column.
    facts: Vec<(usize, usize, Vec<usize>)>,
}

impl Sink {
    pub(crate) fn push(&mut self, chunk: Chunk) -> Result<()> {
        self.push_tagged(0, chunk)
    }

    pub(crate) fn push_tagged(&mut self, tag: usize, chunk: Chunk) -> Result<()> {
        // What was cut to the limit seldom comes out exactly so.
        let limit = self.limit.max(chunk.columns.len() * LEAST_COLUMN_BYTES);
        for rows in even_cuts(chunk.len, (chunk.bytes() + limit / 2) / limit) {
            let slice = chunk.slice(rows);
            self.facts.push((tag, slice.len, slice.column_bytes().collect()));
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
pub(crate) fn make_tagged(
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
        facts
            .into_iter()
            .map(move |(tag, len, bytes)| (tag, Partition::held(rank, stored.next(), len, bytes)))
    });
    Ok(parts.collect())
}

/// `0..len` in about `count` ranges that differ in length by one at most. None is empty.
pub(crate) fn even_cuts(len: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let count = count.max(1).min(len);
    let start = move |number: usize| (number as u128 * len as u128 / count as u128) as usize;
    (0..count).map(move |number| start(number)..start(number + 1))
}
