//! A sample sort: rows are shuffled into ranges of their keys, and each range is sorted by itself.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::shuffle::shuffle;
use super::{Chunk, Partition, Partitions, keys, make, transport};
use crate::error::Result;
use crate::team::Team;

const SAMPLES_FOR_A_BUCKET: usize = 32;

/// Encoded keys that cut all keys into ranges.
#[derive(Debug)]
pub(crate) struct Splitters {
    bounds: Vec<Vec<u8>>,
    is_descending: bool,
}

impl Splitters {
    /// Ranges in which `parts` have about equally many rows, unless one key has more.
    pub(crate) fn sample(
        team: &Team,
        parts: &[Partition],
        keys: &[usize],
        is_descending: bool,
    ) -> Result<Splitters> {
        let count = team.parts_for(parts.rows(), parts.bytes());
        if count == 1 || keys.is_empty() {
            return Ok(Splitters { bounds: Vec::new(), is_descending });
        }
        let stride = parts.rows().div_ceil(count * SAMPLES_FOR_A_BUCKET);
        let (parts, ranges) = (parts.project(keys), parts.ranges());
        let samples = team.ask("sample keys", &parts.ranks(), |at| {
            // Even steps could fall in with a period of the data.
            let rows = &ranges[at];
            let pick = |step: usize| step * stride + FxBuildHasher.hash_one(step) as usize % stride;
            let picks = (rows.start / stride..=rows.end / stride)
                .map(pick)
                .filter(|row| rows.contains(row));
            let picked = parts[at]
                .load()?
                .take(Vec::from_iter(picks.map(|row| (row - rows.start) as u32)))?;
            Ok(keys::encode(&picked, is_descending)?
                .iter()
                .map(|key| key.data().to_vec())
                .collect::<Vec<_>>())
        })?;
        let mut samples = samples.concat();
        samples.sort_unstable();
        let step = samples.len().div_ceil(count).max(1);
        let mut bounds: Vec<_> = samples.into_iter().step_by(step).skip(1).collect();
        bounds.dedup();
        Ok(Splitters { bounds, is_descending })
    }

    /// The rows of `parts` in each range, and the rank to which they have been brought.
    pub(crate) fn spread(
        &self,
        team: &Team,
        parts: &[Partition],
        keys: &[usize],
    ) -> Result<(Vec<Vec<Partition>>, Vec<usize>)> {
        if self.bounds.is_empty() {
            return transport::deal(team, vec![parts.to_vec()]);
        }
        let buckets = shuffle(team, parts.to_vec(), self.bounds.len() + 1, &|_, chunk| {
            let encoded = keys::encode(&chunk.project(keys.iter().copied()), self.is_descending)?;
            let bucket = |key: &[u8]| self.bounds.partition_point(|bound| **bound <= *key) as u32;
            Ok((chunk, encoded.iter().map(|key| bucket(key.data())).collect()))
        })?;
        transport::deal(team, buckets)
    }
}

/// What `condense` makes of the rows in each range of `keys`, sorted by those. Equal rows keep their order.
pub(crate) fn sort(
    team: &Team,
    parts: &[Partition],
    keys: &[usize],
    is_descending: bool,
    condense: &(dyn Fn(Chunk) -> Result<Chunk> + Sync),
) -> Result<Vec<Partition>> {
    let (buckets, ranks) =
        Splitters::sample(team, parts, keys, is_descending)?.spread(team, parts, keys)?;
    make(team, "sort", &ranks, |at, sink| {
        let Some(chunk) = buckets[at].load()?.map(condense).transpose()? else { return Ok(()) };
        sink.push(chunk.take(keys::order(&chunk.project(keys.iter().copied()), is_descending)?)?)
    })
}
