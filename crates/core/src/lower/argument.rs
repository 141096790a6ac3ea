//! What one device has of a step's input or result, and how that lies in the step's space.

use std::ops::Range;

use isoshard_kernels::Dims;
use isoshard_layout::Region;
use isoshard_runtime::Part;
use smallvec::smallvec;

use super::Pieces;
use crate::primitive::operation::{Indices, dim_along, in_order};

/// An input of a step on one device, or its result.
#[derive(Clone)]
pub(super) struct Argument {
    pub(super) pieces: Pieces,
    pub(super) indices: Indices,
}

/// A part of a task, and the indices that its dimensions run along.
pub(super) struct Spread {
    pub(super) part: Part,
    pub(super) indices: Indices,
}

impl Argument {
    /// The box of `piece` that `space` reaches.
    pub(super) fn reach(&self, piece: &Region, space: &Region) -> Option<Region> {
        let ranges = self.indices.iter().zip(piece.ranges());
        let wanted: Region =
            ranges.map(|(index, all)| index.map_or(all, |i| &space.ranges()[i]).clone()).collect();
        wanted.intersection(piece)
    }

    /// Where it starts along `index`, if it runs along that.
    pub(super) fn start(&self, index: usize) -> Option<usize> {
        let dim = dim_along(&self.indices, index)?;
        Some(self.pieces[0].0.ranges()[dim].start)
    }

    /// How many of its elements `space` reaches.
    pub(super) fn elements(&self, space: &Region) -> usize {
        self.pieces.iter().filter_map(|(piece, _)| self.reach(piece, space)).map(|r| r.len()).sum()
    }
}

/// These are for an argument in one piece.
impl Argument {
    /// `part`, which holds `region`, with its dimensions along `indices`.
    pub(super) fn new(region: &Region, part: Part, indices: Indices) -> Self {
        Argument { pieces: smallvec![(region.clone(), part)], indices }
    }

    /// `part`, which holds `region` of the first indices.
    pub(super) fn leading(region: &Region, part: Part) -> Self {
        Argument::new(region, part, in_order(region.ranges().len()))
    }

    /// The range that it holds of `index`, which it runs along.
    pub(super) fn range(&self, index: usize) -> Range<usize> {
        let dim = dim_along(&self.indices, index);
        self.region().ranges()[dim.expect("it runs along the index")].clone()
    }

    /// What `space` reaches of it.
    pub(super) fn within(&self, space: &Region) -> Spread {
        let (region, part) = &self.pieces[0];
        let reach = self.reach(region, space).expect("it holds what the space reaches");
        Spread { part: part.slice(&reach.within(region)), indices: self.indices.clone() }
    }

    /// The same elements, transposed so that its dimensions are the first indices.
    pub(super) fn in_order(&self) -> Argument {
        let mut order: Dims = (0..self.indices.len()).collect();
        order.sort_by_key(|&dim| self.indices[dim]);
        let (region, part) = &self.pieces[0];
        let region = order.iter().map(|&dim| region.ranges()[dim].clone()).collect();
        Argument::leading(&region, part.transpose(&order))
    }

    /// The box that it holds.
    pub(super) fn region(&self) -> &Region {
        &self.pieces[0].0
    }

    /// What holds its elements.
    pub(super) fn part(&self) -> &Part {
        &self.pieces[0].1
    }

    /// Its box for the given `lanes`, which are its first indices.
    pub(super) fn on(&self, lanes: &Region) -> Region {
        let others = &self.region().ranges()[lanes.ranges().len()..];
        lanes.ranges().iter().chain(others).cloned().collect()
    }

    /// What it has of `range` along `index`.
    pub(super) fn narrowed(&self, index: usize, range: Range<usize>) -> Argument {
        let region = self.region().with(index, range);
        Argument::new(&region, self.within(&region).part, self.indices.clone())
    }
}
