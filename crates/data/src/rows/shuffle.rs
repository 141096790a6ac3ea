//! Sending rows to buckets, within which they keep their order.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use rustc_hash::FxBuildHasher;

use super::keys::{self, Groups};
use super::{Chunk, Partition, Partitions, Sink, make, make_tagged, transport};
use crate::error::Result;
use crate::team::Team;

/// A job cuts its rows into at most so many pieces. More buckets take more rounds, since a piece for each pair of
/// a partition and a bucket would grow with the square of the data.
const FAN: usize = 32;
const SAMPLES_FOR_A_BUCKET: usize = 32;

/// The pieces of each of `count` buckets, which are still on the ranks that they came from.
///
/// `classify` is given a partition with the number of its first row, and gives rows with the bucket of each.
pub(crate) fn shuffle(
    team: &Team,
    parts: Vec<Partition>,
    count: usize,
    classify: &(dyn Fn(usize, Chunk) -> Result<(Chunk, Vec<u32>)> + Sync),
) -> Result<Vec<Vec<Partition>>> {
    // The buckets that one piece still stands for.
    let mut span = FAN.pow(count.saturating_sub(1).max(1).ilog(FAN));
    let ranges = parts.ranges();
    let mut pieces = make_tagged(team, "shuffle", &parts.ranks(), &|at, sink| {
        let (chunk, buckets) = classify(ranges[at].start, parts[at].load()?)?;
        scatter(chunk, &buckets.into(), span, sink)
    })?;
    drop(parts);
    while span > 1 {
        span /= FAN;
        let bundles = bundles(pieces, team.partition_bytes);
        let ranks: Vec<_> = bundles.iter().map(|bundle| bundle[0].rank).collect();
        pieces = make_tagged(team, "shuffle", &ranks, &|at, sink| {
            let mut chunk = bundles[at].load()?.expect("a bundle has a piece");
            let buckets = chunk.columns.pop().expect("the last column has the buckets");
            scatter(chunk, buckets.as_primitive::<UInt32Type>(), span, sink)
        })?;
    }
    let mut buckets = vec![Vec::new(); count];
    pieces.into_iter().for_each(|(bucket, piece)| buckets[bucket].push(piece));
    Ok(buckets)
}

/// Leaves a piece for each `span` of buckets, which is tagged with the number of that span.
fn scatter(mut chunk: Chunk, buckets: &UInt32Array, span: usize, sink: &mut Sink) -> Result<()> {
    let tags = buckets.values().iter().map(|bucket| bucket / span as u32);
    let groups = Groups::new(tags.map(|tag| tag % FAN as u32), FAN);
    if span > 1 {
        chunk.columns.push(Arc::new(buckets.clone()));
    }
    for rows in groups.ranges().filter(|rows| !rows.is_empty()).map(|rows| &groups.rows[rows]) {
        sink.push_tagged(
            buckets.value(rows[0] as usize) as usize / span,
            chunk.take(rows.to_vec())?,
        )?;
    }
    Ok(())
}

/// Runs of `pieces` that have one tag and one rank, and about `limit` bytes at most.
fn bundles(mut pieces: Vec<(usize, Partition)>, limit: usize) -> Vec<Vec<Partition>> {
    pieces.sort_by_key(|(tag, _)| *tag);
    let (mut bundles, mut last, mut bytes) = (Vec::<Vec<_>>::new(), None, 0);
    for (tag, piece) in pieces {
        bytes += piece.bytes();
        match bundles.last_mut() {
            Some(bundle) if last == Some((tag, piece.rank)) && bytes <= limit => bundle.push(piece),
            _ => {
                (last, bytes) = (Some((tag, piece.rank)), piece.bytes());
                bundles.push(vec![piece]);
            }
        }
    }
    bundles
}

/// Encoded keys that cut all keys into ranges, and whether those descend.
#[derive(Debug)]
pub(crate) struct Splitters(Vec<Vec<u8>>, bool);

impl Splitters {
    /// Ranges in which `parts` have about equally many rows, unless one key has more.
    pub(crate) fn sample(
        team: &Team,
        parts: &[Partition],
        (keys, is_descending): (&[usize], bool),
    ) -> Result<Splitters> {
        let count = team.parts_for(parts.rows(), parts.bytes());
        if count == 1 || keys.is_empty() {
            return Ok(Splitters(Vec::new(), is_descending));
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
        let mut splitters: Vec<_> = samples.into_iter().step_by(step).skip(1).collect();
        splitters.dedup();
        Ok(Splitters(splitters, is_descending))
    }

    /// The rows of `parts` in each range, and the rank to which they have been brought.
    pub(crate) fn spread(
        &self,
        team: &Team,
        parts: &[Partition],
        keys: &[usize],
    ) -> Result<(Vec<Vec<Partition>>, Vec<usize>)> {
        if self.0.is_empty() {
            return transport::deal(team, vec![parts.to_vec()]);
        }
        let buckets = shuffle(team, parts.to_vec(), self.0.len() + 1, &|_, chunk| {
            let encoded = keys::encode(&chunk.project(keys.iter().copied()), self.1)?;
            let bucket = |key: &[u8]| self.0.partition_point(|splitter| **splitter <= *key) as u32;
            Ok((chunk, encoded.iter().map(|key| bucket(key.data())).collect()))
        })?;
        transport::deal(team, buckets)
    }
}

/// What `condense` makes of the rows in each range of `keys`, sorted by those. Equal rows keep their order.
pub(crate) fn sort(
    team: &Team,
    parts: &[Partition],
    (keys, is_descending): (&[usize], bool),
    condense: &(dyn Fn(Chunk) -> Result<Chunk> + Sync),
) -> Result<Vec<Partition>> {
    let (buckets, ranks) =
        Splitters::sample(team, parts, (keys, is_descending))?.spread(team, parts, keys)?;
    make(team, "sort", &ranks, |at, sink| {
        let Some(chunk) = buckets[at].load()?.map(condense).transpose()? else { return Ok(()) };
        sink.push(chunk.take(keys::order(&chunk.project(keys.iter().copied()), is_descending)?)?)
    })
}
