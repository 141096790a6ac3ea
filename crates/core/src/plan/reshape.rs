//! The sharding and the plan of a reshape.
//!
//! The dimensions on both sides fall into the smallest *groups* that have equal sizes. With each group
//! flattened, operand and result are one array. A block that is one run of each group is a box of
//! that array, so it can be flattened, moved and unflattened. Any other is first cut into such runs.

use std::ops::Range;
use std::sync::Arc;

use isoshard_kernels::Dims;
use isoshard_layout::{Mesh, Placement, Region};

use super::boxes::mapped;
use super::builder::Builder;
use super::{Cargo, Transport, ValueId};
use crate::Error;
use crate::array_type::ArrayType;

const RESHARD: Cargo = Cargo::Other("reshard for the new shape");

/// The type of an array of the type `of` in another `shape`.
///
/// A group's mesh axes go to its first dimension, and on to the next once that is cut into single
/// indices. That keeps every element on its device wherever a sharding can.
pub(crate) fn reshaped(of: &ArrayType, shape: &[usize]) -> Result<ArrayType, Error> {
    let mut spec = vec![Vec::new(); shape.len()];
    let [old, new] = if shape.contains(&0) { Default::default() } else { groups(&of.shape, shape) };
    for (old, new) in spans(&old).zip(spans(&new)).filter(|(_, new)| !new.is_empty()) {
        let (mut dim, mut piece) = (new.start, shape[new.start]);
        for axis in old.flat_map(|dim| of.sharding.spec().axes(dim)) {
            while piece == 1 && dim + 1 < new.end {
                (dim, piece) = (dim + 1, shape[dim + 1]);
            }
            spec[dim].push(axis.clone());
            piece = piece.div_ceil(of.mesh().axis_size(axis).expect("the mesh has the axis"));
        }
    }
    ArrayType::from_dims(of.dtype, of.mesh(), shape.iter().zip(&spec).map(|(&n, a)| (n, &a[..])))
}

/// For each shape, how many of its dimensions each group has. One of size 1 that lies between groups
/// is a group of its own, which the other side may lack.
fn groups(old: &[usize], new: &[usize]) -> [Dims; 2] {
    let (mut rest, mut counts) = ([old, new], [Dims::new(), Dims::new()]);
    while rest.iter().any(|dims| !dims.is_empty()) {
        let mut taken = rest.map(|dims| usize::from(dims.first() == Some(&1)));
        if taken == [0, 0] {
            let mut sizes = rest.map(|dims| dims[0]);
            taken = [1, 1];
            while sizes[0] != sizes[1] {
                let side = usize::from(sizes[1] < sizes[0]);
                sizes[side] *= rest[side][taken[side]];
                taken[side] += 1;
            }
        }
        for side in 0..2 {
            counts[side].push(taken[side]);
            rest[side] = &rest[side][taken[side]..];
        }
    }
    counts
}

/// The dimensions of each group.
pub(crate) fn spans(counts: &[usize]) -> impl Iterator<Item = Range<usize>> {
    counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)..*next))
}

/// `block` of an array of the given shape with its groups flattened, if it is one run of each.
pub(crate) fn flattened(block: &Region, shape: &[usize], counts: &[usize]) -> Option<Region> {
    let run = |mut dims: Range<usize>| {
        dims.try_fold(0..1, |run: Range<usize>, dim| {
            let (range, len) = (&block.ranges()[dim], shape[dim]);
            let is_run = run.len() == 1 || range.len() == len;
            is_run.then(|| run.start * len + range.start..(run.end - 1) * len + range.end)
        })
    };
    spans(counts).map(run).collect()
}

impl Builder<'_> {
    pub(super) fn reshape(&mut self) -> ValueId {
        let (operand, output) = (&self.operands[0], self.output);
        let [old, new] = groups(&operand.shape, &output.shape);
        let flat = |placement, of: &ArrayType, counts| {
            mapped(placement, |block| flattened(block, &of.shape, counts))
        };
        let source = in_runs(&self.values[0].placement, operand, &old);
        let target = in_runs(&self.result, output, &new);
        let mut value = self.fetch(0, Arc::clone(&source), RESHARD);
        if old.iter().any(|&count| count != 1) {
            let placement = flat(&source, operand, &old);
            value = self.transport(Transport::Flatten(old.clone()), [value], placement);
        }
        value = self.fetch(value, flat(&target, output, &new), RESHARD);
        if new.iter().any(|&count| count != 1) {
            value = self.transport(Transport::Unflatten(new.clone()), [value], Arc::clone(&target));
        }
        self.fetch(value, Arc::clone(&self.result), RESHARD)
    }
}

/// `placement`, which is that of `of`, with each group that it does not cut into runs cut anew, by the
/// same mesh axes.
fn in_runs(placement: &Arc<Placement>, of: &ArrayType, counts: &[usize]) -> Arc<Placement> {
    let is_in_runs = |dims: &Range<usize>| {
        placement.blocks().all(|(_, block)| {
            let block = block.ranges()[dims.clone()].iter().cloned().collect();
            flattened(&block, &of.shape[dims.clone()], &[dims.len()]).is_some()
        })
    };
    let recut: Vec<_> = spans(counts).filter(|dims| !is_in_runs(dims)).collect();
    if recut.is_empty() {
        return Arc::clone(placement);
    }
    let block = |position| {
        let range = |(len, axes)| isoshard_layout::cut(0..len, of.mesh(), axes, position);
        let mut ranges: Vec<_> = of.dims().map(range).collect();
        for dims in &recut {
            let axes = dims.clone().flat_map(|dim| of.sharding.spec().axes(dim));
            let (mut piece, mut pieces) = piece_of(of.mesh(), axes, position);
            // A dimension with fewer indices than pieces leaves the rest of the cutting to the next.
            for dim in dims.clone() {
                let (len, each) = (of.shape[dim], (pieces / of.shape[dim]).max(1));
                let edge = |piece: usize| (piece * len.div_ceil(pieces)).min(len);
                ranges[dim] = edge(piece / each)..edge(piece / each + 1);
                (piece, pieces) = (piece % each, each);
            }
        }
        Some(ranges.into_iter().collect())
    };
    Arc::new(Placement::new(of.mesh(), block))
}

/// Which piece falls to `position` when `axes` cut in turn, and how many there are.
fn piece_of<'a>(
    mesh: &Mesh,
    axes: impl Iterator<Item = &'a String>,
    position: usize,
) -> (usize, usize) {
    axes.fold((0, 1), |(piece, pieces), axis| {
        let place = mesh.coordinate(position, axis).zip(mesh.axis_size(axis));
        let (coordinate, size) = place.expect("the mesh has the axis");
        (piece * size + coordinate, pieces * size)
    })
}
