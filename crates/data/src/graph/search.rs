//! Breadth-first search.
//!
//! Each level is the matrix times a sparse vector, the frontier. Only its rows are visited, so a long path
//! costs no more than its edges.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use isoshard::Array;
use isoshard::layout::NamedSharding;

use super::Graph;
use super::adjacency::Rows;
use crate::error::{Result, refuse};
use crate::rows::Partitions;

const UNREACHED: i64 = -1;

impl Graph {
    /// For each vertex, the fewest edges that lead to it from one of `sources`, or -1 if none do, in `i64`.
    ///
    /// # Errors
    /// If a source is not the [number](Graph::vertex) of a vertex.
    pub fn breadth_first<'a>(
        &self,
        sources: &[usize],
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array> {
        if let Some(source) = sources.iter().find(|&&source| source >= self.vertex_count()) {
            refuse!(Index, "breadth_first: there is no vertex number {source} in {self:?}");
        }
        let team = self.team()?;
        let blocks = &self.outgoing(&team)?.blocks;
        let (ranges, mut distances) = (blocks.ranges(), vec![UNREACHED; self.vertex_count()]);
        let mut frontier: Vec<_> = sources.iter().map(|&source| source as u32).collect();
        // A rank tells of each vertex once, however many edges lead there.
        let is_told = Vec::from_iter(distances.iter().map(|_| AtomicBool::new(false)));
        let is_news = |&vertex: &u32| {
            !is_told[vertex as usize].load(Relaxed) && !is_told[vertex as usize].swap(true, Relaxed)
        };
        for distance in 0.. {
            frontier.retain(|&vertex| {
                let known = &mut distances[vertex as usize];
                (*known == UNREACHED).then(|| *known = distance).is_some()
            });
            if frontier.is_empty() {
                break;
            }
            frontier.sort_unstable();
            let mut rest = &frontier[..];
            let jobs = Vec::from_iter(std::iter::from_fn(|| {
                let block = ranges.partition_point(|rows| {
                    rows.end <= rest.first().map_or(usize::MAX, |&first| first as usize)
                });
                let end = ranges.get(block)?.end;
                Some((
                    block,
                    rest.split_off(..rest.partition_point(|&vertex| (vertex as usize) < end))?,
                ))
            }));
            let ranks: Vec<_> = jobs.iter().map(|(block, _)| blocks[*block].rank).collect();
            let reached = team.ask("search", &ranks, |at| {
                let ((block, vertices), loaded) = (jobs[at], blocks[jobs[at].0].load()?);
                let rows = Rows::of(&loaded);
                let next = vertices
                    .iter()
                    .flat_map(|&vertex| rows.neighbours(vertex as usize - ranges[block].start));
                Ok(Vec::from_iter(next.copied().filter(is_news)))
            })?;
            frontier = reached.concat();
        }
        Array::from_slice(&[distances.len()], &distances, sharding)
    }
}
