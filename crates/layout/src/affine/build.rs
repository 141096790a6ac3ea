//! The maps of common layouts.

use std::ops::Range;

use super::validate::element_count;
use super::{Addresses, AffineMap, MapError, Piece, ShardMap, Sizes};
use crate::{NamedSharding, Region};

/// One stretch of an axis, for [`AffineMap::segmented`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Segment {
    /// A stretch that is cut into these widths, one for each rank.
    Split(Vec<usize>),
    /// A stretch of this length that every rank holds.
    Replicated(usize),
}

impl AffineMap {
    /// The map of an array under `sharding`. A rank is a position of the mesh.
    ///
    /// # Errors
    /// As [`NamedSharding::check`].
    pub fn from_sharding(sharding: &NamedSharding, shape: &[usize]) -> Result<Self, MapError> {
        let regions = sharding.regions(shape).map_err(|e| MapError::malformed(e.to_string()))?;
        let shard = |(rank, region)| shard_of_region(shape, rank, region);
        Ok(AffineMap::unchecked(shape, regions.iter().enumerate().map(shard).collect()))
    }

    /// One box for each rank. Boxes may be empty, and where they overlap they are replicas.
    ///
    /// # Errors
    /// If a box is not within `shape`, a rank comes twice, or an element is in no box.
    pub fn from_regions(
        shape: &[usize],
        regions: impl IntoIterator<Item = (usize, Region)>,
    ) -> Result<Self, MapError> {
        element_count(shape)?;
        let shard = |(rank, region): (usize, Region)| {
            let ranges = region.ranges();
            let inside = || ranges.iter().zip(shape).all(|(range, &len)| is_within(range, len));
            // Where an empty box lies does not matter, and writers do put some past the end.
            let empty = || region.is_empty() && ranges.iter().all(|r| r.start <= r.end);
            if ranges.len() != shape.len() || !(inside() || empty()) {
                let message = format!("rank {rank} holds {region}, which is not within {shape:?}");
                return Err(MapError::malformed(message).naming(rank, &[]));
            }
            Ok(shard_of_region(shape, rank, &region))
        };
        AffineMap::new(shape, regions.into_iter().map(shard).collect::<Result<_, _>>()?)
    }

    /// Rank `r` holds the stretches `ranges[r]` of `axis`, laid end to end in that order. Stretches
    /// that follow one another become one piece.
    ///
    /// # Errors
    /// If there is no such axis, a stretch is not within it, or a part of it is left out.
    pub fn gather(
        shape: &[usize],
        axis: usize,
        ranges: &[Vec<Range<usize>>],
    ) -> Result<Self, MapError> {
        let len = axis_len(shape, axis)?;
        let shard = |(rank, ranges): (usize, &Vec<Range<usize>>)| {
            if let Some(range) = ranges.iter().find(|range| !is_within(range, len)) {
                let message = format!("rank {rank} holds {range:?} of axis {axis} of {shape:?}");
                return Err(MapError::malformed(message).naming(rank, &[]));
            }
            shard_of_stretches(shape, axis, rank, &joined(ranges))
        };
        AffineMap::new(shape, ranges.iter().enumerate().map(shard).collect::<Result<_, _>>()?)
    }

    /// Cuts `axis` into `widths`, one for each rank: a split by rows or by columns.
    ///
    /// # Errors
    /// If there is no such axis, or the widths do not add up to its length.
    pub fn split(shape: &[usize], axis: usize, widths: &[usize]) -> Result<Self, MapError> {
        AffineMap::segmented(shape, axis, widths.len(), &[Segment::Split(widths.to_vec())])
    }

    /// Several parameters end to end along `axis`, such as a gate and an up projection, each of them
    /// split. Rank `r` holds `widths[p][r]` of each part `p` in turn.
    ///
    /// # Errors
    /// As [`AffineMap::segmented`].
    pub fn fused(shape: &[usize], axis: usize, widths: &[Vec<usize>]) -> Result<Self, MapError> {
        let segments: Vec<_> = widths.iter().cloned().map(Segment::Split).collect();
        AffineMap::segmented(shape, axis, widths.first().map_or(0, Vec::len), &segments)
    }

    /// Split and replicated stretches of `axis`. A shard is its share of each in turn.
    ///
    /// # Errors
    /// If there is no such axis, the segments do not add up to its length, or a split does not have
    /// one width for each rank.
    pub fn segmented(
        shape: &[usize],
        axis: usize,
        ranks: usize,
        segments: &[Segment],
    ) -> Result<Self, MapError> {
        let len = axis_len(shape, axis)?;
        let mut ranges = vec![Vec::new(); rank_count(ranks)?];
        let mut end = 0_usize;
        let mut take = |width: usize| {
            let start = end;
            end = end.saturating_add(width);
            start..end
        };
        for segment in segments {
            match segment {
                Segment::Split(widths) if widths.len() != ranks => {
                    let message = format!("a split has {} widths for {ranks} ranks", widths.len());
                    return Err(MapError::malformed(message));
                }
                Segment::Split(widths) => {
                    ranges.iter_mut().zip(widths).for_each(|(held, &width)| held.push(take(width)));
                }
                Segment::Replicated(width) => {
                    let range = take(*width);
                    ranges.iter_mut().for_each(|held| held.push(range.clone()));
                }
            }
        }
        if end != len {
            let message =
                format!("the widths add up to {end}, but axis {axis} of {shape:?} has {len}");
            return Err(MapError::malformed(message));
        }
        AffineMap::gather(shape, axis, &ranges)
    }

    /// Cuts `axis` into blocks of width `block`, of which rank `r` holds `ids[r]`, in that order.
    ///
    /// # Errors
    /// As [`AffineMap::gather`].
    pub fn block_gather(
        shape: &[usize],
        axis: usize,
        block: usize,
        ids: &[Vec<usize>],
    ) -> Result<Self, MapError> {
        let range =
            |id: &usize| id.saturating_mul(block)..id.saturating_add(1).saturating_mul(block);
        let ranges: Vec<_> = ids.iter().map(|ids| ids.iter().map(range).collect()).collect();
        AffineMap::gather(shape, axis, &ranges)
    }

    /// Experts stacked along the first axis, of which rank `r` holds `ids[r]`, in that order. A rank
    /// may have none, and an expert may be on several ranks.
    ///
    /// # Errors
    /// As [`AffineMap::gather`].
    pub fn experts(shape: &[usize], ids: &[Vec<usize>]) -> Result<Self, MapError> {
        AffineMap::block_gather(shape, 0, 1, ids)
    }

    /// One interval of the flattened tensor for each rank, as ZeRO keeps them. Shards have one axis.
    ///
    /// # Errors
    /// As [`AffineMap::from_regions`].
    pub fn flat(
        shape: &[usize],
        intervals: impl IntoIterator<Item = (usize, Range<usize>)>,
    ) -> Result<Self, MapError> {
        let region = |(rank, range)| (rank, Region::from_iter([range]));
        let flat = Self::from_regions(&[element_count(shape)?], intervals.into_iter().map(region))?;
        Ok(AffineMap::unchecked(shape, flat.into_shards()))
    }

    /// ZeRO-3's partition: each rank has the next `ceil(n / ranks)` of the `n` elements. Padding is
    /// left out, so the last shards may be short or empty.
    ///
    /// # Errors
    /// If `ranks` or the shape is beyond the limits.
    pub fn flat_even(shape: &[usize], ranks: usize) -> Result<Self, MapError> {
        let len = element_count(shape)?;
        let width = len.div_ceil(rank_count(ranks)?);
        let edge = |rank: usize| (rank * width).min(len);
        AffineMap::flat(shape, (0..ranks).map(|rank| (rank, edge(rank)..edge(rank + 1))))
    }
}

/// Checks a number of ranks before a shard is made for each.
pub(super) fn rank_count(ranks: usize) -> Result<usize, MapError> {
    if (1..=AffineMap::MAX_RANKS).contains(&ranks) {
        return Ok(ranks);
    }
    Err(MapError::malformed(format!("a map has 1 to {} ranks, not {ranks}", AffineMap::MAX_RANKS)))
}

pub(super) fn axis_len(shape: &[usize], axis: usize) -> Result<usize, MapError> {
    element_count(shape)?;
    let missing = || MapError::malformed(format!("the shape {shape:?} has no axis {axis}"));
    shape.get(axis).copied().ok_or_else(missing)
}

fn is_within(range: &Range<usize>, len: usize) -> bool {
    range.start <= range.end && range.end <= len
}

fn joined(ranges: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut joined = Vec::<Range<usize>>::new();
    for range in ranges.iter().filter(|range| !range.is_empty()) {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range.clone()),
        }
    }
    joined
}

fn shard_of_region(shape: &[usize], rank: usize, region: &Region) -> ShardMap {
    let sizes: Sizes = region.shape().collect();
    let piece = (!region.is_empty()).then(|| {
        Piece::new(&sizes, Addresses::of_region(region, shape), Addresses::row_major(0, &sizes))
    });
    ShardMap::new(rank, &sizes, piece.into_iter().collect())
}

fn shard_of_stretches(
    shape: &[usize],
    axis: usize,
    rank: usize,
    stretches: &[Range<usize>],
) -> Result<ShardMap, MapError> {
    let with_width = |width| {
        let mut sizes = Sizes::from(shape);
        sizes[axis] = width;
        sizes
    };
    let sizes = with_width(stretches.iter().map(Range::len).fold(0, usize::saturating_add));
    if element_count(&sizes)? == 0 {
        return Ok(ShardMap::new(rank, &sizes, Vec::new()));
    }
    let starting_at = |index: usize, shape: &[usize]| {
        let addresses = Addresses::row_major(0, shape);
        Addresses { offset: index as i64 * addresses.strides[axis], ..addresses }
    };
    let mut filled = 0;
    let piece = |stretch: &Range<usize>| {
        let shard = starting_at(filled, &sizes);
        filled += stretch.len();
        Piece::new(&with_width(stretch.len()), starting_at(stretch.start, shape), shard)
    };
    Ok(ShardMap::new(rank, &sizes, stretches.iter().map(piece).collect()))
}
