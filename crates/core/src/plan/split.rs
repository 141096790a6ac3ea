//! Ways to split an operation's index space over the mesh, and the rule for its result's sharding.

use std::cmp::Reverse;

use isoshard_layout::{Mesh, NamedSharding, PartitionSpec, Region, cut};

use super::grid::Grid;
use crate::Error;
use crate::array_type::{ArrayType, common_mesh};
use crate::primitive::Rules;
use crate::primitive::operation::{Fold, Indices, Operation, in_order};

/// A grid has shorter runs than whole rows do, so it must spare the busiest owner one part in this many.
const LEAST_GAIN: u128 = 64;

type Operand<'a, 'b> = (&'a ArrayType, &'b Indices);

/// The sharding of the result of `operation`.
pub(crate) fn result_sharding(
    operation: &Operation,
    operands: &[ArrayType],
) -> Result<NamedSharding, Error> {
    match &operation.sharding {
        Some(sharding) => Ok(sharding.clone()),
        None => Ok(Split::of_result(operation, operands)?.sharding(operation.rank)),
    }
}

/// For each index, the mesh axes that cut it. Devices that differ only along other axes do the same
/// work.
#[derive(Clone, PartialEq)]
pub(super) struct Split<'a> {
    pub(super) mesh: &'a Mesh,
    space: &'a [usize],
    axes: Vec<Vec<&'a str>>,
}

impl<'a> Split<'a> {
    /// The split of the result, which leaves reduced indices whole.
    ///
    /// Each dimension of the result keeps the mesh axes that an operand has on it. Where operands
    /// disagree, the one with more of the result's dimensions wins, then the left one. Costs play no
    /// part, so a result's sharding can be told from its operands' types.
    pub(super) fn of_result(
        operation: &'a Operation,
        operands: &'a [ArrayType],
    ) -> Result<Self, Error> {
        let mesh = match &operation.sharding {
            Some(sharding) => sharding.mesh(),
            None => common_mesh(operation.name(), operands)?,
        };
        let mut split = Split::whole(mesh, &operation.space);
        if let Some(sharding) = &operation.sharding {
            for (index, axes) in sharding.spec().dims().take(operation.rank).enumerate() {
                split.axes[index].extend(axes.iter().map(String::as_str));
            }
        } else {
            let mut operands: Vec<_> = operands.iter().zip(&operation.indices).collect();
            operands.sort_by_key(|(_, indices)| {
                Reverse(indices.iter().flatten().filter(|&&i| i < operation.rank).count())
            });
            operands.into_iter().for_each(|operand| split.follow(operand, operation.rank));
        }
        Ok(split)
    }

    /// The splits worth costing for a reduction whose result is split as `target`.
    pub(super) fn candidates(
        operation: &'a Operation,
        operands: &'a [ArrayType],
        target: &Self,
    ) -> Vec<Self> {
        let Operation { space, rank, .. } = operation;
        let operands = operands.iter().zip(&operation.indices);
        // Leave an operand where it is, and move tree nodes.
        let mut splits = Vec::new();
        for first in operands.clone() {
            let mut split = Split::whole(target.mesh, space);
            [first]
                .into_iter()
                .chain(operands.clone())
                .for_each(|operand| split.follow(operand, space.len()));
            splits.push(split);
        }
        // Or move operands, so that the reduced indices are whole. The mesh axes that this frees go
        // to one index of the result, or are spread over them, or repeat the work. A plain reduction
        // has no use for this: it never has more nodes than terms.
        if operation.fold() == Some(Fold::Dot) {
            let is_free = |axis: &&str| !target.uses(axis) && splits.iter().any(|s| s.uses(axis));
            let free: Vec<_> = target.mesh.axes().map(|(axis, _)| axis).filter(is_free).collect();
            splits.push(target.clone());
            let mut spread = target.clone();
            for index in 0..*rank {
                splits.push(target.clone());
                splits.last_mut().expect("it was just pushed").axes[index].extend(&free);
            }
            for axis in free {
                if let Some(index) = (0..*rank).min_by_key(|&index| Reverse(spread.piece(index))) {
                    spread.axes[index].push(axis);
                }
            }
            splits.push(spread);
        }
        if splits.is_empty() {
            splits.push(target.clone());
        }
        let mut distinct = Vec::new();
        for split in splits {
            if !distinct.contains(&split) {
                distinct.push(split);
            }
        }
        distinct
    }

    pub(super) fn whole(mesh: &'a Mesh, space: &'a [usize]) -> Self {
        Split { mesh, space, axes: vec![Vec::new(); space.len()] }
    }

    /// The split of `space` whose first indices are the dimensions of `output`, and are cut as those.
    pub(super) fn onto(output: &'a ArrayType, space: &'a [usize]) -> Self {
        let (mut split, rank) = (Split::whole(output.mesh(), space), output.shape.len());
        split.follow((output, &in_order(rank)), rank);
        split
    }

    /// Cuts the first `indices` indices as `operand` does, where they and the mesh axes are free.
    pub(super) fn follow(&mut self, (of, along): Operand<'a, '_>, indices: usize) {
        for (axes, index) in of.sharding.spec().dims().zip(along) {
            if let Some(index) =
                index.filter(|&index| index < indices && self.axes[index].is_empty())
            {
                self.axes[index] =
                    axes.iter().map(String::as_str).take_while(|a| !self.uses(a)).collect();
            }
        }
    }

    fn uses(&self, axis: &str) -> bool {
        self.axes.iter().any(|axes| axes.contains(&axis))
    }

    fn size(&self, axis: &str) -> usize {
        self.mesh.axis_size(axis).expect("the axis belongs to the mesh")
    }

    /// The length of the longest piece of `index`.
    fn piece(&self, index: usize) -> usize {
        cut(0..self.space[index], self.mesh, &self.axes[index], 0).len()
    }

    /// The number of indices.
    pub(super) fn len(&self) -> usize {
        self.axes.len()
    }

    pub(super) fn is_cut(&self, index: usize) -> bool {
        self.axes[index].iter().any(|axis| self.size(axis) > 1)
    }

    /// The box of the space that each position works on.
    pub(super) fn boxes(&self) -> Vec<Option<Region>> {
        let of = |position| {
            let ranges = self.axes.iter().zip(self.space);
            let region: Region =
                ranges.map(|(axes, &len)| cut(0..len, self.mesh, axes, position)).collect();
            (!region.is_empty()).then_some(region)
        };
        (0..self.mesh.devices().len()).map(of).collect()
    }

    /// Drops the indices from `index` on, which have been reduced, and returns the boxes that remain.
    ///
    /// The devices that shared `index` share what is left instead, as a reduce-scatter does: in the
    /// way of `target` if it says, and otherwise along the longest index. Where that would leave the
    /// result's pieces uneven, they are cells of a grid. A scalar goes to the first.
    pub(super) fn reduce(
        &mut self,
        index: usize,
        target: &Split,
        rank: usize,
    ) -> Vec<Option<Region>> {
        let mut group = std::mem::take(&mut self.axes[index]);
        self.axes.truncate(index);
        // The target's axes cut first, so that the others only divide its blocks.
        group.sort_by_key(|axis| !target.uses(axis));
        for &axis in &group {
            let merit = |&i: &usize| {
                let is_ample = i < rank && self.piece(i) >= self.size(axis);
                (target.axes[i].contains(&axis), is_ample, self.piece(i), Reverse(i))
            };
            if let Some(heir) = (0..index).max_by_key(merit) {
                self.axes[heir].push(axis);
            }
        }
        // No split describes a grid, so only the last reduction can end in one.
        let spare = &group[group.partition_point(|axis| target.uses(axis))..];
        if index == rank
            && let Some(cells) = self.evened(spare)
        {
            return cells;
        }
        let mut boxes = self.boxes();
        for (position, owned) in boxes.iter_mut().enumerate().filter(|_| index == 0) {
            owned.take_if(|_| {
                group.iter().any(|axis| self.mesh.coordinate(position, axis) != Some(0))
            });
        }
        boxes
    }

    /// The boxes if the mesh axes `spare` cut several indices together, where that is more even. An axis
    /// of 4096 devices on one side of 768 by 768 results would leave all merging to 768 of them.
    fn evened(&self, spare: &[&str]) -> Option<Vec<Option<Region>>> {
        let shape = |split: &Self| (0..split.len()).map(|i| split.piece(i)).collect::<Vec<_>>();
        let mut coarse = self.clone();
        coarse.axes.iter_mut().for_each(|axes| axes.retain(|axis| !spare.contains(axis)));
        let grid = Grid::new(&shape(&coarse), spare.iter().map(|axis| self.size(axis)).product());
        let largest: u128 = shape(self).into_iter().map(|len| len as u128).product();
        let cell = |(position, region): (usize, Option<Region>)| {
            let number = spare.iter().fold(0, |number, axis| {
                let coordinate = self.mesh.coordinate(position, axis);
                number * self.size(axis) + coordinate.expect("the axis belongs to the mesh")
            });
            grid.cell(&region?, number)
        };
        (grid.largest + largest / LEAST_GAIN < largest)
            .then(|| coarse.boxes().into_iter().enumerate().map(cell).collect())
    }

    /// The sharding of an array whose dimensions are the first `rank` indices.
    pub(super) fn sharding(&self, rank: usize) -> NamedSharding {
        let spec = PartitionSpec::new(self.axes[..rank].iter().map(|axes| axes.iter().copied()));
        NamedSharding::new(self.mesh, spec).expect("a split uses each mesh axis once")
    }
}
