//! Partitions that follow each other, as those of a table or of a bucket do.

use std::ops::Range;

use super::{Chunk, Partition, make};
use crate::error::Result;
use crate::team::Team;

/// Methods for a slice of partitions. It is a trait so that vectors and parts of them need no wrapper.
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

    /// The rank and the rows of each.
    fn blocks(&self) -> Vec<(usize, Range<usize>)> {
        self.ranks().into_iter().zip(self.ranges()).collect()
    }

    fn project(&self, places: &[usize]) -> Vec<Partition> {
        self.all().iter().map(|part| part.project(places)).collect()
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
