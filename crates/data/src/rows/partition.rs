//! Rows that one rank holds and all know of.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use isoshard::flow::Stored;

use super::Chunk;
use crate::error::Result;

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

    pub(super) fn project(&self, places: &[usize]) -> Partition {
        Partition {
            columns: places.iter().map(|&place| self.columns[place]).collect(),
            ..self.clone()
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

/// `0..len` in about `count` ranges that differ in length by one at most. None is empty.
pub(crate) fn even_cuts(len: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let count = count.max(1).min(len);
    let start = move |number: usize| (number as u128 * len as u128 / count as u128) as usize;
    (0..count).map(move |number| start(number)..start(number + 1))
}
