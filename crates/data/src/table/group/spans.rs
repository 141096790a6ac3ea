//! The first pass of a group-by. A job streams through a span of the table and keeps condensing what it
//! holds, so its memory follows the number of groups and not of rows.

use std::ops::Range;

use super::condense::{ALL_ROWS, Condenser};
use crate::error::Result;
use crate::rows::{Chunk, Partition, Partitions, Sink, even_cuts, make};
use crate::team::Team;

/// Rows are condensed a node of the tree at a time, which leaves one partial row for a group. A node of the
/// first size stays in the cache. Each size gives way to the next once it shrinks by less than its factor.
const NODES: [(usize, usize); 3] = [(1 << 16, 8), (1 << 19, 2), (1 << 23, 1)];
/// Without a budget, the bytes of partial rows that a job goes on merging.
const MOST_HELD: usize = 512 << 20;

/// The partial rows of `parts`, among which those of each group ascend.
pub(super) fn partials(
    team: &Team,
    parts: &[Partition],
    condenser: Condenser,
) -> Result<Vec<Partition>> {
    let (ranges, total) = (spans(team, parts), parts.rows());
    let spans = parts.cut(ranges.iter().cloned());
    let fitting = team.partition_bytes / parts.bytes().div_ceil(total.max(1)).max(1);
    let room = if team.has_budget { team.partition_bytes } else { MOST_HELD };
    let mut nodes =
        Vec::from(NODES.map(|(rows, factor)| (rows.min(1 << fitting.max(1).ilog2()), factor)));
    nodes.dedup_by_key(|(rows, _)| *rows);
    make(team, "group", &Vec::from_iter(spans.iter().map(|span| span[0].rank)), |at, sink| {
        let Range { start, end } = ranges[at];
        let (fresh, held) = (Vec::new(), Vec::new());
        let mut scan = Scan {
            condenser,
            sink,
            nodes: &nodes,
            end,
            total,
            fresh,
            rows: start..start,
            held,
            first: start,
            merged: 0,
            room,
        };
        spans[at].iter().try_for_each(|part| part.scan(nodes[0].0, &mut |chunk| scan.add(chunk)))
    })
}

/// A range for each thread, within which partitions have one rank.
fn spans(team: &Team, parts: &[Partition]) -> Vec<Range<usize>> {
    let (mut spans, mut start, total) = (Vec::new(), 0, parts.rows());
    for run in parts.chunk_by(|a, b| a.rank == b.rank) {
        let len = run.rows();
        let count = (len * team.threads * team.ranks)
            .div_ceil(total)
            .min(team.threads)
            .min(team.parts_for(len, run.bytes()));
        // An edge at a round number cuts through few nodes.
        let unit = 1 << (len / count / 8).max(1).ilog2();
        let edges =
            even_cuts(len, count).skip(1).map(|cut| (start + cut.start + unit / 2) / unit * unit);
        for end in Vec::from_iter(edges.chain([start + len])) {
            spans.push(std::mem::replace(&mut start, end)..end);
        }
    }
    spans
}

struct Scan<'a> {
    condenser: Condenser<'a>,
    sink: &'a mut Sink,
    /// The size of the nodes that are condensed, and the sizes that it may grow to, as in [`NODES`].
    nodes: &'a [(usize, usize)],
    /// Where the span ends, and where the table does.
    end: usize,
    total: usize,
    /// The table's `rows` that wait for the rest of their node.
    fresh: Vec<Chunk>,
    rows: Range<usize>,
    /// The partial rows from the row `first` on, and how many they were when they were last `merged`.
    held: Vec<Chunk>,
    first: usize,
    merged: usize,
    /// The bytes that they may take.
    room: usize,
}

impl Scan<'_> {
    fn add(&mut self, mut chunk: Chunk) -> Result<()> {
        while chunk.len > 0 {
            let edge = (self.rows.end + 1).next_multiple_of(self.nodes[0].0).min(self.end);
            let len = chunk.len.min(edge - self.rows.end);
            self.fresh.push(chunk.slice(0..len));
            (chunk, self.rows.end) = (chunk.slice(len..chunk.len), self.rows.end + len);
            if self.rows.end == edge {
                self.condense()?;
            }
        }
        Ok(())
    }

    fn condense(&mut self) -> Result<()> {
        let (fresh, is_last) =
            (Chunk::concat(&std::mem::take(&mut self.fresh))?, self.rows.end == self.end);
        let partial = self.condenser.table_rows(&fresh, self.since(self.rows.start))?;
        let (node, factor) = self.nodes[0];
        if partial.len > node / factor && self.nodes.len() > 1 && !is_last {
            (self.nodes, self.fresh) = (&self.nodes[1..], vec![fresh]);
            return Ok(());
        }
        drop(fresh);
        self.rows.start = self.rows.end;
        self.held.push(partial);
        let len: usize = self.held.iter().map(|chunk| chunk.len).sum();
        let bytes: usize = self.held.iter().map(Chunk::bytes).sum();
        if len < 2 * self.merged + node && bytes < self.room && !is_last {
            return Ok(());
        } else if self.held.len() > 1 {
            self.held = vec![
                self.condenser.partial_rows(&Chunk::concat(&self.held)?, self.since(self.first))?,
            ];
        }
        self.merged = self.held[0].len;
        if is_last || self.held[0].bytes() > self.room / 2 {
            self.sink.push(self.held.remove(0))?;
            (self.first, self.merged) = (self.rows.end, 0);
        }
        Ok(())
    }

    /// The rows from `start` to here. No row follows the table's last, so every node that it is in is whole.
    /// Only sums of floats need the tree at all.
    fn since(&self, start: usize) -> Range<u64> {
        if !self.condenser.sums_floats() {
            return ALL_ROWS;
        }
        start as u64..if self.rows.end == self.total { ALL_ROWS.end } else { self.rows.end as u64 }
    }
}
