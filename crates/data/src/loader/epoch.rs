//! One pass through the table.
//!
//! All ranks first shuffle its rows into buckets, each of which has one shard's rows for a *stretch* of
//! steps. From then on, a rank's stream needs only its own buckets.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, new_empty_array};
use isoshard::layout::NamedSharding;
use isoshard::{Array, DType};

use super::permutation::Permutation;
use super::{Loader, Output};
use crate::error::Result;
use crate::rows::arrays::{arrow_type, convert};
use crate::rows::shuffle::shuffle;
use crate::rows::{Chunk, Partition, Partitions, keys, transport};
use crate::stream::Stream;
use crate::team::Team;

/// How batches are cut into shards. Replicas count as one.
struct Cutting {
    /// The shard of each position of the mesh.
    shard_of: Vec<usize>,
    /// The rows of each shard, in a full batch and in the epoch's last.
    rows: [Vec<Range<usize>>; 2],
    size: usize,
    steps: usize,
}

impl Cutting {
    fn new(loader: &Loader, sharding: &NamedSharding) -> Result<Self> {
        let rows_of = |len| {
            Ok(Vec::from_iter(
                sharding.regions(&[len])?.iter().map(|region| region.ranges()[0].clone()),
            ))
        };
        // With a row for each device, the shards are of one length.
        let even: Result<Vec<_>> = rows_of(sharding.mesh().devices().len());
        let shard_of = Vec::from_iter(even?.iter().map(|rows| rows.start / rows.len()));
        let by_shard = |len| -> Result<_> {
            let mut rows = vec![0..0; shard_of.iter().max().map_or(0, |last| last + 1)];
            shard_of.iter().zip(rows_of(len)?).for_each(|(&shard, own)| rows[shard] = own);
            Ok(rows)
        };
        let (size, steps) = (loader.size, loader.steps_per_epoch());
        let rows = [by_shard(size)?, by_shard(size.min(loader.table.len() - (steps - 1) * size))?];
        Ok(Cutting { shard_of, rows, size, steps })
    }

    /// The shard and the rank of each position of the mesh.
    fn holders(&self, team: &Team, sharding: &NamedSharding) -> Vec<(usize, usize)> {
        if !sharding.mesh().has_axes() {
            // Every rank has its own copy of an array that is not placed.
            return (0..team.ranks).map(|rank| (0, rank)).collect();
        }
        let ranks = sharding.mesh().devices().iter().map(|&device| team.rank_of(device));
        self.shard_of.iter().copied().zip(ranks).collect()
    }

    fn rows_at(&self, step: usize) -> &[Range<usize>] {
        &self.rows[usize::from(step + 1 == self.steps)]
    }
}

/// For each step of `epoch` from `first` on, this rank's shards of each array.
pub(super) fn start(
    loader: &Loader,
    sharding: &NamedSharding,
    epoch: usize,
    first: usize,
) -> Result<Stream<Vec<Vec<Array>>>> {
    let (team, cutting) = (loader.table.team()?, Cutting::new(loader, sharding)?);
    let (shards, left) = (cutting.rows[0].len(), cutting.steps - first);
    let columns = columns(loader);
    // Each row also carries its place in the epoch.
    let row_bytes = size_of::<i64>() + columns.iter().map(|(_, dtype)| dtype.size()).sum::<usize>();
    // A rank sorts a stretch of all its shards at once, and batches wait meanwhile.
    let stretch = (team.partition_bytes.min(4 << 20)
        / row_bytes.saturating_mul(cutting.size.div_ceil(team.ranks)))
    .max(1);
    let stretches = left.div_ceil(stretch);

    let bucket = |step: usize, shard: usize| (step - first) / stretch * shards + shard;
    let buckets = into_buckets(&team, loader, &cutting, epoch, first, stretches * shards, &bucket)?;

    let holders = cutting.holders(&team, sharding);
    let own_shards: Vec<_> =
        holders.iter().filter(|(_, rank)| *rank == team.rank).map(|(shard, _)| *shard).collect();
    let holders = Vec::from_iter(BTreeSet::from_iter(holders));
    let wanted = (0..stretches)
        .flat_map(|at| holders.iter().map(move |&(shard, rank)| (at * shards + shard, rank)));
    let brought =
        transport::bring(&team, wanted.map(|(bucket, rank)| (buckets[bucket].clone(), rank)))?;
    let own = |bundles: &[Vec<Partition>]| {
        let own = holders.iter().zip(bundles).filter(|((_, rank), _)| *rank == team.rank);
        Vec::from_iter(own.map(|((shard, _), bundle)| (*shard, bundle.clone())))
    };
    let stretches =
        Vec::from_iter(brought.chunks(holders.len()).map(own).zip((first..).step_by(stretch)));

    let nothing = columns
        .iter()
        .map(|(_, dtype)| Ok(new_empty_array(&arrow_type(*dtype)?)))
        .collect::<Result<_>>()?;
    let (nothing, outputs) = (Chunk { len: 0, columns: nothing }, loader.outputs.clone());
    let steps = Stream::new(stretches).try_map(move |(bundles, first)| {
        Ok(cut_stretch(&bundles, first..cutting.steps.min(first + stretch), &cutting, &nothing)?)
    });
    Ok(steps
        .flat_map(|steps| steps)
        .try_map(move |rows| Ok(build(&outputs, &own_shards, &rows)?))
        .buffer(loader.prefetch))
}

/// The columns of all arrays, and the type that each is to have.
fn columns(loader: &Loader) -> Vec<(&String, DType)> {
    let outputs = loader.outputs.iter();
    outputs.flat_map(|output| output.names.iter().map(|name| (name, output.dtype))).collect()
}

/// The rows of `epoch` from the step `first` on, in `count` buckets, of which `bucket` picks one for a step
/// and a shard. They are converted, and a last column has their places in the epoch.
fn into_buckets(
    team: &Team,
    loader: &Loader,
    cutting: &Cutting,
    epoch: usize,
    first: usize,
    count: usize,
    bucket: &(dyn Fn(usize, usize) -> usize + Sync),
) -> Result<Vec<Vec<Partition>>> {
    let order = loader
        .key
        .as_ref()
        .map(|key| Permutation::new(loader.table.len(), &key.fold_in(epoch as u64)))
        .transpose()?;
    let columns = columns(loader);
    let parts = loader
        .table
        .parts
        .project(&loader.table.places(&Vec::from_iter(columns.iter().map(|(name, _)| name)))?);
    shuffle(team, parts, count, &|first_row, chunk| {
        let (mut rows, mut places, mut buckets) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..chunk.len {
            let place = order.map_or(first_row + row, |order| order.place(first_row + row));
            let (step, within) = (place / cutting.size, place % cutting.size);
            if (first..cutting.steps).contains(&step) {
                let shard = cutting
                    .rows_at(step)
                    .iter()
                    .position(|rows| rows.contains(&within))
                    .expect("the shards cover the batch");
                rows.push(row as u32);
                places.push(place as i64);
                buckets.push(bucket(step, shard) as u32);
            }
        }
        let converted = chunk
            .columns
            .iter()
            .zip(&columns)
            .map(|(column, (name, dtype))| convert(column, *dtype, name, first_row));
        let converted = Chunk { len: chunk.len, columns: converted.collect::<Result<_>>()? };
        Ok((converted.take(rows)?.with([Arc::new(Int64Array::from(places)) as ArrayRef]), buckets))
    })
}

/// For each of these `steps`, the rows of each shard that `bundles` has.
fn cut_stretch(
    bundles: &[(usize, Vec<Partition>)],
    steps: Range<usize>,
    cutting: &Cutting,
    nothing: &Chunk,
) -> Result<Vec<Vec<(usize, Chunk)>>> {
    let mut batches = vec![Vec::new(); steps.len()];
    for (shard, bundle) in bundles {
        let in_order =
            |rows: Chunk| rows.take(keys::order(&rows.project([nothing.columns.len()]), false)?);
        let (rows, mut start) = (bundle.load()?.map_or(Ok(nothing.clone()), in_order)?, 0);
        for (batch, step) in batches.iter_mut().zip(steps.clone()) {
            let len = cutting.rows_at(step)[*shard].len();
            batch.push((*shard, rows.slice(start..start + len)));
            start += len;
        }
    }
    Ok(batches)
}

/// For each of `outputs`, an array for each of this rank's `positions`, which are given by their shards.
fn build(
    outputs: &[Output],
    positions: &[usize],
    shards: &[(usize, Chunk)],
) -> Result<Vec<Vec<Array>>> {
    let mut first = 0;
    let arrays = |Output { names, is_vector, build, .. }: &Output| {
        let columns = first..first + names.len();
        first = columns.end;
        let array = |shard: &usize| {
            let (_, rows) = &shards[shards.partition_point(|(other, _)| other < shard)];
            build(
                &rows.columns[columns.clone()],
                &[rows.len, names.len()][..if *is_vector { 1 } else { 2 }],
            )
        };
        positions.iter().map(array).collect()
    };
    outputs.iter().map(arrays).collect()
}
