//! The compact form of a map: runs of shards that differ only in rank and in where they start.
//!
//! An even split is one run, and an uneven one two, however many ranks there are.

use isoshard_layout::affine::{Addresses, AffineMap, Piece, ShardMap};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::{error, refuse};
use crate::io::BlobId;
use crate::model::{Layout, Stored, View};

/// The most pieces of one tensor, over all its shards.
const MOST_PIECES: usize = 1 << 20;

/// The shards of one tensor, by ascending rank. None is empty.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Runs(Vec<Run>);

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Run {
    rank: usize,
    shape: Vec<usize>,
    pieces: Vec<StoredPiece>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<Repeat>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct StoredPiece {
    shape: Vec<usize>,
    full: (i64, Vec<i64>),
    shard: (i64, Vec<i64>),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Repeat {
    /// The number of shards, with the first.
    count: usize,
    rank_step: usize,
    /// What each shard adds to the offsets in the full tensor.
    offset_step: i64,
}

impl Run {
    fn repeat(&self) -> Repeat {
        self.repeat.unwrap_or(Repeat { count: 1, rank_step: 1, offset_step: 0 })
    }

    /// The pieces of the shard `index` steps along the run. What overflows is out of bounds.
    fn pieces(&self, index: usize) -> Vec<Piece> {
        let shift = self.repeat().offset_step.saturating_mul(index as i64);
        let piece = |StoredPiece { shape, full, shard }: &StoredPiece| {
            let full = Addresses::new(full.0.saturating_add(shift), &full.1);
            Piece::new(shape, full, Addresses::new(shard.0, &shard.1))
        };
        self.pieces.iter().map(piece).collect()
    }

    /// Adds `shard` if it comes next.
    fn absorb(&mut self, shard: &ShardMap) -> bool {
        let before = self.repeat;
        let repeat = before.unwrap_or(Repeat {
            count: 1,
            rank_step: shard.rank - self.rank,
            offset_step: shard.pieces[0].full.offset - self.pieces[0].full.0,
        });
        self.repeat = Some(Repeat { count: repeat.count + 1, ..repeat });
        let is_next = repeat.count.checked_mul(repeat.rank_step) == Some(shard.rank - self.rank)
            && self.shape == shard.shape[..]
            && self.pieces(repeat.count) == shard.pieces;
        if !is_next {
            self.repeat = before;
        }
        is_next
    }
}

impl Runs {
    /// Compresses what [`AffineMap::without_replicas`] gives.
    pub(super) fn of(map: &AffineMap) -> Self {
        let mut runs = Vec::<Run>::new();
        for shard in map.shards() {
            if !runs.last_mut().is_some_and(|run| run.absorb(shard)) {
                let side = |side: &Addresses| (side.offset, side.strides.to_vec());
                let pieces = shard.pieces.iter().map(|piece| StoredPiece {
                    shape: piece.shape.to_vec(),
                    full: side(&piece.full),
                    shard: side(&piece.shard),
                });
                let (shape, pieces) = (shard.shape.to_vec(), pieces.collect());
                runs.push(Run { rank: shard.rank, shape, pieces, repeat: None });
            }
        }
        Runs(runs)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks what the other methods rely on: that ranks ascend, and the pieces are within the limit.
    pub(super) fn check(&self) -> Result<()> {
        let (mut previous, mut pieces) = (None, 0usize);
        for run in &self.0 {
            let Repeat { count, rank_step, .. } = run.repeat();
            if count == 0 || run.pieces.is_empty() {
                refuse!(Format, "the shard of rank {} is listed, but is empty", run.rank);
            }
            let last = (count - 1).checked_mul(rank_step).and_then(|far| far.checked_add(run.rank));
            if previous >= Some(run.rank) || rank_step == 0 || last.is_none() {
                refuse!(Format, "the ranks of its shards do not ascend at rank {}", run.rank);
            }
            previous = last;
            pieces = pieces.saturating_add(count.saturating_mul(run.pieces.len()));
        }
        if pieces > MOST_PIECES {
            refuse!(Unsupported, "it has {pieces} pieces, and the limit is {MOST_PIECES}");
        }
        Ok(())
    }

    fn each(&self) -> impl Iterator<Item = (usize, &Run, usize)> {
        self.0.iter().flat_map(|run| {
            let Repeat { count, rank_step, .. } = run.repeat();
            (0..count).map(move |index| (run.rank + index * rank_step, run, index))
        })
    }

    /// The rank and the shape of each shard.
    pub(super) fn shards(&self) -> impl Iterator<Item = (usize, &[usize])> {
        self.each().map(|(rank, run, _)| (rank, &run.shape[..]))
    }

    /// The map, validated.
    pub(super) fn map(&self, shape: &[usize]) -> Result<AffineMap> {
        if self.is_empty() && shape.contains(&0) {
            return Ok(AffineMap::replicated(shape, 1));
        }
        let shard =
            |(rank, run, index): (_, &Run, _)| ShardMap::new(rank, &run.shape, run.pieces(index));
        AffineMap::new(shape, self.each().map(shard).collect())
            .map_err(|cause| error!(Format, "{cause}"))
    }

    /// The layout in which each shard starts so many elements into a blob.
    pub(super) fn layout(self, shape: Vec<usize>, mut starts: Vec<(BlobId, u64)>) -> Layout {
        starts.shrink_to_fit();
        Layout::new(move || {
            let map = self.map(&shape)?;
            let view = |(index, shard): (usize, &ShardMap)| {
                starts.get(index).map(|&(blob, start)| View::dense(blob, start, &shard.shape))
            };
            let views = map.shards().iter().enumerate().map(view).collect();
            Ok(Stored { map, views })
        })
    }
}
