//! Sending rows to buckets, within which they keep their order.

use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;

use super::index::Groups;
use super::{Chunk, Partition, Partitions, Sink, make_tagged};
use crate::error::Result;
use crate::team::Team;

/// A job cuts its rows into at most so many pieces. More buckets take more rounds, since a piece for each
/// pair of a partition and a bucket would grow with the square of the data.
const FAN: usize = 32;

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
