//! A rule applied to one tensor: which stretch of each part each rank holds.
//!
//! Reading works it out from the shards' shapes and writing from the full tensors', and both then get
//! their affine maps from it.

use std::ops::Range;

use isoshard_layout::affine::{Addresses, AffineMap, Piece, ShardMap, Sizes};

use super::rules::{Heads, Part, Rule};
use crate::Result;
use crate::error::{error, refuse};
use crate::model::{Stored, View};

/// One stored tensor, split along an axis.
#[derive(Debug)]
pub(super) struct Cut {
    axis: usize,
    /// The shape of any shard, but for the axis.
    shape: Sizes,
    parts: Vec<Part>,
    is_interleaved: bool,
    /// Whether each part is a full tensor by itself.
    is_unfused: bool,
    /// Where the padding starts.
    length: Option<usize>,
    deal: Deal,
}

#[derive(Debug)]
enum Deal {
    /// Whole groups of heads go to each rank; or, with more ranks, each group to several.
    Heads { heads: Heads, width: usize, ranks: usize },
    /// Rank `r` has the units from item `r` to the next. A part has its share of each unit.
    Units(Vec<usize>),
}

/// The `index`th of `ways` nearly equal stretches of `len`. The longer ones come first.
fn stretch(len: usize, ways: usize, index: usize) -> Range<usize> {
    let start = |index: usize| len / ways * index + index.min(len % ways);
    start(index)..start(index + 1)
}

fn scaled(range: Range<usize>, factor: usize) -> Range<usize> {
    range.start.saturating_mul(factor)..range.end.saturating_mul(factor)
}

fn lowest_terms(parts: &[Part]) -> Vec<Part> {
    let share = |part: &Part| if let Part::Share(share) = part { *share } else { 1 };
    let divisor = parts.iter().map(share).fold(0, num_integer::gcd);
    let lowest =
        |&part| if let Part::Share(share) = part { Part::Share(share / divisor) } else { part };
    parts.iter().map(lowest).collect()
}

impl Cut {
    /// The cut in which a head, or each rank's stretch, has the least length that it can.
    fn smallest(rule: &Rule, axis: usize, shapes: &[&[usize]], ranks: usize) -> Result<Self> {
        let first = shapes[0];
        if axis >= first.len() {
            refuse!(Format, "its rule splits axis {axis}, but its shape is {first:?}");
        }
        let agrees = |shape: &[usize]| {
            shape.len() == first.len()
                && (0..first.len()).all(|at| at == axis || shape[at] == first[at])
        };
        if let Some(other) = shapes.iter().find(|shape| !agrees(shape)) {
            refuse!(Format, "the shapes {first:?} and {other:?} do not join along axis {axis}");
        }
        let deal = match rule.heads {
            Some(Heads { query, key_value, .. })
                if ranks > query || (ranks > key_value && !ranks.is_multiple_of(key_value)) =>
            {
                refuse!(
                    Argument,
                    "{query} query and {key_value} key-value heads cannot be shared between \
                     {ranks} ranks"
                )
            }
            Some(heads) => Deal::Heads { heads, width: 1, ranks },
            None => Deal::Units((0..=ranks).collect()),
        };
        Ok(Cut {
            axis,
            shape: first.into(),
            parts: lowest_terms(&rule.parts),
            is_interleaved: rule.interleaved,
            is_unfused: rule.names.len() > 1 || rule.parts.len() == 1,
            length: None,
            deal,
        })
    }

    /// The cut that gave shards of these `shapes`, one for each rank.
    pub(super) fn of_shards(rule: &Rule, axis: usize, shapes: &[&[usize]]) -> Result<Self> {
        let mut cut = Cut::smallest(rule, axis, shapes, shapes.len())?;
        let unit = cut.width(0);
        match &mut cut.deal {
            Deal::Heads { heads, width, .. } => {
                *width = heads.width.unwrap_or(shapes[0][axis] / unit)
            }
            Deal::Units(starts) => {
                for (rank, shape) in shapes.iter().enumerate() {
                    starts[rank + 1] = starts[rank].saturating_add(shape[axis] / unit);
                }
            }
        }
        if let Some(rank) = (0..shapes.len()).find(|&rank| cut.width(rank) != shapes[rank][axis]) {
            let (shape, ranks) = (shapes[rank], shapes.len());
            refuse!(
                Format,
                "rank {rank} of {ranks} holds {shape:?}, which does not fit its rule's {} along \
                 axis {axis}",
                cut.terms()
            );
        }
        if let Some(length) = rule.length.filter(|&length| length > cut.part_len(0)) {
            refuse!(Format, "its shards hold only {} of its length of {length}", cut.part_len(0));
        }
        Ok(Cut { length: rule.length, ..cut })
    }

    /// The cut for `ranks` of full tensors of these `shapes`, one for each of the rule's names.
    pub(super) fn of_tensors(
        rule: &Rule,
        axis: usize,
        shapes: &[&[usize]],
        ranks: usize,
    ) -> Result<Self> {
        let mut cut = Cut::smallest(rule, axis, shapes, ranks)?;
        let (len, least) = (shapes[0][axis], cut.full_shape(0)[axis]);
        match &mut cut.deal {
            Deal::Heads { heads, width, .. } => *width = heads.width.unwrap_or(len / least),
            Deal::Units(starts) => {
                let padded = rule.multiple.map(|multiple| len.next_multiple_of(multiple * ranks));
                let units = padded.unwrap_or(len / (least / ranks));
                if (1..ranks).contains(&units) {
                    refuse!(
                        Argument,
                        "axis {axis} of {:?} is too short for {ranks} ranks",
                        shapes[0]
                    );
                }
                (0..ranks).for_each(|rank| starts[rank + 1] = stretch(units, ranks, rank).end);
            }
        }
        cut.length = rule.length;
        let fits = |index: usize| {
            cut.full_shape(index)[..] == *shapes[index]
                && rule.length.is_none_or(|length| length == len)
        };
        if let Some(index) = (0..shapes.len()).find(|&index| !fits(index)) {
            refuse!(
                Argument,
                "the shape {:?} does not fit its rule's {} along axis {axis}",
                shapes[index],
                cut.terms()
            );
        }
        Ok(cut)
    }

    /// What the rule asks of the axis, for a message.
    fn terms(&self) -> String {
        match (&self.deal, self.length) {
            (Deal::Heads { heads: Heads { query, key_value, width }, .. }, _) => {
                let width = width.map(|width| format!(" of width {width}")).unwrap_or_default();
                format!("{query} query and {key_value} key-value heads{width}")
            }
            (_, Some(length)) => format!("length of {length}"),
            _ => format!("{} parts", self.parts.len()),
        }
    }

    fn ranks(&self) -> usize {
        match &self.deal {
            Deal::Heads { ranks, .. } => *ranks,
            Deal::Units(starts) => starts.len() - 1,
        }
    }

    /// What `rank` holds of `part`, with any padding.
    fn held(&self, part: usize, rank: usize) -> Range<usize> {
        match (&self.deal, self.parts[part]) {
            (Deal::Units(starts), Part::Share(share)) => {
                scaled(starts[rank]..starts[rank + 1], share)
            }
            (&Deal::Heads { heads, width, ranks }, part) => {
                let in_group = if part == Part::Query { heads.query / heads.key_value } else { 1 };
                let sharers = ranks / heads.key_value;
                let heads = if sharers <= 1 {
                    scaled(stretch(heads.key_value, ranks, rank), in_group)
                } else {
                    let first = rank / sharers * in_group;
                    let own = if part == Part::Query {
                        stretch(in_group, sharers, rank % sharers)
                    } else {
                        0..1
                    };
                    first + own.start..first + own.end
                };
                scaled(heads, width)
            }
            (Deal::Units(_), _) => unreachable!("a rule with heads among its parts has heads"),
        }
    }

    /// How many times the parts follow each other in the shard of `rank`.
    fn groups(&self, rank: usize) -> usize {
        match self.deal {
            Deal::Heads { heads, ranks, .. } if self.is_interleaved => {
                stretch(heads.key_value, ranks, rank).len().max(1)
            }
            _ => 1,
        }
    }

    fn width(&self, rank: usize) -> usize {
        (0..self.parts.len()).map(|part| self.held(part, rank).len()).fold(0, usize::saturating_add)
    }

    fn part_len(&self, part: usize) -> usize {
        self.held(part, self.ranks() - 1).end.min(self.length.unwrap_or(usize::MAX))
    }

    /// The parts that make the `index`th full tensor.
    fn parts_of(&self, index: usize) -> Range<usize> {
        if self.is_unfused { index..index + 1 } else { 0..self.parts.len() }
    }

    fn with_len(&self, len: usize) -> Sizes {
        let mut shape = self.shape.clone();
        shape[self.axis] = len;
        shape
    }

    pub(super) fn full_shape(&self, index: usize) -> Sizes {
        self.with_len(
            self.parts_of(index).map(|part| self.part_len(part)).fold(0, usize::saturating_add),
        )
    }

    pub(super) fn shard_shape(&self, rank: usize) -> Sizes {
        self.with_len(self.width(rank))
    }

    pub(super) fn is_even(&self) -> bool {
        (1..self.ranks()).all(|rank| self.width(rank) == self.width(0))
    }

    pub(super) fn is_padded(&self) -> bool {
        self.part_len(0) < self.held(0, self.ranks() - 1).end
    }

    /// The `index`th full tensor, given the view of each rank's whole shard.
    pub(super) fn stored(&self, index: usize, views: impl Iterator<Item = View>) -> Result<Stored> {
        let full_shape = self.full_shape(index);
        let shard = |(rank, view)| self.shard(index, &full_shape, rank, view);
        let (shards, views) = views.enumerate().map(shard).unzip();
        let map = AffineMap::new(&full_shape, shards).map_err(|cause| error!(Format, "{cause}"))?;
        Ok(Stored { map, views })
    }

    fn shard(
        &self,
        index: usize,
        full_shape: &[usize],
        rank: usize,
        mut view: View,
    ) -> (ShardMap, Option<View>) {
        let (axis, groups) = (self.axis, self.groups(rank));
        // The addresses of runs that begin at `start` along the axis, one for each group.
        let runs = |mut addresses: Addresses, start: usize, period: usize| {
            let stride = addresses.strides[axis];
            addresses.offset += start as i64 * stride;
            if groups > 1 {
                addresses.strides.insert(axis, period as i64 * stride);
            }
            addresses
        };
        let mut shard = ShardMap::new(rank, &self.shard_shape(rank), Vec::new());
        let (period, mut base) = (self.width(rank) / groups, 0);
        for part in self.parts_of(index) {
            let (held, len) = (self.held(part, rank), self.part_len(part));
            let run = (held.start..held.end.min(len)).len() / groups;
            let start = (0..part).map(|part| self.held(part, rank).len() / groups).sum();
            let mut shape = self.with_len(run);
            if groups > 1 {
                shape.insert(axis, groups);
            }
            if self.is_unfused {
                shard.shape.clone_from(&shape);
            }
            if !shape.contains(&0) {
                let full = runs(Addresses::row_major(0, full_shape), base + held.start, run);
                let mut within = Addresses::row_major(0, &shard.shape);
                // A part that is a tensor by itself has a shard of its own: a window on the stored one.
                let windowed = if self.is_unfused { &mut view.addresses } else { &mut within };
                *windowed = runs(windowed.clone(), start, period);
                shard.pieces.push(Piece::new(&shape, full, within));
            }
            base += len;
        }
        let view = (!shard.pieces.is_empty()).then_some(view);
        (shard, view)
    }
}
